//! The default objects for a DataScienceCluster whose Kueue component is `Unmanaged`. They have no owner, and are not
//! changed once they exist.

use std::collections::BTreeMap;

use berth_api::json::{amount, annotation, items, label};
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_api::quantity::ExactQuantity;
use berth_api::resources::API_VERSION;
use serde_json::{Value, json};

use super::{KUEUE, KUEUE_NAME, KueueComponent, LEGACY_LABEL, ManagementState, OptIn, PLATFORM_OWNED_ANNOTATION};

const BATCH_JOB: &str = "BatchJob";
pub(crate) const FRAMEWORKS: [&str; 9] = [
    BATCH_JOB,
    "Deployment",
    "Pod",
    "PyTorchJob",
    "RayCluster",
    "RayJob",
    "SparkApplication",
    "StatefulSet",
    "TrainJob",
];

/// The default flavors and their resources. The first is always created, and each other flavor if a node has its
/// resource.
pub const FLAVORS: [(&str, &[&str]); 3] = [
    ("default-flavor", &["cpu", "memory"]),
    ("nvidia-gpu-flavor", &["nvidia.com/gpu"]),
    ("amd-gpu-flavor", &["amd.com/gpu"]),
];

/// The `Kueue` resource with this `spec.config`, or with the default config if none is given.
pub fn kueue(config: Option<Value>) -> Value {
    let config = config.unwrap_or_else(|| json!({"integrations": {"frameworks": FRAMEWORKS}}));
    json!({
        "apiVersion": KUEUE.api_version(),
        "kind": KUEUE.name,
        "metadata": {"name": KUEUE_NAME},
        "spec": {"managementState": "Managed", "config": config},
    })
}

/// A merge patch that adds BatchJob to a `Kueue` resource that OpenShift AI's operator has just created, before Berth
/// could. That operator leaves Jobs out, so they would run without quota. None once the resource has been edited or has
/// a status.
pub fn batch_job_patch(kueue: &Value) -> Option<Value> {
    let (metadata, listed) = (&kueue["metadata"], &kueue["spec"]["config"]["integrations"]["frameworks"]);
    let is_new = metadata["generation"] == 1 && kueue["status"].is_null();
    if !is_new
        || annotation(kueue, PLATFORM_OWNED_ANNOTATION) != Some("false")
        || items(listed).any(|name| name == BATCH_JOB)
    {
        return None;
    }
    let frameworks = Value::from_iter([BATCH_JOB.into()].into_iter().chain(items(listed).cloned()));
    let config = json!({"integrations": {"frameworks": frameworks}});
    Some(json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "spec": {"config": config}}))
}

/// The labels that a namespace should be given, if any.
pub fn labels(namespace: &Value, component: Option<&KueueComponent>) -> Option<Value> {
    let is_unmanaged = component.is_some_and(|component| component.management_state == ManagementState::Unmanaged);
    match OptIn::of(namespace) {
        OptIn::Legacy if KueueComponent::honours_legacy_label(component) => {
            Some(json!({OPENSHIFT_MANAGED_LABEL: "true"}))
        }
        OptIn::Managed if is_unmanaged && label(namespace, LEGACY_LABEL).is_none() => {
            Some(json!({LEGACY_LABEL: "true"}))
        }
        _ => None,
    }
}

/// The sum of the nodes' allocatable resources.
#[derive(Default)]
pub struct NodeTotals(BTreeMap<&'static str, ExactQuantity>);

impl NodeTotals {
    pub fn add(&mut self, node: &Value) {
        for resource in FLAVORS.iter().flat_map(|(_, resources)| *resources) {
            if let Some(amount) = amount(&node["status"]["allocatable"][resource]) {
                self.0.entry(resource).and_modify(|sum| *sum = sum.saturating_add(amount)).or_insert(amount);
            }
        }
    }

    pub fn flavors(&self) -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
        FLAVORS.into_iter().filter(|(name, resources)| *name == FLAVORS[0].0 || self.0.contains_key(resources[0]))
    }

    pub fn cluster_queue(&self, name: &str) -> Value {
        let groups = self.flavors().map(|(flavor, resources)| {
            let quota = |resource: &&str| {
                json!({"name": resource, "nominalQuota": self.0.get(resource).unwrap_or(&ExactQuantity::ZERO).to_string()})
            };
            let quotas = Value::from_iter(resources.iter().map(quota));
            json!({"coveredResources": resources, "flavors": [{"name": flavor, "resources": quotas}]})
        });
        let selector = json!({"matchLabels": {OPENSHIFT_MANAGED_LABEL: "true"}});
        object(
            "ClusterQueue",
            name,
            &json!({"namespaceSelector": selector, "resourceGroups": Value::from_iter(groups)}),
        )
    }
}

pub fn flavor(name: &str) -> Value {
    object("ResourceFlavor", name, &json!({}))
}

pub fn local_queue(component: &KueueComponent) -> Value {
    let spec = json!({"clusterQueue": component.default_cluster_queue_name});
    object("LocalQueue", &component.default_local_queue_name, &spec)
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
