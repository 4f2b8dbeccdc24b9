//! The slow, obvious way to find each queue's head: judge everyone in line, one after the other.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::demand::Demand;
use super::heads::Usher;
use super::{Layout, Member, Tree};
use crate::{Decision, NodeCache, Time, WorkloadId};

struct Exhaustive {
    passed_over: BTreeSet<WorkloadId>,
}

impl Usher for Exhaustive {
    fn queues(&mut self, tree: &mut Tree) -> Vec<Member> {
        (0..tree.lines.len()).filter(|&queue| tree.layout.queues[queue].spec.active).collect()
    }

    fn wake(&mut self, _: &mut Tree) {
        self.passed_over.clear();
    }

    fn next(&mut self, tree: &mut Tree, queue: Member) -> Option<Arc<Demand>> {
        let everyone = tree.lines[queue]
            .all()
            .flat_map(|line| std::iter::successors(line.first(), |last| line.first_from(&last.place.next())));
        let unjudged = everyone.filter(|demand| !self.passed_over.contains(&demand.id()));
        unjudged.min_by(|a, b| tree.holders[queue].scores.compare(a, b)).cloned()
    }

    fn pass_over(&mut self, _: &mut Tree, demand: &Demand, _: bool) {
        self.passed_over.insert(demand.id());
    }
}

impl Tree {
    pub(crate) fn emptied(&self) -> Self {
        let layout = Layout::new(self.layout.spec.clone(), self.layout.policy.clone());
        Self { scale_ups: self.scale_ups.without_candidates(), ..Self::new(layout) }
    }

    /// Takes over what cannot be worked out from the Workloads.
    pub(crate) fn recall(&mut self, old: &Self, nodes: &mut NodeCache) {
        for parked in old.parked.values() {
            let in_line = self.lines[parked.queue].get(parked.id(), &parked.workload).cloned();
            let can_never_start =
                |demand: &Arc<Demand>| self.lack(demand, nodes).is_some_and(|lack| lack.is_permanent());
            if let Some(demand) = in_line.filter(can_never_start).filter(|_| !self.is_strict(parked.queue)) {
                self.park(demand, nodes);
            }
        }
        (self.released, self.repeats, self.comebacks) = (old.released, old.repeats.clone(), old.comebacks.clone());
        (self.vacated, self.suspects) = (old.vacated.clone(), old.suspects.clone());
        self.bookings = old.bookings.clone();
        self.bookings.outdate();
        for (new, old) in self.holders.iter_mut().zip(&old.holders) {
            new.scores = old.scores.clone();
            // A protection that has ended does not end again.
            new.end_protections(old.next_end_of_protection().map_or(Time::MAX, |end| end - 1));
        }
        // An arrival alone does not have a refused preemption tried again.
        if old.woken_at == old.version {
            (self.woken_at, self.circling) = (self.version, old.circling.clone());
            let refusals =
                old.standing.iter().filter(|(_, known)| known.0 == old.version && old.circling.contains(&known.1.id));
            self.standing.extend(refusals.map(|(queue, known)| (*queue, (self.version, known.1, known.2.clone()))));
        }
        self.recall_patience(old);
    }

    /// Beside a reservation, time alone can turn a preemptor to other flavors. It goes on waiting for its victims.
    fn recall_patience(&mut self, old: &Self) {
        for claim in self.claims.iter_mut().filter(|_| !old.bookings.all().is_empty()) {
            let waits =
                old.claim_by(claim.demand.id()).is_some_and(|old_claim| old_claim.waits_at == Some(old.version));
            claim.waits_at = waits.then_some(self.version);
        }
    }

    pub(crate) fn schedule_slowly(&mut self, nodes: &mut NodeCache, now: Time, decisions: &mut Vec<Decision>) {
        self.schedule_with(
            &mut Exhaustive { passed_over: self.circling.iter().copied().collect() },
            nodes,
            now,
            decisions,
        );
    }
}
