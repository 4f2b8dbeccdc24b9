//! Provisional admissions: quota held by a Workload that no node could hold, and that is doing no work.
//!
//! Its pending pods may make an autoscaler add a node, so it keeps quota that is idle. It is left out of the ledgers
//! and the holders, so every other Workload is judged as if it did not exist. A Workload that is then given the same
//! quota gets a claim, and the provisional holders in its way are evicted.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Tree;
use super::demand::Demand;
use super::holders::{Holder, VictimRank};
use super::layout::{Layout, Member};
use super::ledger::{Ledger, Usage};
use super::options::is_sized;
use crate::{Allocation, Decision, NodeCache, PodControl, PreemptionCause, Workload, WorkloadId};

/// A Workload that holds quota of a flavor whose nodes cannot hold its pods.
#[derive(Clone)]
struct Misplaced {
    holder: Arc<Holder>,
    /// False while it counts as an ordinary holder: it may be at work, or a scale-up attempt is under way.
    is_provisional: bool,
    /// The pod sets that are too large for their nodes, if the job has not been ready and can be suspended. While one
    /// of them has no pod on a node, the job's other pods only wait for it, as a launcher does for its workers.
    too_large: Vec<usize>,
    /// How it would wait for the flavors whose nodes can hold its pods, if it has any and can be queued again.
    elsewhere: Option<Arc<Demand>>,
}

#[derive(Clone, Default)]
pub(super) struct Provisional {
    misplaced: BTreeMap<WorkloadId, Misplaced>,
    /// By queue, the number of provisional holders and their usage.
    sums: BTreeMap<Member, (usize, Usage)>,
}

impl Provisional {
    pub(super) fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    pub(super) fn get(&self, id: WorkloadId) -> Option<&Arc<Holder>> {
        self.misplaced.get(&id).filter(|entry| entry.is_provisional).map(|entry| &entry.holder)
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = &Arc<Holder>> {
        self.misplaced.values().filter(|entry| entry.is_provisional).map(|entry| &entry.holder)
    }

    /// The demand with which a provisional holder may claim another flavor.
    pub(super) fn elsewhere(&self, id: WorkloadId) -> Option<&Arc<Demand>> {
        self.misplaced.get(&id)?.elsewhere.as_ref()
    }

    pub(super) fn add_to(&self, layout: &Layout, ledger: &mut Ledger) {
        self.sums.iter().for_each(|(queue, (_, usage))| ledger.add(layout, *queue, usage));
    }
}

impl Tree {
    pub(crate) fn is_provisional(&self, id: WorkloadId) -> bool {
        self.provisional.get(id).is_some()
    }

    pub(crate) fn is_misplaced(&self, id: WorkloadId) -> bool {
        self.provisional.misplaced.contains_key(&id)
    }

    /// All that is in use now, with the provisional admissions.
    pub(super) fn in_use(&self) -> Cow<'_, Ledger> {
        let mut ledger = Cow::Borrowed(&self.held);
        if !self.provisional.is_empty() {
            self.provisional.add_to(&self.layout, ledger.to_mut());
        }
        ledger
    }

    pub(super) fn fits_beside_provisional(&self, queue: Member, usage: &Usage) -> bool {
        self.provisional.is_empty() || self.in_use().fits(&self.layout, queue, usage)
    }

