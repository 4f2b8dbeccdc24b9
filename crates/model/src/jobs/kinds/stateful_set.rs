//! StatefulSet: one group of pods, with a Workload for all its replicas.

use berth_api::json::{annotation, at, controller_of, field_path, number};
use berth_api::keys;
use berth_api::paths::group_of;
use berth_api::problem::Problems;
use berth_api::resources::DEFAULT_POD_SET_NAME;
use serde_json::Value;

use crate::jobs::pods::{check_shape_is_unchanged, mark_template};
use crate::jobs::{JobChange, JobKind, JobReader, POD, PodSetSource, Progress, SuspendMode};

const FRAMEWORK: &str = "statefulset";
const TEMPLATE: &str = "/spec/template";
pub(in crate::jobs) const POD_INDEX: &str = "apps.kubernetes.io/pod-index";

pub(in crate::jobs) const KIND: JobKind = JobKind {
    framework: FRAMEWORK,
    group: "apps",
    kind: "StatefulSet",
    plural: "statefulsets",
    suspend_mode: SuspendMode::GatePodGroups,
    children: Some(POD),
    pod_sets,
    progress: |job, _| Progress { groups: 1, is_on_hold: replicas(job) == 0, ..Progress::default() },
    // A StatefulSet is exempt if another parent, such as a LeaderWorkerSet, gates its pods.
    is_exempt: |job| annotation(at(job, TEMPLATE), keys::SUSPENDING_PARENT).is_some_and(|parent| parent != FRAMEWORK),
    prepare: |job, _| mark_template(job, TEMPLATE, FRAMEWORK),
    validate,
    short_name: Some("sts"),
    ..JobKind::DEFAULTS
};

fn replicas(job: &Value) -> u32 {
    number(&job["spec"]["replicas"]).unwrap_or(1)
}

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let count = reader.count("/spec/replicas").unwrap_or(1);
    let pods = reader.pod_set(DEFAULT_POD_SET_NAME, TEMPLATE.to_owned(), count).indexed_by(POD_INDEX);
    vec![PodSetSource { omits_metadata: true, ..pods }]
}

fn is_notebook(owner: &Value) -> bool {
    owner["kind"] == "Notebook" && owner["apiVersion"].as_str().map(group_of) == Some("kubeflow.org")
}

fn validate(&JobChange { job, old, .. }: &JobChange, problems: &mut Problems) {
    let Some(old) = old.filter(|_| KIND.is_marked(job)) else { return };
    // The user of an OpenShift AI workbench resizes the Notebook, and cannot create a new StatefulSet.
    if !controller_of(job).is_some_and(is_notebook) {
        check_shape_is_unchanged([old, job], TEMPLATE, problems);
    }
    let why = match (replicas(old), replicas(job)) {
        (before, after) if before == after || after == 0 => return,
        (0, _) if number(&old["status"]["replicas"]).unwrap_or(0) == 0 => return,
        (0, _) => "cannot be raised while pods of the last run remain; try again when they are gone",
        _ => "cannot change in a queued StatefulSet, except to or from 0; scale to zero first",
    };
    problems.invalid(field_path("/spec/replicas"), &replicas(job), why);
}
