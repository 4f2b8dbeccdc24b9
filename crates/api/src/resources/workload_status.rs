//! The status of a Workload: its conditions, and the quota that it was given.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Condition, DEFAULT_POD_SET_NAME, MAX_POD_SETS, ResourceList, Time, Toleration, TopologyAssignment, is_default,
    keyed_by,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct WorkloadStatus {
    /// Where the Workload stands: QuotaReserved, Admitted, PodsReady, Evicted, Finished and others. While it waits, the
    /// message of QuotaReserved says why.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
    /// The quota that is reserved. It can be set and cleared, but not changed.
    #[serde(skip_serializing_if = "is_default")]
    pub admission: Option<Admission>,
    /// The backoff after an eviction.
    #[serde(skip_serializing_if = "is_default")]
    pub requeue_state: Option<RequeueState>,
    /// Pods that are no longer needed, and whose quota is given back early.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = MAX_POD_SETS), transform = keyed_by("name"))]
    pub reclaimable_pods: Vec<ReclaimablePod>,
    /// The state of each AdmissionCheck that applies.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8), transform = keyed_by("name"))]
    pub admission_checks: Vec<AdmissionCheckState>,
    /// What a waiting Workload needs, after defaults and transformations.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = MAX_POD_SETS), transform = keyed_by("name"))]
    pub resource_requests: Vec<PodSetRequest>,
    /// How long the Workload was admitted before its present admission.
    #[serde(skip_serializing_if = "is_default")]
    pub accumulated_past_execution_time_seconds: Option<i32>,
    /// What has happened to the Workload so far.
    #[serde(skip_serializing_if = "is_default")]
    pub scheduling_stats: Option<SchedulingStats>,
    /// Worker clusters that may run the Workload. It is emptied once clusterName is set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 20), inner(length(max = 256)))]
    pub nominated_cluster_names: Vec<String>,
    /// The worker cluster that runs the Workload. Only an eviction clears it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub cluster_name: Option<String>,
    /// Assigned nodes that have failed and need replacing.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8), transform = keyed_by("name"))]
    pub unhealthy_nodes: Vec<UnhealthyNode>,
    /// The position of each gate in the spec.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8), transform = keyed_by("name"))]
    pub preemption_gates: Vec<PreemptionGateState>,
}

impl WorkloadStatus {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct Admission {
    /// The ClusterQueue that gave the quota.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub cluster_queue: String,
    /// What each pod set got.
    #[schemars(length(max = MAX_POD_SETS), transform = keyed_by("name"))]
    pub pod_set_assignments: Vec<PodSetAssignment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PodSetAssignment {
    /// The pod set.
    #[schemars(extend("format" = "dns-label"), extend("default" = DEFAULT_POD_SET_NAME))]
    pub name: String,
    /// The flavor given for each resource.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub flavors: BTreeMap<String, String>,
    /// The quota that all its pods take together.
    #[serde(skip_serializing_if = "is_default")]
    pub resource_usage: ResourceList,
    /// How many pods were admitted. Without it, all were.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub count: Option<i32>,
    /// Where the pods go.
    #[serde(skip_serializing_if = "is_default")]
    pub topology_assignment: Option<TopologyAssignment>,
    /// Set when placement has to wait until nodes are provisioned.
    #[serde(skip_serializing_if = "is_default")]
    pub delayed_topology_request: Option<DelayedTopologyRequestState>,
}

impl Default for PodSetAssignment {
    fn default() -> Self {
        Self {
            name: DEFAULT_POD_SET_NAME.to_owned(),
            flavors: BTreeMap::new(),
            resource_usage: ResourceList::new(),
            count: None,
            topology_assignment: None,
            delayed_topology_request: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DelayedTopologyRequestState {
    /// The pods are not placed yet.
    #[default]
    Pending,
    /// The pods are placed.
    Ready,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct RequeueState {
    /// How often the Workload has been sent back to the queue.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub count: Option<i32>,
    /// When it may be admitted again.
    #[serde(skip_serializing_if = "is_default")]
    pub requeue_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ReclaimablePod {
    /// The pod set.
    #[schemars(extend("format" = "dns-label"))]
    pub name: String,
    /// How many of its pods are no longer needed. It cannot fall while quota is reserved.
    #[schemars(range(min = 0))]
    pub count: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionCheckState {
    /// The name of the AdmissionCheck.
    #[schemars(length(min = 1, max = 316))]
    pub name: String,
    /// The answer of the check's controller.
    pub state: CheckState,
    /// When the state last changed.
    pub last_transition_time: Time,
    /// The reason for the state, for people to read.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// With Retry, how long after lastTransitionTime the Workload may queue again.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub requeue_after_seconds: Option<i32>,
    /// How often this check has asked for a retry.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub retry_count: Option<i32>,
    /// Changes to make to the pods when the job starts. They are fixed once the state is Ready.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = MAX_POD_SETS))]
    pub pod_set_updates: Vec<PodSetUpdate>,
}

impl Default for AdmissionCheckState {
    fn default() -> Self {
        Self {
            name: String::new(),
            state: CheckState::Pending,
            last_transition_time: Time(jiff::Timestamp::UNIX_EPOCH),
            message: String::new(),
            requeue_after_seconds: None,
            retry_count: None,
            pod_set_updates: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CheckState {
    /// Not decided yet.
    #[default]
    Pending,
    /// Passed.
    Ready,
    /// Give the quota back and queue again.
    Retry,
    /// Give the quota back and deactivate the Workload.
    Rejected,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PodSetUpdate {
    /// The pod set.
    #[schemars(extend("format" = "dns-label"))]
    pub name: String,
    /// Labels to add to its pods.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add to its pods.
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// Entries to add to its pods' node selector.
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations to add to its pods.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8))]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PodSetRequest {
    /// The pod set.
    #[schemars(extend("format" = "dns-label"))]
    pub name: String,
    /// What all its pods need together.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct SchedulingStats {
    /// Evictions, counted by their cause.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 256), transform = keyed_by("reason,underlyingCause"))]
    pub evictions: Vec<WorkloadSchedulingStatsEviction>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct WorkloadSchedulingStatsEviction {
    /// The reason that the Evicted condition gave.
    #[schemars(length(max = 316))]
    pub reason: String,
    /// What lay behind that reason. It may be empty.
    #[schemars(length(max = 316))]
    pub underlying_cause: String,
    /// How many such evictions there were.
    #[schemars(range(min = 0))]
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct UnhealthyNode {
    /// The name of the node.
    #[schemars(length(max = 63))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PreemptionGateState {
    /// Identifies the gate.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Whether the gate lets the Workload preempt.
    pub position: PreemptionGatePosition,
    /// When the position last changed.
    pub last_transition_time: Time,
}

impl Default for PreemptionGateState {
    fn default() -> Self {
        Self {
            name: String::new(),
            position: PreemptionGatePosition::Closed,
            last_transition_time: Time(jiff::Timestamp::UNIX_EPOCH),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionGatePosition {
    /// The Workload may not preempt.
    #[default]
    Closed,
    /// The Workload may preempt.
    Open,
}
