//! Single pods. Nothing replaces a pod that is evicted.

use berth_api::keys;
use serde_json::{Value, json};

use super::Submission;
use crate::simulation::api_server::ApiServer;
use crate::simulation::object_ext::{ObjectExt, merged};
use crate::watched_kind::WatchedKind::Pod;

pub(super) fn manifest(job: &Submission, name: &str) -> Value {
    let from_webhook = json!({
        "name": name,
        "finalizers": [keys::MANAGED],
        "labels": {keys::MANAGED: "true"},
        "annotations": {"kueue.x-k8s.io/role-hash": "main"},
    });
    let spec = json!({"schedulingGates": [{"name": keys::ADMISSION_GATE}, {"name": keys::TOPOLOGY_GATE}]});
    let metadata = merged(job.metadata(), from_webhook);
    merged(job.pod_template(), json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

pub(super) fn has_ended(job: &Submission, server: &ApiServer) -> bool {
    server.get(Pod, &job.name).is_none_or(|pod| pod.has_exited())
}
