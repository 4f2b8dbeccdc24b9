//! One node, with its bound and its assumed pods.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::devices::DeviceState;
use crate::{Footprint, Name, Node, NodeHealth, WorkloadId};

/// Chosen by the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodId(pub u64);

/// A Workload, and the index of one of its pod sets.
pub type PodSetKey = (WorkloadId, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// The pod can only go to this node, but is not bound yet.
    Unbound,
    Bound,
    /// The pod is being deleted, and is within its grace period.
    Terminating,
}

/// An unfinished pod on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoundPod {
    /// Set only while the pod's Workload holds quota.
    pub owner: Option<PodSetKey>,
    pub footprint: Arc<Footprint>,
    pub state: PodState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    /// The placement names this node, so the pods can go nowhere else.
    Pinned,
    /// kube-scheduler chooses the nodes, and the assumed pods follow the bound pods.
    Floating,
    /// Room kept for a preemptor. Its victims may still be on the node.
    Nominated,
}

/// Room kept on one node for pods of one set. A pod of that set takes the place of an assumed pod, so it is not counted
/// twice.
#[derive(Clone)]
pub(super) struct AssumedPods {
    pub(super) owner: PodSetKey,
    pub(super) footprint: Arc<Footprint>,
    pub(super) count: u32,
    pub(super) binding: Binding,
    /// How many of `count` no real pod has replaced yet.
    pub(super) open: u32,
}

/// Which pods count as taking room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occupancy {
    Now,
    /// All but the terminating pods.
    AfterTermination,
    /// Only what cannot move: pods that are not terminating, and pinned assumed pods.
    Committed,
    /// Only what kube-scheduler counts.
    Bound,
    /// Like `Bound`, without the terminating pods.
    BoundAfterTermination,
    /// No pods, and every node counts as schedulable.
    Empty,
}

#[derive(Clone)]
pub(super) struct View {
    pub(super) occupancy: Occupancy,
    /// The Workload whose assumed pods do not count.
    pub(super) requester: Option<WorkloadId>,
    /// The Workloads whose assumed and bound pods do not count.
    pub(super) gone: FxHashSet<WorkloadId>,
}

impl View {
    pub(super) fn new(occupancy: Occupancy, requester: Option<WorkloadId>) -> Self {
        Self { occupancy, requester, gone: FxHashSet::default() }
    }

    pub(super) fn counts(&self, pod: &BoundPod) -> bool {
        let is_counted = match self.occupancy {
            Occupancy::Now => true,
            Occupancy::AfterTermination | Occupancy::Committed => pod.state != PodState::Terminating,
            Occupancy::Bound => pod.state != PodState::Unbound,
            Occupancy::BoundAfterTermination => pod.state == PodState::Bound,
            Occupancy::Empty => false,
        };
        is_counted && pod.owner.is_none_or(|(id, _)| !self.gone.contains(&id))
    }

    pub(super) fn keeps(&self, assumed: &AssumedPods) -> bool {
        let is_counted = match self.occupancy {
            Occupancy::Now | Occupancy::AfterTermination => true,
            Occupancy::Committed => assumed.binding == Binding::Pinned,
            Occupancy::Bound | Occupancy::BoundAfterTermination | Occupancy::Empty => false,
        };
        is_counted && self.requester != Some(assumed.owner.0) && !self.gone.contains(&assumed.owner.0)
    }
}

/// An amount for each of a node's resources. Negative where it is overbooked.
pub(super) type Free = SmallVec<[i64; 6]>;

/// A negative number of pods adds their room.
pub(super) fn subtract(free: &mut [i64], node: &Node, footprint: &Footprint, pods: impl Into<i64> + Copy) {
    for &(resource, each) in &footprint.requests {
        if let Some(position) = node.position(resource) {
            free[position] = free[position].saturating_sub(each.saturating_mul(pods.into()));
        }
    }
}

/// How many such pods fit by size.
pub(super) fn pods_within(free: &[i64], node: &Node, footprint: &Footprint) -> u32 {
    let mut most = i64::from(u32::MAX);
    for &(resource, each) in &footprint.requests {
        match node.position(resource).map(|position| free[position]) {
            Some(left) if left >= each => most = most.min(left / each),
            None if footprint.may_claim(resource) => {}
            _ => return 0,
        }
    }
    most as u32
}

/// Lower for a node that is better to fill: its free GPUs, and whether all its GPUs are free.
pub(super) type Fullness = (i64, bool);

pub(super) fn fullness(node: &Node, free: &[i64]) -> Fullness {
    let accelerators = node.allocatable.iter().zip(free).filter(|(resource, _)| resource.is_accelerator);
    accelerators.fold((0, true), |(idle, is_whole), (resource, &left)| {
        (idle.saturating_add(left.max(0)), is_whole && left == resource.amount)
    })
}

