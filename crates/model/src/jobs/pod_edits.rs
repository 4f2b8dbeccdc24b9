//! Validates edits to the pods of a queued job, so that they stay within their quota.
//!
//! Refusing an edit loses no work. If an edit gets past the webhooks, the controller charges for the pod or stops it
//! instead.

use berth_api::json::{annotation, annotation_path, has_gate, label, label_path, put_gate, text};
use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::DEFAULT_POD_SET_NAME;
use serde_json::{Value, json};

use super::kinds::has_redis_cleanup_label;
use super::pods::{ROLE, role_hash};
use crate::catalog::Catalog;
use crate::digest::SpecDigest;
use crate::pod::{PodTemplate, charged};

/// The name of the pod's Workload. For an elastic job, this is the name of the first slice.
pub fn workload_of_pod(pod: &Value) -> Option<&str> {
    label(pod, keys::POD_SET)?;
    annotation(pod, keys::FIRST_SLICE).or_else(|| annotation(pod, keys::POD_WORKLOAD))
}

pub fn waits_for_admission(pod: &Value) -> bool {
    has_gate(pod, keys::ADMISSION_GATE)
}

/// Gates a new pod until there is quota for it. Two pods are left alone: a pod with a `nodeName` cannot have a gate,
/// and KubeRay's Redis cleanup pod must not wait.
pub fn gate_surplus_pod(pod: &mut Value) {
    if text(&pod["spec"]["nodeName"]).is_none() && !waits_for_admission(pod) && !has_redis_cleanup_label(pod) {
        put_gate(pod, "", keys::ELASTIC);
    }
}

/// The merge patch that makes a running pod the pod of an admitted Workload, as if Berth had started it.
pub fn import_patch(pod: &Value, workload: &str, (local_queue, cluster_queue): (&str, &str)) -> Value {
    json!({"metadata": {
        // The API server refuses the patch if the pod has been replaced by another of its name.
        "uid": pod["metadata"]["uid"],
        "labels": {
            keys::QUEUE: local_queue,
            keys::MANAGED: "true",
            keys::POD_SET: DEFAULT_POD_SET_NAME,
            keys::POD_LOCAL_QUEUE: local_queue,
            keys::POD_CLUSTER_QUEUE: cluster_queue,
        },
        "annotations": {ROLE: role_hash(&pod["spec"]), keys::PREBUILT_WORKLOAD: workload, keys::POD_WORKLOAD: workload},
    }})
}

/// Refuses the removal of Berth's scheduling gates, and changes to the labels and annotations that tie an admitted pod
/// to its queue.
pub fn check_pod_edit(pod: &Value, old: &Value) -> Problems {
    let mut problems = Problems::default();
    for gate in [keys::ADMISSION_GATE, keys::ELASTIC] {
        if has_gate(old, gate) && !has_gate(pod, gate) {
            let why = "cannot be removed by hand; Berth removes it once the pod has quota";
            problems.invalid(FieldPath::new("spec.schedulingGates"), gate, why);
        }
    }
    if waits_for_admission(old) {
        return problems;
    }
    let labels = keys::ADMITTED_POD_LABELS.map(|key| (label_path(key), label(old, key), label(pod, key)));
    let annotations =
        keys::ADMITTED_POD_ANNOTATIONS.map(|key| (annotation_path(key), annotation(old, key), annotation(pod, key)));
    for (path, before, after) in labels.into_iter().chain(annotations) {
        if let Some(before) = before.filter(|_| before != after) {
            let why = format_args!(
                "must stay {before:?}, since it decides which quota the pod is charged to; delete the pod instead"
            );
            problems.invalid(path, &after.unwrap_or_default(), why);
        }
    }
    problems
}

/// Refuses a resize after which the pod is charged more than before, and more than its Workload gives each pod.
pub fn check_pod_resize(
    pod: &Value,
    old: &Value,
    workload: Option<&SpecDigest>,
    (catalog, namespace): (&Catalog, &str),
) -> Problems {
    let charge = |pod: &Value| {
        let template = PodTemplate::read(pod, &FieldPath::default()).unwrap_or_default();
        charged(template.resources.requests(&[], None).unwrap_or_default(), &catalog.settings.resources)
    };
    let admitted = workload.and_then(|spec| {
        let index = spec.pod_set_index(label(old, keys::POD_SET)?)?;
        Some(catalog.pod_sets(namespace, spec, &[]).ok()?.get(index)?.requests.clone())
    });
    let (allowed, mut problems) = ([charge(old), admitted.unwrap_or_default()].concat(), Problems::default());
    for (resource, amount) in charge(pod) {
        let most = allowed.iter().filter(|(name, _)| *name == resource).map(|(_, most)| *most).max().unwrap_or(0);
        if amount > most {
            let [asked, most] = [amount, most].map(|amount| crate::amounts::quantity(&resource, amount));
            let why = format_args!(
                "would request {asked} of {resource} in all, but the pod has quota for {most}; raise the request in \
                 its job instead, which queues it again"
            );
            problems.add(FieldPath::new("spec.containers"), why);
        }
    }
    problems
}
