//! RayJob: a RayCluster, and a pod or a sidecar that submits the job to it.

use std::borrow::Cow;

use berth_api::json::patch::set;
use berth_api::json::{at, field_path, put, put_item};
use berth_api::problem::Problems;
use serde_json::{Value, json};

use super::ray_cluster;
use crate::jobs::{ACTIVE_DEADLINE, Elasticity, JobChange, JobKind, JobOutcome, JobReader, PodSetSource, Progress};

const CLUSTER_NAME: &str = "/status/rayClusterName";
const CLUSTER: &str = "/spec/rayClusterSpec";
const SUBMITTER: &str = "/spec/submitterPodTemplate";

pub(super) const KIND: JobKind = JobKind {
    framework: "ray.io/rayjob",
    managed_by: Some(("/spec/managedBy", "ray.io/kuberay-operator")),
    group: "ray.io",
    kind: "RayJob",
    plural: "rayjobs",
    pod_labels: |job| ray_cluster::pod_labels(at(job, CLUSTER_NAME)),
    creates: &["RayCluster", "Job"],
    children: Some(&ray_cluster::KIND),
    // KubeRay copies the job's annotations to its cluster, which is gated as it is created.
    elasticity: Elasticity::ThroughChild { name: CLUSTER_NAME, is_gated: false },
    deadline: ACTIVE_DEADLINE,
    pod_sets,
    progress,
    is_exempt: uses_existing_cluster,
    validate,
    has_mutable_templates: true,
    needs_status_patches: true,
    has_submitter_job: true,
    ..JobKind::DEFAULTS
};

fn uses_existing_cluster(job: &Value) -> bool {
    job["spec"]["clusterSelector"].as_object().is_some_and(|selector| !selector.is_empty())
}

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let mut sources = ray_cluster::pod_sets(reader, CLUSTER);
    let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
    let mut container = json!({"name": "ray-job-submitter", "resources": resources});
    match reader.at("/spec/submissionMode").as_str().unwrap_or("K8sJobMode") {
        "SidecarMode" if sources[0].template["spec"]["containers"][0].is_object() => {
            put_item(sources[0].template.to_mut(), "/spec/containers", container);
        }
        "K8sJobMode" => {
            let mut submitter = reader.pod_set("submitter", SUBMITTER.to_owned(), 1);
            // The operator's default template is written into the job, since there is nowhere else to inject the
            // admission.
            if submitter.template.is_null() {
                put(&mut container, "/image", at(&sources[0].template, "/spec/containers/0/image").clone());
                let template = json!({"metadata": {}, "spec": {"containers": [container], "restartPolicy": "Never"}});
                submitter.site.setup_patch = reader.ensure_object(SUBMITTER, template.clone());
                submitter.template = Cow::Owned(template);
            }
            sources.push(submitter);
        }
        _ => {}
    }
    sources
}

fn progress(job: &Value, _: &[PodSetSource]) -> Progress {
    let status = &job["status"];
    let stage = status["jobDeploymentStatus"].as_str().unwrap_or_default();
    let outcome = || JobOutcome::new(status["jobStatus"] == "SUCCEEDED", &status["message"]);
    // In this state, an interactive job has a ready cluster and waits for its user. Until the user submits something,
    // KubeRay neither copies the cluster's status nor looks at the suspend field.
    let waits_for_user = stage == "Waiting";
    Progress {
        is_ready: waits_for_user || status["rayClusterStatus"]["state"] == "ready",
        suspend_status_patch: Vec::from_iter(waits_for_user.then(|| set("/status/jobDeploymentStatus", "Suspending"))),
        is_active: !matches!(stage, "" | "Suspended" | "ValidationFailed"),
        is_on_hold: stage == "ValidationFailed",
        outcome: matches!(stage, "Complete" | "Failed").then(outcome),
        ..Progress::default()
    }
}

fn validate(change: &JobChange, problems: &mut Problems) {
    let (job, path) = (change.job, field_path("/spec"));
    match (uses_existing_cluster(job), at(job, CLUSTER).is_null()) {
        _ if !change.is_queued => {}
        (true, true) => {}
        (true, false) => {
            problems.add(path.field("clusterSelector"), "cannot be set together with rayClusterSpec; remove one")
        }
        (false, true) => problems.add(path.field("rayClusterSpec"), "is required, unless there is a clusterSelector"),
        (false, false) => {
            let shutdown = &job["spec"]["shutdownAfterJobFinishes"];
            if shutdown != true {
                let why = "would leave the cluster running after its quota is released; set it to true";
                problems.invalid(path.field("shutdownAfterJobFinishes"), &shutdown.as_bool().unwrap_or(false), why);
            }
            ray_cluster::check(change, CLUSTER, problems);
        }
    }
}
