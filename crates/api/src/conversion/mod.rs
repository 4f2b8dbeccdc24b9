//! Conversion between v1beta1 and v1beta2.
//!
//! Fields are moved within the JSON, and anything that cannot be interpreted is left as it is, because one stored
//! object that failed to convert would fail every list request. Fields that v1beta1 lacks are left for the API server
//! to prune.

mod topology;

use serde_json::{Map, Value, json};

pub use self::topology::{Domain, pack_slices, unpack_slices};
use crate::json::items_mut;
use crate::resources::{API_VERSION, GROUP, OLD_API_VERSION};

pub(crate) const WORKLOAD_PRIORITY_SOURCE: &str = "kueue.x-k8s.io/workloadpriorityclass";
pub(crate) const POD_PRIORITY_SOURCE: &str = "scheduling.k8s.io/priorityclass";

/// The kinds whose CRDs name the conversion webhook. Pruning alone converts the other kinds.
pub const CONVERTED_KINDS: [&str; 5] = ["ClusterQueue", "Cohort", "LocalQueue", "MultiKueueCluster", "Workload"];

/// The renamed fields: the kind, the parent field, the name in v1beta1 and the name in v1beta2.
const RENAMED: [(&str, &str, &str, &str); 3] = [
    ("ClusterQueue", "spec", "cohort", "cohortName"),
    ("LocalQueue", "status", "flavorUsage", "flavorsUsage"),
    ("Workload", "status", "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"),
];

/// The fields that v1beta1 accepts but that nothing reads: the kind, a pointer to the parent, and the name.
const RETIRED: [(&str, &str, &str); 5] = [
    ("AdmissionCheck", "/spec", "retryDelayMinutes"),
    ("ClusterQueue", "/status", "pendingWorkloadsStatus"),
    ("ClusterQueue", "/status/fairSharing", "admissionFairSharingStatus"),
    ("Cohort", "/status/fairSharing", "admissionFairSharingStatus"),
    ("LocalQueue", "/status", "flavors"),
];

/// Each `priorityClassSource` of v1beta1, with the group and the kind of the `priorityClassRef` that it becomes.
const PRIORITY_CLASSES: [(&str, &str, &str); 2] = [
    (WORKLOAD_PRIORITY_SOURCE, GROUP, "WorkloadPriorityClass"),
    (POD_PRIORITY_SOURCE, "scheduling.k8s.io", "PriorityClass"),
];

const CLUSTER_SOURCES: [&str; 2] = ["kubeConfig", "clusterProfileRef"];

type Fields = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("apiVersion {0:?} is not served; use {API_VERSION} or {OLD_API_VERSION}")]
pub struct UnknownVersion(pub String);

/// Fails only for an API version that is not served, never because of the object's content.
pub fn convert(mut object: Value, to_api_version: &str) -> Result<Value, UnknownVersion> {
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    match (object["apiVersion"].as_str().unwrap_or_default(), to_api_version) {
        (API_VERSION, API_VERSION) | (OLD_API_VERSION, OLD_API_VERSION) => return Ok(object),
        (OLD_API_VERSION, API_VERSION) => upgrade(&kind, &mut object),
        (API_VERSION, OLD_API_VERSION) => downgrade(&kind, &mut object),
        (API_VERSION | OLD_API_VERSION, unknown) | (unknown, _) => return Err(UnknownVersion(unknown.to_owned())),
    }
    object["apiVersion"] = to_api_version.into();
    Ok(object)
}

