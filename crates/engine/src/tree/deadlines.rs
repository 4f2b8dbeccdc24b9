//! What changes in a tree by time alone: protections end, scores pass each other, and waits become overdue.

use super::Tree;
use crate::Time;
use crate::history::History;

impl Tree {
    pub(crate) fn is_timed(&self) -> bool {
        !self.layout.backfilling.is_empty()
            || self.layout.queues.iter().any(|queue| queue.spec.min_runtime > 0 || queue.resource_weights.is_some())
    }

    pub(crate) fn advance(&mut self, history: &History, now: Time) {
        for holders in &mut self.holders {
            self.version += u64::from(holders.end_protections(now));
        }
        self.rank_accounts(history, now);
    }

    /// When somebody who waits may get further, if nothing else happens.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        if self.occupied.is_empty() {
            return None;
        }
        let protections = self.holders.iter().filter_map(|holders| holders.next_end_of_protection());
        let ranking = self.layout.policy.usage_decay.filter(|_| self.order_may_matter());
        protections
            .chain(self.bookings.expiry())
            .chain(ranking.map(|usage_decay| self.ranked_at.saturating_add(usage_decay.interval.max(1))))
            .min()
    }

    /// The order decides nothing while nobody fits, but for who blocks a strict queue, who has the reservation for its
    /// share, and who would be preempted. Scores that only decay keep their order.
    fn order_may_matter(&self) -> bool {
        let preempts = self.layout.queues.iter().any(|queue| queue.spec.preemption.allows_any());
        self.layout.queues.iter().zip(&self.holders).zip(&self.lines).any(|((queue, holders), lines)| {
            let has_rivals = queue.reserves_for_share && lines.all().nth(1).is_some();
            let is_in_use = !holders.is_empty() || !self.provisional.is_empty();
            queue.resource_weights.is_some() && is_in_use && (preempts || queue.spec.strict || has_rivals)
        })
    }
}
