//! WorkloadPriorityClass: a priority for queueing that does not affect pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, Kind, ObjectMeta, is_default};

/// A priority for queueing and preemption that leaves the priority of pods alone. A job takes it with the label
/// kueue.x-k8s.io/priority-class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct WorkloadPriorityClass {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Higher values are admitted first and preempted last.
    pub value: i32,
    /// Tells users when to choose this class.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 2048))]
    pub description: String,
}