fn upgrade(kind: &str, object: &mut Value) {
    for (_, parent, old, new) in RENAMED.iter().filter(|(rule_kind, ..)| *rule_kind == kind) {
        rename(object, parent, old, new);
    }
    for (_, parent, name) in RETIRED.iter().filter(|(rule_kind, ..)| *rule_kind == kind) {
        if let Some(Value::Object(parent)) = object.pointer_mut(parent) {
            parent.remove(*name);
        }
    }
    if kind == "Workload" {
        topology_assignments(object).for_each(topology::pack);
    }
    match (kind, object.get_mut("spec")) {
        ("ClusterQueue", Some(Value::Object(spec))) => upgrade_queue_policies(spec),
        ("MultiKueueCluster", Some(Value::Object(spec))) => nest_cluster_source(spec),
        ("Workload", Some(Value::Object(spec))) => join_priority_class(spec),
        _ => {}
    }
}

fn downgrade(kind: &str, object: &mut Value) {
    for (_, parent, old, new) in RENAMED.iter().filter(|(rule_kind, ..)| *rule_kind == kind) {
        rename(object, parent, new, old);
    }
    if kind == "Workload" {
        topology_assignments(object).for_each(topology::unpack);
    }
    match (kind, object.get_mut("spec")) {
        ("MultiKueueCluster", Some(Value::Object(spec))) => flatten_cluster_source(spec),
        ("Workload", Some(Value::Object(spec))) => split_priority_class(spec),
        _ => {}
    }
}

fn rename(object: &mut Value, parent: &str, from: &str, to: &str) {
    if let Some(Value::Object(parent)) = object.get_mut(parent)
        && let Some(value) = parent.remove(from)
    {
        parent.insert(to.to_owned(), value);
    }
}

fn topology_assignments(workload: &mut Value) -> impl Iterator<Item = &mut Fields> {
    items_mut(workload, "/status/admission/podSetAssignments")
        .filter_map(|assignment| assignment.get_mut("topologyAssignment")?.as_object_mut())
}

fn upgrade_queue_policies(spec: &mut Fields) {
    if let Some(Value::Array(names)) = spec.get("admissionChecks") {
        let rules: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        spec.remove("admissionChecks");
        if !rules.is_empty() {
            spec.insert("admissionChecksStrategy".into(), json!({"admissionChecks": rules}));
        }
    }
    for (field, old_name) in [("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")] {
        if let Some(policy) = spec.get_mut("flavorFungibility").and_then(|policies| policies.get_mut(field))
            && policy == old_name
        {
            *policy = "MayStopSearch".into();
        }
    }
}

fn nest_cluster_source(spec: &mut Fields) {
    let mut source: Fields = CLUSTER_SOURCES.iter().filter_map(|name| spec.remove_entry(*name)).collect();
    // v1beta1 requires a kubeConfig, so a kubeConfig with an empty location means that there is none.
    source.retain(|name, value| name != "kubeConfig" || value["location"] != "");
    if !source.is_empty() {
        spec.insert("clusterSource".into(), source.into());
    }
}

fn flatten_cluster_source(spec: &mut Fields) {
    if let Some(Value::Object(source)) = spec.get_mut("clusterSource") {
        let sources = std::mem::take(source);
        spec.remove("clusterSource");
        spec.extend(sources);
    }
}

fn join_priority_class(spec: &mut Fields) {
    let source = spec.remove("priorityClassSource").unwrap_or_default();
    let name = spec.remove("priorityClassName");
    if let Some((_, group, kind)) = PRIORITY_CLASSES.iter().find(|(known, ..)| source == *known) {
        let mut reference = json!({"group": group, "kind": kind});
        if let Some(name) = name {
            reference["name"] = name;
        }
        spec.insert("priorityClassRef".into(), reference);
    }
}

fn split_priority_class(spec: &mut Fields) {
    let Some(reference) = spec.get("priorityClassRef") else { return };
    let known =
        PRIORITY_CLASSES.iter().find(|(_, group, kind)| reference["group"] == *group && reference["kind"] == *kind);
    let Some((source, ..)) = known else { return };
    if let Some(name) = reference.get("name").cloned() {
        spec.insert("priorityClassName".into(), name);
    }
    spec.insert("priorityClassSource".into(), (*source).into());
    spec.remove("priorityClassRef");
}

#[cfg(test)]
mod tests;
