//! One node with the pods that it has and those that it is promised to.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Footprint, Node, NodeHealth};
use crate::{Name, WorkloadId};

/// Chosen by the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodId(pub u64);

/// A Workload, and the place of one of its pod sets.
pub type PodSetKey = (WorkloadId, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// It can only go to this node, but is not bound yet.
    Unbound,
    Bound,
    /// Told to stop, and not overdue.
    Terminating,
}

/// An unfinished pod on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoundPod {
    /// Only while the Workload holds quota.
    pub owner: Option<PodSetKey>,
    pub footprint: Arc<Footprint>,
    pub state: PodState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bond {
    /// The pods are sent to this very node.
    Pinned,
    /// The scheduler chooses, and the seats follow the pods.
    Loose,
    /// Kept for a preemptor, perhaps where its victims still are.
    Claimed,
}

/// Room for some pods of one set. A pod of that set takes a seat, and so is not counted twice.
#[derive(Clone)]
pub(super) struct Seats {
    pub(super) owner: PodSetKey,
    pub(super) footprint: Arc<Footprint>,
    pub(super) count: u32,
    pub(super) bond: Bond,
    /// Those that no pod has taken.
    pub(super) open: u32,
}

/// Who is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlook {
    Now,
    /// Once the pods that are leaving have left.
    Later,
    /// Only what will not give way: pods that stay, and pinned seats.
    Firm,
    /// Only what the scheduler counts.
    Bound,
    /// The same, once the pods that are leaving have left.
    BoundToStay,
    /// Nobody, and every node is open.
    Empty,
}

#[derive(Clone)]
pub(super) struct View {
    pub(super) outlook: Outlook,
    /// Whose seats do not count.
    pub(super) asker: Option<WorkloadId>,
    /// Whose seats and pods do not.
    pub(super) gone: FxHashSet<WorkloadId>,
}

impl View {
    pub(super) fn new(outlook: Outlook, asker: Option<WorkloadId>) -> Self {
        Self { outlook, asker, gone: FxHashSet::default() }
    }

    pub(super) fn counts(&self, tenant: &BoundPod) -> bool {
        let is_in_sight = match self.outlook {
            Outlook::Now => true,
            Outlook::Later | Outlook::Firm => tenant.state != PodState::Terminating,
            Outlook::Bound => tenant.state != PodState::Unbound,
            Outlook::BoundToStay => tenant.state == PodState::Bound,
            Outlook::Empty => false,
        };
        is_in_sight && tenant.owner.is_none_or(|(id, _)| !self.gone.contains(&id))
    }

    pub(super) fn keeps(&self, seats: &Seats) -> bool {
        let is_in_sight = match self.outlook {
            Outlook::Now | Outlook::Later => true,
            Outlook::Firm => seats.bond == Bond::Pinned,
            Outlook::Bound | Outlook::BoundToStay | Outlook::Empty => false,
        };
        is_in_sight && self.asker != Some(seats.owner.0) && !self.gone.contains(&seats.owner.0)
    }
}

/// An amount for each of a node's resources. Negative where it is overbooked.
pub(super) type Free = SmallVec<[i64; 6]>;

pub(super) fn subtract(free: &mut Free, node: &Node, footprint: &Footprint, pods: u32) {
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
            _ => return 0,
        }
    }
    most as u32
}

/// Pods and promises may name a node that is not known, so a host can be without one.
#[derive(Clone, Default)]
pub(super) struct Host {
    pub(super) name: Name,
    pub(super) node: Option<Arc<Node>>,
    pub(super) health: NodeHealth,
    pub(super) tenants: Vec<(PodId, BoundPod)>,
    pub(super) seats: Vec<Seats>,
    /// These are as of the last call of [`Self::recount`].
    pub(super) free: Free,
    pub(super) has_averse_pods: bool,
    has_clash: bool,
    pub(super) has_leavers: bool,
}

impl Host {
    pub(super) fn pods_of(&self, owner: PodSetKey, is_counted: impl Fn(&BoundPod) -> bool) -> u32 {
        self.tenants.iter().filter(|(_, tenant)| tenant.owner == Some(owner) && is_counted(tenant)).count() as u32
    }

    /// Whether any of the set's seats has no pod that will stay.
    pub(super) fn has_spare_seat(&self, owner: PodSetKey) -> bool {
        let is_vacated =
            |seats: &Seats| seats.count > self.pods_of(owner, |tenant| tenant.state != PodState::Terminating);
        self.seats_of(owner).is_some_and(|seats| seats.open > 0 || (self.has_leavers && is_vacated(seats)))
    }

    pub(super) fn seats_of(&self, owner: PodSetKey) -> Option<&Seats> {
        self.seats.iter().find(|seats| seats.owner == owner)
    }

    /// Each kind of pod that takes room, with their number.
    pub(super) fn load<'a>(&'a self, view: &'a View) -> impl Iterator<Item = (&'a Footprint, u32)> {
        let present = self.tenants.iter().filter(|(_, tenant)| view.counts(tenant));
        let expected = self.seats.iter().filter(|seats| view.keeps(seats)).map(|seats| {
            let taken = || self.pods_of(seats.owner, |tenant| view.counts(tenant));
            (&*seats.footprint, if self.has_leavers { seats.count.saturating_sub(taken()) } else { seats.open })
        });
        present.map(|(_, tenant)| (&*tenant.footprint, 1)).chain(expected.filter(|(_, pods)| *pods > 0))
    }

    pub(super) fn free_in(&self, view: &View) -> Free {
        let Some(node) = &self.node else { return Free::new() };
        let mut free = node.allocatable.iter().map(|stock| stock.amount).collect();
        self.load(view).for_each(|(footprint, pods)| subtract(&mut free, node, footprint, pods));
        free
    }

    /// Counts from nothing, so that no error can build up. Says whether anything has become free.
    pub(super) fn recount(&mut self) -> bool {
        for index in 0..self.seats.len() {
            let Seats { owner, count, .. } = self.seats[index];
            self.seats[index].open = count.saturating_sub(self.pods_of(owner, |_| true));
        }
        self.has_leavers = self.tenants.iter().any(|(_, tenant)| tenant.state == PodState::Terminating);
        let footprints = self.tenants.iter().map(|(_, tenant)| &tenant.footprint);
        self.has_averse_pods =
            footprints.chain(self.seats.iter().map(|seats| &seats.footprint)).any(|own| !own.aversions.is_empty());
        let mut waiting = self
            .seats
            .iter()
            .filter(|seats| seats.count > self.pods_of(seats.owner, |pod| pod.state == PodState::Bound));
        self.has_clash = waiting.any(|seats| {
            self.tenants
                .iter()
                .any(|(_, other)| other.owner != Some(seats.owner) && other.footprint.clashes(&seats.footprint))
        });
        let free = self.free_in(&View::new(Outlook::Now, None));
        let before = std::mem::replace(&mut self.free, free);
        self.free.iter().zip(&before).any(|(now, before)| now > before)
    }

    /// Whether a pod that has a seat here might be refused.
    pub(super) fn is_in_question(&self) -> bool {
        self.health != NodeHealth::Schedulable || self.has_clash || self.free.iter().any(|left| *left < 0)
    }

    pub(super) fn is_forgotten(&self) -> bool {
        self.node.is_none() && self.tenants.is_empty() && self.seats.is_empty()
    }
}
