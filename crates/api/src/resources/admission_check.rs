//! AdmissionCheck: a condition of admission that another controller decides.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, Condition, Kind, ObjectMeta, is_default, keyed_by};

/// A condition, decided by another controller, that a Workload must meet after it has reserved quota and before it
/// starts. ClusterQueues list the checks that they require.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct AdmissionCheck {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Who decides the check, and with which settings.
    pub spec: AdmissionCheckSpec,
    /// Whether the check can be used.
    #[serde(skip_serializing_if = "is_default")]
    pub status: AdmissionCheckStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionCheckSpec {
    /// Identifies the controller that decides this check. It cannot be changed.
    #[schemars(length(min = 1, max = 253))]
    pub controller_name: String,
    /// An object that holds settings for that controller.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: Option<AdmissionCheckParametersReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionCheckParametersReference {
    /// The object's API group.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub api_group: String,
    /// The object's kind.
    #[schemars(extend("format" = "kind"))]
    pub kind: String,
    /// The object's name.
    #[schemars(extend("format" = "dns-label"))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct AdmissionCheckStatus {
    /// `Active` is true while the controller is ready to decide the check.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

impl AdmissionCheck {
    /// The `controllerName` of a check that sends jobs to other clusters.
    pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
}
