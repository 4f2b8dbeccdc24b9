//! Appends the runs that have ended to the history's last page, and deletes the oldest page beyond the bound.
//!
//! Runs share writes. After a first few, a write needs ten runs, or a minute without a write. Only a Workload that other
//! work waits for has its run written sooner.

use std::time::Duration;

use berth_engine::Time;
use berth_model::history::{FULL_RUNS, HistoryPage, moment};

use super::Context;
use crate::change::Change;
use crate::ids::{Key, WorkloadId};
use crate::queue::{Action, Response};
use crate::request::{Outcome, Request};
use crate::watched_kind::WatchedKind;

const KIND: WatchedKind = WatchedKind::History;
/// How long a run waits for others to share its write.
const BATCH_DELAY: Time = 3000;
/// The least time between two urgent writes.
const URGENT_INTERVAL: Time = 200;
/// A write costs this much of an allowance that grows by the clock, and by [`RUN_ALLOWANCE`] with each run.
const WRITE_COST: Time = 60_000;
const RUN_ALLOWANCE: Time = WRITE_COST / 10;
const MAX_ALLOWANCE: Time = 20 * WRITE_COST;
/// The history counts as failing once a write is refused, or once this many have failed over this long.
const MAX_FAILURES: (u32, Duration) = (5, Duration::from_secs(120));

#[derive(Default)]
pub(super) struct HistoryReconciler {
    /// Since when runs wait that no write has had yet.
    waiting_since: Option<Time>,
    /// The Workloads that other work waits for.
    urgent: Vec<WorkloadId>,
    last_write: Time,
    /// When the allowance was, or will be, zero.
    allowance_from: Time,
    /// When a write first failed, if none has been stored since.
    failed_at: Option<jiff::Timestamp>,
    is_failing: bool,
}

impl HistoryReconciler {
    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        match *change {
            Change::RunEnded => _ = self.waiting_since.get_or_insert(cx.store.now.as_millisecond()),
            Change::WorkloadOver { id, is_urgent: true } => self.urgent.push(id),
            Change::HistoryPage(_) => {
                cx.queue.in_flight.clear(Key::Runs);
                self.failed_at = None;
                cx.changes.extend(std::mem::take(&mut self.is_failing).then_some(Change::HistoryFailing(false)));
                if cx.scheduler.cache.runs.unwritten.len() == 0 {
                    self.waiting_since = None;
                }
            }
            Change::Elected | Change::Readability => {}
            _ => return,
        }
        cx.queue.add(Key::Runs);
    }

    fn due_at(&self, runs: usize, now: Time) -> Time {
        let affordable_at = self.allowance_from + WRITE_COST - RUN_ALLOWANCE * runs as Time;
        match self.waiting_since {
            _ if runs >= FULL_RUNS || self.last_write > now => now,
            _ if !self.urgent.is_empty() => self.last_write + URGENT_INTERVAL,
            since => affordable_at.max(since.unwrap_or(self.last_write).min(now) + BATCH_DELAY),
        }
    }

    pub(super) fn reconcile(&mut self, cx: &Context) -> Action {
        let (history, unwritten) = (&cx.store.history, &cx.scheduler.cache.runs.unwritten);
        let (now, is_first_try) = (cx.store.now.as_millisecond(), cx.queue.in_flight.attempts(Key::Runs) == 0);
        // A page that cannot be deleted must not keep runs from being written.
        if let Some(oldest) = history.surplus_page().filter(|_| is_first_try) {
            return Action::send(Request::delete(KIND, oldest), oldest);
        }
        self.urgent.retain(|id| unwritten.has_any_of(*id));
        if unwritten.len() == 0 || !cx.store.watches.is_readable(KIND) {
            return Action::Done;
        }
        let due_at = self.due_at(unwritten.len(), now);
        if is_first_try && due_at > now {
            return Action::RequeueAt(moment(due_at));
        }
        let (seen, (body, added)) = match history.pages.last_key_value() {
            Some((&number, last)) if !last.page.is_full => {
                (Some(&last.meta), last.page.with_runs(number, unwritten.iter()))
            }
            Some((number, last)) => (None, last.page.next().with_runs(number.saturating_add(1), unwritten.iter())),
            None => (None, HistoryPage::default().with_runs(1, unwritten.iter())),
        };
        if is_first_try {
            let spent = self.allowance_from.max(now - MAX_ALLOWANCE) + WRITE_COST - RUN_ALLOWANCE * added as Time;
            (self.allowance_from, self.last_write) = (spent.min(now), now);
            self.waiting_since.take_if(|_| added == unwritten.len());
        }
        cx.write_config_map(KIND, seen, body)
    }

    pub(super) fn on_response(&mut self, response: &Response, cx: &mut Context) {
        if matches!(response.outcome, Outcome::Done(_)) {
            return;
        }
        let (since, (attempts, time)) = (*self.failed_at.get_or_insert(cx.store.now), MAX_FAILURES);
        let has_lasted =
            cx.queue.in_flight.attempts(Key::Runs) >= attempts && crate::lifecycle::after(since, time) <= cx.store.now;
        if (has_lasted || matches!(response.outcome, Outcome::Refused(_)))
            && !std::mem::replace(&mut self.is_failing, true)
        {
            tracing::warn!(outcome = ?response.outcome, "Cannot store the history of runs, so a restart may lose some; \
                may Berth write ConfigMaps in its namespace, and do those named berth-history-… have their label?");
            cx.report(Change::HistoryFailing(true));
        }
    }
}
