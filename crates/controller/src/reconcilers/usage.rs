//! Stores the record of usage in ConfigMaps, its *pages*: one write at a time, in the order of the days.

use std::time::Duration;

use berth_engine::Time;
use berth_model::accounting::{RETENTION, UsageLedger, day_of};

use super::Context;
use crate::change::Change;
use crate::ids::Key;
use crate::lifecycle::after;

use crate::queue::{Action, next_second};
use crate::request::Request;
use crate::watched_kind::WatchedKind;

const KIND: WatchedKind = WatchedKind::UsagePage;
/// A page stops this far short of the present, so that the watch has shown all that happened before its end.
const WATCH_LAG: Time = 5000;
/// Each write moves the record on by at least this much, which bounds the rate of writes.
const MIN_STEP: Time = 60_000;
/// For each so many pages that a day has, its steps are longer by [`MIN_STEP`].
const PAGES_PER_STEP: usize = 16;
/// The longest that an unsettled write to a Workload holds the record back.
const MAX_HOLDUP: Time = 600_000;

pub(super) fn on_change(change: &Change, cx: &mut Context) {
    match change {
        Change::UsagePage { .. } => {
            cx.queue.in_flight.clear(Key::Usage);
            cx.queue.add(Key::Usage);
        }
        Change::UsageRecorded { .. } if cx.store.watches.is_readable(KIND) => cx.queue.add(Key::Usage),
        Change::Elected => cx.queue.add(Key::Usage),
        _ => {}
    }
}

pub(super) fn reconcile(cx: &Context) -> Action {
    let (store, ledger) = (cx.store, &cx.scheduler.cache.usage.ledger);
    let Some(due_at) = ledger.due_at().filter(|_| store.watches.is_readable(KIND)) else { return Action::Done };
    let (due_at, limit) = (due_at.max(ledger.through() + step(ledger)), settled_until(cx));
    let is_due = due_at <= limit && !store.watches.is_listing(WatchedKind::Workload);
    let Some(next_page) = is_due.then(|| ledger.next_page(limit)).flatten() else {
        return Action::RequeueAt(
            next_second(due_at.saturating_add(WATCH_LAG)).max(after(store.now, Duration::from_secs(1))),
        );
    };

    // An old page that cannot be deleted or summed must not keep the other pages from being written.
    let attempts = cx.queue.in_flight.attempts(Key::Usage);
    let expired = store.usage_pages.oldest().filter(|(id, _)| id.day <= day_of(store.engine_time()) - RETENTION);
    if let Some((_, meta)) = expired.filter(|_| attempts == 0) {
        return Action::send(Request::delete(KIND, meta), meta);
    }
    let (id, page) = (attempts == 0).then(|| ledger.next_summary(limit)).flatten().unwrap_or(next_page);
    let seen = store.usage_pages.get(id);
    if seen.is_none() && attempts > 2 {
        tracing::warn!(name = id.name(), "Cannot create a ConfigMap of usage; if it exists, has it lost its label?");
    }
    cx.write_config_map(KIND, seen, page.config_map(id))
}

fn step(ledger: &UsageLedger) -> Time {
    let day = day_of(ledger.through());
    MIN_STEP * ledger.pages_of(day, day).count().div_ceil(PAGES_PER_STEP).max(1) as Time
}

/// The time up to which usage is certain: no write to a Workload that the watch has yet to show bears an earlier time,
/// and the history has all the runs that ended earlier.
fn settled_until(cx: &Context) -> Time {
    let now = cx.store.engine_time();
    let unsettled = cx.queue.in_flight.unsettled().filter(|(key, _)| matches!(key, Key::Workload(_)));
    let of_writes = unsettled.map(|(_, since)| since.as_second() * 1000);
    let of_history = cx.scheduler.cache.runs.first_unwritten_end(cx.store);
    of_writes.chain(of_history).map(|time| time.max(now - MAX_HOLDUP)).fold(now - WATCH_LAG, Time::min)
}
