//! What changes in a tree by time alone: minimum run times end, scores pass each other, and waits become overdue.

use super::Tree;
use super::pending::scores::Scores;
use super::quota::past_borrowing::BorrowingScores;
use super::quota::share::Share;
use crate::engine::Histories;
use crate::{Borrower, Time, UsageDecay};

impl Tree {
    pub(crate) fn is_timed(&self) -> bool {
        !self.layout.backfilling.is_empty()
            || self.layout.ranks_borrowers
            || self.layout.queues.iter().any(|queue| queue.spec.min_runtime > 0 || queue.has_scores())
    }

    pub(crate) fn advance(&mut self, histories: &Histories, now: Time) {
        for admitted_in in &mut self.admitted_in {
            self.version += u64::from(admitted_in.end_protections(now));
        }
        self.ranked_at = now;
        for (queue, admitted_in) in self.admitted_in.iter_mut().enumerate() {
            if self.layout.queues[queue].has_scores() {
                let scores = Scores::new(histories, (&self.layout, queue), now);
                self.version += u64::from(!scores.order_alike(&admitted_in.scores));
                admitted_in.scores = scores;
            }
        }
        if self.layout.ranks_borrowers {
            let scores = BorrowingScores::new(&self.layout, &histories.borrowers, now);
            self.version += u64::from(scores != self.borrowers.scores);
            self.borrowers.scores = scores;
        }
    }

    /// What each ranked member borrows, in per mille. Empty if the tree has not changed since the last call.
    pub(crate) fn take_new_borrowing(&mut self) -> Vec<(Borrower, f64, UsageDecay)> {
        if !self.layout.ranks_borrowers || self.borrowing_noted_at.replace(self.version) == Some(self.version) {
            return Vec::new();
        }
        let layout = &*self.layout;
        let present = |(member, half_life)| {
            (layout.borrower(member), Share::per_mille(layout, &self.held, member), layout.policy.decay_with(half_life))
        };
        layout.ranked_borrowers().map(present).collect()
    }

    /// When a pending Workload may next get further, if nothing else happens.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        if self.occupied.is_empty() {
            return None;
        }
        let protections = self.admitted_in.iter().filter_map(|admitted_in| admitted_in.next_end_of_protection());
        let ranking = self.order_may_matter().then(|| self.layout.policy.sampling_interval());
        protections
            .chain(self.reservations.expiry())
            .chain(ranking.map(|interval| self.ranked_at.saturating_add(interval.max(1))))
            .min()
    }

    /// While no Workload fits, the order of accounts only decides the head of a strict queue, the holder of a
    /// reservation by share, and the victims. The order of borrowers decides who may preempt, and which reservation
    /// binds whom. Scores that only decay keep their order.
    fn order_may_matter(&self) -> bool {
        let preempts = self.layout.queues.iter().any(|queue| queue.spec.preemption.allows_any());
        let may_depend_on_borrowers = (preempts && self.layout.is_fair()) || !self.layout.backfilling.is_empty();
        if self.layout.ranks_borrowers && may_depend_on_borrowers && self.admitted_in.iter().any(|all| !all.is_empty())
        {
            return true;
        }
        self.layout.queues.iter().zip(&self.admitted_in).zip(&self.pending_in).any(
            |((queue, admitted_in), pending_in)| {
                let has_other_pending = queue.reserves_for_share && pending_in.all().nth(1).is_some();
                let is_in_use = !admitted_in.is_empty() || !self.provisional.is_empty();
                queue.has_scores() && is_in_use && (preempts || queue.spec.strict || has_other_pending)
            },
        )
    }
}
