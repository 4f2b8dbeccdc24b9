//! AppWrapper: a bundle of arbitrary objects. Each component declares its pod sets, or they are inferred from its kind.

use std::borrow::Cow;

use berth_api::json::patch::{remove, set};
use berth_api::json::{escape_key, items, name_of, true_condition};
use berth_api::keys;
use serde_json::{Value, json};

use super::{batch_job, jobset, kubeflow};
use crate::jobs::reader::RankLabels;
use crate::jobs::start_stop::{InjectionSite, Layout, ListEntry};
use crate::jobs::{JobKind, JobOutcome, JobReader, PodSetSource, Progress};

const RANK_PREFIX: &str = "workload.codeflare.dev.appwrapper/tas-";
/// Kueue's Workload has these fields of a pod and of its containers, and no others.
const POD_FIELDS: [&str; 10] = [
    "affinity",
    "nodeName",
    "nodeSelector",
    "overhead",
    "preemptionPolicy",
    "priorityClassName",
    "restartPolicy",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
];
const CONTAINER_FIELDS: [&str; 8] = [
    "args",
    "command",
    "image",
    "imagePullPolicy",
    "name",
    "securityContext",
    "terminationMessagePath",
    "terminationMessagePolicy",
];

pub(super) const KIND: JobKind = JobKind {
    framework: "workload.codeflare.dev/appwrapper",
    managed_by: Some(("/spec/managedBy", "workload.codeflare.dev/appwrapper-controller")),
    group: "workload.codeflare.dev",
    version: "v1beta2",
    kind: "AppWrapper",
    plural: "appwrappers",
    pod_labels: |job| vec![("workload.codeflare.dev/appwrapper", name_of(job).to_owned())],
    wraps_any_kind: true,
    pod_sets,
    progress,
    ..JobKind::DEFAULTS
};

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let (name, mut sources) = (reader.at("/metadata/name").as_str().unwrap_or_default(), Vec::new());
    for (index, component) in reader.items("/spec/components").into_iter().enumerate() {
        // Once the status lists a component's pod sets, the operator uses that list.
        let lists = [format!("/status/componentStatus/{index}/podSets"), format!("{component}/podSets")];
        let found = match lists.iter().find(|list| !reader.at(list)[0].is_null()) {
            Some(list) => reader.items(list).iter().filter_map(|entry| declared(reader, &component, entry)).collect(),
            None => inferred(reader, &format!("{component}/template")),
        };
        let list = format!("{component}/podSetInfos");
        let layout = Layout::List {
            write: |list, entries| vec![set(list, Value::from_iter(entries.iter().map(entry)))],
            clear_patch: Vec::from_iter(reader.at(&list).get(0).map(|_| remove(&list))),
        };
        for pods in found {
            let (name, template) = (format!("{name}-{}", sources.len()).into(), Cow::Owned(trimmed(&pods.template)));
            sources.push(PodSetSource {
                name,
                template,
                site: InjectionSite { at: list.clone(), layout: layout.clone(), setup_patch: Vec::new() },
                ..pods
            });
        }
    }
    sources
}

fn declared<'a>(reader: &mut JobReader<'a>, component: &str, entry: &str) -> Option<PodSetSource<'a>> {
    let path = reader.at(entry)["path"].as_str().unwrap_or_default();
    let steps = path.split(['.', '[']).map(|step| format!("/{}", escape_key(step.trim_end_matches(']'))));
    let template = format!("{component}{}", String::from_iter(steps));
    if !path.starts_with("template") || !reader.at(&template).is_object() {
        reader.refuse(&format!("{entry}/path"), "must lead to a pod template, as template.spec.template does");
        return None;
    }
    let count = reader.count(&format!("{entry}/replicas")).unwrap_or(1);
    let annotation = |key| reader.at(entry)["annotations"][format!("{RANK_PREFIX}{key}")].as_str().map(str::to_owned);
    let ranks = RankLabels {
        index_label: annotation("pod-index-label"),
        group_label: annotation("sub-group-index-label"),
        groups: annotation("sub-group-count").and_then(|count| count.parse().ok()),
    };
    Some(PodSetSource { ranks, ..reader.pod_set("", template, count) })
}

