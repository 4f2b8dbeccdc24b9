//! Keeps preemption from going on for ever.
//!
//! Preempting by priority alone always ends. Reclaiming from any priority need not, since the victims may preempt their
//! way back. Every cycle has a victim that preempts in turn. So a former victim's preemption is first simulated on a
//! copy of the tree, and refused if it leads back to itself. Preemption that never repeats itself is ended by
//! [`super::budget`].

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::sorted_map::mix_hash;
use crate::tree::Tree;
use crate::tree::admission::flavors::FlavorCursor;
use crate::tree::admission::verdict::{Plan, Verdict};
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::Pending;
use crate::{Decision, NodeCache, Time, VictimPolicy, WorkloadId};

/// How many waves of preemptions a simulation follows.
const MAX_WAVES: i64 = 12;

/// A cycle that no simulation shows is cut once a Workload has preempted the same victims this often.
const MAX_REPEATS: u8 = 2;

fn signature(preemptor: WorkloadId, victims: impl Iterator<Item = WorkloadId>) -> u64 {
    victims.fold(mix_hash((preemptor, "preempts")), |signature, victim| signature ^ mix_hash(victim))
}

#[derive(Clone, Default)]
pub(crate) struct CycleGuard {
    /// How often each preemption was made since a Workload last ended by itself.
    pub(crate) repeats: FxHashMap<u64, u8>,
    /// The Workloads whose preemption was refused because it would form a cycle.
    pub(crate) refused: FxHashSet<WorkloadId>,
    /// The Workloads whose preemptions are simulated first. The value is true if a preemption of theirs was refused
    /// before. The others have been preempted since a Workload last ended by itself.
    pub(crate) to_simulate: FxHashMap<WorkloadId, bool>,
}

impl CycleGuard {
    /// Whether a provisional Workload may move to another flavor. Moves are limited, since it could lose that flavor
    /// and be admitted as before.
    pub(crate) fn may_move(&self, id: WorkloadId) -> bool {
        self.repeats.get(&signature(id, [id].into_iter())).is_none_or(|&times| times < MAX_REPEATS)
    }

    pub(crate) fn count_move(&mut self, id: WorkloadId) {
        *self.repeats.entry(signature(id, [id].into_iter())).or_default() += 1;
    }

    /// A Workload has ended by itself, so earlier preemptions no longer say where the next one leads.
    pub(crate) fn reset(&mut self) {
        self.repeats.clear();
        self.to_simulate.retain(|_, was_refused| *was_refused);
    }

    pub(crate) fn forget(&mut self, id: WorkloadId) {
        self.refused.remove(&id);
        self.to_simulate.remove(&id);
    }
}

impl Tree {
    /// Whether the preemption may be made. If so, it is counted.
    pub(crate) fn allows_preemption(
        &mut self,
        pending: &Arc<Pending>,
        plan: &Plan,
        nodes: &NodeCache,
        now: Time,
    ) -> bool {
        if self.is_simulation {
            return true;
        }
        let signature = signature(pending.id(), plan.victims.iter().map(|victim| victim.admitted.id()));
        if self.cycles.repeats.get(&signature).is_some_and(|&times| times >= MAX_REPEATS) {
            return false;
        }
        let may_cycle = || self.layout.queues.iter().any(|queue| queue.spec.preemption.reclaim == VictimPolicy::Any);
        if self.cycles.to_simulate.contains_key(&pending.id()) && !self.preemption_budget.is_spent() && may_cycle() {
            let (mut simulation, mut nodes) = self.copy_for_simulation(nodes);
            simulation.preempt(pending, plan, &mut nodes, &mut Vec::new());
            if simulation.cycles_back_to(signature, &mut nodes, now) {
                self.cycles.to_simulate.insert(pending.id(), true);
                return false;
            }
        }
        *self.cycles.repeats.entry(signature).or_default() += 1;
        true
    }

    /// Unblocks a queue for a newly arrived Workload that may preempt in another queue. That is not a
    /// counter-preemption.
    pub(crate) fn exempt_arrival(&mut self, pending: &Pending, nodes: &NodeCache) {
        if pending.workload.was_preempted || !self.preemption_budget.blocks(pending.queue) {
            return;
        }
        let mut flavor_assigner = self.assigner(pending, nodes);
        flavor_assigner.pool.rules = flavor_assigner.layout.queues[pending.queue].spec.preemption;
        flavor_assigner.view = ReservationView::Ignore;
        if matches!(flavor_assigner.verdict(FlavorCursor::new()), Verdict::Admissible(plan) if plan.takes_from_others(pending.queue))
        {
            self.preemption_budget.exempt(pending.queue);
            self.version += 1;
        }
    }

    /// Simulates with victims that stop at once and no other Workload ending. Returns whether the preemption is made
    /// twice with the same Workloads admitted. These need not be the Workloads admitted now, since a Workload outside
    /// the cycle may be admitted on the way.
    fn cycles_back_to(&mut self, preemption: u64, nodes: &mut NodeCache, now: Time) -> bool {
        let (mut made_with, mut decisions) = (vec![self.fingerprint], Vec::<Decision>::new());
        for wave in 1..=MAX_WAVES {
            let mut stopped: Vec<_> = self.nominations.pending_victims.values().cloned().collect();
            if stopped.is_empty() {
                return false;
            }
            stopped.sort_by_key(|admitted| admitted.id());
            for admitted in stopped {
                self.release_ranked(admitted.queue, &admitted.rank);
                nodes.remove_workload(admitted.id());
                nodes.windows.set_holder(admitted.id(), None);
                self.enqueue(admitted.queue, admitted.id(), Arc::new(admitted.workload.preempted()), nodes);
            }
            self.schedule(nodes, now.saturating_add(wave), &mut decisions);
            let mut made = self
                .nominations
                .all
                .iter()
                .map(|nomination| signature(nomination.pending.id(), nomination.victims.iter().copied()));
            if made.any(|signature| signature == preemption) {
                if made_with.contains(&self.fingerprint) {
                    return true;
                }
                made_with.push(self.fingerprint);
            }
        }
        false
    }
}
