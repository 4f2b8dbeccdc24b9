//! Node reservations: the room on particular nodes that a backfill reservation needs from some time on. Until then any
//! Workload may use that room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::NodeIndex;
use super::node_info::{Occupancy, View, pods_within, subtract};
use super::request::PodSetRequest;
use crate::expected_end::ExpectedEnd;
use crate::{Footprint, Name, NodeCache, Time, WorkloadId};

/// Orders by priority, then age. Workloads of different cohort trees are compared by nothing else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seniority {
    pub(crate) priority: Reverse<i64>,
    pub(crate) queued_at: Time,
    pub(crate) id: WorkloadId,
}

#[derive(Clone, PartialEq)]
pub(crate) struct NodeReservation {
    pub(crate) holder: Seniority,
    pub(crate) at: Time,
    by_node: BTreeMap<NodeIndex, ReservedRoom>,
    /// Nodes that an advance reservation has as a whole.
    closed: Option<Arc<BTreeSet<Name>>>,
}

/// A node reservation's part of one node.
#[derive(Clone, Default, PartialEq)]
struct ReservedRoom {
    pods: Vec<(Arc<Footprint>, u32)>,
    /// The Workloads on the node that will have ended by the time of the reservation.
    departing: Vec<WorkloadId>,
}

impl NodeReservation {
    pub(crate) fn closing(nodes: Arc<BTreeSet<Name>>) -> Self {
        let holder = Seniority { priority: Reverse(i64::MAX), queued_at: Time::MIN, id: WorkloadId(0) };
        Self { holder, at: Time::MIN, by_node: BTreeMap::new(), closed: Some(nodes) }
    }

    /// How many such pods can stay on the node past the reservation's start, beside the pods that an overlay has added.
    pub(super) fn left_over(
        &self,
        (nodes, index): (&NodeCache, NodeIndex),
        (view, added): (&View, &[(Arc<Footprint>, u32)]),
        (footprint, most): (&Footprint, u32),
    ) -> u32 {
        let info = &nodes.infos[index];
        if self.closed.as_ref().is_some_and(|closed| closed.contains(&info.name)) {
            return 0;
        }
        let Some((room, node)) = self.by_node.get(&index).zip(info.node.as_ref()) else { return u32::MAX };
        if room.pods.iter().any(|(other, _)| other.clashes(footprint)) {
            return 0;
        }
        let mut view = View { occupancy: Occupancy::AfterTermination, ..view.clone() };
        view.gone.extend(&room.departing);
        let mut free = info.free_in(&view);
        room.pods.iter().chain(added).for_each(|(other, pods)| subtract(&mut free, node, other, *pods));
        let pods = pods_within(&free, node, footprint);
        let Some(needs) = nodes.device_needs(footprint) else { return pods };
        nodes.device_fit(index, (&view, false), &mut room.pods.iter().chain(added), (needs, pods.min(most)))
    }
}

impl NodeCache {
    /// Reserves the room that the requests get once the `gone` Workloads have ended.
    pub(crate) fn node_reservation(
        &self,
        holder: Seniority,
        at: Time,
        requests: &[PodSetRequest],
        gone: &[WorkloadId],
    ) -> Option<NodeReservation> {
        let assignment =
            self.overlay(Occupancy::AfterTermination, Some(holder.id)).without(gone.iter().copied()).place(requests)?;
        Some(NodeReservation {
            holder,
            at,
            closed: None,
            by_node: self.by_node(requests.iter().zip(assignment.0), gone),
        })
    }

    /// Reserves room on every node that could hold any of the pods. It is for when it is unknown which nodes will be
    /// free.
    pub(crate) fn reserve_everywhere(
        &self,
        holder: Seniority,
        at: Time,
        requests: &[PodSetRequest],
        gone: &[WorkloadId],
    ) -> NodeReservation {
        let overlay = self.overlay(Occupancy::Empty, None);
        let everywhere = |request: &PodSetRequest| {
            let (feasible, incoming) = (self.feasible(request), overlay.incoming(request));
            let counts = feasible.infos.iter().map(|&index| (index, overlay.fit(index, &incoming).min(request.count)));
            Vec::from_iter(counts.filter(|(_, pods)| *pods > 0))
        };
        NodeReservation {
            holder,
            at,
            closed: None,
            by_node: self.by_node(requests.iter().map(|request| (request, everywhere(request))), gone),
        }
    }

