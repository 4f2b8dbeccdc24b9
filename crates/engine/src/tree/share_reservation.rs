//! Keeps narrow jobs from taking more than their share of a BestEffortFIFO queue that admits by usage.
//!
//! Freed quota goes to whoever fits, which a wide job seldom does. So the first Workload of the account with the lowest
//! score gets a reservation, as under backfill. Nobody has asked for backfill here, so it is weaker in three ways: it
//! does not bind its own account, it passes to another account as the scores move, and it does not count on quota that
//! may never come free. In one way it is stronger. Jobs end before their limits, so backfilled jobs do delay the holder,
//! and an account that is far ahead would stay ahead by them. Such an account is not backfilled.

use std::sync::Arc;

use super::Tree;
use super::backfill::MAX_PASSED_OVER;
use super::demand::Demand;
use super::holders::Holder;
use super::layout::Member;
use super::line::Line;
use crate::ending::{Ending, UNKNOWN};
use crate::{Name, NodeCache, Time};

/// A ratio of scores. Less leaves more quota idle, and more lets the shares drift: `tests/shares.rs` measures both.
const FAR_AHEAD: f64 = 1.15;
const DAY: Time = 86_400_000;

impl Tree {
    /// Whether an account with a higher score than the Workload's has a Workload in line that could ever start.
    pub(super) fn is_owed_a_turn(&self, demand: &Demand, nodes: &NodeCache) -> bool {
        let could_start = |other: &Arc<Demand>| !self.lack(other, nodes).is_some_and(|lack| lack.is_permanent());
        self.lines_above(demand, 1.0).any(|line| line.in_turn(Time::MIN).take(MAX_PASSED_OVER).any(could_start))
    }

    /// The waiting accounts whose scores are so far above the holder's that the shares matter more than idle quota.
    pub(super) fn far_ahead_of(&self, holder: &Demand) -> Vec<Name> {
        if !self.layout.queues[holder.queue].reserves_for_share {
            return Vec::new();
        }
        self.lines_above(holder, FAR_AHEAD).filter_map(|line| Some(line.first()?.workload.account.clone())).collect()
    }

    /// Whether no time limit would let the Workload start ahead of its queue's reservation.
    pub(super) fn is_far_ahead(&self, demand: &Demand) -> bool {
        self.bookings.of(demand.queue).is_some_and(|booking| booking.far_ahead.contains(&demand.workload.account))
    }

    /// The lines of the accounts whose scores are more than `factor` times that of the Workload's account.
    fn lines_above(&self, demand: &Demand, factor: f64) -> impl Iterator<Item = &Line> {
        let scores = &self.holders[demand.queue].scores;
        let limit = factor * scores.of(&demand.workload.account);
        let is_above = move |line: &&Line| line.first().is_some_and(|first| scores.of(&first.workload.account) > limit);
        self.lines[demand.queue].all().filter(is_above)
    }

    /// A Workload without a time limit that has run for this long is taken to be a server.
    fn server_age(&self) -> Time {
        self.layout.policy.usage_decay.map_or(0, |usage_decay| usage_decay.half_life).max(DAY)
    }

    fn is_server(&self, ending: Ending) -> bool {
        ending.at == UNKNOWN && ending.since.saturating_add(self.server_age()) <= self.now
    }

    /// Whether a reservation of the queue must do without the holder's quota: the holder is a server, or it runs on
    /// the quota of another queue, which may go on using it.
    pub(super) fn may_never_free(&self, queue: Member, holder: &Holder) -> bool {
        let borrows = || holder.usage.iter().any(|(slot, _)| self.held.spare(&self.layout, holder.queue, slot) < 0);
        self.is_server(holder.ending()) || (holder.queue != queue && !borrows())
    }

    /// When the next running Workload is taken to be a server.
    pub(super) fn next_server(&self) -> Option<Time> {
        let since = self.now.saturating_sub(self.server_age()).saturating_add(1);
        let (ending, _) = self.endings.first_from(&Ending { at: UNKNOWN, since, ..Ending::FIRST })?;
        ending.since.checked_add(self.server_age())
    }
}
