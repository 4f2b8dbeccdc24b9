//! Assumed pods: the room on nodes that is kept for a Workload, from its admission until its quota is released.

use std::sync::Arc;

use super::NodeIndex;
use super::domains::DomainCapacity;
use super::gang::NodeAssignment;
use super::node_info::{AssumedPods, Binding, Occupancy};
use super::request::PodSetRequest;
use crate::{Admission, Footprint, Name, NodeCache, NodeHealth, Placement, PodSetKey, PodState, WorkloadId};

/// The assumed pods of one pod set, on all nodes.
#[derive(Clone)]
pub(super) struct AssumedPodSet {
    pub(super) request: PodSetRequest,
    pub(super) binding: Binding,
    placement: Option<Arc<Placement>>,
    /// How many pods are assumed. More than `request.count` while finished pods are not known to be gone, and fewer if
    /// room was lacking.
    pub(super) assumed: u32,
}

impl AssumedPodSet {
    fn new(request: &PodSetRequest, admission: &Admission) -> Self {
        let placement = admission.pod_sets[request.pod_set].placement.clone();
        let binding = if placement.as_ref().is_some_and(|placement| placement.pins()) {
            Binding::Pinned
        } else {
            Binding::Floating
        };
        Self::with(request, binding, placement)
    }

    fn with(request: &PodSetRequest, binding: Binding, placement: Option<Arc<Placement>>) -> Self {
        Self { request: PodSetRequest { avoids: Vec::new(), ..request.clone() }, binding, placement, assumed: 0 }
    }
}

impl NodeCache {
    /// Assumes the pods of an admitted Workload or, if there is no admission, of a nominated preemptor.
    pub(crate) fn assume(
        &mut self,
        id: WorkloadId,
        requests: &[PodSetRequest],
        assignment: &NodeAssignment,
        admission: Option<&Admission>,
    ) {
        self.forget(id);
        let nominated = |request: &PodSetRequest| AssumedPodSet::with(request, Binding::Nominated, None);
        let sets = requests
            .iter()
            .map(|request| admission.map_or_else(|| nominated(request), |given| AssumedPodSet::new(request, given)));
        self.assumptions.extend((!requests.is_empty()).then(|| (id, sets.collect())));
        for (request, counts) in requests.iter().zip(&assignment.0) {
            for &(index, pods) in counts {
                self.change_assumed((id, request.pod_set), index, pods.into());
            }
        }
    }

    pub(crate) fn forget(&mut self, id: WorkloadId) {
        if self.assumptions.remove(&id).is_none() {
            return;
        }
        for index in Vec::from_iter(self.nodes_of(id)) {
            let removed = self.infos[index].assumed.extract_if(.., |assumed| assumed.owner.0 == id).count();
            (0..removed).for_each(|_| self.leave(id, index));
            self.refresh(index);
        }
    }

    /// Whether a preemptor's assumed pods would fit once the `gone` Workloads and all terminating pods have stopped.
    pub(crate) fn nomination_holds(&self, id: WorkloadId, gone: &[WorkloadId]) -> bool {
        let mut overlay = self.overlay(Occupancy::AfterTermination, Some(id)).without(gone.iter().copied());
        self.assumptions.get(&id).into_iter().flatten().all(|AssumedPodSet { request, .. }| {
            let counts = self.counts((id, request.pod_set));
            let incoming = overlay.incoming(request);
            let fits = counts
                .iter()
                .all(|&(index, pods)| self.is_feasible(index, request) && overlay.fit(index, &incoming) >= pods);
            overlay.add(&request.profile.footprint, &counts);
            fits
        })
    }

    pub(super) fn is_feasible(&self, index: NodeIndex, request: &PodSetRequest) -> bool {
        self.infos[index].node.as_ref().is_some_and(|node| request.profile.accepts(node, &request.flavors))
    }

    fn counts(&self, owner: PodSetKey) -> Vec<(NodeIndex, u32)> {
        self.nodes_of(owner.0).filter_map(|index| Some((index, self.infos[index].assumed_of(owner)?.count))).collect()
    }

