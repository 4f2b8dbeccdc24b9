//! Why a Workload waits.

use crate::{Amount, Name, Taint};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its ClusterQueue is missing or inactive.
    QueueClosed,
    /// Another Workload is first in its strict queue, or is preempting from it.
    Behind,
    /// Its victims have not stopped yet.
    Preempting,
    /// Its victims would preempt their way back, and so on for ever.
    PreemptionCycle,
    /// The free quota that it would take is kept for a Workload with a better claim.
    QuotaKept,
    /// Workloads start one at a time, and another is starting.
    AnotherIsStarting,
    /// Its queue has no quota for this resource.
    Uncovered { pod_set: Name, resource: Name },
    /// What keeps one of its pod sets from each flavor of a group.
    NoFlavor { pod_set: Name, flavors: Vec<(Name, Obstacle)> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The pods do not tolerate this taint.
    Taint(Taint),
    /// The pods ask for nodes without this label of the flavor.
    Label { key: String, value: String },
    /// More than the queue could have with everything idle.
    TooLarge(Vec<Shortage>),
    /// More than is free.
    InUse(Vec<Shortage>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub resource: Name,
    /// With what earlier pod sets take of the flavor.
    pub asked: Amount,
    pub offered: Amount,
}

impl Reason {
    /// Whether no amount of waiting helps: the Workload or the queues must change.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::QueueClosed | Self::Uncovered { .. } => true,
            Self::NoFlavor { flavors, .. } => !flavors.iter().any(|(_, why)| matches!(why, Obstacle::InUse(_))),
            _ => false,
        }
    }
}
