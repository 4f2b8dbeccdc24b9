//! Provisional admissions: quota held by a Workload that fits no node, and so does no work.
//!
//! Its pending pods may make an autoscaler add a node, so it keeps quota that is idle. It is left out of the ledgers
//! and the admitted sets, so every other Workload is evaluated as if it did not exist. A Workload that is then given
//! the same quota gets a nomination, and the provisional Workloads in its way are evicted.

pub(super) mod idle_quota;
mod options;
pub(super) mod scale_up;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use self::options::is_sized;
use super::Tree;
use super::pending::Pending;
use super::quota::admitted::{Admitted, VictimRank};
use super::quota::layout::{Layout, Member};
use super::quota::ledger::{Ledger, Usage};
use crate::{Allocation, Decision, NodeCache, PodControl, PreemptionCause, Workload, WorkloadId};

/// A Workload that holds quota of a flavor whose nodes cannot hold its pods.
#[derive(Clone)]
struct Unplaceable {
    admitted: Arc<Admitted>,
    /// False while it counts as an ordinary admission: it may be doing work, or a scale-up attempt is under way.
    is_provisional: bool,
    /// The pod sets that are too large for their nodes, if the job has not been ready and can be suspended. While such
    /// a set has no pod on a node, the job's other pods only wait for it, as a launcher does for its workers.
    too_large: Vec<usize>,
    /// The Workload restricted to the flavors whose nodes can hold its pods, if it has any and can be requeued.
    elsewhere: Option<Arc<Pending>>,
}

#[derive(Clone, Default)]
pub(crate) struct Provisional {
    unplaceable: BTreeMap<WorkloadId, Unplaceable>,
    /// By queue, the number of provisional Workloads and their usage.
    sums: BTreeMap<Member, (usize, Usage)>,
}

impl Provisional {
    pub(crate) fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    pub(crate) fn get(&self, id: WorkloadId) -> Option<&Arc<Admitted>> {
        self.unplaceable.get(&id).filter(|entry| entry.is_provisional).map(|entry| &entry.admitted)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Admitted>> {
        self.unplaceable.values().filter(|entry| entry.is_provisional).map(|entry| &entry.admitted)
    }

    /// The form in which a provisional Workload may be nominated for another flavor.
    pub(crate) fn elsewhere(&self, id: WorkloadId) -> Option<&Arc<Pending>> {
        self.unplaceable.get(&id)?.elsewhere.as_ref()
    }

    pub(crate) fn add_to(&self, layout: &Layout, ledger: &mut Ledger) {
        self.sums.iter().for_each(|(queue, (_, usage))| ledger.add(layout, *queue, usage));
    }
}

impl Tree {
    pub(crate) fn is_provisional(&self, id: WorkloadId) -> bool {
        self.provisional.get(id).is_some()
    }

    pub(crate) fn is_unplaceable(&self, id: WorkloadId) -> bool {
        self.provisional.unplaceable.contains_key(&id)
    }

    /// All that is in use now, with the provisional admissions.
    pub(crate) fn in_use(&self) -> Cow<'_, Ledger> {
        let mut ledger = Cow::Borrowed(&self.held);
        if !self.provisional.is_empty() {
            self.provisional.add_to(&self.layout, ledger.to_mut());
        }
        ledger
    }

    pub(crate) fn fits_beside_provisional(&self, queue: Member, usage: &Usage) -> bool {
        self.provisional.is_empty() || self.in_use().fits(&self.layout, queue, usage)
    }

    /// Makes an admitted Workload provisional if no node could hold its pods.
    pub(crate) fn classify(
        &mut self,
        (queue, id): (Member, WorkloadId),
        held: (&Workload, &Allocation),
        nodes: &NodeCache,
    ) {
        let (layout, (workload, allocation)) = (&*self.layout, held);
        if !is_sized(layout, queue, workload, nodes) {
            return;
        }
        let Some(admitted) = self.admitted_in[queue].get(&VictimRank::of(id, workload, allocation)).cloned() else {
            return;
        };
        let pending = Pending::new(layout, queue, id, admitted.workload.clone(), Arc::new);
        let mismatches = pending.mismatches_of(layout, &allocation.admission, nodes);
        if mismatches.is_empty() {
            return;
        }
        let can_start_over = allocation.starting && workload.pod_control == PodControl::Suspend;
        let too_large = mismatches.iter().filter(|(_, mismatch)| can_start_over && !mismatch.lacks_pool());
        let too_large = too_large.map(|(pod_set, _)| *pod_set).collect();
        let options = pending.options(layout, nodes).filter(|_| workload.pod_control == PodControl::Suspend);
        let elsewhere = options.and_then(|options| options.ordinary).map(|masks| pending.restricted(&masks));
        self.provisional.unplaceable.insert(id, Unplaceable { admitted, is_provisional: false, too_large, elsewhere });
        self.review_one(id, nodes);
    }

