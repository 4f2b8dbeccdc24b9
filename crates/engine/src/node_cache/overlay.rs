//! The node cache as it would be with some pods removed and others added. The cache itself is not changed.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::NodeIndex;
use super::by_room::RoomIndex;
use super::node_info::{Free, Occupancy, View, pods_within, subtract};
use super::request::PodSetRequest;
use super::reservations::NodeReservation;
use crate::{Footprint, Name, NodeCache, NodeHealth, WorkloadId};

/// Nodes, each with a number of pods.
pub(super) type PodsByNode = Vec<(NodeIndex, u32)>;

pub(crate) struct Overlay<'a> {
    pub(super) nodes: &'a NodeCache,
    view: View,
    /// The nodes on which the view leaves out a Workload, with the number of such Workloads.
    excluded: FxHashMap<NodeIndex, u32>,
    added: FxHashMap<NodeIndex, Vec<(Arc<Footprint>, u32)>>,
}

/// A pod to be placed, with the facts about it that are the same for all nodes.
pub(super) struct IncomingPod<'a> {
    footprint: &'a Footprint,
    /// The domains, as label and value, that the anti-affinity of some running pod closes to this pod.
    banned: Vec<(&'a Name, &'a Name)>,
    excludes_itself: bool,
    /// Without a topology, a pod is sent to its node by the hostname label.
    needs_hostname: bool,
    avoids: &'a [Arc<NodeReservation>],
    /// The size of its pod set. Counting devices is slow, so it stops there.
    count: u32,
}

impl IncomingPod<'_> {
    /// Whether a node takes either none of these pods, or as many as fit by size.
    pub(super) fn is_limited_by_size(&self) -> bool {
        !self.excludes_itself && self.avoids.is_empty()
    }
}

impl NodeCache {
    pub(crate) fn overlay(&self, occupancy: Occupancy, requester: Option<WorkloadId>) -> Overlay<'_> {
        let excluded = requester.into_iter().flat_map(|id| self.nodes_of(id)).map(|index| (index, 1)).collect();
        Overlay { nodes: self, view: View::new(occupancy, requester), excluded, added: FxHashMap::default() }
    }

    /// Whether host ports or anti-affinity may keep the pod off a node. If so, its failure to fit says nothing about
    /// larger pods.
    pub(crate) fn may_clash(&self, footprint: &Footprint) -> bool {
        let infos = self.with_anti_affinity.iter().map(|&index| &self.infos[index]);
        let view = View::new(Occupancy::Now, None);
        footprint.has_constraints()
            || infos.flat_map(|info| info.load(&view)).any(|(other, _)| other.clashes(footprint))
    }
}

impl<'a> Overlay<'a> {
    pub(crate) fn without(mut self, gone: impl Iterator<Item = WorkloadId>) -> Self {
        gone.for_each(|id| self.set_gone(id, true));
        self
    }

    pub(super) fn set_gone(&mut self, id: WorkloadId, is_gone: bool) {
        let has_changed = if is_gone { self.view.gone.insert(id) } else { self.view.gone.remove(&id) };
        if has_changed {
            for index in self.nodes.nodes_of(id) {
                let excluded = self.excluded.entry(index).or_default();
                *excluded = if is_gone { *excluded + 1 } else { *excluded - 1 };
            }
        }
    }

    pub(super) fn add(&mut self, footprint: &Arc<Footprint>, counts: &[(NodeIndex, u32)]) {
        for &(index, pods) in counts {
            self.added.entry(index).or_default().push((footprint.clone(), pods));
        }
    }

    /// Undoes the latest addition.
    pub(super) fn retract(&mut self, counts: &[(NodeIndex, u32)]) {
        counts.iter().for_each(|(index, _)| drop(self.added.get_mut(index).and_then(Vec::pop)));
    }

    /// Runs `search` on the index of the nodes. None if the request has no index, or the overlay differs from the cache.
    pub(super) fn search_index<T>(&self, request: &PodSetRequest, search: impl FnOnce(&RoomIndex) -> T) -> Option<T> {
        let is_plain = self.view.occupancy == Occupancy::Now
            && self.excluded.is_empty()
            && self.added.values().all(Vec::is_empty)
            && request.profile.topology_request.is_none();
        is_plain.then(|| self.nodes.search_index(request, search)).flatten()
    }

