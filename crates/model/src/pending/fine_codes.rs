//! The reasons of the condition `QuotaReserved` under the gate `UnadmittedWorkloadsObservability`.

use berth_engine::{NodeMismatch, Obstacle, Reason};

use super::PendingReason;

const WAITING_FOR_QUOTA: &str = "WaitingForQuota";

/// From the mildest to the worst.
const OF_FLAVORS: [&str; 4] = ["TopologyPlacementFailed", WAITING_FOR_QUOTA, "ExceedsMaxQuota", "NoMatchingFlavor"];

fn severity(obstacle: &Obstacle) -> usize {
    match obstacle {
        Obstacle::Nodes(NodeMismatch::NoNode | NodeMismatch::RuledOut | NodeMismatch::TooMany(_)) => 0,
        Obstacle::Nodes(
            NodeMismatch::TooLarge(_) | NodeMismatch::TooLargeForBestNode(_) | NodeMismatch::TooFewDevices(_),
        ) => 0,
        _ if obstacle.is_temporary() => 1,
        Obstacle::TooLarge(_) => 2,
        _ => 3,
    }
}

impl PendingReason {
    pub fn fine_code(&self) -> &'static str {
        match self {
            Self::LocalQueueStopped(_) | Self::ClusterQueueInactive { .. } => "Suspended",
            Self::NoQueueNamed
            | Self::NoLocalQueue { .. }
            | Self::NoClusterQueue { .. }
            | Self::NamespaceTerminating(_)
            | Self::NamespaceNotSelected { .. }
            | Self::Invalid(_)
            | Self::PodsRefused { .. }
            | Self::Devices { .. }
            | Self::NoWorkers(_)
            | Self::UnreadableKind(_) => "Misconfigured",
            Self::Gated(_) => "AdmissionGated",
            Self::FailedChecks(_) | Self::MissingPods | Self::Variants(_) => "PendingEvaluation",
            Self::ResourceQuota(_) | Self::BudgetSpent { .. } | Self::NodesUnavailable { .. } => WAITING_FOR_QUOTA,
            Self::InQueue { reason, .. } => match reason {
                Reason::QueueInactive => "Suspended",
                Reason::Preempting => "WaitingForPreemptedWorkloads",
                Reason::PreemptionGated | Reason::Dependency(_) => "AdmissionGated",
                Reason::AnotherIsStarting => "WaitingForPodsReady",
                Reason::Uncovered { .. } => "NoMatchingFlavor",
                Reason::NoFlavor { flavors, .. } => {
                    OF_FLAVORS[flavors.iter().map(|(_, why)| severity(why)).min().unwrap_or(3)]
                }
                Reason::UserLimit(limit) if limit.is_too_large() => "ExceedsMaxQuota",
                _ => WAITING_FOR_QUOTA,
            },
        }
    }
}
