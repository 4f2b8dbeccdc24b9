//! OpenShift and OpenShift AI: the resources that configure Berth there, and the rules that follow from them.

pub mod children;
mod component;
mod containers;
pub mod defaults;
mod definition;
pub mod embedded;
pub mod enforcement;

pub mod profile;
pub mod settings;
pub mod status;
#[cfg(test)]
mod tests;

use berth_api::json::label;
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_api::paths::{collection, group_of};
use serde_json::Value;

pub use self::component::{KueueComponent, MANAGED_CONFLICT, ManagementState};
pub use self::definition::definition;

/// The label with which older releases of OpenShift AI marked a namespace whose jobs are queued.
pub const LEGACY_LABEL: &str = "kueue-managed";
/// An annotation. With `"false"`, OpenShift AI stops reconciling the object.
pub const PLATFORM_OWNED_ANNOTATION: &str = "opendatahub.io/managed";
/// The only name that a `Kueue` resource may have.
pub const KUEUE_NAME: &str = "cluster";

/// A kind that a cluster may lack, or serve in any of several versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OptionalKind {
    pub group: &'static str,
    /// The newest version comes first.
    pub versions: &'static [&'static str],
    pub name: &'static str,
    pub plural: &'static str,
}

pub const KUEUE: OptionalKind =
    OptionalKind { group: "kueue.openshift.io", versions: &["v1"], name: "Kueue", plural: "kueues" };
pub const DATA_SCIENCE_CLUSTER: OptionalKind = OptionalKind {
    group: "datasciencecluster.opendatahub.io",
    versions: &["v2", "v1"],
    name: "DataScienceCluster",
    plural: "datascienceclusters",
};
pub const INITIALIZATION: OptionalKind = OptionalKind {
    group: "dscinitialization.opendatahub.io",
    versions: &["v2", "v1"],
    name: "DSCInitialization",
    plural: "dscinitializations",
};
pub const DASHBOARD_CONFIG: OptionalKind = OptionalKind {
    group: "opendatahub.io",
    versions: &["v1alpha"],
    name: "OdhDashboardConfig",
    plural: "odhdashboardconfigs",
};
pub const HARDWARE_PROFILE: OptionalKind = OptionalKind {
    group: "infrastructure.opendatahub.io",
    versions: &["v1", "v1alpha1"],
    name: "HardwareProfile",
    plural: "hardwareprofiles",
};
pub const NOTEBOOK: OptionalKind =
    OptionalKind { group: "kubeflow.org", versions: &["v1", "v1beta1"], name: "Notebook", plural: "notebooks" };
pub const INFERENCE_SERVICE: OptionalKind = OptionalKind {
    group: "serving.kserve.io",
    versions: &["v1beta1"],
    name: "InferenceService",
    plural: "inferenceservices",
};
pub(crate) const LLM_INFERENCE_SERVICE: OptionalKind = OptionalKind {
    group: "serving.kserve.io",
    versions: &["v1alpha2", "v1alpha1"],
    name: "LLMInferenceService",
    plural: "llminferenceservices",
};

impl OptionalKind {
    /// The `apiVersion` of the newest version.
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.versions[0])
    }

    /// The URL path of the kind's collection in each version: in one namespace, or in all if `namespace` is empty.
    pub fn collections(&self, namespace: &str) -> Vec<String> {
        self.versions
            .iter()
            .map(|version| collection(&format!("{}/{version}", self.group), self.plural, namespace))
            .collect()
    }

    /// Whether an object, or an owner reference, is of this kind.
    pub(crate) fn is_of(&self, object: &Value) -> bool {
        object["kind"] == self.name && object["apiVersion"].as_str().map(group_of) == Some(self.group)
    }
}

/// What a namespace's labels say about queueing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OptIn {
    Managed,
    /// The namespace has only the legacy label, and is to be given the managed label.
    Legacy,
    None,
}

impl OptIn {
    pub fn of(namespace: &Value) -> Self {
        match (label(namespace, OPENSHIFT_MANAGED_LABEL), label(namespace, LEGACY_LABEL)) {
            (Some("true"), _) => Self::Managed,
            (None, Some("true")) => Self::Legacy,
            _ => Self::None,
        }
    }
}
