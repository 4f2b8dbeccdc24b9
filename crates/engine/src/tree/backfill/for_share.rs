//! Keeps narrow jobs from taking more than their share of a BestEffortFIFO queue that ranks its LocalQueues, or the
//! users of a LocalQueue, by usage. Here an account is such a LocalQueue or such a user.
//!
//! Freed quota goes to any Workload that fits, which a wide job seldom does. So the first Workload of the account with
//! the lowest score gets a reservation, as under backfill. The administrator has not asked for backfill here, so the
//! reservation is weaker in three ways: it does not bind its own account, it passes to another account as the scores
//! move, and it does not count on quota that may never be freed.
//!
//! In one way it is stronger. Jobs end before their limits, so backfilled jobs do delay the holder, and would keep an
//! account that is far ahead in the lead. The jobs of such an account are not backfilled.

use std::sync::Arc;

use super::MAX_PASSED_OVER;
use crate::expected_end::{ExpectedEnd, UNKNOWN};
use crate::tree::Tree;
use crate::tree::pending::Pending;
use crate::tree::pending::queue::PendingQueue;
use crate::tree::quota::admitted::Admitted;
use crate::tree::quota::layout::{Layout, Member};
use crate::{Name, NodeCache, Time};

/// The ratio of scores from which an account is far ahead. A lower ratio leaves more quota idle, and a higher ratio
/// lets the shares drift. `tests/shares.rs` measures both.
const FAR_AHEAD: f64 = 1.15;
const DAY: Time = 86_400_000;

/// The account that a Workload is ranked by.
#[derive(Clone, PartialEq)]
pub(crate) struct Sharer {
    local_queue: Option<Name>,
    user: Option<Name>,
}

impl Sharer {
    pub(crate) fn of(layout: &Layout, Pending { queue, workload, .. }: &Pending) -> Self {
        let local_queue = layout.resource_weights(*queue).map(|_| workload.account.clone());
        Self { local_queue, user: workload.ranking().map(|user| user.account.clone()) }
    }
}

impl Tree {
    /// Whether an account with a higher score than the Workload's has a pending Workload that could ever start.
    pub(crate) fn is_behind_on_share(&self, pending: &Pending, nodes: &NodeCache) -> bool {
        let could_start = |other: &Arc<Pending>| !self.can_never_start(other, nodes);
        self.queues_above(pending, 1.0)
            .any(|pending_queue| pending_queue.in_reservation_order(Time::MIN).take(MAX_PASSED_OVER).any(could_start))
    }

    /// The waiting accounts whose scores are so far above the holder's that the shares matter more than idle quota.
    pub(crate) fn far_ahead_of(&self, holder: &Pending) -> Vec<Sharer> {
        if !self.layout.queues[holder.queue].reserves_for_share {
            return Vec::new();
        }
        self.queues_above(holder, FAR_AHEAD)
            .filter_map(|pending_queue| Some(Sharer::of(&self.layout, pending_queue.first()?)))
            .collect()
    }

    /// Whether no time limit would let the Workload start ahead of its queue's reservation.
    pub(crate) fn is_far_ahead(&self, pending: &Pending) -> bool {
        self.reservations
            .of(pending.queue)
            .is_some_and(|reservation| reservation.far_ahead.contains(&Sharer::of(&self.layout, pending)))
    }

    /// The pending queues of the accounts whose scores are more than `factor` times that of the Workload's account.
    fn queues_above(&self, pending: &Pending, factor: f64) -> impl Iterator<Item = &PendingQueue> {
        let scores = &self.admitted_in[pending.queue].scores;

        let is_above = move |pending_queue: &&PendingQueue| {
            pending_queue.first().is_some_and(|first| scores.exceeds(&first.workload, factor, &pending.workload))
        };
        self.pending_in[pending.queue].all().filter(is_above)
    }

    /// A Workload without a time limit that has run for this long is taken to be a server.
    fn server_age(&self) -> Time {
        self.layout.policy.usage_decay.map_or(0, |usage_decay| usage_decay.half_life).max(DAY)
    }

    fn is_server(&self, expected_end: ExpectedEnd) -> bool {
        expected_end.at == UNKNOWN && expected_end.since.saturating_add(self.server_age()) <= self.now
    }

    /// Whether a reservation of the queue must do without this Workload's quota. That is so if the Workload is a
    /// server, or if it runs on the nominal quota of another queue, which may go on using that quota.
    pub(crate) fn may_never_free(&self, queue: Member, admitted: &Admitted) -> bool {
        let borrows = || admitted.usage.iter().any(|(slot, _)| self.held.spare(&self.layout, admitted.queue, slot) < 0);
        self.is_server(admitted.expected_end()) || (admitted.queue != queue && !borrows())
    }

    /// When the next running Workload is taken to be a server.
    pub(crate) fn next_server(&self) -> Option<Time> {
        let since = self.now.saturating_sub(self.server_age()).saturating_add(1);
        let (expected_end, _) =
            self.expected_ends.first_from(&ExpectedEnd { at: UNKNOWN, since, ..ExpectedEnd::FIRST })?;
        expected_end.since.checked_add(self.server_age())
    }
}
