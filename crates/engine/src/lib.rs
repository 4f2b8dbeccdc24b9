//! Decides which Workloads get quota, on which flavors and nodes, and which are preempted.
//!
//! The engine has one owner and does no I/O. It is told what exists and what time it is, and answers with
//! [`Decision`]s. Equal input gives equal output.

mod borrowing_history;
mod budget;
mod cluster;
mod decision;
mod dependencies;
mod devices;
mod engine;
mod expected_end;
mod matching;
mod node;
mod node_cache;
mod pod;
mod reason;
mod requeue;
mod runtime_history;
mod sorted_map;
mod symbol;
#[cfg(test)]
mod tests;
mod time_limit;
mod tree;
mod usage_history;
mod user;
mod windows;
mod workload;

pub use borrowing_history::{Borrower, PastBorrowing};
pub use budget::{BudgetStatus, BudgetTracker, Spending, SpentBudget};
pub use cluster::{
    AdvanceReservation, Amounts, Backfill, BorrowingPreemption, CapacityCheck, Cluster, ClusterQueue, Cohort,
    CohortError, FairStrategy, Flavor, FlavorQuotas, Fungibility, MAX_COHORT_DEPTH, Policy, Preemption, Quota,
    ReservationProblem, ReservedRoom, ResourceGroup, ResourceWeights, UsageDecay, VictimPolicy,
};
pub use decision::{Decision, PreemptionCause};
pub use dependencies::{Awaited, Dependency, DependencyProblem, JobProgress, JobState, UnmetDependency};
pub use devices::{
    AllocatedDevice, CounterAmount, Device, DeviceConstraint, DeviceLayout, DeviceNeeds, DeviceOption, DeviceRequest,
    DeviceShortage, MAX_DEVICES_OF_CLAIM, NameHash, NodeDevices, Offer, QueryId,
};
pub use engine::{
    EmptyCluster, Engine, Estimate, EstimatedStart, ExpectedRun, ExpectedStops, NoEstimate, PastRun, PastUsage,
    PlannedEviction, Projection, ReleaseCause, Violation,
};
pub use matching::{Labels, Operator, Requirement, Taint, Toleration};
pub use node::{HOSTNAME, NODE_NAME, Node, NodeHealth, is_accelerator};
pub use node_cache::{
    AllocatedClaim, BoundPod, ClaimId, FreeCapacity, NodeCache, PlacementProblem, PodId, PodSetKey, PodState, Synced,
    WorkloadProgress, node_mismatch,
};
pub use pod::{AntiAffinity, Footprint, HostPort, NodeConstraints, PODS, Placement, PodProfile, TopologyRequest};
pub use reason::{NodeMismatch, Obstacle, Reason, Shortage};
pub use requeue::{Eviction, Preempted};
pub use runtime_history::RuntimeHistory;
pub use time_limit::TimeLimit;
pub use tree::{QuotaBalance, ReservedStart, SCALE_UP_HORIZON};
pub use usage_history::{AccountScore, ResourceScore, UsageSnapshot};
pub use user::{ExceededLimit, JOBS, User, UserLimit, UserRanking};
pub use workload::{Admission, Allocation, AssignedResource, Assignment, PodControl, PodSet, Workload, WorkloadId};

pub type Name = std::sync::Arc<str>;

/// Milliseconds since any fixed moment.
pub type Time = i64;

/// How much of a resource, in whatever unit the caller counts that resource in.
pub type Amount = i128;

/// Quotas are capped at this, and the request of a pod set at [`MAX_REQUEST`]. So no sum can overflow, and a capped
/// request fits no quota.
const MAX_QUOTA: Amount = 1 << 76;
const MAX_REQUEST: Amount = 1 << 96;
