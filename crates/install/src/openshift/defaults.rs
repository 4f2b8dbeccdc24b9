//! What an `Unmanaged` DataScienceCluster is given. None of it has an owner, and none is changed once it exists.

use std::collections::BTreeMap;

use berth_api::json::{amount, annotation, items, label};
use berth_api::quantity::ExactQuantity;
use berth_api::resources::API_VERSION;
use serde_json::{Value, json};

use super::{
    KUEUE, KUEUE_NAME, KueueComponent, LEGACY_LABEL, MANAGED_LABEL, ManagementState, OptIn, PLATFORM_OWNED_ANNOTATION,
};

const JOBS: &str = "BatchJob";
pub(super) const FRAMEWORKS: [&str; 9] =
    [JOBS, "Deployment", "Pod", "PyTorchJob", "RayCluster", "RayJob", "SparkApplication", "StatefulSet", "TrainJob"];

/// The first is always there, and the others if a node lists their resource.
pub const FLAVORS: [(&str, &[&str]); 3] = [
    ("default-flavor", &["cpu", "memory"]),
    ("nvidia-gpu-flavor", &["nvidia.com/gpu"]),
    ("amd-gpu-flavor", &["amd.com/gpu"]),
];

/// Without `config`, the default one.
pub fn kueue(config: Option<Value>) -> Value {
    let config = config.unwrap_or_else(|| json!({"integrations": {"frameworks": FRAMEWORKS}}));
    json!({
        "apiVersion": KUEUE.api_version(),
        "kind": KUEUE.name,
        "metadata": {"name": KUEUE_NAME},
        "spec": {"managementState": "Managed", "config": config},
    })
}

/// A merge patch for a `Kueue` resource that the platform's operator has just created, before Berth could. That operator
/// leaves Jobs out, and they would run without quota. None once the resource has been edited or has a status.
pub fn batch_job_patch(kueue: &Value) -> Option<Value> {
    let (metadata, listed) = (&kueue["metadata"], &kueue["spec"]["config"]["integrations"]["frameworks"]);
    let is_new = metadata["generation"] == 1 && kueue["status"].is_null();
    if !is_new
        || annotation(kueue, PLATFORM_OWNED_ANNOTATION) != Some("false")
        || items(listed).any(|name| name == JOBS)
    {
        return None;
    }
    let frameworks = Value::from_iter([JOBS.into()].into_iter().chain(items(listed).cloned()));
    let config = json!({"integrations": {"frameworks": frameworks}});
    Some(json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "spec": {"config": config}}))
}

/// The labels that a namespace should be given, if any.
pub fn labels(namespace: &Value, component: Option<&KueueComponent>) -> Option<Value> {
    let is_unmanaged = component.is_some_and(|own| own.management_state == ManagementState::Unmanaged);
    match OptIn::of(namespace) {
        OptIn::Legacy if KueueComponent::honours_legacy_label(component) => Some(json!({MANAGED_LABEL: "true"})),
        OptIn::Managed if is_unmanaged && label(namespace, LEGACY_LABEL).is_none() => {
            Some(json!({LEGACY_LABEL: "true"}))
        }
        _ => None,
    }
}

/// What the nodes have, in all.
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
        let selector = json!({"matchLabels": {MANAGED_LABEL: "true"}});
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
