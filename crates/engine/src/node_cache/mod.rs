//! The node cache: the nodes, the pods on them, and the room that is kept for pods that are not bound yet.

mod assumed;
mod balanced;
mod bounds;
mod by_room;
mod devices;
mod domains;
mod feasible;
mod fit_tracker;
mod free_capacity;
mod free_devices;
mod gang;
mod mismatch;
mod node_info;
mod overlay;
mod repair;
mod request;
mod reservations;
mod sizes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::assumed::AssumedPodSet;
use self::bounds::Bounds;
use self::by_room::RoomIndexes;
pub use self::devices::{AllocatedClaim, ClaimId};
use self::feasible::FeasibleNodesCache;
pub(crate) use self::fit_tracker::FitTracker;
pub use self::free_capacity::FreeCapacity;
pub(crate) use self::node_info::Occupancy;
use self::node_info::{Binding, NodeInfo};
pub use self::node_info::{BoundPod, PodId, PodSetKey, PodState};
pub use self::repair::{PlacementProblem, WorkloadProgress};
pub(crate) use self::request::PodSetRequest;
pub(crate) use self::reservations::{NodeReservation, Seniority};
use self::sizes::NodesBySize;
pub use self::sizes::node_mismatch;
use crate::expected_end::ExpectedEnd;
use crate::sorted_map::SortedMap;
use crate::windows::Windows;
use crate::{Flavor, HOSTNAME, Name, Node, NodeHealth, WorkloadId};

/// A position in `NodeCache::infos`.
type NodeIndex = usize;

#[derive(Clone, Default)]
pub struct NodeCache {
    infos: Vec<NodeInfo>,
    unused: Vec<NodeIndex>,
    by_name: FxHashMap<Name, NodeIndex>,
    by_hostname: FxHashMap<Name, NodeIndex>,
    pods: FxHashMap<PodId, NodeIndex>,
    assumptions: FxHashMap<WorkloadId, Vec<AssumedPodSet>>,
    /// For each Workload, the nodes on which it has bound or assumed pods, with the number of such entries on each.
    presence: FxHashMap<WorkloadId, BTreeMap<NodeIndex, u32>>,
    /// The nodes that have a pod with an anti-affinity. The second set has the nodes where it covers a wider domain
    /// than the node.
    with_anti_affinity: BTreeSet<NodeIndex>,
    with_wide_anti_affinity: BTreeSet<NodeIndex>,
    feasible_cache: FeasibleNodesCache,
    bounds: Bounds,
    by_room: RoomIndexes,
    sizes: NodesBySize,
    /// Whether the list of nodes is incomplete.
    pub(crate) is_unlisted: bool,
    /// Whether the list of the pods of queued jobs is incomplete.
    are_pods_unlisted: bool,
    /// Whether the devices of the nodes have been given.
    knows_devices: bool,
    /// See [`Self::allocate_devices_itself`].
    allocates_devices: bool,
    /// Rises whenever a pod of a Workload comes to a node, changes there or leaves it.
    pub(crate) pod_changes: u64,
    interned: FxHashSet<Name>,
    interned_in_use: usize,
    changes: NodeChanges,
    /// Workloads whose assumed pods may no longer fit.
    affected: BTreeSet<WorkloadId>,
    /// Workloads that could not be relocated, and should be tried again when room is freed.
    awaiting_room: BTreeSet<WorkloadId>,
    generation: u64,
    /// Rises whenever a node fails or recovers.
    pub(crate) failures: u64,
    /// By the queue that holds the reservation.
    node_reservations: BTreeMap<Name, Arc<NodeReservation>>,
    /// The expected ends of the Workloads that may be on nodes, each with its queue.
    expected_ends: SortedMap<ExpectedEnd, (ExpectedEnd, Name)>,
    expected_end_of: FxHashMap<WorkloadId, ExpectedEnd>,
    /// The limits of advance reservations. They are here because all cohort trees share them, as they share the nodes.
    pub(crate) windows: Windows,
}

/// The changes that could alter a verdict, since the trees were last told.
#[derive(Clone, Default)]
pub(crate) struct NodeChanges {
    /// A node came, went, or changed in more than its health.
    pub(crate) has_node_set_changed: bool,
    /// Room may have been freed on any node.
    is_everywhere: bool,
    infos: BTreeSet<NodeIndex>,
}

impl NodeCache {
    pub fn put_node(&mut self, mut node: Node, health: NodeHealth) {
        let index = self.index_of(&node.name);
        if self.infos[index].node.as_deref() == Some(&node) {
            return self.set_health(&node.name, health);
        }
        if self.interned.len() > 2 * self.interned_in_use {
            self.interned.retain(|interned| Arc::strong_count(interned) > 1);
            self.interned_in_use = self.interned.len();
        }
        node.intern(&mut self.interned);
        self.replace_node(index, Some(Arc::new(node)), health);
    }

