//! Workload and its spec: what a job asks for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApiVersion, Kind, ObjectMeta, PodSetTopologyRequest, WorkloadStatus, is_default, keyed_by};

pub const MAX_POD_SETS: usize = 18;
pub const DEFAULT_POD_SET_NAME: &str = "main";

/// A job's place in a queue: the pods that it needs, and whether it may start. One is made for each queued job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct Workload {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// What is asked for.
    pub spec: WorkloadSpec,
    /// What was granted, or why nothing was.
    #[serde(skip_serializing_if = "is_default")]
    pub status: WorkloadStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct WorkloadSpec {
    /// Groups of identical pods, all admitted together. They cannot be changed while quota is reserved.
    #[schemars(length(min = 1, max = MAX_POD_SETS), transform = keyed_by("name"))]
    pub pod_sets: Vec<PodSet>,
    /// The LocalQueue in which the Workload waits. It cannot be changed while quota is reserved.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub queue_name: String,
    /// The class from which the priority was taken.
    #[serde(skip_serializing_if = "is_default")]
    pub priority_class_ref: Option<PriorityClassRef>,
    /// Higher values are admitted first and preempted last.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i32>,
    /// Set it to false to evict the Workload and keep it out of the queue, and to true to let it back in.
    #[schemars(extend("default" = true))]
    pub active: bool,
    /// After being admitted for this long in all, the Workload is deactivated.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub maximum_execution_time_seconds: Option<i32>,
    /// The Workload evicts no other until the status shows each of these as open.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8), transform = keyed_by("name"))]
    pub preemption_gates: Vec<PreemptionGate>,
}

impl Default for WorkloadSpec {
    fn default() -> Self {
        Self {
            pod_sets: Vec::new(),
            queue_name: String::new(),
            priority_class_ref: None,
            priority: None,
            active: true,
            maximum_execution_time_seconds: None,
            preemption_gates: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PodSet {
    /// Tells this pod set from the Workload's others.
    #[schemars(extend("format" = "dns-label"), extend("default" = DEFAULT_POD_SET_NAME))]
    pub name: String,
    /// The pods' template, as in a Job. Its requests decide the quota needed; its node selector, affinity and
    /// tolerations decide the flavors allowed.
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    pub template: Value,
    /// How many pods there are.
    #[schemars(range(min = 0), extend("default" = 1))]
    pub count: i32,
    /// The fewest pods with which the job may start when there is no room for all. Only one pod set may have it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub min_count: Option<i32>,
    /// How close together the pods must be.
    #[serde(skip_serializing_if = "is_default")]
    pub topology_request: Option<PodSetTopologyRequest>,
}

impl Default for PodSet {
    fn default() -> Self {
        Self {
            name: DEFAULT_POD_SET_NAME.to_owned(),
            template: Value::Object(serde_json::Map::new()),
            count: 1,
            min_count: None,
            topology_request: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PriorityClassRef {
    /// The class's API group.
    pub group: PriorityClassGroup,
    /// The class's kind, which must belong to that group.
    pub kind: PriorityClassKind,
    /// The class's name.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub name: String,
}

impl PriorityClassRef {
    pub fn workload_priority_class(name: impl Into<String>) -> Self {
        Self { group: PriorityClassGroup::Kueue, kind: PriorityClassKind::WorkloadPriorityClass, name: name.into() }
    }

    pub fn pod_priority_class(name: impl Into<String>) -> Self {
        Self { group: PriorityClassGroup::Scheduling, kind: PriorityClassKind::PriorityClass, name: name.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassGroup {
    /// For a WorkloadPriorityClass.
    #[default]
    #[serde(rename = "kueue.x-k8s.io")]
    Kueue,
    /// For a PriorityClass.
    #[serde(rename = "scheduling.k8s.io")]
    Scheduling,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassKind {
    /// A priority for queueing alone.
    #[default]
    WorkloadPriorityClass,
    /// The priority of the pods.
    PriorityClass,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PreemptionGate {
    /// Identifies the gate.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
}
