//! Rations preemption between queues, so that it ends however many Workloads wait.
//!
//! With long lines, queues can take from each other for ever without one preemption being repeated. But that needs
//! comebacks: a queue that has lost a Workload to another takes one in turn. A tree has a stock of them, which only
//! events from outside refill. Once it is empty, the queues that still take lose nothing to others, so they run out of
//! things to take.

use super::layout::Member;
use super::victims::Victim;

/// The stock is this, and one more for each queue.
const BASE_STOCK: usize = 12;

#[derive(Clone)]
pub(super) struct Comebacks {
    left: usize,
    /// For each queue, whether it has lost a Workload to another since it last took one.
    has_lost: Vec<bool>,
}

impl Comebacks {
    pub(super) fn new(queues: usize) -> Self {
        Self { left: BASE_STOCK + queues, has_lost: vec![false; queues] }
    }

    pub(super) fn are_spent(&self) -> bool {
        self.left == 0
    }

    /// Whether the queue must leave the Workloads of others alone.
    pub(super) fn bars(&self, queue: Member) -> bool {
        self.are_spent() && self.has_lost[queue]
    }

    pub(super) fn record(&mut self, preemptor: Member, victims: &[Victim]) {
        let losers = victims.iter().map(|victim| &victim.holder);
        for loser in losers.filter(|holder| holder.queue != preemptor && holder.rank.running) {
            self.has_lost[loser.queue] = true;
            if std::mem::take(&mut self.has_lost[preemptor]) {
                self.left = self.left.saturating_sub(1);
            }
        }
    }

    pub(super) fn refill(&mut self) {
        self.left = (self.left + 1).min(BASE_STOCK + self.has_lost.len());
    }

    /// The queue's next preemption is no comeback.
    pub(super) fn excuse(&mut self, queue: Member) {
        self.has_lost[queue] = false;
    }
}
