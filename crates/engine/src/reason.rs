//! Why a Workload waits.

use std::sync::Arc;

use crate::DeviceShortage;
use crate::{AdvanceReservation, Amount, ExceededLimit, Name, Taint, UnmetDependency};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its ClusterQueue is missing or inactive.
    QueueInactive,
    /// Another Workload is the head of its strict queue, or a preemptor of its queue is waiting for victims.
    Behind,
    /// Its victims have not stopped yet.
    Preempting,
    /// It would preempt, but a preemption gate is closed.
    PreemptionGated,
    /// Its victims would preempt their way back, and so on for ever.
    PreemptionCycle,
    /// The Workloads that it would preempt have not had their minimum run time.
    VictimsProtected,
    /// The free quota that it would take is kept for a Workload that goes before it.
    QuotaKept,
    /// It fits, but would delay a Workload that holds a reservation.
    WouldDelay { has_limit: bool },
    /// Workloads start one at a time, and another is starting.
    AnotherIsStarting,
    /// Its user would hold more than a queue allows each user.
    UserLimit(Box<ExceededLimit>),
    /// It waits for another job.
    Dependency(Box<UnmetDependency>),
    /// Its queue has no quota for this resource.
    Uncovered { pod_set: Name, resource: Name },
    /// One of its pod sets fits no flavor of a resource group. Each flavor comes with its obstacle.
    NoFlavor { pod_set: Name, flavors: Vec<(Name, Obstacle)> },
    /// No node could hold a pod of this set at present, so it gets only quota that no other Workload can use.
    Unschedulable { pod_set: Name, flavors: Vec<(Name, NodeMismatch)> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The pods do not tolerate this taint.
    Taint(Taint),
    /// The pods ask for nodes without this label of the flavor.
    Label { key: String, value: String },
    /// The pods join pods that run on another flavor.
    RunsElsewhere,
    /// The Workload is only for other flavors.
    NotAllowed,
    /// More than the queue could have with everything idle.
    TooLarge(Vec<Shortage>),
    /// More than is free.
    InUse(Vec<Shortage>),
    /// The flavor's nodes could never hold the pods.
    Nodes(NodeMismatch),
    /// The flavor has no node of the kind that the pods need, and no idle quota with which to make its pool grow.
    NoNodeYet(NodeMismatch),
    /// The flavor's nodes have no room for this many pods now.
    NoRoom(u32),
    /// Like `NoRoom`, but only devices are lacking.
    NoFreeDevices(u32, Box<DeviceShortage>),
    /// The room is reserved for some of the time that the pods may run. With `has_limit`, they have a time limit.
    Reserved { reservation: Arc<AdvanceReservation>, has_limit: bool },
    /// The pods ask for a topology, and the flavor has none.
    NoTopology,
    /// The flavor's topology lacks this level.
    NoLevel(Name),
    /// The flavor is only for pods that ask for a topology.
    OnlyTopology,
}

impl Obstacle {
    pub fn lacks_room(&self) -> bool {
        matches!(self, Self::NoRoom(_) | Self::NoFreeDevices(..))
    }

    pub fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::InUse(_) | Self::NoRoom(_) | Self::NoFreeDevices(..) | Self::NoNodeYet(_) | Self::Reserved { .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub resource: Name,
    /// Includes what earlier pod sets take of the flavor.
    pub asked: Amount,
    pub offered: Amount,
}

impl Reason {
    /// Whether no amount of waiting helps: the Workload, the queues or the nodes must change.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::QueueInactive | Self::Uncovered { .. } => true,
            Self::UserLimit(limit) => limit.is_too_large(),
            Self::Dependency(unmet) => unmet.problem.is_some(),
            Self::NoFlavor { flavors, .. } => !flavors.iter().any(|(_, why)| why.is_temporary()),
            Self::Behind
            | Self::Preempting
            | Self::PreemptionGated
            | Self::PreemptionCycle
            | Self::VictimsProtected
            | Self::QuotaKept
            | Self::WouldDelay { .. }
            | Self::AnotherIsStarting
            | Self::Unschedulable { .. } => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeMismatch {
    /// The flavor matches no node.
    NoNode,
    /// Taints, selectors or affinities keep the pods from all its nodes.
    RuledOut,
    /// The nodes are too small. These are the shortages of the node that comes closest.
    TooLarge(Vec<Shortage>),
    /// Like `TooLarge`, but another node of the flavor has more of a lacking resource. The pods may not use that node,
    /// or it is short of something else.
    TooLargeForBestNode(Vec<Shortage>),
    /// The flavor's nodes cannot hold this many pods at once in the requested topology, even if they are empty.
    TooMany(u32),
    /// No node has the devices that one pod claims.
    TooFewDevices(Box<DeviceShortage>),
}

impl NodeMismatch {
    /// Whether no node is of the kind that the pod needs, as when its pool is scaled to zero. Otherwise there are such
    /// nodes, and they are too small.
    pub fn lacks_pool(&self) -> bool {
        match self {
            Self::NoNode | Self::RuledOut => true,
            Self::TooLarge(shortages) | Self::TooLargeForBestNode(shortages) => {
                shortages.iter().any(|short| short.offered == 0)
            }
            Self::TooMany(_) => false,
            Self::TooFewDevices(shortage) => shortage.offered == 0,
        }
    }
}
