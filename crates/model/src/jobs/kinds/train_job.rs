//! TrainJob, of Kubeflow Trainer. Its pods are those of a JobSet that is made from a runtime.
//!
//! An admission is written into `runtimePatches`. Trainer 2.1, which Open Data Hub 3.3 to 3.5 ship, has
//! `podTemplateOverrides` instead, under the same API version.

use std::borrow::Cow;

use berth_api::config::frameworks;
use berth_api::json::patch::{remove, set};
use berth_api::json::{items, label, put_item};
use berth_api::keys;
use berth_api::validation::ValidationRules;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{jobset, train_runtime};
use crate::jobs::steering::{Entry, Layout, Slot};
use crate::jobs::{ACTIVE_DEADLINE, JobKind, JobOutcome, PodSource, Progress, Reading};

const PATCHES: &str = "/spec/runtimePatches";
pub(super) const OVERRIDES: &str = "/spec/podTemplateOverrides";
/// Names the runtime patch in which an admission is written.
pub(super) const MANAGER: &str = "kueue.x-k8s.io/manager";
pub(super) const PATCHED_JOBS: &str = "/trainingRuntimeSpec/template/spec/replicatedJobs";

pub(super) const KIND: JobKind = JobKind {
    plural: "trainjobs",
    changes_at_rest: true,
    uses_runtimes: true,
    recreates_succeeded_jobs: true,
    creates: |kind| kind == "JobSet",
    deadline: ACTIVE_DEADLINE,
    pod_sets,
    progress: |job, sources| Progress {
        outcome: JobOutcome::by_conditions(job, "Complete"),
        ..jobset::progress(&job["status"]["jobsStatus"], sources)
    },
    prepare,
    ..JobKind::new(frameworks::TRAIN_JOB)
};

fn empty_patch() -> Value {
    json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {}}}})
}

fn own_patch(job: &Value) -> Option<usize> {
    items(&job["spec"]["runtimePatches"]).position(|patch| patch["manager"] == MANAGER)
}

fn prepare(job: &mut Value, _: ValidationRules) {
    if own_patch(job).is_none() {
        put_item(job, PATCHES, empty_patch());
    }
}

fn pod_sets<'a>(reading: &mut Reading<'a>) -> Vec<PodSource<'a>> {
    let Some(spec) = train_runtime::job_set(reading) else { return Vec::new() };
    let made = json!({"its runtime": spec});
    let mut of_job_set = Reading::alone(&made);
    let sources = jobset::replicated_jobs(&mut of_job_set, "/its runtime");
    reading.problems.append(of_job_set.problems);
    let mut slot = slot(reading);
    let detached = |pods: PodSource| PodSource {
        template: Cow::Owned(pods.template.into_owned()),
        slot: Slot { scaffold: std::mem::take(&mut slot.scaffold), ..slot.clone() },
        name: pods.name,
        origin: pods.origin,
        is_bare: pods.is_bare,
        count: pods.count,
        min_count: pods.min_count,
        may_rerun: pods.may_rerun,
        starts_after: pods.starts_after,
        count_fields: pods.count_fields,
        ranks: pods.ranks,
    };
    sources.into_iter().map(detached).collect()
}

/// Whether an entry of `podTemplateOverrides` holds an admission. Kueue 0.16 tells its entries in the same way.
pub(super) fn is_of_admission(entry: &Value) -> bool {
    label(entry, keys::POD_SET).is_some()
}

/// The API server drops a field that the CRD lacks, so a list that the job has is one that its Trainer reads. A job
/// that has neither list is given both, and keeps the right one.
fn slot(reading: &mut Reading) -> Slot {
    match [PATCHES, OVERRIDES].map(|list| reading.at(list).is_array()) {
        [true, _] => patch_slot(reading, write_patch),
        [false, true] => override_slot(reading),
        [false, false] => patch_slot(reading, |at, entries| {
            [write_patch(at, entries), vec![set(OVERRIDES, json!([]))], append_overrides(OVERRIDES, entries)].concat()
        }),
    }
}

/// A job that was not queued when it was created has no patch of Berth's yet.
fn patch_slot(reading: &mut Reading, write: fn(&str, &[Entry]) -> Vec<PatchOperation>) -> Slot {
    let count = reading.items(PATCHES).len();
    let patch = format!("{PATCHES}/{}", own_patch(reading.job).unwrap_or(count));
    let at = format!("{patch}{PATCHED_JOBS}");
    let scaffold = match own_patch(reading.job) {
        Some(_) if reading.at(&format!("{patch}/trainingRuntimeSpec/template/spec")).is_object() => None,
        Some(_) => Some(berth_api::json::patch::replace(patch, empty_patch())),
        None if count == 0 => Some(set(PATCHES, [empty_patch()])),
        None => Some(set(patch, empty_patch())),
    };
    let mut clearing = Vec::from_iter(reading.at(&at).get(0).map(|_| remove(&at)));
    clearing.extend(clearing_of_overrides(reading));
    Slot { at, layout: Layout::List { write, clearing }, scaffold: Vec::from_iter(scaffold) }
}

fn override_slot(reading: &mut Reading) -> Slot {
    let layout = Layout::List { write: append_overrides, clearing: clearing_of_overrides(reading) };
    Slot { at: OVERRIDES.to_owned(), layout, scaffold: Vec::new() }
}

/// From the last entry to the first, so that no removal moves the next one.
fn clearing_of_overrides(reading: &mut Reading) -> Vec<PatchOperation> {
    let entries = reading.items(OVERRIDES).into_iter().rev();
    entries.filter(|entry| is_of_admission(reading.at(entry))).map(remove).collect()
}

fn write_patch(at: &str, entries: &[Entry]) -> Vec<PatchOperation> {
    let job = |entry: &Entry| json!({"name": entry.pod_set, "template": {"spec": {"template": template(entry)}}});
    vec![set(at, Value::from_iter(entries.iter().map(job)))]
}

/// Trainer applies the overrides in order, so the admission follows those of the user.
fn append_overrides(at: &str, entries: &[Entry]) -> Vec<PatchOperation> {
    let append = |entry: &Entry| {
        let mut changes = template(entry);
        changes["targetJobs"] = json!([{"name": entry.pod_set}]);
        set(format!("{at}/-"), changes)
    };
    entries.iter().map(append).collect()
}

/// What is laid over a pod template. It replaces the template's tolerations, so it must repeat them.
fn template(Entry { added, all, .. }: &Entry) -> Value {
    let tolerations = if added.tolerations.is_empty() { None } else { Some(("tolerations", json!(all.tolerations))) };
    let gates = (!added.scheduling_gates.is_empty()).then(|| ("schedulingGates", json!(added.scheduling_gates)));
    let spec =
        Value::from_iter([("nodeSelector", json!(added.node_selector))].into_iter().chain(tolerations).chain(gates));
    json!({"metadata": {"labels": added.labels, "annotations": added.annotations}, "spec": spec})
}
