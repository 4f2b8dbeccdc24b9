//! Rations preemption between queues, so that it ends however many Workloads wait.
//!
//! With long lines, queues can take from each other for ever without one preemption being repeated. But that needs
//! comebacks: a queue that has lost a Workload to another takes one in turn. A tree has a stock of them, which only
//! events from outside refill. Once it is empty, the queues that still take lose nothing to others, so they run out of
//! things to take.

use super::victims::Victim;
use crate::tree::quota::layout::Member;

/// The stock is this, and one more for each queue.
const BASE_BUDGET: usize = 12;

#[derive(Clone)]
pub(crate) struct PreemptionBudget {
    left: usize,
    /// For each queue, whether it has lost a Workload to another since it last took one.
    has_lost: Vec<bool>,
}

impl PreemptionBudget {
    pub(crate) fn new(queues: usize) -> Self {
        Self { left: BASE_BUDGET + queues, has_lost: vec![false; queues] }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.left == 0
    }

    /// Whether the queue must leave the Workloads of others alone.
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

    /// The queue's next preemption is no comeback.
    pub(crate) fn exempt(&mut self, queue: Member) {
        self.has_lost[queue] = false;
    }
}
