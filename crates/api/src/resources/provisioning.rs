//! ProvisioningRequestConfig: how nodes are requested before a Workload starts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, Kind, ObjectMeta, is_default, keyed_by};

/// Settings for an AdmissionCheck that makes sure of nodes before a Workload starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct ProvisioningRequestConfig {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// What is asked for, and how often.
    pub spec: ProvisioningRequestConfigSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ProvisioningRequestConfigSpec {
    /// The kind of provisioning, such as check-capacity.autoscaling.x-k8s.io.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub provisioning_class_name: String,
    /// Settings that are passed on to that class.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = 100, "additionalProperties" = {"type": "string", "maxLength": 255}))]
    pub parameters: BTreeMap<String, String>,
    /// Only pod sets that request one of these resources are provisioned for. Without any, all are.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "set"))]
    pub managed_resources: Vec<String>,
    /// How a failed request is tried again.
    #[schemars(extend("default" = ProvisioningRequestRetryStrategy::default()))]
    pub retry_strategy: ProvisioningRequestRetryStrategy,
    /// Directs the pods to the nodes that were provisioned.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_set_updates: Option<ProvisioningRequestPodSetUpdates>,
    /// Which pod sets are merged into one in the request. Without it, none are.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_set_merge_policy: Option<ProvisioningRequestConfigPodSetMergePolicy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ProvisioningRequestRetryStrategy {
    /// How many retries there are before the Workload is deactivated.
    #[schemars(extend("default" = 3))]
    pub backoff_limit_count: i32,
    /// The wait before the first retry. It doubles each time.
    #[schemars(extend("default" = 60))]
    pub backoff_base_seconds: i32,
    /// The longest wait between tries.
    #[schemars(extend("default" = 1800))]
    pub backoff_max_seconds: i32,
}

impl Default for ProvisioningRequestRetryStrategy {
    fn default() -> Self {
        Self { backoff_limit_count: 3, backoff_base_seconds: 60, backoff_max_seconds: 1800 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ProvisioningRequestPodSetUpdates {
    /// Entries to add to the pods' node selector.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8), transform = keyed_by("key"))]
    pub node_selector: Vec<ProvisioningRequestPodSetUpdatesNodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ProvisioningRequestPodSetUpdatesNodeSelector {
    /// The node label.
    #[schemars(length(max = 317), extend("format" = "node-label"))]
    pub key: String,
    /// The entry of the request's provisioningClassDetails that holds the label's value.
    #[schemars(length(min = 1, max = 32768))]
    pub value_from_provisioning_class_detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ProvisioningRequestConfigPodSetMergePolicy {
    /// Pod sets whose templates are the same.
    #[default]
    IdenticalPodTemplates,
    /// Pod sets that have the same requirements for a node.
    IdenticalWorkloadSchedulingRequirements,
}
