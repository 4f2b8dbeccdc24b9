//! SparkApplication: a driver and its executors, whose pods are described by fields of Spark's own.

mod requests;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use berth_api::config::Gate;
use berth_api::json::patch::{remove, set};
use berth_api::json::{escape_key, field_path, items, name_of, put};
use berth_api::problem::Problems;
use serde_json::{Value, json};

use crate::jobs::start_stop::{InjectionSite, Layout};
use crate::jobs::{JobChange, JobKind, JobOutcome, JobReader, PodSetSource, Progress};

/// The operator mounts these volumes by other means.
const LOCAL_DIRECTORY: &str = "spark-local-dir-";
const SHARED_SELECTOR: &str = "/spec/nodeSelector";
const DYNAMIC_ALLOCATION: &str = "spark.dynamicAllocation.enabled";
const INSTANCES: &str = "spark.executor.instances";

pub(super) const KIND: JobKind = JobKind {
    framework: "sparkoperator.k8s.io/sparkapplication",
    group: "sparkoperator.k8s.io",
    version: "v1beta2",
    kind: "SparkApplication",
    plural: "sparkapplications",
    pod_labels: |job| vec![("sparkoperator.k8s.io/app-name", name_of(job).to_owned())],
    pod_sets,
    progress,
    validate,
    gate: Some(Gate::SparkApplicationIntegration),
    has_mutable_templates: true,
    ..JobKind::DEFAULTS
};

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let executors = reader.count("/spec/executor/instances").unwrap_or(0);
    let mut sources = vec![role(reader, "driver", 1), role(reader, "executor", executors)];
    // The operator allows a shared node selector or one for each role, but not both. So a shared selector is moved into
    // the roles.
    if let Some(shared) = reader.at(SHARED_SELECTOR).as_object() {
        for pods in &mut sources {
            put(pods.template.to_mut(), "/spec/nodeSelector", shared.clone());
            pods.site.setup_patch.push(set(format!("{}/nodeSelector", pods.site.at), shared));
        }
        sources[0].site.setup_patch.push(remove(SHARED_SELECTOR));
    }
    sources
}

fn role<'a>(reader: &mut JobReader<'a>, role: &str, count: u32) -> PodSetSource<'a> {
    let at = format!("/spec/{role}");
    let (fields, bare) = (reader.at(&at), json!({"name": format!("spark-kubernetes-{role}")}));
    if !fields.is_object() {
        reader.problems.add(field_path(&at), "is required");
    }
    let (volumes, mounts) = volumes(reader.at("/spec/volumes"), fields);
    let mut main = bare.clone();
    let resources = [
        ("requests/cpu".to_owned(), fields["coreRequest"].clone()),
        ("limits/cpu".to_owned(), fields["coreLimit"].clone()),
        ("requests/memory".to_owned(), in_bytes(&fields["memory"])),
        ("limits/memory".to_owned(), in_bytes(&fields["memoryLimit"])),
    ];
    let gpu = fields["gpu"]["name"].as_str().filter(|name| !name.is_empty() && fields["gpu"]["quantity"] != 0);
    let gpu = gpu.map(|name| (format!("limits/{}", escape_key(name)), fields["gpu"]["quantity"].clone()));
    for (field, amount) in resources.into_iter().chain(gpu).filter(|(_, amount)| !amount.is_null()) {
        put(&mut main, &format!("/resources/{field}"), amount);
    }
    put(&mut main, "/volumeMounts", mounts);
    let containers = Value::from_iter([main].into_iter().chain(items(&fields["sidecars"]).cloned()));
    let gates = &fields["template"]["spec"]["schedulingGates"];
    let mut template = json!({"spec": {"containers": containers, "volumes": volumes}});
    let copied = ["initContainers", "priorityClassName", "nodeSelector", "affinity", "tolerations"];
    for (field, value) in copied.map(|field| (field, &fields[field])).into_iter().chain([("schedulingGates", gates)]) {
        if !value.is_null() {
            put(&mut template, &format!("/spec/{field}"), value.clone());
        }
    }
    // Kueue stops a job whose Workload has other containers than it would write. It does not compare the overhead.
    if let Some(overhead) = requests::beyond(&template, reader.at("/spec"), role) {
        put(&mut template, "/spec/overhead", overhead);
    }
    for part in ["labels", "annotations"] {
        let entries = [&fields["template"]["metadata"][part], &fields[part]].into_iter().filter_map(Value::as_object);
        put(&mut template, &format!("/metadata/{part}"), entries.flat_map(Clone::clone).collect::<Value>());
    }
    let spec = json!({"containers": [bare]});
    let mut setup_patch = reader.ensure_object(&format!("{at}/template"), json!({}));
    setup_patch.extend(reader.ensure_object(&format!("{at}/template/spec"), spec));
    // Only gates need the template, and the operator refuses a template for Spark 2.
    setup_patch.retain(|_| requests::is_at_least(reader.at("/spec"), [3, 0]));
    let site = InjectionSite { at: at.clone(), layout: Layout::Flat, setup_patch };
    PodSetSource { template: Cow::Owned(template), site, ..reader.pod_set(role, at, count) }
}

