//! The objects that a manager creates on a worker. `kind` is None for a job of an external framework.

use berth_api::config::MultiKueue;
use berth_api::json::patch::{annotation_pointer, set};
use berth_api::json::{annotation, at, items, label, put, put_annotation, put_item, put_label};
use berth_api::keys;
use berth_api::resources::AdmissionCheck;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::jobs::{JobKind, POD, SuspendMode};

/// The manager has acted on these, or they are about its own objects.
const MANAGERS_ANNOTATIONS: [&str; 7] = [
    keys::AFTER,
    keys::ADMISSION_GATES,
    keys::STOPPING,
    keys::SETTLED,
    keys::QUEUED_SEPARATELY,
    keys::PODS_EXPECTED_UNTIL,
    keys::SUSPENDING_PARENT,
];

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn retain(object: &mut Value, pointer: &str, keep: impl Fn(&Value) -> bool) {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().for_each(|list| list.retain(&keep));
}

fn managed_by(kind: Option<&JobKind>) -> Option<&'static str> {
    kind.map_or(Some("/spec/managedBy"), |kind| kind.managed_by.map(|(field, _)| field))
}

/// Keeps the manager's operators from running a new job, unless it names a controller of its own.
pub fn claim_job(kind: &JobKind, job: &mut Value) {
    let is_free =
        |(field, own): &(&str, &str)| at(job, field).as_str().is_none_or(|name| name.is_empty() || name == *own);
    if let Some((field, _)) = kind.managed_by.filter(is_free) {
        put(job, field, AdmissionCheck::MULTIKUEUE);
    }
}

fn copy_of(object: &Value, settings: &MultiKueue) -> Value {
    let metadata = &object["metadata"];
    let kept = ["name", "namespace", "labels", "annotations"].map(|field| (field, metadata[field].clone()));
    let mut copy = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": Value::from_iter(kept), "spec": object["spec"]});
    put_label(&mut copy, "", keys::ORIGIN, &settings.origin);
    put_annotation(&mut copy, "", keys::ORIGIN_UID, metadata["uid"].as_str().unwrap_or_default());
    remove(&mut copy, "/metadata/annotations", &MANAGERS_ANNOTATIONS);
    copy
}

/// With `is_gated`, the copy may preempt only once the manager has opened its gate.
pub fn workload_for_worker(workload: &Value, is_gated: bool, settings: &MultiKueue) -> Value {
    let mut copy = copy_of(workload, settings);
    (copy["apiVersion"], copy["kind"]) = (berth_api::resources::API_VERSION.into(), "Workload".into());
    remove(&mut copy, "/metadata/labels", &[keys::JOB_UID]);
    // The manager would take a trial run for the real one.
    put_annotation(&mut copy, "", keys::TRIAL_RUN, "false");
    remove(&mut copy, "/spec", &["preemptionGates"]);
    if is_gated {
        put_item(&mut copy, "/spec/preemptionGates", json!({"name": AdmissionCheck::MULTIKUEUE}));
    }
    copy
}

/// The job waits on the worker until it has adopted the copy of `workload`.
pub fn job_for_worker(kind: Option<&JobKind>, job: &Value, workload: &str, settings: &MultiKueue) -> Value {
    let mut copy = copy_of(job, settings);
    if let Some((parent, field)) = managed_by(kind).and_then(|field| field.rsplit_once('/')) {
        remove(&mut copy, parent, &[field]);
    }
    if kind.is_none_or(|kind| !kind.has_group_per_replica) {
        put_annotation(&mut copy, "", keys::PREBUILT_WORKLOAD, workload);
    }
    let Some(kind) = kind else { return copy };
    (copy["apiVersion"], copy["kind"]) = (kind.api_version().into(), kind.kind.into());
    if let SuspendMode::Field(field) = kind.suspend_mode {
        put(&mut copy, field, true);
    }
    // The time to live could delete the job before the manager has read its end. A RayJob's is for its cluster.
    if kind.kind != "RayJob" {
        ["/spec", "/spec/runPolicy"].into_iter().for_each(|part| remove(&mut copy, part, &["ttlSecondsAfterFinished"]));
    }
    if kind.is_batch_job() {
        if job["spec"]["manualSelector"] != true {
            remove(&mut copy, "/spec", &["selector"]);
            remove(&mut copy, "/spec/template/metadata/labels", kind.controller_labels);
        }
    } else if kind == POD {
        // The worker's API server sets these, and refuses other values.
        remove(&mut copy, "/spec", &["priority", "preemptionPolicy"]);
        retain(&mut copy, "/spec/schedulingGates", |gate| gate["name"] != keys::TOPOLOGY_GATE);
    }
    retain(&mut copy, "/spec/runtimePatches", |patch| patch["manager"] != crate::jobs::RUNTIME_PATCH_MANAGER);
    copy
}

/// The patch that brings the worker's job up to date with the edits that are sent on. `workload` is the admitted slice
/// of an elastic job, if that slice covers all its pods.
pub fn forwarded_changes(
    kind: &JobKind,
    [job, remote]: [&Value; 2],
    workload: Option<&str>,
    settings: &MultiKueue,
) -> Vec<PatchOperation> {
    let of_groups =
        |(index, _)| ["replicas", "numOfHosts"].map(|field| format!("/spec/workerGroupSpecs/{index}/{field}"));
    let fields = match (kind.kind, workload) {
        ("Job", Some(_)) => vec!["/spec/parallelism".to_owned()],
        ("RayCluster", Some(_)) => items(&remote["spec"]["workerGroupSpecs"]).enumerate().flat_map(of_groups).collect(),
        ("RayService", _) if settings.forwards_serve_config => vec!["/spec/serveConfigV2".to_owned()],
        ("LeaderWorkerSet", _) => vec!["/spec/replicas".to_owned()],
        _ => Vec::new(),
    };
    let changed = fields.iter().filter(|field| at(job, field) != at(remote, field) && !at(job, field).is_null());
    let mut patch = Vec::from_iter(changed.map(|field| set(field, at(job, field))));
    let named = annotation(remote, keys::PREBUILT_WORKLOAD).or(label(remote, keys::PREBUILT_WORKLOAD));
    patch.extend(
        workload.filter(|name| named != Some(name)).map(|name| set(annotation_pointer(keys::PREBUILT_WORKLOAD), name)),
    );
    patch
}