    /// Makes the assumed pods match a stored admission.
    pub(crate) fn sync_assumed(&mut self, id: WorkloadId, mut requests: Vec<PodSetRequest>, admission: &Admission) {
        requests.retain(|request| request.needs_room() || admission.pod_sets[request.pod_set].placement.is_some());
        let mut sets: Vec<_> = requests.iter().map(|request| AssumedPodSet::new(request, admission)).collect();
        let is_same = |old: &AssumedPodSet, new: &AssumedPodSet| {
            (old.request.pod_set, old.binding, &old.placement) == (new.request.pod_set, new.binding, &new.placement)
                && old.request.profile.footprint == new.request.profile.footprint
                && old.request.count >= new.request.count
        };
        match self.assumptions.get_mut(&id) {
            Some(old) if old.len() == sets.len() && old.iter().zip(&sets).all(|(old, new)| is_same(old, new)) => {
                sets.iter_mut().zip(&*old).for_each(|(new, old)| new.assumed = old.assumed);
                *old = sets;
            }
            _ => {
                self.forget(id);
                self.assumptions.extend((!sets.is_empty()).then(|| (id, sets.clone())));
                sets.iter().for_each(|set| self.assume_anew(id, set));
                self.affected.extend((!self.is_fully_assumed(id)).then_some(id));
            }
        }
        for (request, index) in
            requests.iter().flat_map(|request| Vec::from_iter(self.surplus(id, request))).collect::<Vec<_>>()
        {
            if self.drop_surplus_at((id, request), index) {
                self.refresh(index);
            }
        }
    }

    /// If the pod set has more assumed pods than it needs, the nodes on which to drop some.
    fn surplus(&self, id: WorkloadId, request: &PodSetRequest) -> impl Iterator<Item = (usize, NodeIndex)> {
        let has_surplus = self.set((id, request.pod_set)).is_some_and(|set| set.assumed > request.count);
        self.nodes_of(id).rev().take_while(move |_| has_surplus).map(|index| (request.pod_set, index))
    }

    fn assume_anew(&mut self, id: WorkloadId, AssumedPodSet { request, binding, placement, .. }: &AssumedPodSet) {
        let owner = (id, request.pod_set);
        let (levels, domains) = match placement.as_deref() {
            Some(Placement { levels, domains }) => (&levels[..], &domains[..]),
            None => (&[][..], &[(Vec::new(), request.count)][..]),
        };
        for (values, pods) in domains {
            match values.last().filter(|_| *binding == Binding::Pinned) {
                Some(hostname) => {
                    let index = self.by_hostname.get(hostname).copied().unwrap_or_else(|| self.index_of(hostname));
                    self.change_assumed(owner, index, (*pods).into());
                }
                None => self.assume_floating(owner, request, (levels, values), *pods),
            }
        }
        for index in Vec::from_iter(self.nodes_of(id)) {
            while self.follow_pod(owner, index) {}
        }
    }

    /// Assumes pods where the set's pods are already, and the rest wherever they fit.
    fn assume_floating(
        &mut self,
        owner: PodSetKey,
        request: &PodSetRequest,
        (levels, values): (&[Name], &[Name]),
        mut pods: u32,
    ) {
        let is_within = |nodes: &Self, index: NodeIndex| {
            let node = nodes.infos[index].node.as_ref();
            node.is_some_and(|node| levels.iter().zip(values).all(|(level, value)| node.label(level) == Some(value)))
        };
        for index in Vec::from_iter(self.nodes_of(owner.0).filter(|&index| is_within(self, index))) {
            let present = self.infos[index].pods_of(owner, |_| true).min(pods);
            pods -= present;
            self.change_assumed(owner, index, present.into());
        }
        if pods == 0 {
            return;
        }
        let overlay = self.overlay(Occupancy::Now, None);
        let counts = DomainCapacity::new(&overlay, request, Vec::new())
            .fill_anywhere(&overlay, pods, |index| is_within(self, index));
        counts.into_iter().for_each(|(index, pods)| self.change_assumed(owner, index, pods.into()));
    }