/// Infers a component's pod sets exactly as the operator does, because the operator matches admissions to pod sets by
/// position.
fn inferred<'a>(reader: &mut JobReader<'a>, object: &str) -> Vec<PodSetSource<'a>> {
    let spec = format!("{object}/spec");
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| reader.at(object)[field].as_str().unwrap_or_default());
    let replicated = |reader: &mut JobReader<'a>, spec: &str| {
        let count = reader.count(&format!("{spec}/replicas")).unwrap_or(1);
        reader.pod_set("", format!("{spec}/template"), count)
    };
    let mut ray = |cluster: String| {
        let head = reader.pod_set("", format!("{cluster}/headGroupSpec/template"), 1);
        let groups = reader.items(&format!("{cluster}/workerGroupSpecs"));
        [head].into_iter().chain(groups.iter().map(|group| replicated(reader, group))).collect()
    };
    match (api_version, kind) {
        ("ray.io/v1", "RayCluster") => ray(spec),
        ("ray.io/v1", "RayJob") => ray(format!("{spec}/rayClusterSpec")),
        ("v1", "Pod") => vec![reader.pod_set("", object.to_owned(), 1)],
        ("apps/v1", "Deployment" | "StatefulSet") => vec![replicated(reader, &spec)],
        ("batch/v1", "Job") => {
            let count = batch_job::pods_at_once_of(reader, &spec);
            vec![reader.pod_set("", format!("{spec}/template"), count).indexed_by(keys::JOB_INDEX)]
        }
        ("jobset.x-k8s.io/v1alpha2", "JobSet") => jobset::replicated_jobs(reader, &spec),
        ("kubeflow.org/v1", "PyTorchJob") => {
            kubeflow::roles(reader, &format!("{spec}/pytorchReplicaSpecs"), kubeflow::MASTER_AND_WORKERS)
        }
        _ if JobKind::of(api_version, kind).is_some() => {
            let why = "has pods that the AppWrapper operator cannot find; list them under the component's podSets";
            reader.refuse(&format!("{object}/kind"), why);
            Vec::new()
        }
        _ => Vec::new(),
    }
}

fn only(object: &Value, fields: &[&str]) -> Value {
    fields.iter().filter(|field| !object[**field].is_null()).map(|field| (*field, object[*field].clone())).collect()
}

fn trimmed(template: &Value) -> Value {
    let container = |full: &Value| {
        let image = full["image"].as_str().unwrap_or_default();
        let version = image.rsplit('/').next().unwrap_or_default();
        let is_latest = version.split('@').next().is_some_and(|name| name.ends_with(":latest"))
            || (!image.is_empty() && !version.contains([':', '@']));
        let mut container = json!({
            "imagePullPolicy": if is_latest { "Always" } else { "IfNotPresent" },
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
            "resources": only(&full["resources"], &["requests", "limits"]),
        });
        json_patch::merge(&mut container, &only(full, &CONTAINER_FIELDS));
        container
    };
    let mut spec = only(&template["spec"], &POD_FIELDS);
    for list in ["initContainers", "containers"] {
        spec[list] = items(&template["spec"][list]).map(container).collect();
    }
    json!({"metadata": only(&template["metadata"], &["labels", "annotations"]), "spec": spec})
}

fn entry(ListEntry { added, .. }: &ListEntry) -> Value {
    json!({
        "labels": added.labels,
        "annotations": added.annotations,
        "nodeSelector": added.node_selector,
        "tolerations": added.tolerations,
        "schedulingGates": added.scheduling_gates,
    })
}

fn progress(job: &Value, _: &[PodSetSource]) -> Progress {
    let outcome = |succeeded, message: &str| Some(JobOutcome { succeeded, message: message.to_owned() });
    Progress {
        is_ready: true_condition(job, "PodsReady").is_some(),
        is_active: true_condition(job, "QuotaReserved").is_some(),
        outcome: match job["status"]["phase"].as_str() {
            Some("Succeeded") => outcome(true, "The AppWrapper has succeeded"),
            Some("Failed") if true_condition(job, "ResourcesDeployed").is_none() => {
                outcome(false, "The AppWrapper has failed")
            }
            _ => None,
        },
        ..Progress::default()
    }
}
