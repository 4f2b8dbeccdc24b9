//! ClusterQueue: a pool of quota, and the policies by which Workloads get it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ApiVersion, Condition, FairSharing, FairSharingStatus, Kind, LabelSelector, ObjectMeta, ResourceGroup, StopPolicy,
    is_default, keyed_by,
};
use crate::quantity::Quantity;

/// A pool of quota, with the rules for who gets it next. Workloads reach it through a LocalQueue in their namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct ClusterQueue {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The quota and the rules.
    pub spec: ClusterQueueSpec,
    /// What is waiting, and what is in use.
    #[serde(skip_serializing_if = "is_default")]
    pub status: ClusterQueueStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ClusterQueueSpec {
    /// The quota, by flavor and resource. In all there may be 256 flavors and 256 resources.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
    /// The cohort whose members this queue lends to and borrows from. Without it the queue stands alone.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub cohort_name: Option<String>,
    /// What happens to the Workloads behind one that does not fit. The queue is ordered by priority, then by age.
    #[schemars(extend("default" = "BestEffortFIFO"))]
    pub queueing_strategy: QueueingStrategy,
    /// The namespaces whose Workloads may be admitted. Write {} for all. Without it, none may.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub namespace_selector: Option<LabelSelector>,
    /// When to settle for a flavor, and when to try the next.
    #[schemars(extend("default" = {}))]
    pub flavor_fungibility: FlavorFungibility,
    /// Which running Workloads may be evicted to make room for one that waits here.
    #[schemars(extend("default" = {}))]
    pub preemption: ClusterQueuePreemption,
    /// The AdmissionChecks that Workloads must pass before they start.
    #[serde(skip_serializing_if = "is_default")]
    pub admission_checks_strategy: Option<AdmissionChecksStrategy>,
    /// Pauses or drains the queue.
    #[schemars(extend("default" = "None"))]
    pub stop_policy: StopPolicy,
    /// The queue's weight in its cohort when fair sharing is on.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharing>,
    /// How the LocalQueues that feed this queue take turns.
    #[serde(skip_serializing_if = "is_default")]
    pub admission_scope: Option<AdmissionScope>,
    /// Lets a Workload wait for several flavors at once. It cannot be changed.
    #[serde(skip_serializing_if = "is_default")]
    pub concurrent_admission_policy: Option<ConcurrentAdmissionPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum QueueingStrategy {
    /// The Workloads behind it wait too.
    StrictFIFO,
    /// Workloads behind it that fit may go ahead.
    #[default]
    BestEffortFIFO,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct FlavorFungibility {
    /// What to do when a Workload fits a flavor only by borrowing.
    #[schemars(extend("default" = "MayStopSearch"))]
    pub when_can_borrow: FlavorFungibilityPolicy,
    /// What to do when a Workload fits a flavor only by preempting.
    #[schemars(extend("default" = "TryNextFlavor"))]
    pub when_can_preempt: FlavorFungibilityPolicy,
    /// What to choose when every flavor needs borrowing or preemption. Both policies must be TryNextFlavor.
    #[serde(skip_serializing_if = "is_default")]
    pub preference: Option<FlavorFungibilityPreference>,
}

impl Default for FlavorFungibility {
    fn default() -> Self {
        Self {
            when_can_borrow: FlavorFungibilityPolicy::MayStopSearch,
            when_can_preempt: FlavorFungibilityPolicy::TryNextFlavor,
            preference: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FlavorFungibilityPolicy {
    /// Settle for this flavor.
    #[default]
    MayStopSearch,
    /// Look for a better flavor first.
    TryNextFlavor,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FlavorFungibilityPreference {
    /// Rather borrow than evict.
    #[default]
    BorrowingOverPreemption,
    /// Rather evict than borrow.
    PreemptionOverBorrowing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ClusterQueuePreemption {
    /// Which Workloads of queues that are borrowing may be evicted, to take back quota that was lent.
    #[schemars(extend("default" = "Never", "enum" = ["Never", "LowerPriority", "Any"]))]
    pub reclaim_within_cohort: PreemptionPolicy,
    /// Whether a Workload that itself has to borrow may evict from other queues. It needs reclaimWithinCohort, and
    /// plays no part under fair sharing.
    #[schemars(extend("default" = {}))]
    pub borrow_within_cohort: BorrowWithinCohort,
    /// Which Workloads of this same queue may be evicted.
    #[schemars(extend("default" = "Never", "enum" = ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]))]
    pub within_cluster_queue: PreemptionPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionPolicy {
    /// No Workloads.
    #[default]
    Never,
    /// Workloads of lower priority.
    LowerPriority,
    /// Workloads of lower priority, and newer Workloads of the same priority.
    LowerOrNewerEqualPriority,
    /// Workloads of any priority.
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct BorrowWithinCohort {
    /// Which Workloads of other borrowing queues may be evicted.
    #[schemars(extend("default" = "Never"))]
    pub policy: BorrowWithinCohortPolicy,
    /// Workloads above this priority are spared.
    #[serde(skip_serializing_if = "is_default")]
    pub max_priority_threshold: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum BorrowWithinCohortPolicy {
    /// No Workloads.
    #[default]
    Never,
    /// Workloads of lower priority.
    LowerPriority,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionChecksStrategy {
    /// The checks, and where each applies.
    #[schemars(length(min = 1, max = 64), transform = keyed_by("name"))]
    pub admission_checks: Vec<AdmissionCheckStrategyRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionCheckStrategyRule {
    /// The name of an AdmissionCheck.
    #[schemars(length(min = 1, max = 316))]
    pub name: String,
    /// The check applies to Workloads given one of these flavors. Without any, it applies to all.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), extend("format" = "dns-subdomain"), extend("x-kubernetes-list-type" = "set"))]
    pub on_flavors: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionScope {
    /// How Workloads of different LocalQueues are ordered.
    pub admission_mode: AdmissionMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AdmissionMode {
    /// The LocalQueue that has lately used least goes first.
    UsageBasedAdmissionFairSharing,
    /// By priority and age alone.
    #[default]
    NoAdmissionFairSharing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ConcurrentAdmissionPolicy {
    /// Whether a running Workload moves when a better flavor has room.
    pub migration: ConcurrentAdmissionMigration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ConcurrentAdmissionMigration {
    /// What happens after the first admission.
    pub mode: ConcurrentAdmissionMigrationMode,
    /// Limits on where a Workload moves to.
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: Option<ConcurrentAdmissionConstraints>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrentAdmissionMigrationMode {
    /// Keep waiting for flavors that are earlier in the list.
    #[default]
    TryPreferredFlavors,
    /// Stay on the flavor that came first.
    RetainFirstAdmission,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ConcurrentAdmissionConstraints {
    /// Flavors after this one in the list are not worth moving to.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub last_acceptable_flavor_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct ClusterQueueStatus {
    /// `Active` says whether the queue can admit, and if not, why.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
    /// The quota held by all Workloads with a reservation.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub flavors_reservation: Vec<FlavorUsage>,
    /// The part of flavorsReservation that admitted Workloads hold.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub flavors_usage: Vec<FlavorUsage>,
    /// How many Workloads wait for quota.
    pub pending_workloads: i32,
    /// How many unfinished Workloads hold quota.
    pub reserving_workloads: i32,
    /// How many unfinished Workloads are admitted.
    pub admitted_workloads: i32,
    /// The queue's present share, when fair sharing is on.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharingStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct FlavorUsage {
    /// The name of the ResourceFlavor.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub name: String,
    /// What is held of each resource.
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub resources: Vec<ResourceUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["name"]))]
pub struct ResourceUsage {
    /// The resource.
    pub name: String,
    /// All that is held, borrowed or not.
    pub total: Quantity,
    /// The part that is above nominal quota.
    pub borrowed: Quantity,
}

impl ClusterQueueSpec {
    pub fn flavor_names(&self) -> impl Iterator<Item = &String> + Clone {
        self.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| &flavor.name)
    }

    pub fn covered_resources(&self) -> impl Iterator<Item = &String> {
        self.resource_groups.iter().flat_map(|group| &group.covered_resources)
    }

    pub fn check_names(&self) -> impl Iterator<Item = &String> + Clone {
        self.admission_checks_strategy.iter().flat_map(|strategy| &strategy.admission_checks).map(|rule| &rule.name)
    }
}
