//! The reference for tests: finds each queue's head by evaluating every pending Workload in order, with no index. Its
//! trees also take none of the shortcuts that [`Layout::takes_shortcuts`] guards.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Tree;
use super::admission::heads::{CandidateSource, Candidates, HeadVerdict};
use super::pending::Pending;
use super::quota::layout::{Layout, Member};
use crate::{Decision, NodeCache, Time, WorkloadId};

struct ExhaustiveSource {
    passed_over: BTreeSet<WorkloadId>,
}

impl CandidateSource for ExhaustiveSource {
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member> {
        (0..tree.pending_in.len()).filter(|&queue| tree.layout.queues[queue].spec.active).collect()
    }

    fn wake(&mut self, _: &mut Tree) {
        self.passed_over.clear();
    }

    fn next(&mut self, tree: &mut Tree, queue: Member) -> Candidates {
        let all = tree.pending_in[queue].all().flat_map(|pending_queue| {
            std::iter::successors(pending_queue.first(), |last| pending_queue.first_from(&last.key.next()))
        });
        let (scores, untried) =
            (&tree.admitted_in[queue].scores, all.filter(|pending| !self.passed_over.contains(&pending.id())));
        let mut sorted = Vec::from_iter(untried.map(|pending| (scores.standing(&pending.workload, None), pending)));
        sorted.sort_by_key(|(standing, pending)| (standing.account, standing.user, pending.key));
        sorted.dedup_by_key(|(standing, _)| (standing.account, standing.user.map(|(local_queue, _)| local_queue)));
        let lowest = sorted.chunk_by(|(a, _), (b, _)| a.account == b.account).next().unwrap_or_default();
        lowest.iter().map(|(_, pending)| Arc::clone(pending)).collect()
    }

    fn pass_over(&mut self, _: &mut Tree, pending: &Pending, _: bool) {
        self.passed_over.insert(pending.id());
    }
}

impl Tree {
    pub(crate) fn emptied(&self) -> Self {
        let mut layout = Layout::new(self.layout.spec.clone(), self.layout.policy.clone());
        layout.is_reference = true;
        Self { scale_ups: self.scale_ups.without_candidates(), ..Self::new(layout) }
    }

    /// Takes over what cannot be worked out from the Workloads.
    pub(crate) fn restore_from(&mut self, old: &Self, nodes: &mut NodeCache) {
        for parked in old.parked.values() {
            let queued = self.pending_in[parked.queue].get(parked.id(), &parked.workload).cloned();

            if let Some(pending) = queued
                && self.can_never_start(&pending, nodes)
                && !self.is_strict(parked.queue)
            {
                self.park(pending, nodes);
            }
        }
        (self.released, self.cycles.repeats, self.preemption_budget) =
            (old.released, old.cycles.repeats.clone(), old.preemption_budget.clone());
        (self.nominations.vacated, self.cycles.to_simulate) =
            (old.nominations.vacated.clone(), old.cycles.to_simulate.clone());
        self.borrowers.scores = old.borrowers.scores.clone();
        self.reservations = old.reservations.clone();
        self.reservations.invalidate();
        for (new, old) in self.admitted_in.iter_mut().zip(&old.admitted_in) {
            new.scores = old.scores.clone();
            // A protection that has ended does not end again.
            new.end_protections(old.next_end_of_protection().map_or(Time::MAX, |end| end - 1));
        }
        // An arrival alone does not have a refused preemption tried again.
        if old.woken_at == old.version {
            (self.woken_at, self.cycles.refused) = (self.version, old.cycles.refused.clone());
            let refusals = old
                .head_verdicts
                .iter()
                .filter(|(_, known)| known.version == old.version && old.cycles.refused.contains(&known.head.id));
            self.head_verdicts.extend(
                refusals.map(|(queue, known)| (*queue, HeadVerdict { version: self.version, ..known.clone() })),
            );
        }
        self.restore_waits(old);
    }

    /// Beside a reservation, time alone can change which flavors a preemptor would choose. The engine does not look
    /// again until the tree changes, so the reference must not either.
    fn restore_waits(&mut self, old: &Self) {
        for nomination in self.nominations.all.iter_mut().filter(|_| !old.reservations.all().is_empty()) {
            let waits = old
                .nominations
                .get(nomination.pending.id())
                .is_some_and(|old_nomination| old_nomination.waits_at == Some(old.version));
            nomination.waits_at = waits.then_some(self.version);
        }
    }

    pub(crate) fn schedule_slowly(&mut self, nodes: &mut NodeCache, now: Time, decisions: &mut Vec<Decision>) {
        self.schedule_with(
            &mut ExhaustiveSource { passed_over: self.cycles.refused.iter().copied().collect() },
            nodes,
            now,
            decisions,
        );
    }
}
