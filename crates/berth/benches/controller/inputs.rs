//! The objects that the cases create.

use anyhow::Result;
use berth_api::resources::API_VERSION;
use http::Method;
use serde_json::{Value, json};

use crate::rig::{Rig, Starts};

pub(crate) const WORKLOADS: usize = 3000;
pub(crate) const QUEUES: usize = 30;
pub(crate) const KUEUE: &str = "/apis/kueue.x-k8s.io/v1beta2";
pub(crate) const WORKLOAD_PATH: &str = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads";
pub(crate) const POD_PATH: &str = "/api/v1/namespaces/default/pods";
pub(crate) const JOB_PATH: &str = "/apis/batch/v1/namespaces/default/jobs";

pub(crate) fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn template(millicpus: usize) -> Value {
    let container =
        json!({"name": "main", "image": "trainer", "resources": {"requests": {"cpu": format!("{millicpus}m")}}});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

pub(crate) fn workload(name: &str, queue: usize, millicpus: usize) -> (String, Value) {
    let spec = json!({"queueName": format!("q{queue}"), "podSets": [{"name": "main", "count": 1, "template": template(millicpus)}]});
    (WORKLOAD_PATH.to_owned(), object("Workload", name, &spec))
}

pub(crate) fn condition(type_: &str) -> Value {
    json!({"type": type_, "status": "True", "reason": type_, "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"})
}

pub(crate) async fn make_queues(rig: &Rig, count: usize, cpus: usize, stop_policy: &str) -> Result<()> {
    rig.call(Method::POST, &format!("{KUEUE}/resourceflavors"), &object("ResourceFlavor", "any", &json!({}))).await?;
    let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]});
    for index in 0..count {
        let (name, cohort) = (format!("q{index}"), format!("c{}", index / 6));
        let spec = json!({"cohortName": cohort, "namespaceSelector": {}, "resourceGroups": [group], "stopPolicy": stop_policy});
        rig.call(Method::POST, &format!("{KUEUE}/clusterqueues"), &object("ClusterQueue", &name, &spec)).await?;
        let local = object("LocalQueue", &name, &json!({"clusterQueue": name}));
        rig.call(Method::POST, &format!("{KUEUE}/namespaces/default/localqueues"), &local).await?;
    }
    Ok(())
}

pub(crate) async fn admissions(rig: &Rig) -> Result<Starts> {
    rig.watch(WORKLOAD_PATH, |workload| workload["status"]["admission"].is_object()).await
}

pub(crate) async fn held_workloads(rig: &Rig) -> Result<Vec<Value>> {
    rig.call_all(Method::POST, (0..WORKLOADS).map(|index| workload(&format!("w{index}"), index % QUEUES, 1000))).await
}

pub(crate) fn job(name: &str, queue: usize) -> (String, Value) {
    let metadata = json!({"name": name, "labels": {berth_api::keys::QUEUE: format!("q{queue}")}});
    let spec = json!({"template": template(1000)});
    (JOB_PATH.to_owned(), json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
}

/// The status of a Workload of one CPU that is admitted.
pub(crate) fn admitted() -> Value {
    let assignment = json!({"name": "main", "count": 1, "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": "1"}});
    let admission = json!({"clusterQueue": "q0", "podSetAssignments": [assignment]});
    json!({"admission": admission, "conditions": [condition("QuotaReserved"), condition("Admitted")]})
}