/// A pod, bound or assumed, may name a node that is not known. Then `node` is None.
#[derive(Clone, Default)]
pub(super) struct NodeInfo {
    pub(super) name: Name,
    pub(super) node: Option<Arc<Node>>,
    pub(super) health: NodeHealth,
    pub(super) pods: Vec<(PodId, BoundPod)>,
    pub(super) assumed: Vec<AssumedPods>,
    /// Shared with copies of the cache until either changes it.
    pub(super) devices: Option<Arc<DeviceState>>,
    /// This field and the flags below are as of the last call of [`Self::recount`].
    pub(super) free: Free,
    pub(super) has_anti_affinity: bool,
    has_clash: bool,
    pub(super) has_terminating: bool,
}

impl NodeInfo {
    pub(super) fn pods_of(&self, owner: PodSetKey, is_counted: impl Fn(&BoundPod) -> bool) -> u32 {
        self.pods.iter().filter(|(_, pod)| pod.owner == Some(owner) && is_counted(pod)).count() as u32
    }

    /// Whether some assumed pod of the set has no real pod, or only a terminating pod.
    pub(super) fn has_unused_room(&self, owner: PodSetKey) -> bool {
        let is_vacated =
            |assumed: &AssumedPods| assumed.count > self.pods_of(owner, |pod| pod.state != PodState::Terminating);
        self.assumed_of(owner).is_some_and(|assumed| assumed.open > 0 || (self.has_terminating && is_vacated(assumed)))
    }

    pub(super) fn assumed_of(&self, owner: PodSetKey) -> Option<&AssumedPods> {
        self.assumed.iter().find(|assumed| assumed.owner == owner)
    }

    /// The footprints that take room in this view, each with its number of pods.
    pub(super) fn load<'a>(&'a self, view: &'a View) -> impl Iterator<Item = (&'a Footprint, u32)> {
        let present = self.pods.iter().filter(|(_, pod)| view.counts(pod));
        let expected = self.assumed.iter().filter(|assumed| view.keeps(assumed)).map(|assumed| {
            let taken = || self.pods_of(assumed.owner, |pod| view.counts(pod));
            (
                &*assumed.footprint,
                if self.has_terminating { assumed.count.saturating_sub(taken()) } else { assumed.open },
            )
        });
        present.map(|(_, pod)| (&*pod.footprint, 1)).chain(expected.filter(|(_, pods)| *pods > 0))
    }

    pub(super) fn free_in(&self, view: &View) -> Free {
        let Some(node) = &self.node else { return Free::new() };
        let mut free: Free = node.allocatable.iter().map(|resource| resource.amount).collect();
        self.load(view).for_each(|(footprint, pods)| subtract(&mut free, node, footprint, pods));
        free
    }

    /// A quicker [`Self::free_in`], for a view that differs from the present only by the Workloads that it leaves out.
    pub(super) fn free_without(&self, view: &View) -> Free {
        // On an overbooked node, an amount may have been cut off at the lowest number, so adding to it would be wrong.
        let Some(node) = self.node.as_ref().filter(|_| self.free.iter().all(|left| *left >= 0)) else {
            return self.free_in(view);
        };
        let mut free = Free::from_slice(&self.free);
        for (_, pod) in self.pods.iter().filter(|(_, pod)| !view.counts(pod)) {
            subtract(&mut free, node, &pod.footprint, -1);
        }
        for assumed in self.assumed.iter().filter(|assumed| !view.keeps(assumed)) {
            subtract(&mut free, node, &assumed.footprint, -i64::from(assumed.open));
        }
        #[cfg(test)]
        assert_eq!(free, self.free_in(view));
        free
    }

    /// Recounts from scratch, so that no error can build up. Returns whether any room was freed.
    pub(super) fn recount(&mut self) -> bool {
        for index in 0..self.assumed.len() {
            let AssumedPods { owner, count, .. } = self.assumed[index];
            self.assumed[index].open = count.saturating_sub(self.pods_of(owner, |_| true));
        }
        self.has_terminating = self.pods.iter().any(|(_, pod)| pod.state == PodState::Terminating);
        let footprints = self.pods.iter().map(|(_, pod)| &pod.footprint);
        self.has_anti_affinity = footprints
            .chain(self.assumed.iter().map(|assumed| &assumed.footprint))
            .any(|footprint| !footprint.anti_affinities.is_empty());
        let mut waiting = self
            .assumed
            .iter()
            .filter(|assumed| assumed.count > self.pods_of(assumed.owner, |pod| pod.state == PodState::Bound));
        self.has_clash = waiting.any(|assumed| {
            self.pods
                .iter()
                .any(|(_, other)| other.owner != Some(assumed.owner) && other.footprint.clashes(&assumed.footprint))
        });
        let free = self.free_in(&View::new(Occupancy::Now, None));
        let before = std::mem::replace(&mut self.free, free);
        self.free.iter().zip(&before).any(|(now, before)| now > before)
    }

    /// Whether a pod that is assumed here might no longer fit.
    pub(super) fn may_refuse_pods(&self) -> bool {
        self.health != NodeHealth::Schedulable
            || self.has_clash
            || self.devices.as_ref().is_some_and(|devices| devices.is_overbooked)
            || self.free.iter().any(|left| *left < 0)
    }

    pub(super) fn is_unused(&self) -> bool {
        self.node.is_none()
            && self.pods.is_empty()
            && self.assumed.is_empty()
            && self.devices.as_ref().is_none_or(|devices| devices.is_empty())
    }
}
