//! LocalQueue: the queue in a namespace to which users submit jobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ApiVersion, Condition, FairSharing, Kind, ObjectMeta, ResourceList, StopPolicy, Time, is_default, keyed_by,
};
use crate::quantity::Quantity;

/// A namespace's way into a ClusterQueue. A job joins it with the label kueue.x-k8s.io/queue-name; jobs without that
/// label join the one named `default`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct LocalQueue {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The ClusterQueue that this queue feeds, and this queue's policies.
    pub spec: LocalQueueSpec,
    /// What is waiting, and what is in use.
    #[serde(skip_serializing_if = "is_default")]
    pub status: LocalQueueStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct LocalQueueSpec {
    /// The ClusterQueue whose quota is used. It cannot be changed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub cluster_queue: String,
    /// Pauses or drains the queue.
    #[schemars(extend("default" = "None"))]
    pub stop_policy: StopPolicy,
    /// The queue's weight among the LocalQueues of a ClusterQueue that admits by past usage.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct LocalQueueStatus {
    /// `Active` says whether the queue's Workloads can be admitted, and if not, why.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
    /// How many Workloads wait for quota.
    pub pending_workloads: i32,
    /// How many unfinished Workloads hold quota.
    pub reserving_workloads: i32,
    /// How many unfinished Workloads are admitted.
    pub admitted_workloads: i32,
    /// The quota held by all Workloads with a reservation.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub flavors_reservation: Vec<LocalQueueFlavorUsage>,
    /// The part of flavorsReservation that admitted Workloads hold.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub flavors_usage: Vec<LocalQueueFlavorUsage>,
    /// The queue's share and past usage.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<LocalQueueFairSharingStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct LocalQueueFlavorUsage {
    /// The name of the ResourceFlavor.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub name: String,
    /// What is held of each resource.
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub resources: Vec<LocalQueueResourceUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["name"]))]
pub struct LocalQueueResourceUsage {
    /// The resource.
    pub name: String,
    /// All that is held.
    pub total: Quantity,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct LocalQueueFairSharingStatus {
    /// The queue's share divided by its weight. Lower shares are admitted first.
    pub weighted_share: i64,
    /// Past usage, when the ClusterQueue admits by it.
    #[serde(skip_serializing_if = "is_default")]
    pub admission_fair_sharing_status: Option<LocalQueueAdmissionFairSharingStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct LocalQueueAdmissionFairSharingStatus {
    /// Usage averaged over time, with recent usage counting most.
    pub consumed_resources: ResourceList,
    /// When the average was last brought up to date.
    pub last_update: Time,
}

impl Default for LocalQueueAdmissionFairSharingStatus {
    fn default() -> Self {
        Self { consumed_resources: ResourceList::new(), last_update: Time(jiff::Timestamp::UNIX_EPOCH) }
    }
}

impl LocalQueueSpec {
    pub fn weight(&self) -> f64 {
        FairSharing::weight_of(self.fair_sharing.as_ref())
    }
}
