//! MultiKueueCluster and MultiKueueConfig, for dispatching Workloads to other clusters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, Condition, Kind, ObjectMeta, is_default, keyed_by};

/// A worker cluster to which Workloads can be dispatched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct MultiKueueCluster {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// How the cluster is reached.
    pub spec: MultiKueueClusterSpec,
    /// Whether the cluster is reached.
    #[serde(skip_serializing_if = "is_default")]
    pub status: MultiKueueClusterStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct MultiKueueClusterSpec {
    /// Where the address and credentials come from. Set exactly one of its fields.
    pub cluster_source: ClusterSource,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("minProperties" = 1, "maxProperties" = 1))]
pub struct ClusterSource {
    /// A kubeconfig.
    #[serde(skip_serializing_if = "is_default")]
    pub kube_config: Option<KubeConfig>,
    /// A ClusterProfile in the controller's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_profile_ref: Option<ClusterProfileReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct KubeConfig {
    /// The name of the Secret, or the path of the file.
    #[schemars(length(min = 1, max = 256))]
    pub location: String,
    /// What the location is.
    #[schemars(extend("default" = "Secret"))]
    pub location_type: LocationType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum LocationType {
    /// A Secret in the controller's namespace, with the key `kubeconfig`.
    #[default]
    Secret,
    /// A file that the controller can read.
    Path,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ClusterProfileReference {
    /// The name of the ClusterProfile.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct MultiKueueClusterStatus {
    /// `Active` is true while the cluster is connected.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

/// The worker clusters among which an AdmissionCheck dispatches Workloads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct MultiKueueConfig {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The clusters, and how their quota is tracked.
    pub spec: MultiKueueConfigSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct MultiKueueConfigSpec {
    /// Names of MultiKueueClusters, each at most once, the preferred ones first.
    #[schemars(length(min = 1, max = 20), inner(length(max = 256)))]
    pub clusters: Vec<String>,
    /// Who sets the quota of the dispatching ClusterQueue.
    #[serde(skip_serializing_if = "is_default")]
    pub quota_management: Option<MultiKueueConfigQuotaManagementMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum MultiKueueConfigQuotaManagementMode {
    /// An administrator does.
    #[default]
    Manual,
    /// It follows the sum of the workers' quotas.
    Automated,
}
