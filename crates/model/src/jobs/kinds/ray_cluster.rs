//! RayCluster, and the clusters inside the other Ray kinds.

use berth_api::json::{
    amount, annotation, at, controller_of, field_path, has_gate, items, label, number, put, put_item,
};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::MAX_POD_SETS;
use serde_json::{Value, json};

use crate::jobs::{Elasticity, JobChange, JobKind, JobReader, PodSetSource, Progress};

const HEAD: &str = "head";
const FAULT_TOLERANT: &str = "ray.io/ft-enabled";
/// The requests of the Job that cleans up Redis after the head is gone.
const REDIS_CLEANUP: [(&str, &str); 2] = [("cpu", "200m"), ("memory", "256Mi")];

pub(super) const KIND: JobKind = JobKind {
    framework: "ray.io/raycluster",
    managed_by: Some(("/spec/managedBy", "ray.io/kuberay-operator")),
    group: "ray.io",
    kind: "RayCluster",
    plural: "rayclusters",
    pod_labels: |job| pod_labels(&job["metadata"]["name"]),
    elasticity: Elasticity::Direct,
    pod_sets: |reader| pod_sets(reader, "/spec"),
    progress: |job, _| {
        let is_ready = job["status"]["state"] == "ready";
        Progress { is_ready, is_active: is_ready, ..Progress::default() }
    },
    validate: |change, problems| {
        check(change, "/spec", problems);
        check_gates(change, "/spec", problems);
    },
    has_mutable_templates: true,
    ..JobKind::DEFAULTS
};

pub(super) fn pod_labels(cluster_name: &Value) -> Vec<(&'static str, String)> {
    vec![("ray.io/cluster", cluster_name.as_str().unwrap_or_default().to_owned())]
}

pub(super) fn pod_sets<'a>(reader: &mut JobReader<'a>, spec: &str) -> Vec<PodSetSource<'a>> {
    let (cluster, mut head) = (reader.at(spec), reader.pod_set(HEAD, format!("{spec}/headGroupSpec/template"), 1));
    if head.template["spec"]["containers"][0].is_object() {
        let is_fault_tolerant =
            annotation(reader.job, FAULT_TOLERANT).is_some_and(|on| on.eq_ignore_ascii_case("true"));
        if is_fault_tolerant || !cluster["gcsFaultToleranceOptions"].is_null() {
            cover_cleanup(head.template.to_mut());
        }
        if cluster["enableInTreeAutoscaling"] == true {
            let default = json!({"cpu": "500m", "memory": "512Mi"});
            let configured =
                cluster["autoscalerOptions"].get("resources").filter(|configured| !configured.is_null()).cloned();
            let resources = configured.unwrap_or_else(|| json!({"requests": default, "limits": default}));
            put_item(head.template.to_mut(), "/spec/containers", json!({"name": "autoscaler", "resources": resources}));
        }
    }
    let groups = reader.items(&format!("{spec}/workerGroupSpecs"));
    let workers = groups.into_iter().map(|group| {
        let [replicas, minimum, hosts] =
            ["replicas", "minReplicas", "numOfHosts"].map(|field| reader.count(&format!("{group}/{field}")));
        // KubeRay never runs fewer than the minimum.
        let count = replicas.unwrap_or(1).max(minimum.unwrap_or(0)).saturating_mul(hosts.unwrap_or(1).max(1));
        let name = reader.at(&group)["groupName"].as_str().unwrap_or_default();
        reader.pod_set(name, format!("{group}/template"), count)
    });
    std::iter::once(head).chain(workers).collect()
}

/// Recognises KubeRay's Redis cleanup Job. None unless the Job is owned by a RayCluster and has one pod without
/// devices. Otherwise, the value says whether it has KubeRay's label for that Job.
pub(in crate::jobs) fn redis_cleanup(kind: &JobKind, job: &Value) -> Option<bool> {
    controller_of(job).filter(|owner| kind.is_batch_job() && owner["kind"] == KIND.kind)?;
    let (template, pod) = (&job["spec"]["template"], &job["spec"]["template"]["spec"]);
    let containers = items(&pod["initContainers"]).chain(items(&pod["containers"]));
    let mut limits = containers.filter_map(|container| container["resources"]["limits"].as_object()).flatten();
    let is_small =
        number(&job["spec"]["parallelism"]) <= Some(1) && !limits.any(|(resource, _)| resource.contains('/'));
    is_small.then(|| has_redis_cleanup_label(job) || has_redis_cleanup_label(template))
}

pub(in crate::jobs) fn has_redis_cleanup_label(object: &Value) -> bool {
    label(object, "ray.io/node-type") == Some("redis-cleanup")
}

/// Raises the head's requests to those of the cleanup Job, which runs on the head's quota.
fn cover_cleanup(head: &mut Value) {
    for (resource, minimum) in REDIS_CLEANUP {
        let [request, limit] =
            ["requests", "limits"].map(|list| format!("/spec/containers/0/resources/{list}/{resource}"));
        let requested = Some(at(head, &request)).filter(|requested| !requested.is_null());
        // A limit stands in for a missing request, and a request that cannot be read is reported later.
        let is_enough = requested.map_or_else(
            || amount(at(head, &limit)) >= amount(&json!(minimum)),
            |requested| amount(requested).is_none_or(|requested| Some(requested) >= amount(&json!(minimum))),
        );
        if !is_enough {
            put(head, &request, minimum);
        }
    }
}

pub(super) fn check(change: &JobChange, spec: &str, problems: &mut Problems) {
    let (cluster, path) = (at(change.job, spec), field_path(spec));
    if !change.is_queued {
        return;
    }
    if cluster["enableInTreeAutoscaling"] == true && !change.is_elastic {
        let why = format_args!("would grow the cluster past its quota; add the annotation {}: \"true\"", keys::ELASTIC);
        problems.invalid(path.field("enableInTreeAutoscaling"), &true, why);
    }
    let groups = items(&cluster["workerGroupSpecs"]).count();
    if groups >= MAX_POD_SETS {
        let why = format_args!("has {groups} groups, but the limit is {}", MAX_POD_SETS - 1);
        problems.add(path.field("workerGroupSpecs"), why);
    }
    for (index, _) in items(&cluster["workerGroupSpecs"]).enumerate().filter(|(_, group)| group["groupName"] == HEAD) {
        let field = path.field("workerGroupSpecs").at(index).field("groupName");
        problems.invalid(field, HEAD, "is the name of the head's pod set; choose another");
    }
}

/// The webhook gates only the groups that a cluster is created with.
fn check_gates(change: &JobChange, spec: &str, problems: &mut Problems) {
    let sources = (change.is_queued && change.is_elastic && change.old.is_some())
        .then(|| pod_sets(&mut JobReader::alone(change.job), spec));
    let had_gates =
        change.old.is_some_and(|old| has_gate(at(old, &format!("{spec}/headGroupSpec/template")), keys::ELASTIC));
    for pods in sources.iter().flatten().filter(|pods| had_gates && !has_gate(&pods.template, keys::ELASTIC)) {
        let why = format_args!("must have the gate {} in an elastic cluster; add it", keys::ELASTIC);
        problems.add(field_path(&pods.origin).field("spec.schedulingGates"), why);
    }
}