/// The volumes that a role mounts, and those mounts.
fn volumes(all: &Value, role: &Value) -> (Value, Value) {
    let is_ordinary = |mount: &&Value| mount["name"].as_str().is_some_and(|name| !name.starts_with(LOCAL_DIRECTORY));
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for mount in items(&role["volumeMounts"]).filter(is_ordinary) {
        let Some(volume) = items(all).find(|volume| volume["name"] == mount["name"]) else { continue };
        volumes.extend((!volumes.contains(volume)).then(|| volume.clone()));
        mounts.push(mount.clone());
    }
    (volumes.into(), mounts.into())
}

/// Java's `2g` and `2GB` are Kubernetes' `2Gi`.
fn in_bytes(memory: &Value) -> Value {
    let text = memory.as_str().unwrap_or_default().to_ascii_uppercase();
    let unit = text.strip_suffix('B').unwrap_or(&text);
    if unit.ends_with(['K', 'M', 'G', 'T', 'P']) { format!("{unit}i").into() } else { memory.clone() }
}

fn progress(job: &Value, sources: &[PodSetSource]) -> Progress {
    let (status, retries) = (&job["status"]["applicationState"], &job["spec"]["restartPolicy"]["type"]);
    let state = status["state"].as_str().unwrap_or_default();
    let executors = job["status"]["executorState"].as_object().into_iter().flatten();
    let started = executors.filter(|(_, state)| *state == "RUNNING" || *state == "COMPLETED").count();
    // An application that may be resubmitted keeps its quota. It moves on to FAILED when its retries run out.
    let was_given_up = state == "SUBMISSION_FAILED" && retries != "OnFailure" && retries != "Always";
    let has_ended = was_given_up || matches!(state, "COMPLETED" | "FAILED");
    Progress {
        is_ready: state == "RUNNING" && sources.last().is_some_and(|executors| started >= executors.count as usize),
        is_active: state == "RUNNING",
        outcome: has_ended.then(|| JobOutcome::new(state == "COMPLETED", &status["errorMessage"])),
        ..Progress::default()
    }
}

fn validate(change: &JobChange, problems: &mut Problems) {
    let spec = &change.job["spec"];
    if change.is_queued && !spec["mode"].is_null() && spec["mode"] != "cluster" {
        problems.invalid(field_path("/spec/mode"), &spec["mode"], "runs a driver that cannot be queued; use cluster");
    }
    if change.is_queued && spec["dynamicAllocation"]["enabled"] == true {
        let why = "would add executors past the quota; switch it off, and set spec.executor.instances";
        problems.invalid(field_path("/spec/dynamicAllocation/enabled"), &true, why);
    }
    let had_it_before =
        |key| change.old.and_then(|old| uncounted_executors(&old["spec"])).is_some_and(|old| old == key);
    if let Some(key) = uncounted_executors(spec).filter(|key| change.is_queued && !had_it_before(*key)) {
        let why = "would add executors past the quota; remove it, and set spec.executor.instances";
        problems.invalid(field_path("/spec/sparkConf").at(key), &spec["sparkConf"][key], why);
    }
}

/// The key of `sparkConf` that starts executors which `spec.executor.instances` does not count.
fn uncounted_executors(spec: &Value) -> Option<&'static str> {
    if requests::is_true(&spec["sparkConf"][DYNAMIC_ALLOCATION]) {
        return Some(DYNAMIC_ALLOCATION);
    }
    (spec["executor"]["instances"].is_null() && !spec["sparkConf"][INSTANCES].is_null()).then_some(INSTANCES)
}