    /// Adds a node of another cache without copying it.
    pub(crate) fn put_schedulable_node(&mut self, node: Arc<Node>) {
        let index = self.index_of(&node.name);
        self.replace_node(index, Some(node), NodeHealth::Schedulable);
    }

    pub fn remove_node(&mut self, name: &str) {
        if let Some(&index) = self.by_name.get(name) {
            self.replace_node(index, None, NodeHealth::Failed);
        }
    }

    fn replace_node(&mut self, index: NodeIndex, node: Option<Arc<Node>>, health: NodeHealth) {
        let hostname = |node: &Option<Arc<Node>>| node.as_ref()?.label(HOSTNAME).cloned();
        if let Some(old) = hostname(&self.infos[index].node).filter(|old| self.by_hostname.get(old) == Some(&index)) {
            self.by_hostname.remove(&old);
        }
        self.by_hostname.extend(hostname(&node).map(|new| (new, index)));
        (self.infos[index].node, self.infos[index].health) = (node, health);
        self.invalidate();
        self.mark_affected(index);
        self.refresh(index);
        self.regain_pods(index);
    }

    /// Assumes again the pods that were given up when their node failed, since they may be running after all.
    fn regain_pods(&mut self, index: NodeIndex) {
        for owner in Vec::from_iter(self.infos[index].pods.iter().filter_map(|(_, pod)| pod.owner)) {
            self.follow_pod(owner, index);
        }
    }

    pub fn set_health(&mut self, name: &str, health: NodeHealth) {
        let Some(&index) = self.by_name.get(name).filter(|&&index| self.infos[index].node.is_some()) else { return };
        let before = std::mem::replace(&mut self.infos[index].health, health);
        if before != health {
            self.failures += u64::from([before, health].contains(&NodeHealth::Failed));
            self.changes.infos.insert(index);
            self.bounds.note_gain(index);
            self.by_room.note_change(index);
            self.mark_affected(index);
            self.regain_pods(index);
        }
    }

    pub fn health(&self, name: &str) -> NodeHealth {
        self.by_name.get(name).map_or(NodeHealth::Failed, |&index| self.infos[index].health)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> + Clone {
        self.infos.iter().filter_map(|info| info.node.as_ref())
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.infos[*self.by_name.get(name)?].node.as_ref()
    }

    /// The node that a selector on its hostname label finds.
    pub fn node_at(&self, hostname: &str) -> Option<&Arc<Node>> {
        self.infos[*self.by_hostname.get(hostname)?].node.as_ref()
    }

    /// Rises whenever a node comes, goes, or changes in more than its health.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn put_pod(&mut self, id: PodId, node: &Name, pod: BoundPod) {
        let index = self.index_of(node);
        self.pod_changes += u64::from(pod.owner.is_some());
        if self.pods.get(&id) == Some(&index)
            && let Some((_, known)) = self.infos[index].pods.iter_mut().find(|(known, _)| *known == id)
            && known.owner == pod.owner
        {
            let before = std::mem::replace(known, pod.clone());
            if (before.state == PodState::Terminating) != (pod.state == PodState::Terminating) {
                self.changes.infos.insert(index);
            }
            if before != pod {
                self.refresh(index);
            }
            return;
        }
        self.remove_pod(id);
        let (index, owner) = (self.index_of(node), pod.owner);
        self.pods.insert(id, index);
        self.infos[index].pods.push((id, pod));
        let may_spoil_nomination =
            self.infos[index].assumed.iter().any(|assumed| assumed.binding == Binding::Nominated);
        self.changes.infos.extend(may_spoil_nomination.then_some(index));
        if let Some(owner) = owner {
            self.enter(owner.0, index);
            self.follow_pod(owner, index);
        }
        self.refresh(index);
    }

    pub fn remove_pod(&mut self, id: PodId) {
        let Some(index) = self.pods.remove(&id) else { return };
        let pods = &mut self.infos[index].pods;
        let Some(position) = pods.iter().position(|(known, _)| *known == id) else { return };
        let owner = pods.swap_remove(position).1.owner;
        if let Some(owner) = owner {
            self.pod_changes += 1;
            self.leave(owner.0, index);
            self.drop_surplus_at(owner, index);
        }
        self.refresh(index);
    }