    /// Makes an ordinary holder provisional if no node could hold its pods.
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
        let Some(holder) = self.holders[queue].get(&VictimRank::of(id, workload, allocation)).cloned() else { return };
        let demand = Demand::new(layout, queue, id, holder.workload.clone(), Arc::new);
        let misfits = demand.misfits_of(layout, &allocation.admission, nodes);
        if misfits.is_empty() {
            return;
        }
        let can_start_over = allocation.starting && workload.pod_control == PodControl::Suspend;
        let too_large = misfits.iter().filter(|(_, misfit)| can_start_over && !misfit.lacks_pool());
        let too_large = too_large.map(|(pod_set, _)| *pod_set).collect();
        let options = demand.options(layout, nodes).filter(|_| workload.pod_control == PodControl::Suspend);
        let elsewhere = options.and_then(|options| options.ordinary).map(|masks| demand.restricted(&masks));
        self.provisional.misplaced.insert(id, Misplaced { holder, is_provisional: false, too_large, elsewhere });
        self.review_holder(id, nodes);
    }

    /// Makes the Workload an ordinary holder again, whatever the nodes are. Says whether it was provisional.
    pub(crate) fn declassify(&mut self, id: WorkloadId) -> bool {
        let was_provisional = self.set_provisional(id, false);
        self.provisional.misplaced.remove(&id);
        was_provisional
    }

    /// Follows pods that were bound or have gone. Says whether any holder has changed its class.
    pub(crate) fn review_holders(&mut self, nodes: &NodeCache) -> bool {
        let ids = Vec::from_iter(self.provisional.misplaced.keys().copied());
        ids.into_iter().filter(|id| self.review_holder(*id, nodes)).count() > 0
    }

    fn review_holder(&mut self, id: WorkloadId, nodes: &NodeCache) -> bool {
        let too_large = self.provisional.misplaced.get(&id).map_or(&[][..], |entry| &entry.too_large);
        let is_stuck = !nodes.may_have_bound_pods(id, None)
            || too_large.iter().any(|pod_set| !nodes.may_have_bound_pods(id, Some(*pod_set)));
        self.set_provisional(id, is_stuck && !self.scale_ups.protects(id))
    }

    /// Says whether that is a change.
    fn set_provisional(&mut self, id: WorkloadId, is_provisional: bool) -> bool {
        let Some(entry) = self.provisional.misplaced.get_mut(&id) else { return false };
        if std::mem::replace(&mut entry.is_provisional, is_provisional) == is_provisional {
            return false;
        }
        let Misplaced { holder, elsewhere, .. } = entry.clone();
        let (count, sum) = self.provisional.sums.entry(holder.queue).or_default();
        holder.usage.iter().for_each(|(slot, amount)| sum.add(slot, if is_provisional { amount } else { -amount }));
        *count = if is_provisional { *count + 1 } else { *count - 1 };
        self.provisional.sums.retain(|_, (count, _)| *count > 0);
        if is_provisional {
            self.remove_holder(holder.queue, &holder.rank);
            self.doomed.remove(&id);
            self.claims.iter_mut().for_each(|claim| claim.victims.retain(|victim| *victim != id));
            elsewhere.into_iter().for_each(|demand| self.fallback.movable.insert(&self.layout, demand));
        } else {
            self.fallback.movable.remove(holder.queue, id, &holder.workload);
            self.add_holder(holder);
        }
        true
    }

    /// Keeps the record of a holder in step with an eviction that the tree has decided.
    pub(super) fn note_eviction(&mut self, id: WorkloadId) {
        if let Some(entry) = self.provisional.misplaced.get_mut(&id) {
            Arc::make_mut(&mut entry.holder).rank.running = false;
        }
    }

    pub(super) fn evict_provisional(
        &mut self,
        victim: WorkloadId,
        preemptor: WorkloadId,
        cause: PreemptionCause,
    ) -> Decision {
        self.note_eviction(victim);
        Decision::Preempt { victim, preemptor, cause }
    }

    /// Evicts as few of the permitted provisional holders as it takes for a claim to fit.
    pub(super) fn evict_for_claim(
        &mut self,
        preemptor: WorkloadId,
        may_evict: impl Fn(&Holder) -> bool,
        decisions: &mut Vec<Decision>,
    ) {
        if self.provisional.is_empty() {
            return;
        }
        let Some(claim) = self.claim_by(preemptor) else { return };
        let (layout, queue, mut ledger) = (&*self.layout, claim.demand.queue, self.planned.clone());
        let mut candidates = Vec::from_iter(self.provisional.holders().filter(|holder| holder.rank.running));
        ledger.remove(layout, queue, &claim.usage);
        candidates.retain(|holder| {
            let is_candidate = may_evict(holder);
            if !is_candidate {
                ledger.add(layout, holder.queue, &holder.usage);
            }
            is_candidate
        });
        // With all of them gone, each is put back if the claim still fits, the one with most to lose first.
        candidates.sort_by_key(|holder| (holder.workload.pod_control == PodControl::Delete, holder.rank));
        let mut victims = Vec::new();
        for holder in candidates.into_iter().rev() {
            ledger.add(layout, holder.queue, &holder.usage);
            if !ledger.fits(layout, queue, &claim.usage) {
                ledger.remove(layout, holder.queue, &holder.usage);
                victims.push(holder.id());
            }
        }
        for victim in victims {
            decisions.push(self.evict_provisional(victim, preemptor, PreemptionCause::Unschedulable));
        }
    }
}