    /// Makes the admission ordinary again, whatever the nodes are. Returns whether it was provisional.
    pub(crate) fn declassify(&mut self, id: WorkloadId) -> bool {
        let was_provisional = self.set_provisional(id, false);
        self.provisional.unplaceable.remove(&id);
        was_provisional
    }

    /// Call this when pods were bound or have gone. Returns whether any admission has become or ceased to be
    /// provisional.
    pub(crate) fn review_provisional(&mut self, nodes: &NodeCache) -> bool {
        let ids = Vec::from_iter(self.provisional.unplaceable.keys().copied());
        ids.into_iter().filter(|id| self.review_one(*id, nodes)).count() > 0
    }

    fn review_one(&mut self, id: WorkloadId, nodes: &NodeCache) -> bool {
        let too_large = self.provisional.unplaceable.get(&id).map_or(&[][..], |entry| &entry.too_large);
        let is_stuck = !nodes.may_have_bound_pods(id, None)
            || too_large.iter().any(|pod_set| !nodes.may_have_bound_pods(id, Some(*pod_set)));
        self.set_provisional(id, is_stuck && !self.scale_ups.protects(id))
    }

    /// Returns whether that is a change.
    fn set_provisional(&mut self, id: WorkloadId, is_provisional: bool) -> bool {
        let Some(entry) = self.provisional.unplaceable.get_mut(&id) else { return false };
        if std::mem::replace(&mut entry.is_provisional, is_provisional) == is_provisional {
            return false;
        }
        let Unplaceable { admitted, elsewhere, .. } = entry.clone();
        let (count, sum) = self.provisional.sums.entry(admitted.queue).or_default();
        admitted.usage.iter().for_each(|(slot, amount)| sum.add(slot, if is_provisional { amount } else { -amount }));
        *count = if is_provisional { *count + 1 } else { *count - 1 };
        self.provisional.sums.retain(|_, (count, _)| *count > 0);
        if is_provisional {
            self.remove_admitted(admitted.queue, &admitted.rank);
            self.nominations.pending_victims.remove(&id);
            self.nominations.all.iter_mut().for_each(|nomination| nomination.victims.retain(|victim| *victim != id));
            elsewhere.into_iter().for_each(|pending| self.fallback.movable.insert(&self.layout, pending));
        } else {
            self.fallback.movable.remove(admitted.queue, id, &admitted.workload);
            self.add_admitted(admitted);
        }
        true
    }

    /// Marks an unplaceable Workload as evicted, after the tree has decided so.
    pub(crate) fn note_eviction(&mut self, id: WorkloadId) {
        if let Some(entry) = self.provisional.unplaceable.get_mut(&id) {
            Arc::make_mut(&mut entry.admitted).rank.running = false;
        }
    }

    pub(crate) fn evict_provisional(
        &mut self,
        victim: WorkloadId,
        preemptor: WorkloadId,
        cause: PreemptionCause,
    ) -> Decision {
        self.note_eviction(victim);
        Decision::Preempt { victim, preemptor, cause }
    }

    /// Evicts as few provisional Workloads as the nomination needs, among those that `may_evict` accepts.
    pub(crate) fn evict_for_nomination(
        &mut self,
        preemptor: WorkloadId,
        may_evict: impl Fn(&Admitted) -> bool,
        decisions: &mut Vec<Decision>,
    ) {
        if self.provisional.is_empty() {
            return;
        }
        let Some(nomination) = self.nominations.get(preemptor) else { return };
        let (layout, queue, mut ledger) = (&*self.layout, nomination.pending.queue, self.planned.clone());
        let mut candidates = Vec::from_iter(self.provisional.all().filter(|admitted| admitted.rank.running));
        ledger.remove(layout, queue, &nomination.usage);
        candidates.retain(|admitted| {
            let is_candidate = may_evict(admitted);
            if !is_candidate {
                ledger.add(layout, admitted.queue, &admitted.usage);
            }
            is_candidate
        });
        // Start with all candidates evicted. Put each back if the nomination still fits, beginning with the one that
        // has most to lose.
        candidates.sort_by_key(|admitted| (admitted.workload.pod_control == PodControl::Delete, admitted.rank));
        let mut victims = Vec::new();
        for admitted in candidates.into_iter().rev() {
            ledger.add(layout, admitted.queue, &admitted.usage);
            if !ledger.fits(layout, queue, &nomination.usage) {
                ledger.remove(layout, admitted.queue, &admitted.usage);
                victims.push(admitted.id());
            }
        }
        for victim in victims {
            decisions.push(self.evict_provisional(victim, preemptor, PreemptionCause::Unschedulable));
        }
    }
}
