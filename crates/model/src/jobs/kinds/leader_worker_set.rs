//! LeaderWorkerSet: groups of pods, each with a Workload.

use berth_api::json::{annotation, at, field_path, name_of, number, put_annotation, true_condition};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::DEFAULT_POD_SET_NAME;
use berth_api::validation::ValidationRules;
use serde_json::Value;

use crate::jobs::pods::{SERVING, check_shape_is_unchanged, copy_labels_to_template, mark_template};
use crate::jobs::{JobChange, JobKind, JobReader, POD, PodSetSource, Progress, SuspendMode, topology};

const FRAMEWORK: &str = "leaderworkerset.x-k8s.io/leaderworkerset";
const LEADER: &str = "/spec/leaderWorkerTemplate/leaderTemplate";
const WORKER: &str = "/spec/leaderWorkerTemplate/workerTemplate";
const SIZE: &str = "/spec/leaderWorkerTemplate/size";
const MAX_GROUPS: u32 = 1_000_000;
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
pub(in crate::jobs) const SET_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub(in crate::jobs) const GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
/// Only workers have this annotation.
pub(in crate::jobs) const LEADER_NAME: &str = "leaderworkerset.sigs.k8s.io/leader-name";

pub(in crate::jobs) const KIND: JobKind = JobKind {
    framework: FRAMEWORK,
    group: "leaderworkerset.x-k8s.io",
    kind: "LeaderWorkerSet",
    plural: "leaderworkersets",
    pod_labels: |job| vec![(SET_NAME, name_of(job).to_owned())],
    creates: &["StatefulSet"],
    suspend_mode: SuspendMode::GatePodGroups,
    children: Some(POD),
    pod_sets,
    progress: |job, _| Progress { groups: groups(job).min(MAX_GROUPS), ..Progress::default() },
    prepare,
    validate,
    short_name: Some("lws"),
    has_group_per_replica: true,
    ..JobKind::DEFAULTS
};

fn replicas(job: &Value) -> u32 {
    number(&job["spec"]["replicas"]).unwrap_or(1)
}

/// A rolling update may add groups for a while.
fn groups(job: &Value) -> u32 {
    let (surge, status) = (at(job, "/spec/rolloutStrategy/rollingUpdateConfiguration/maxSurge"), &job["status"]);
    let surge = number(surge).or_else(|| surge.as_str()?.trim_end_matches('%').parse().ok());
    // Surge groups count as updated, so the count alone may signal the end of the update too early.
    let is_updating = number(&status["updatedReplicas"]).unwrap_or(0) < replicas(job)
        || true_condition(job, "UpdateInProgress").is_some();
    let is_surging = surge > Some(0) && is_updating;
    replicas(job).max(number(&status["replicas"]).filter(|_| is_surging).unwrap_or(0))
}

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let (size, _) = (reader.count(SIZE).unwrap_or(1), reader.count("/spec/replicas"));
    let workers = |name, count| reader.pod_set(name, WORKER.to_owned(), count).indexed_by(WORKER_INDEX);
    if reader.at(LEADER).is_null() {
        return vec![workers(DEFAULT_POD_SET_NAME, size)];
    }
    vec![reader.pod_set("leader", LEADER.to_owned(), 1), workers("worker", size.saturating_sub(1))]
}

fn prepare(job: &mut Value, rules: ValidationRules) {
    let [has_leader, has_worker] = [LEADER, WORKER].map(|template| at(job, template).is_object());
    for template in [has_leader.then_some(LEADER), has_worker.then_some(WORKER)].into_iter().flatten() {
        mark_template(job, template, FRAMEWORK);
        copy_labels_to_template(job, template);
        put_annotation(job, template, SERVING, "true");
    }
    let is_grouped = annotation(at(job, WORKER), topology::GROUP).is_some();
    if rules.topology_aware_scheduling && has_leader && has_worker && !is_grouped {
        put_annotation(job, WORKER, keys::INDEX_OFFSET, "1");
    }
}

fn validate(&JobChange { job, old, .. }: &JobChange, problems: &mut Problems) {
    if !KIND.is_marked(job) {
        return;
    }
    if replicas(job) > MAX_GROUPS {
        problems.invalid(
            field_path("/spec/replicas"),
            &replicas(job),
            format_args!("is past the limit of {MAX_GROUPS}"),
        );
    }
    let Some(old) = old else { return };
    [LEADER, WORKER].into_iter().for_each(|template| check_shape_is_unchanged([old, job], template, problems));
    let [before, after] = [old, job].map(|job| number(at(job, SIZE)).unwrap_or(1));
    if before != after {
        problems.invalid(field_path(SIZE), &after, "cannot change in a queued set; make a new one");
    }
}
