//! Stores the prices that flavors have had, and the past usage that ranks users and borrowers. Each is one ConfigMap,
//! which exists only if the feature is in use.

use berth_engine::Time;
use berth_model::history::{StoredPastUsage, document};

use super::Context;
use crate::change::Change;
use crate::ids::Key;
use crate::queue::{Action, next_second};
use crate::store::{Document, PAST_USAGE, PRICES};
use crate::watched_kind::WatchedKind;

const KIND: WatchedKind = WatchedKind::History;
/// The least time between two writes of the past usage.
const PAST_USAGE_INTERVAL: Time = 60_000;

#[derive(Default)]
pub(super) struct DocumentReconciler {
    /// When a run last began, ended or changed its size while past usage ranked somebody.
    usage_changed_at: Option<Time>,
}

fn is_writable<T>(stored: Option<&Document<T>>, cx: &Context) -> bool {
    cx.store.watches.is_readable(KIND) && stored.is_none_or(|stored| stored.content.is_some())
}

pub(super) fn reconcile_prices(cx: &Context) -> Action {
    let (stored, prices) = (cx.store.history.prices.as_ref(), &*cx.scheduler.cache.usage.ledger.prices);
    let is_stored = *prices == stored.and_then(|stored| stored.content.clone()).unwrap_or_default();
    if is_stored || !is_writable(stored, cx) {
        return Action::Done;
    }
    cx.write_config_map(KIND, stored.map(|stored| &stored.meta), document(PRICES, prices))
}

impl DocumentReconciler {
    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        match change {
            Change::Prices | Change::PastUsage => {
                let key = if matches!(change, Change::Prices) { Key::Prices } else { Key::PastUsage };
                cx.queue.in_flight.clear(key);
                cx.queue.add(key);
            }
            Change::NewPrice => cx.queue.add(Key::Prices),
            Change::UsageRecorded { at } if cx.store.setup.ranks_by_usage => {
                self.usage_changed_at = self.usage_changed_at.max(Some(*at));
                cx.queue.add(Key::PastUsage);
            }
            Change::Elected | Change::Readability => cx.queue.add_all([Key::Prices, Key::PastUsage]),
            _ => {}
        }
    }

    pub(super) fn reconcile_past_usage(&self, cx: &Context) -> Action {
        let (stored, now) = (cx.store.history.past_usage.as_ref(), cx.store.engine_time());
        let stored_at =
            stored.and_then(|stored| Some(stored.content.as_ref()?.at.as_millisecond())).filter(|at| *at <= now);
        if self.usage_changed_at.is_none() || self.usage_changed_at < stored_at || !is_writable(stored, cx) {
            return Action::Done;
        }
        if let Some(due_at) = stored_at.map(|at| at + PAST_USAGE_INTERVAL).filter(|due_at| *due_at > now) {
            return Action::RequeueAt(next_second(due_at));
        }
        let content = StoredPastUsage::of(cx.scheduler.engine().past_usage(), now);
        cx.write_config_map(KIND, stored.map(|stored| &stored.meta), document(PAST_USAGE, &content))
    }
}
