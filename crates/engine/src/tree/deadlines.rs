//! What changes in a tree by time alone: minimum run times end, scores pass each other, and waits become overdue.

use super::Tree;
use super::pending::scores::Scores;
use crate::Time;
use crate::usage_history::UsageHistory;

impl Tree {
    pub(crate) fn is_timed(&self) -> bool {
        !self.layout.backfilling.is_empty()
            || self.layout.queues.iter().any(|queue| queue.spec.min_runtime > 0 || queue.resource_weights.is_some())
    }

    pub(crate) fn advance(&mut self, history: &UsageHistory, now: Time) {
        for admitted_in in &mut self.admitted_in {
            self.version += u64::from(admitted_in.end_protections(now));
        }
        self.ranked_at = now;
        for (queue, admitted_in) in self.admitted_in.iter_mut().enumerate() {
            let Some(weights) = self.layout.resource_weights(queue) else { continue };
            let scores = Scores::new(history, self.layout.name(queue), weights, now);
            self.version += u64::from(!scores.order_alike(&admitted_in.scores));
            admitted_in.scores = scores;
        }
    }

    /// When a pending Workload may next get further, if nothing else happens.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        if self.occupied.is_empty() {
            return None;
        }
        let protections = self.admitted_in.iter().filter_map(|admitted_in| admitted_in.next_end_of_protection());
        let ranking = self.layout.policy.usage_decay.filter(|_| self.order_may_matter());
        protections
            .chain(self.reservations.expiry())
            .chain(ranking.map(|usage_decay| self.ranked_at.saturating_add(usage_decay.interval.max(1))))
            .min()
    }

    /// While no Workload fits, the order of accounts only decides the head of a strict queue, the holder of a
    /// reservation by share, and the victims. Scores that only decay keep their order.
    fn order_may_matter(&self) -> bool {
        let preempts = self.layout.queues.iter().any(|queue| queue.spec.preemption.allows_any());
        self.layout.queues.iter().zip(&self.admitted_in).zip(&self.pending_in).any(
            |((queue, admitted_in), pending_in)| {
                let has_other_pending = queue.reserves_for_share && pending_in.all().nth(1).is_some();
                let is_in_use = !admitted_in.is_empty() || !self.provisional.is_empty();
                queue.resource_weights.is_some() && is_in_use && (preempts || queue.spec.strict || has_other_pending)
            },
        )
    }
}
