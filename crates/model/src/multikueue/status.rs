//! The status of a job on the manager, which follows the job on the worker as far as the API server allows.

use berth_api::json::{condition, items, number, true_condition};
use serde_json::{Value, json};

use crate::jobs::{JobKind, POD, QueuedPod};

/// Takes the job on the manager and the one on the worker. None if nothing may be copied now.
pub fn copied_status(kind: Option<&JobKind>, [job, remote]: [&Value; 2]) -> Option<Value> {
    let status =
        Some(remote["status"].clone()).filter(|status| status.as_object().is_some_and(|fields| !fields.is_empty()))?;
    match kind {
        Some(kind) if kind.is_batch_job() => Some(of_batch_job(job, remote, status)),
        // A pod that the worker stops has not failed.
        Some(kind) if kind == POD => {
            true_condition(remote, QueuedPod::TERMINATION_TARGET).is_none().then(|| of_pod(job, remote, status))
        }
        Some(kind) if kind.gates_its_pods() => None,
        _ => Some(status),
    }
}

fn keep_field(status: &mut Value, job: &Value, field: &str) {
    if !job["status"][field].is_null() {
        status[field] = job["status"][field].clone();
    }
}

fn set_conditions<'a>(status: &mut Value, conditions: impl Iterator<Item = &'a Value>) {
    let conditions = Vec::from_iter(conditions.cloned());
    match status.as_object_mut() {
        Some(fields) if conditions.is_empty() => _ = fields.remove("conditions"),
        _ => status["conditions"] = conditions.into(),
    }
}

/// The job may run again on another worker. The API server lets no counter fall, no start time change, and no
/// condition that announces the end be taken back.
fn of_batch_job(job: &Value, remote: &Value, mut status: Value) -> Value {
    keep_field(&mut status, job, "startTime");
    for counter in ["succeeded", "failed"] {
        if number(&job["status"][counter]) > number(&status[counter]) {
            keep_field(&mut status, job, counter);
        }
    }
    let has_ended = ["Complete", "Failed"].iter().any(|end| true_condition(remote, end).is_some());
    let is_copied = |it: &&Value| has_ended || (it["type"] != "FailureTarget" && it["type"] != "SuccessCriteriaMet");
    set_conditions(&mut status, items(&remote["status"]["conditions"]).filter(is_copied));
    status
}

/// An autoscaler would add nodes to the manager for a pod that is shown as unschedulable.
fn of_pod(pod: &Value, remote: &Value, mut status: Value) -> Value {
    const SCHEDULED: &str = "PodScheduled";
    keep_field(&mut status, pod, "qosClass");
    let scheduled = true_condition(remote, SCHEDULED).unwrap_or(condition(pod, SCHEDULED));
    let others = items(&remote["status"]["conditions"]).filter(|it| it["type"] != SCHEDULED);
    set_conditions(&mut status, others.chain(Some(scheduled).filter(|it| it.is_object())));
    status
}

/// The status of a job that no longer runs on any worker.
pub fn stopped_status(kind: &JobKind, job: &Value) -> Value {
    let mut status = job["status"].clone();
    match status.as_object_mut() {
        Some(fields) if kind.is_batch_job() => {
            fields.retain(|field, _| !["active", "ready", "terminating"].contains(&field.as_str()))
        }
        _ if kind == POD => status = json!({"phase": "Pending", "qosClass": job["status"]["qosClass"]}),
        _ => status = Value::Null,
    }
    status
}
