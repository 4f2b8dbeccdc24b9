//! Works out the JobSet that Kubeflow Trainer generates from a TrainJob and its runtime.

use berth_api::json::{at, items, label, number, put, put_item};
use serde_json::{Value, json};

use super::train_job::{MANAGER, OVERRIDES, PATCHED_JOBS, is_of_admission};
use crate::jobs::JobReader;

pub const RUNTIME_GROUP: &str = "trainer.kubeflow.org";
pub const RUNTIME_VERSION: &str = "v1alpha1";
/// The kind and the plural of the runtimes in a namespace, and of those for the whole cluster.
pub const RUNTIME_KINDS: [(&str, &str); 2] =
    [("TrainingRuntime", "trainingruntimes"), ("ClusterTrainingRuntime", "clustertrainingruntimes")];

const STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
const TRAINER: &str = "trainer";
const NODE: &str = "node";
const INITIALIZERS: [(&str, &str); 2] = [("dataset-initializer", "dataset"), ("model-initializer", "model")];

/// The spec of the JobSet, without any admission. None if the runtime cannot be found.
pub(super) fn job_set(reader: &mut JobReader) -> Option<Value> {
    let (job, reference) = (reader.job, reader.at("/spec/runtimeRef"));
    let [(in_namespace, _), (in_cluster, _)] = RUNTIME_KINDS;
    let kind = reference["kind"].as_str().unwrap_or(in_cluster);
    if kind != in_namespace && kind != in_cluster {
        reader.refuse("/spec/runtimeRef/kind", format_args!("must be {in_cluster} or {in_namespace}"));
        return None;
    }
    let namespace = job["metadata"]["namespace"].as_str().filter(|_| kind == in_namespace).unwrap_or_default();
    let Some(runtime) = reader.runtimes?.get(namespace, reference["name"].as_str().unwrap_or_default()) else {
        reader.refuse("/spec/runtimeRef/name", format_args!("is not the name of a {kind}; create it, or name another"));
        return None;
    };
    let mut nodes = reader.count("/spec/trainer/numNodes");
    let mut spec = runtime["template"]["spec"].clone();
    for replicated in spec.get_mut("replicatedJobs").and_then(Value::as_array_mut).into_iter().flatten() {
        let patches = items(&job["spec"]["runtimePatches"]).filter(|patch| patch["manager"] != MANAGER);
        for patch in patches.flat_map(|patch| items(at(patch, PATCHED_JOBS))) {
            if patch["name"] == replicated["name"] {
                overlay(replicated, &json!({"template": patch["template"]}));
            }
        }
        for entry in items(at(job, OVERRIDES)).filter(|entry| !is_of_admission(entry)) {
            if items(&entry["targetJobs"]).any(|target| target["name"] == replicated["name"]) {
                apply_override(replicated, entry);
            }
        }
        size(replicated, &runtime["mlPolicy"], &mut nodes);
        configure(replicated, &job["spec"], &runtime["mlPolicy"]);
    }
    Some(spec)
}

fn apply_override(replicated: &mut Value, entry: &Value) {
    let mut patch = json!({});
    for part in ["/metadata/labels", "/metadata/annotations", "/spec"] {
        if let Some(change) = entry.pointer(part) {
            put(&mut patch, &format!("/template/spec/template{part}"), change.clone());
        }
    }
    overlay(replicated, &patch);
}

fn step(replicated: &Value) -> String {
    label(&replicated["template"], STEP).unwrap_or_default().to_owned()
}

/// Sets the pod count of a replicated job. `nodes` is the TrainJob's `numNodes`, which only one replicated job takes.
fn size(replicated: &mut Value, policy: &Value, nodes: &mut Option<u32>) {
    let step = step(replicated);
    let default = if step == TRAINER && !policy.is_null() {
        &policy["numNodes"]
    } else {
        at(replicated, "/template/spec/parallelism")
    };
    let of_job = match &policy["mpi"] {
        Value::Null => nodes.take_if(|_| step == TRAINER),
        mpi => nodes.take_if(|_| replicated["name"] == NODE).map(|nodes| match mpi["runLauncherAsNode"] == true {
            true => nodes.saturating_sub(1).max(1),
            false => nodes,
        }),
    };
    let count = of_job.unwrap_or(number(default).unwrap_or(1).max(1));
    put(replicated, "/template/spec/parallelism", count);
    put(replicated, "/template/spec/completions", count);
    if step == TRAINER || INITIALIZERS.iter().any(|(name, _)| step == *name) {
        put(replicated, "/replicas", 1);
    }
}

/// Applies the TrainJob's `trainer` and `initializer` settings to the containers of a replicated job.
fn configure(replicated: &mut Value, job: &Value, policy: &Value) {
    let (step, trainer) = (step(replicated), &job["trainer"]);
    let is_mpi_node = policy["mpi"]["runLauncherAsNode"] == true && replicated["name"] == NODE;
    let containers = replicated.pointer_mut("/template/spec/template/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten() {
        if container["name"] == NODE && (step == TRAINER || is_mpi_node) {
            let fields =
                ["image", "command", "args"].into_iter().filter(|field| step == TRAINER && !trainer[field].is_null());
            fields.for_each(|field| container[field] = trainer[field].clone());
            let lists = ["requests", "limits"].map(|list| (list, trainer["resourcesPerNode"][list].clone()));
            if lists.iter().any(|(_, amounts)| !amounts.is_null()) {
                container["resources"] = lists.into_iter().filter(|(_, amounts)| !amounts.is_null()).collect();
            }
            set_variables(container, items(&trainer["env"]));
        }
        for (_, part) in INITIALIZERS.iter().filter(|(name, _)| step == *name) {
            let source = Some(&job["initializer"][part]).filter(|_| container["name"] == step).unwrap_or(&Value::Null);
            let address = source.get("storageUri").map(|address| json!({"name": "STORAGE_URI", "value": address}));
            set_variables(container, address.iter().chain(items(&source["env"])));
            if let Some(secret) = source["secretRef"].get("name") {
                put_item(container, "/envFrom", json!({"secretRef": {"name": secret}}));
            }
        }
    }
}

/// Appends environment variables. The Workload deduplicates them, so an appended variable replaces an earlier one of
/// the same name.
fn set_variables<'a>(container: &mut Value, variables: impl Iterator<Item = &'a Value>) {
    let mut variables = variables.cloned().peekable();
    if variables.peek().is_some() {
        put(container, "/env", Value::from_iter(items(&container["env"]).cloned().chain(variables)));
    }
}

/// A strategic merge, for the lists that a runtime patch or an override can have.
fn overlay(base: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *base, patch) else { return base.clone_from(patch) };
    for (field, change) in changes.iter().filter(|(_, change)| !change.is_null()) {
        let key = match field.as_str() {
            "volumeMounts" => "mountPath",
            "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "schedulingGates" => "name",
            _ => "",
        };
        match (fields.entry(field).or_insert(Value::Null), change) {
            (Value::Array(list), Value::Array(changes)) if !key.is_empty() => overlay_list(list, changes, key),
            (present, _) => overlay(present, change),
        }
    }
}

/// As in Kubernetes, a new item goes before those that the patch does not name.
fn overlay_list(list: &mut Vec<Value>, changes: &[Value], key: &str) {
    let mut next = 0;
    for change in changes {
        match list.iter().position(|item| item[key] == change[key]) {
            Some(index) => {
                overlay(&mut list[index], change);
                next = next.max(index + 1);
            }
            None => {
                list.insert(next, change.clone());
                next += 1;
            }
        }
    }
}