    pub(super) fn incoming<'b>(&self, request: &'b PodSetRequest) -> IncomingPod<'b>
    where
        'a: 'b,
    {
        let (footprint, mut banned) = (&*request.profile.footprint, Vec::new());
        for info in self.nodes.with_wide_anti_affinity.iter().map(|&index| &self.nodes.infos[index]) {
            let staying = info.pods.iter().filter(|(_, pod)| self.view.counts(pod));
            let anti_affinities = staying.flat_map(|(_, pod)| &pod.footprint.anti_affinities);
            let scopes =
                anti_affinities.filter(|term| term.may_match(footprint)).filter_map(|term| term.scope.as_ref());
            banned.extend(scopes.filter_map(|scope| Some((scope, info.node.as_ref()?.label(scope)?))));
        }
        banned.sort_unstable();
        banned.dedup();
        let (excludes_itself, needs_hostname) = (footprint.clashes(footprint), request.levels().is_empty());
        IncomingPod {
            footprint,
            banned,
            excludes_itself,
            needs_hostname,
            avoids: &request.avoids,
            count: request.count.max(1),
        }
    }

    pub(super) fn free(&self, index: NodeIndex) -> Cow<'a, Free> {
        let info = &self.nodes.infos[index];
        let is_as_counted = match self.view.occupancy {
            Occupancy::Now => true,
            Occupancy::AfterTermination => !info.has_terminating,
            Occupancy::Bound => info.assumed.is_empty(),
            Occupancy::Committed | Occupancy::BoundAfterTermination | Occupancy::Empty => false,
        };
        let mut free = if !is_as_counted {
            Cow::Owned(info.free_in(&self.view))
        } else if self.excluded.get(&index).is_some_and(|excluded| *excluded > 0) {
            Cow::Owned(info.free_without(&self.view))
        } else {
            Cow::Borrowed(&info.free)
        };
        if let Some((added, node)) = self.added.get(&index).zip(info.node.as_ref()) {
            added.iter().for_each(|(footprint, pods)| subtract(free.to_mut(), node, footprint, *pods));
        }
        free
    }

    /// The view, and whether it leaves out no Workload on this node.
    fn device_view(&self, index: NodeIndex) -> (&View, bool) {
        (&self.view, self.excluded.get(&index).is_none_or(|excluded| *excluded == 0))
    }

    /// Lower for a node on which the pod keeps more devices whole. None if it needs no devices.
    pub(super) fn device_looseness(&self, index: NodeIndex, footprint: &Footprint) -> Option<(usize, usize)> {
        let (needs, info) = (self.nodes.device_needs(footprint)?, &self.nodes.infos[index]);
        let (view, is_present) = self.device_view(index);
        let load = info.device_load(view, is_present, &mut self.added.get(&index).into_iter().flatten());
        Some(load.looseness(info.node.as_ref()?, info.published(), needs))
    }

    /// How many more such pods the node can take.
    pub(super) fn fit(&self, index: NodeIndex, incoming: &IncomingPod) -> u32 {
        let (info, footprint) = (&self.nodes.infos[index], incoming.footprint);
        let Some(node) = &info.node else { return 0 };
        let is_open = info.health == NodeHealth::Schedulable && (node.has_hostname || !incoming.needs_hostname);
        if !is_open && self.view.occupancy != Occupancy::Empty {
            return 0;
        }
        let mut pods = pods_within(&self.free(index), node, footprint);
        for node_reservation in incoming.avoids {
            let added = self.added.get(&index).map_or(&[][..], Vec::as_slice);
            pods = pods.min(node_reservation.left_over(
                (self.nodes, index),
                (&self.view, added),
                (footprint, incoming.count),
            ));
        }
        if let Some(needs) = self.nodes.device_needs(footprint).filter(|_| pods > 0) {
            let (view, mut added) = (self.device_view(index), self.added.get(&index).into_iter().flatten());
            pods = self.nodes.device_fit(index, view, &mut added, (needs, pods.min(incoming.count)));
            // Pods that share a claim must all be on the node that has its devices.
            if !needs.shared.is_empty() && pods < incoming.count {
                return 0;
            }
        }
        let clashes = || {
            let mut added = self.added.get(&index).into_iter().flatten();
            let may_clash = info.has_anti_affinity || footprint.has_constraints();
            added.any(|(other, pods)| *pods > 0 && other.clashes(footprint))
                || (may_clash && info.load(&self.view).any(|(other, _)| other.clashes(footprint)))
                || incoming.banned.iter().any(|(scope, value)| node.label(scope) == Some(value))
        };
        if pods == 0 || clashes() { 0 } else { pods.min(if incoming.excludes_itself { 1 } else { u32::MAX }) }
    }
}