    /// Removes the Workload's assumed and bound pods.
    pub fn remove_workload(&mut self, id: WorkloadId) {
        self.forget(id);
        let pods = self.nodes_of(id).flat_map(|index| &self.infos[index].pods);
        let own = pods.filter(|(_, pod)| pod.owner.is_some_and(|owner| owner.0 == id));
        own.map(|(pod, _)| *pod).collect::<Vec<_>>().into_iter().for_each(|pod| self.remove_pod(pod));
    }

    pub(crate) fn terminating_pods(&self) -> impl Iterator<Item = PodId> {
        let pods = self.infos.iter().flat_map(|info| &info.pods);
        pods.filter(|(_, pod)| pod.state == PodState::Terminating).map(|(pod, _)| *pod)
    }

    fn index_of(&mut self, name: &Name) -> NodeIndex {
        if let Some(&index) = self.by_name.get(name) {
            return index;
        }
        let index = self.unused.pop().unwrap_or(self.infos.len());
        self.infos.resize_with(self.infos.len().max(index + 1), NodeInfo::default);
        self.infos[index].name = name.clone();
        self.by_name.insert(name.clone(), index);
        index
    }

    fn enter(&mut self, id: WorkloadId, index: NodeIndex) {
        *self.presence.entry(id).or_default().entry(index).or_default() += 1;
    }

    fn leave(&mut self, id: WorkloadId, index: NodeIndex) {
        let infos = self.presence.entry(id).or_default();
        match infos.get_mut(&index) {
            Some(entries @ 2..) => *entries -= 1,
            _ => drop(infos.remove(&index)),
        }
        if infos.is_empty() {
            self.presence.remove(&id);
        }
    }

    fn nodes_of(&self, id: WorkloadId) -> impl DoubleEndedIterator<Item = NodeIndex> {
        self.presence.get(&id).into_iter().flat_map(|infos| infos.keys().copied())
    }

    /// Recounts a node after a change, and updates all that depends on it.
    fn refresh(&mut self, index: NodeIndex) {
        let info = &mut self.infos[index];
        let has_freed = info.recount() | info.recount_devices(self.allocates_devices);
        self.by_room.note_change(index);
        if has_freed {
            self.changes.infos.insert(index);
            self.bounds.note_gain(index);
        }
        self.with_anti_affinity.remove(&index);
        self.with_anti_affinity.extend(info.has_anti_affinity.then_some(index));
        let mut anti_affinities = info.pods.iter().flat_map(|(_, pod)| &pod.footprint.anti_affinities);
        let is_wide = info.has_anti_affinity && anti_affinities.any(|term| term.scope.is_some());
        self.changes.is_everywhere |= self.with_wide_anti_affinity.remove(&index) && has_freed;
        self.with_wide_anti_affinity.extend(is_wide.then_some(index));
        if info.is_unused() && self.by_name.get(&info.name) == Some(&index) {
            self.by_name.remove(&info.name);
            *info = NodeInfo::default();
            self.unused.push(index);
        } else if info.may_refuse_pods() {
            self.mark_affected(index);
        }
    }

    fn mark_affected(&mut self, index: NodeIndex) {
        let assumed = self.infos[index].assumed.iter().filter(|assumed| assumed.binding != Binding::Nominated);
        self.affected.extend(assumed.map(|assumed| assumed.owner.0));
    }

    /// The Workloads that may have had a [`PlacementProblem`] since the last call, or may now find the room that they lacked.
    pub fn take_affected(&mut self) -> BTreeSet<WorkloadId> {
        if self.has_changes() {
            self.affected.append(&mut self.awaiting_room);
        }
        std::mem::take(&mut self.affected)
    }

    /// Drops all cached results, since nodes or flavors have changed.
    pub(crate) fn invalidate(&mut self) {
        (self.feasible_cache, self.bounds, self.by_room, self.sizes) = Default::default();
        self.generation += 1;
        self.changes.has_node_set_changed = true;
    }

    fn has_changes(&self) -> bool {
        self.changes.has_node_set_changed || self.changes.is_everywhere || !self.changes.infos.is_empty()
    }

    pub(crate) fn take_changes(&mut self) -> Option<NodeChanges> {
        self.has_changes().then(|| {
            self.affected.append(&mut self.awaiting_room);
            std::mem::take(&mut self.changes)
        })
    }

    pub(crate) fn concerns(&self, changes: &NodeChanges, flavor: &Flavor) -> bool {
        let mut nodes = changes.infos.iter().filter_map(|&index| self.infos[index].node.as_ref());
        changes.has_node_set_changed || changes.is_everywhere || nodes.any(|node| node.belongs_to(flavor))
    }
}

/// What has been listed completely. A cohort tree that needs more decides nothing until then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Synced {
    Nothing,
    Nodes,
    #[default]
    NodesAndPods,
}
