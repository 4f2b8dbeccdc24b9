//! AppWrapper: any objects in one bundle, with the pod sets that are declared for each or follow from its kind.

use std::borrow::Cow;

use berth_api::config::frameworks;
use berth_api::json::patch::{remove, set};
use berth_api::json::{escape_key, items, true_condition};
use berth_api::keys;
use serde_json::{Value, json};

use super::{batch_job, jobset, kubeflow};
use crate::jobs::reading::Ranks;
use crate::jobs::steering::{Entry, Layout, Slot};
use crate::jobs::{JobKind, JobOutcome, PodSource, Progress, Reading};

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

pub(super) const KIND: JobKind =
    JobKind { plural: "appwrappers", creates: |_| true, pod_sets, progress, ..JobKind::new(frameworks::APP_WRAPPER) };

fn pod_sets<'a>(reading: &mut Reading<'a>) -> Vec<PodSource<'a>> {
    let (name, mut sources) = (reading.at("/metadata/name").as_str().unwrap_or_default(), Vec::new());
    for (index, component) in reading.items("/spec/components").into_iter().enumerate() {
        // The operator goes by the list in its status, once there is one.
        let lists = [format!("/status/componentStatus/{index}/podSets"), format!("{component}/podSets")];
        let found = match lists.iter().find(|list| !reading.at(list)[0].is_null()) {
            Some(list) => reading.items(list).iter().filter_map(|entry| declared(reading, &component, entry)).collect(),
            None => inferred(reading, &format!("{component}/template")),
        };
        let list = format!("{component}/podSetInfos");
        let layout = Layout::List {
            write: |list, entries| vec![set(list, Value::from_iter(entries.iter().map(entry)))],
            clearing: Vec::from_iter(reading.at(&list).get(0).map(|_| remove(&list))),
        };
        for pods in found {
            let (name, template) = (format!("{name}-{}", sources.len()).into(), Cow::Owned(trimmed(&pods.template)));
            sources.push(PodSource {
                name,
                template,
                slot: Slot { at: list.clone(), layout: layout.clone(), scaffold: Vec::new() },
                ..pods
            });
        }
    }
    sources
}

fn declared<'a>(reading: &mut Reading<'a>, component: &str, entry: &str) -> Option<PodSource<'a>> {
    let path = reading.at(entry)["path"].as_str().unwrap_or_default();
    let steps = path.split(['.', '[']).map(|step| format!("/{}", escape_key(step.trim_end_matches(']'))));
    let template = format!("{component}{}", String::from_iter(steps));
    if !path.starts_with("template") || !reading.at(&template).is_object() {
        reading.refuse(&format!("{entry}/path"), "must lead to a pod template, as template.spec.template does");
        return None;
    }
    let count = reading.count(&format!("{entry}/replicas")).unwrap_or(1);
    let note = |key| reading.at(entry)["annotations"][format!("{RANK_PREFIX}{key}")].as_str().map(str::to_owned);
    let ranks = Ranks {
        index_label: note("pod-index-label"),
        group_label: note("sub-group-index-label"),
        groups: note("sub-group-count").and_then(|count| count.parse().ok()),
    };
    Some(PodSource { ranks, ..reading.pods("", template, count) })
}

/// As the operator does it, since admissions are handed over by position.
fn inferred<'a>(reading: &mut Reading<'a>, object: &str) -> Vec<PodSource<'a>> {
    let spec = format!("{object}/spec");
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|field| reading.at(object)[field].as_str().unwrap_or_default());
    let replicated = |reading: &mut Reading<'a>, spec: &str| {
        let count = reading.count(&format!("{spec}/replicas")).unwrap_or(1);
        reading.pods("", format!("{spec}/template"), count)
    };
    let mut ray = |cluster: String| {
        let head = reading.pods("", format!("{cluster}/headGroupSpec/template"), 1);
        let groups = reading.items(&format!("{cluster}/workerGroupSpecs"));
        [head].into_iter().chain(groups.iter().map(|group| replicated(reading, group))).collect()
    };
    match (api_version, kind) {
        ("ray.io/v1", "RayCluster") => ray(spec),
        ("ray.io/v1", "RayJob") => ray(format!("{spec}/rayClusterSpec")),
        ("v1", "Pod") => vec![reading.pods("", object.to_owned(), 1)],
        ("apps/v1", "Deployment" | "StatefulSet") => vec![replicated(reading, &spec)],
        ("batch/v1", "Job") => {
            let count = batch_job::width(reading, &spec);
            vec![reading.pods("", format!("{spec}/template"), count).indexed_by(keys::JOB_INDEX)]
        }
        ("jobset.x-k8s.io/v1alpha2", "JobSet") => jobset::replicated_jobs(reading, &spec),
        ("kubeflow.org/v1", "PyTorchJob") => {
            kubeflow::roles(reading, &format!("{spec}/pytorchReplicaSpecs"), kubeflow::MASTER_AND_WORKERS)
        }
        _ if JobKind::of(api_version, kind).is_some() => {
            let why = "has pods that the AppWrapper operator cannot find; list them under the component's podSets";
            reading.refuse(&format!("{object}/kind"), why);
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

fn entry(Entry { added, .. }: &Entry) -> Value {
    json!({
        "labels": added.labels,
        "annotations": added.annotations,
        "nodeSelector": added.node_selector,
        "tolerations": added.tolerations,
        "schedulingGates": added.scheduling_gates,
    })
}

fn progress(job: &Value, _: &[PodSource]) -> Progress {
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