    fn by_node<'a>(
        &self,
        assignment: impl Iterator<Item = (&'a PodSetRequest, Vec<(NodeIndex, u32)>)>,
        gone: &[WorkloadId],
    ) -> BTreeMap<NodeIndex, ReservedRoom> {
        let mut by_node = BTreeMap::<NodeIndex, ReservedRoom>::new();
        for (request, counts) in assignment {
            for (index, pods) in counts {
                by_node.entry(index).or_default().pods.push((request.profile.footprint.clone(), pods));
            }
        }
        for (id, index) in gone.iter().flat_map(|&id| self.nodes_of(id).map(move |index| (id, index))) {
            by_node.entry(index).and_modify(|room| room.departing.push(id));
        }
        by_node
    }

    /// The published reservations, each with its queue.
    pub(crate) fn node_reservations(&self) -> impl Iterator<Item = (&Name, &Arc<NodeReservation>)> {
        self.node_reservations.iter()
    }

    /// The queues whose reservations have room on this Workload's nodes, and which it did not have to respect.
    pub(crate) fn reservations_overruled_by(&self, admitted: Seniority) -> impl Iterator<Item = &Name> {
        let is_overruled = move |reserved: &NodeReservation| {
            admitted < reserved.holder && self.nodes_of(admitted.id).any(|index| reserved.by_node.contains_key(&index))
        };
        self.node_reservations().filter(move |(_, reserved)| is_overruled(reserved)).map(|(queue, _)| queue)
    }

    pub(crate) fn is_on_reserved_node(&self, id: WorkloadId) -> bool {
        self.node_reservations
            .values()
            .any(|reserved| self.nodes_of(id).any(|index| reserved.by_node.contains_key(&index)))
    }

    /// The Workloads that have pods on these nodes, or room that is kept for them there.
    pub(crate) fn workloads_on(&self, nodes: &BTreeSet<Name>) -> BTreeSet<WorkloadId> {
        let infos = nodes.iter().filter_map(|name| Some(&self.infos[*self.by_name.get(name)?]));
        let owners = infos.flat_map(|info| {
            info.pods.iter().filter_map(|(_, pod)| pod.owner).chain(info.assumed.iter().map(|assumed| assumed.owner))
        });
        owners.map(|(id, _)| id).collect()
    }

    /// Tells the other cohort trees what the queue's reservation needs.
    pub(crate) fn publish_reservation(&mut self, queue: &Name, node_reservation: Option<&Arc<NodeReservation>>) {
        if self.node_reservations.get(queue) != node_reservation {
            let old = self.node_reservations.remove(queue);
            self.changes.infos.extend(old.iter().flat_map(|old| old.by_node.keys()));
            self.node_reservations.extend(node_reservation.map(|new| (queue.clone(), new.clone())));
        }
    }

    pub(crate) fn set_expected_end(&mut self, id: WorkloadId, expected_end: Option<(ExpectedEnd, Name)>) {
        let old = self.expected_end_of.remove(&id);
        old.and_then(|old| self.expected_ends.remove(&old));
        if let Some((expected_end, queue)) = expected_end {
            self.expected_end_of.insert(id, expected_end);
            self.expected_ends.insert(expected_end, (expected_end, queue));
            if old.is_some_and(|old| old != expected_end) && !self.node_reservations.is_empty() {
                self.changes.infos.extend(Vec::from_iter(self.nodes_of(id)));
            }
        }
    }

    /// The earliest first, each with its queue.
    pub(crate) fn expected_ends(&self) -> impl Iterator<Item = &(ExpectedEnd, Name)> {
        self.expected_ends.iter_from(&ExpectedEnd::FIRST)
    }
}
