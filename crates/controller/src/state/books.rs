//! Keeps the ledger's pages in ConfigMaps: one write at a time, in the order of the days.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_engine::{Time, WorkloadId};
use berth_model::accounting::{Page, PageId, RETENTION, UsageLedger, day_of};
use jiff::Timestamp;

use super::exchange::Move;
use super::lanes::Lane;
use super::{Id, State, next_second};
use crate::lifecycle::after;
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object};
use crate::request::{Request, Verb};
use crate::source::Source;

/// A page stops this far short of the present, so that the watch has shown all that came before.
const LAG: Time = 5000;
/// A page moves on by at least this much, which bounds the rate of writes.
const STRIDE: Time = 60_000;
/// A day with more pages than this moves on by several strides at a time.
const WRITES_PER_STRIDE: usize = 16;
/// The longest that a Workload's unanswered write holds the pages back.
const PATIENCE: Time = 600_000;

#[derive(Default)]
pub(super) struct Books {
    pub(super) ledger: UsageLedger,
    stored: BTreeMap<PageId, Meta>,
}

impl Books {
    /// In the lanes. No object has it.
    pub(super) const ID: Id = WorkloadId(0);

    fn stride(&self) -> Time {
        let day = day_of(self.ledger.through());
        STRIDE * self.ledger.pages_of(day, day).count().div_ceil(WRITES_PER_STRIDE).max(1) as Time
    }
}

impl State {
    pub(super) fn observe_page(&mut self, Object { meta, json }: &Object) {
        let Some(id) = PageId::from_name(&meta.name) else { return };
        let page = Page::read(id.day, &without_managed_fields(json)).unwrap_or_else(|why| {
            tracing::warn!(name = %meta.name, why, "A ConfigMap of usage is left alone, and its rows are not counted; mend or delete it");
            Page::sealed(id)
        });
        self.books.stored.insert(id, meta.clone());
        self.turn_page(id, Some(page));
    }

    pub(super) fn forget_page(&mut self, name: &str) {
        let Some(id) = PageId::from_name(name) else { return };
        self.books.stored.remove(&id);
        self.turn_page(id, None);
    }

    fn turn_page(&mut self, id: PageId, page: Option<Page>) {
        if id.is_first() {
            self.budgets.doubt_all();
        } else {
            self.budgets.doubt(self.books.ledger.page(id).into_iter().chain(&page).flat_map(Page::accounts));
        }
        self.books.ledger.set_page(id, page);
        self.exchanges.close(Books::ID);
        self.lanes.push(Lane::Setup, Books::ID, self.now);
    }

    /// No write that may yet land, or be seen to, bears an earlier time.
    fn settled_until(&self) -> Time {
        let unsettled = self.exchanges.unsettled().filter(|(id, _)| self.workloads.contains_key(id));
        let stamps = unsettled.map(|(_, since)| (since.as_second() * 1000).max(self.second() - PATIENCE));
        stamps.fold(self.second() - LAG, Time::min)
    }

    pub(super) fn examine_books(&mut self) -> Move {
        let (Books { ledger, stored }, soon) = (&self.books, after(self.now, Duration::from_secs(1)));
        let due_at = self.feeds.is_readable(Source::UsagePage).then(|| ledger.due_at()).flatten();
        let earliest = ledger.through() + self.books.stride();
        let Some(due_at) = due_at.map(|moment| moment.max(earliest)) else { return Move::Rest(None) };
        let limit = self.settled_until();
        let next = (due_at <= limit && !self.is_listing_workloads).then(|| ledger.next_page(limit)).flatten();
        let Some((id, page)) = next else {
            return Move::Rest(Some(Timestamp::max(next_second(due_at.saturating_add(LAG)), soon)));
        };
        let expired = stored.first_key_value().filter(|(id, _)| id.day <= day_of(self.second()) - RETENTION);
        // An old page that cannot be deleted or summed must not keep the others from being written.
        let is_first_try = self.exchanges.attempts(Books::ID) == 0;
        if let Some((_, meta)) = expired.filter(|_| is_first_try) {
            return Move::send(Request::delete(Source::UsagePage, meta), &meta.resource_version, Vec::new());
        }
        let (id, page) = is_first_try.then(|| ledger.next_summary(limit)).flatten().unwrap_or((id, page));
        let mut body = page.config_map(id);
        let Some(meta) = stored.get(&id) else {
            if self.exchanges.attempts(Books::ID) > 2 {
                let name = body["metadata"]["name"].as_str();
                tracing::warn!(name, "Cannot create a ConfigMap of usage; if it exists, has it lost its label?");
            }
            let path = Source::UsagePage.collection(&self.catalog.settings.namespace);
            return Move::send(Request::new(Verb::Create, path, &body), &Default::default(), Vec::new());
        };
        body["metadata"]["resourceVersion"] = (*meta.resource_version).into();
        Move::send(Request::update(Source::UsagePage, meta, body), &meta.resource_version, Vec::new())
    }
}
