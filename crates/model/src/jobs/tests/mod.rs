mod children;
mod kinds;
mod progress;
mod reapply;
mod start_stop;
mod webhook;
mod workload;

use berth_api::config::Settings;
use berth_api::keys;
use berth_api::resources::Workload;
use json_patch::PatchOperation;
use serde_json::json;

use super::kinds::batch_job::KIND;
use super::*;
use crate::catalog::{Catalog, NamespacePolicy, Priority};
use crate::digest::SpecDigest;
use crate::intake::workload_for;

const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const COMPLETIONS_FOLLOW: &str = "kueue.x-k8s.io/job-completions-equal-parallelism";

fn patched(object: &Value, patch: Value) -> Value {
    let mut patched = object.clone();
    json_patch::merge(&mut patched, &patch);
    patched
}

/// A suspended Job of four pods, as the API server stores it, with some changes.
fn job(changes: Value) -> Value {
    let template = json!({
        "metadata": {"labels": {"job-name": "train", "batch.kubernetes.io/job-name": "train"}},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]},
    });
    let plain = json!({
        "metadata": {"name": "train", "namespace": "team", "uid": "1234", "labels": {keys::QUEUE: "main"}},
        "spec": {"suspend": true, "parallelism": 4, "completions": 4, "template": template},
    });
    patched(&plain, changes)
}

fn apply(job: &mut Value, operations: Vec<PatchOperation>) {
    json_patch::patch(job, &operations).unwrap();
}

fn labelled(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": {key: value.into()}}})
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn in_pod(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn digest(job: &Value) -> JobDigest {
    JobDigest::read(&KIND, job, &Catalog::default())
}

fn workload(job: &Value) -> Workload {
    workload_for(&KIND, (job, 0), Priority::default(), &Catalog::default()).unwrap()
}

fn spec(job: &Value) -> SpecDigest {
    SpecDigest::read(&workload(job).spec)
}
