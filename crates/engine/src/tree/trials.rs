//! Trial runs: a Workload that has to wait may run once for a short while in idle room, so that it fails early if it is
//! going to. They are given last, and only where they delay no backfill reservation.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Tree;
use super::admission::flavors::{FlavorAssigner, FlavorCursor};
use super::admission::verdict::Plan;
use super::pending::Pending;
use super::preemption::victims::VictimPool;
use super::quota::layout::Member;
use super::quota::ledger::Ledger;
use crate::{Admission, Allocation, Decision, NodeCache, Preemption, Time, Workload, WorkloadId};

/// For each need, a bit for the flavor that the admission has for it.
fn flavors_of(tree: &Tree, pending: &Pending, admission: &Admission) -> SmallVec<[u64; 2]> {
    let groups = &tree.layout.queues[pending.queue].spec.groups;
    let bits = pending.class.needs.iter().map(|need| {
        let held = admission.pod_sets.get(need.pod_set).map_or(&[][..], |assignment| &assignment.resources);
        let index =
            groups[need.group].flavors.iter().position(|offer| held.iter().any(|it| it.flavor == offer.flavor.name));
        index.and_then(|index| 1_u64.checked_shl(index as u32)).unwrap_or(need.flavors)
    });
    bits.collect()
}

impl Tree {
    /// Makes the pending Workload a candidate for a trial run, if it may have one.
    pub(super) fn offer_trial(&mut self, pending: &Pending) {
        let length = self.layout.queues[pending.queue].spec.trial_length(&pending.workload);
        if let Some(length) = length.filter(|length| pending.workload.may_have_trial && *length < pending.length) {
            self.trial_candidates.insert(&self.layout, Arc::new(Pending { length, is_trial: true, ..pending.clone() }));
        }
    }

    /// Starts one trial run, if there is room for any.
    pub(super) fn admit_for_trial(&mut self, nodes: &mut NodeCache) -> Option<Decision> {
        if self.trial_candidates.is_empty() {
            return None;
        }
        let mut ledger = self.claimed.clone();
        self.provisional.add_to(&self.layout, &mut ledger);
        let mut candidates = std::mem::take(&mut self.trial_candidates);
        let found =
            candidates.find(self, &ledger.clone(), |tree, pending| tree.trial_plan(&mut ledger, pending, nodes));
        self.trial_candidates = candidates;
        let (pending, plan) = found?;
        self.new_trials.push(pending.id());
        Some(self.admit(&pending, (plan.choice.admission(&self.layout, &pending), &plan.requests), nodes, self.now))
    }

    fn trial_plan(&mut self, ledger: &mut Ledger, pending: &Pending, nodes: &NodeCache) -> Option<Box<Plan>> {
        if self.reservations.of(pending.queue).is_some_and(|reservation| reservation.pending.id() == pending.id()) {
            return None;
        }
        let assigner = self.assigner(pending, nodes);
        let pool = VictimPool { rules: Preemption::default(), ..assigner.pool };
        let plan = FlavorAssigner { pool, ledger, ..assigner }.verdict(FlavorCursor::new()).into_plan()?;
        let has_all_pods =
            plan.choice.counts.iter().copied().eq(pending.workload.pod_sets.iter().map(|pods| pods.count));
        (has_all_pods && self.has_quota(pending.queue, &plan)).then_some(plan)
    }

    /// Whether a Workload on trial would now be admitted to what it holds, if it gave that back and waited as `rest`.
    pub(crate) fn would_admit(
        &self,
        (queue, id): (Member, WorkloadId),
        held @ (_, allocation): (&Workload, &Allocation),
        rest: Arc<Workload>,
        (real_nodes, now): (&NodeCache, Time),
    ) -> bool {
        let (mut copy, mut nodes) = self.copy_for_simulation(real_nodes);
        copy.release(queue, id, held, &mut nodes);
        nodes.remove_workload(id);
        nodes.windows.set_holder(id, None);
        let pending = Pending::new(&self.layout, queue, id, rest, Arc::new);
        copy.enqueue_pending(pending.restricted(&flavors_of(self, &pending, &allocation.admission)), &nodes);
        let mut decisions = Vec::new();
        copy.schedule(&mut nodes, now, &mut decisions);
        decisions.iter().any(|decision| match decision {
            // Its pods stay where they are. Other nodes will do only if its own are not reserved.
            Decision::Admit { id: admitted, admission } if *admitted == id => {
                admission.pods() == allocation.admission.pods()
                    && (*admission == allocation.admission || !real_nodes.is_on_reserved_node(id))
            }
            _ => false,
        })
    }
}
