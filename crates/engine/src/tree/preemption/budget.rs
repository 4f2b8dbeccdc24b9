//! Limits preemption between queues, so that it ends however many Workloads are pending.
//!
//! With long queues, ClusterQueues can preempt each other for ever without repeating one preemption. But that needs
//! counter-preemptions: a queue that has lost a Workload to another queue preempts across queues in turn. A tree has a
//! budget for these, which only outside events refill. Once it is spent, the queues that still preempt lose nothing to
//! other queues, so they run out of victims.

use super::victims::Victim;
use crate::tree::quota::layout::Member;

/// The full budget is this, and one more for each queue.
const BASE_BUDGET: usize = 12;

#[derive(Clone)]
pub(crate) struct PreemptionBudget {
    left: usize,
    /// For each queue, whether it has lost a Workload to another queue since it last preempted in another queue.
    has_lost: Vec<bool>,
}

impl PreemptionBudget {
    pub(crate) fn new(queues: usize) -> Self {
        Self { left: BASE_BUDGET + queues, has_lost: vec![false; queues] }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.left == 0
    }

    /// Whether the queue may not preempt in other queues.
    pub(crate) fn blocks(&self, queue: Member) -> bool {
        self.is_spent() && self.has_lost[queue]
    }

    pub(crate) fn record(&mut self, preemptor: Member, victims: &[Victim]) {
        let losers = victims.iter().map(|victim| &victim.admitted);
        for loser in losers.filter(|admitted| admitted.queue != preemptor && admitted.rank.running) {
            self.has_lost[loser.queue] = true;
            if std::mem::take(&mut self.has_lost[preemptor]) {
                self.left = self.left.saturating_sub(1);
            }
        }
    }

    pub(crate) fn refill(&mut self) {
        self.left = (self.left + 1).min(BASE_BUDGET + self.has_lost.len());
    }

    /// Lets the queue's next preemption not count as a counter-preemption.
    pub(crate) fn exempt(&mut self, queue: Member) {
        self.has_lost[queue] = false;
    }
}
