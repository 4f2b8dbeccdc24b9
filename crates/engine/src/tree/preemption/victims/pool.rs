//! The admitted Workloads that one preemptor may choose its victims from.

use super::super::budget::PreemptionBudget;
use crate::tree::pending::Pending;
use crate::tree::quota::admitted::{AdmittedSet, Exemptions};
use crate::tree::quota::borrowers::Borrowers;
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::Usage;
use crate::{Preemption, VictimPolicy};

#[derive(Clone, Copy)]
pub(crate) struct VictimPool<'a> {
    pub(crate) rules: Preemption,
    pub(crate) admitted_in: &'a [AdmittedSet],
    pub(crate) borrowers: &'a Borrowers,
    pub(crate) exemptions: Exemptions<'a>,
}

impl<'a> VictimPool<'a> {
    /// The queue's own rules apply, unless the budget forbids victims in other queues.
    pub(crate) fn new(
        (layout, queue): (&Layout, Member),
        budget: &PreemptionBudget,
        admitted_in: &'a [AdmittedSet],
        borrowers: &'a Borrowers,
    ) -> Self {
        let mut rules = layout.queues[queue].spec.preemption;
        if budget.blocks(queue) {
            rules.reclaim = VictimPolicy::Never;
        }
        Self { rules, admitted_in, borrowers, exemptions: Exemptions::AS_THEY_ARE }
    }

    pub(crate) fn reclaims(&self) -> bool {
        self.rules.reclaim != VictimPolicy::Never
    }

    /// An upper bound on what the preemptor could free in its own queue.
    pub(crate) fn own_queue_usage(&self, preemptor: &Pending) -> Usage {
        let mut usage = Usage::default();
        self.admitted_in[preemptor.queue].sum_yielding(preemptor.key, self.rules.within_queue, &mut usage);
        usage
    }
}
