//! Decides which Workloads get quota, on which flavors and nodes, and at whose expense.
//!
//! The engine has one owner and does no I/O. It is told what exists and what time it is, and answers with
//! [`Decision`]s. Equal input gives equal output.

mod accounts;
mod audit;
mod cluster;
mod ending;
mod engine;
mod estimate;
mod forecast;
mod forest;
mod history;
mod housing;
mod matching;
mod node_cache;
mod reason;
mod rehearsal;
mod runtime_history;
mod sorted;
#[cfg(test)]
mod tests;
mod tree;
mod unschedulable;
mod workload;

pub use accounts::PastRun;
pub use audit::Violation;
pub use cluster::{
    Backfill, BorrowingPreemption, CapacityCheck, Cluster, ClusterQueue, Cohort, FairStrategy, Flavor, FlavorQuotas,
    Fungibility, Policy, Preemption, Quota, ResourceGroup, ResourceWeights, VictimPolicy,
};
pub use engine::{Decision, Engine, PreemptionCause};
pub use estimate::{Estimate, NoEstimate};
pub use forecast::{EstimatedStart, ExpectedStops, ReleaseCause};
pub use forest::{CohortError, MAX_COHORT_DEPTH};
pub use history::{AccountScore, ResourceScore, UsageDecay, UsageSnapshot};
pub use housing::Synced;
pub use matching::{Labels, NodeConstraints, Operator, Requirement, Taint, Toleration};
pub use node_cache::{
    AntiAffinity, BoundPod, Footprint, FreeCapacity, HOSTNAME, HostPort, NODE_NAME, Node, NodeCache, NodeHealth,
    NodeMismatch, PODS, Placement, PlacementProblem, PodId, PodProfile, PodSetKey, PodState, TopologyRequest,
    WorkloadProgress, is_accelerator, node_mismatch,
};
pub use reason::{Obstacle, Reason, Shortage};
pub use rehearsal::EmptyCluster;
pub use runtime_history::RuntimeHistory;
pub use tree::{QuotaBalance, ReservedStart, SCALE_UP_HORIZON};
pub use workload::{Admission, Allocation, AssignedResource, Assignment, PodControl, PodSet, Workload, WorkloadId};

pub type Name = std::sync::Arc<str>;

/// Milliseconds since any fixed moment.
pub type Time = i64;

/// How much of a resource, in whatever unit the caller counts that resource in.
pub type Amount = i128;

/// Quotas are cut to this, and what one pod set asks to [`MAX_REQUEST`]. So no sum can overflow, and a request that
/// was cut fits no quota.
const MAX_QUOTA: Amount = 1 << 76;
const MAX_REQUEST: Amount = 1 << 96;
