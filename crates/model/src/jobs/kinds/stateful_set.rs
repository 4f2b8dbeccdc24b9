//! StatefulSet: one group of pods, with a Workload for all its replicas.

use berth_api::config::frameworks;
use berth_api::json::{annotation, at, controller_of, field_path, number};
use berth_api::keys;
use berth_api::paths::group_of;
use berth_api::problem::Problems;
use berth_api::resources::DEFAULT_POD_SET_NAME;
use serde_json::Value;

use crate::jobs::pods::{check_shape_is_kept, mark_template};
use crate::jobs::{Change, JobKind, POD, PodSource, Progress, Reading, SuspendMode};

const FRAMEWORK: &str = frameworks::STATEFUL_SET.name;
const TEMPLATE: &str = "/spec/template";
pub(in crate::jobs) const POD_INDEX: &str = "apps.kubernetes.io/pod-index";

pub(in crate::jobs) const KIND: JobKind = JobKind {
    plural: "statefulsets",
    suspend_mode: SuspendMode::GatePodGroups,
    children: Some(POD),
    pod_sets,
    progress: |job, _| Progress { groups: 1, is_on_hold: replicas(job) == 0, ..Progress::default() },
    // It is a part of something else that gates its pods, such as a LeaderWorkerSet.
    is_exempt: |job| annotation(at(job, TEMPLATE), keys::SUSPENDING_PARENT).is_some_and(|parent| parent != FRAMEWORK),
    prepare: |job, _| mark_template(job, TEMPLATE, FRAMEWORK),
    validate,
    ..JobKind::new(frameworks::STATEFUL_SET)
};

fn replicas(job: &Value) -> u32 {
    number(&job["spec"]["replicas"]).unwrap_or(1)
}

fn pod_sets<'a>(reading: &mut Reading<'a>) -> Vec<PodSource<'a>> {
    let count = reading.count("/spec/replicas").unwrap_or(1);
    let pods = reading.pods(DEFAULT_POD_SET_NAME, TEMPLATE.to_owned(), count).indexed_by(POD_INDEX);
    vec![PodSource { is_bare: true, ..pods }]
}

fn is_notebook(owner: &Value) -> bool {
    owner["kind"] == "Notebook" && owner["apiVersion"].as_str().map(group_of) == Some("kubeflow.org")
}

fn validate(&Change { job, old, .. }: &Change, problems: &mut Problems) {
    let Some(old) = old.filter(|_| KIND.is_marked(job)) else { return };
    // The user of a workbench resizes it, and cannot make a new set.
    if !controller_of(job).is_some_and(is_notebook) {
        check_shape_is_kept([old, job], TEMPLATE, problems);
    }
    let why = match (replicas(old), replicas(job)) {
        (before, after) if before == after || after == 0 => return,
        (0, _) if number(&old["status"]["replicas"]).unwrap_or(0) == 0 => return,
        (0, _) => "cannot be raised while pods of the last run remain; try again when they are gone",
        _ => "cannot change in a queued StatefulSet, but to or from 0; scale to zero first",
    };
    problems.invalid(field_path("/spec/replicas"), &replicas(job), why);
}