    pub(crate) fn is_assumed(&self, id: WorkloadId) -> bool {
        self.assumptions.contains_key(&id)
    }

    pub(super) fn set(&self, (id, pod_set): PodSetKey) -> Option<&AssumedPodSet> {
        self.assumptions.get(&id)?.iter().find(|set| set.request.pod_set == pod_set)
    }

    fn change_assumed(&mut self, owner: PodSetKey, index: NodeIndex, by: i64) {
        self.count_assumed(owner, index, by);
        self.refresh(index);
    }

    fn count_assumed(&mut self, owner: PodSetKey, index: NodeIndex, by: i64) {
        let changed = |count: u32| (i64::from(count) + by).clamp(0, u32::MAX.into()) as u32;
        let mut sets = self.assumptions.get_mut(&owner.0).into_iter().flatten();
        let Some(set) = sets.find(|set| set.request.pod_set == owner.1).filter(|_| by != 0) else { return };
        set.assumed = changed(set.assumed);
        let all = &mut self.infos[index].assumed;
        match all.iter().position(|assumed| assumed.owner == owner) {
            Some(position) if changed(all[position].count) > 0 => all[position].count = changed(all[position].count),
            Some(position) => {
                all.remove(position);
                self.leave(owner.0, index);
            }
            None => {
                let footprint = set.request.profile.footprint.clone();
                all.push(AssumedPods { owner, footprint, count: changed(0), binding: set.binding, open: 0 });
                self.enter(owner.0, index);
            }
        }
    }

    /// If the node has more of the set's pods than were assumed there, moves one unused assumed pod to it. Returns
    /// whether it did.
    pub(super) fn follow_pod(&mut self, owner: PodSetKey, index: NodeIndex) -> bool {
        let (info, Some(set)) = (&self.infos[index], self.set(owner)) else { return false };
        let staying = info.pods_of(owner, |pod| pod.state != PodState::Terminating);
        if info.health == NodeHealth::Failed || staying <= info.assumed_of(owner).map_or(0, |assumed| assumed.count) {
            return false;
        }
        if set.assumed >= set.request.count {
            let levels =
                set.placement.as_ref().filter(|_| set.binding == Binding::Floating).map_or(&[][..], |at| &at.levels);
            let is_spare = |&other: &NodeIndex| {
                let (there, here) = (&self.infos[other], info.node.as_ref());
                there.has_unused_room(owner)
                    && there.node.as_ref().zip(here).is_none_or(|(there, here)| there.is_beside(here, levels))
            };
            let Some(from) = self.nodes_of(owner.0).rev().filter(|&other| other != index).find(is_spare) else {
                return false;
            };
            self.change_assumed(owner, from, -1);
        }
        self.change_assumed(owner, index, 1);
        true
    }

    /// Drops the assumed pods on the node that belonged to finished pods. Returns whether there were any.
    pub(super) fn drop_surplus_at(&mut self, owner: PodSetKey, index: NodeIndex) -> bool {
        let surplus = self.set(owner).map_or(0, |set| set.assumed.saturating_sub(set.request.count));
        let info = &self.infos[index];
        let open =
            info.assumed_of(owner).map_or(0, |assumed| assumed.count.saturating_sub(info.pods_of(owner, |_| true)));
        self.count_assumed(owner, index, -i64::from(surplus.min(open)));
        surplus.min(open) > 0
    }

    /// The footprint that the set's assumed pods have, unless the set asks for a topology.
    pub fn planned_without_topology(&self, owner: PodSetKey) -> Option<&Footprint> {
        self.set(owner).filter(|set| !set.request.asks_for_topology()).map(|set| &*set.request.profile.footprint)
    }

    /// Whether room is kept for every pod of the Workload that needs it.
    pub fn is_fully_assumed(&self, id: WorkloadId) -> bool {
        self.assumptions.get(&id).into_iter().flatten().all(|set| set.assumed >= set.request.count)
    }
}
