//! TrainJob, of Kubeflow Trainer. Its pods are those of a JobSet that is made from a runtime.
//!
//! An admission is written into `runtimePatches`. Trainer 2.1, which Open Data Hub 3.3 to 3.5 ship, has
//! `podTemplateOverrides` instead, under the same API version.

use std::borrow::Cow;

use berth_api::json::patch::{remove, set};
use berth_api::json::{items, label, put_item};
use berth_api::keys;
use berth_api::validation::ValidationRules;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{jobset, train_runtime};
use crate::jobs::start_stop::{InjectionSite, Layout, ListEntry};
use crate::jobs::{ACTIVE_DEADLINE, JobKind, JobOutcome, JobReader, PodSetSource, Progress};

const PATCHES: &str = "/spec/runtimePatches";
pub(super) const OVERRIDES: &str = "/spec/podTemplateOverrides";
/// The `manager` of the runtime patch that holds the admission.
pub(crate) const MANAGER: &str = "kueue.x-k8s.io/manager";
pub(super) const PATCHED_JOBS: &str = "/trainingRuntimeSpec/template/spec/replicatedJobs";

pub(super) const KIND: JobKind = JobKind {
    framework: "trainer.kubeflow.org/trainjob",
    managed_by: Some(("/spec/managedBy", "trainer.kubeflow.org/trainjob-controller")),
    group: train_runtime::RUNTIME_GROUP,
    version: train_runtime::RUNTIME_VERSION,
    kind: "TrainJob",
    plural: "trainjobs",
    pod_labels: jobset::pod_labels,
    changes_only_while_suspended: true,
    uses_runtimes: true,
    runs_as_job_set: true,
    creates: &["JobSet"],
    deadline: ACTIVE_DEADLINE,
    pod_sets,
    progress: |job, sources| Progress {
        outcome: JobOutcome::by_conditions(job, "Complete"),
        ..jobset::progress(&job["status"]["jobsStatus"], sources)
    },
    prepare,
    keeps_outdated_job_set: true,
    ..JobKind::DEFAULTS
};

fn empty_patch() -> Value {
    json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {}}}})
}

fn admission_patch_index(job: &Value) -> Option<usize> {
    items(&job["spec"]["runtimePatches"]).position(|patch| patch["manager"] == MANAGER)
}

fn prepare(job: &mut Value, _: ValidationRules) {
    if admission_patch_index(job).is_none() {
        put_item(job, PATCHES, empty_patch());
    }
}

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let Some(spec) = train_runtime::job_set(reader) else { return Vec::new() };
    let generated = json!({"its runtime": spec});
    let mut of_job_set = JobReader::alone(&generated);
    let sources = jobset::replicated_jobs(&mut of_job_set, "/its runtime");
    reader.problems.append(of_job_set.problems);
    let mut site = site(reader);
    let detached = |pods: PodSetSource| PodSetSource {
        template: Cow::Owned(pods.template.into_owned()),
        site: InjectionSite { setup_patch: std::mem::take(&mut site.setup_patch), ..site.clone() },
        name: pods.name,
        origin: pods.origin,
        omits_metadata: pods.omits_metadata,
        count: pods.count,
        min_count: pods.min_count,
        may_rerun: pods.may_rerun,
        starts_after: pods.starts_after,
        count_fields: pods.count_fields,
        ranks: pods.ranks,
    };
    sources.into_iter().map(detached).collect()
}

/// Whether an entry of `podTemplateOverrides` holds an admission. Kueue 0.16 recognises its entries in the same way.
pub(super) fn is_of_admission(entry: &Value) -> bool {
    label(entry, keys::POD_SET).is_some()
}

/// Chooses between `runtimePatches` and `podTemplateOverrides`. The API server drops a field that the CRD lacks, so if
/// the job has one of the lists, the installed Trainer reads it. A job with neither list is given both, and the API
/// server keeps the right one.
fn site(reader: &mut JobReader) -> InjectionSite {
    match [PATCHES, OVERRIDES].map(|list| reader.at(list).is_array()) {
        [true, _] => runtime_patch_site(reader, write_patch),
        [false, true] => override_site(reader),
        [false, false] => runtime_patch_site(reader, |at, entries| {
            [write_patch(at, entries), vec![set(OVERRIDES, json!([]))], append_overrides(OVERRIDES, entries)].concat()
        }),
    }
}

/// A job that was not queued when it was created does not have Berth's runtime patch yet.
fn runtime_patch_site(reader: &mut JobReader, write: fn(&str, &[ListEntry]) -> Vec<PatchOperation>) -> InjectionSite {
    let count = reader.items(PATCHES).len();
    let patch = format!("{PATCHES}/{}", admission_patch_index(reader.job).unwrap_or(count));
    let at = format!("{patch}{PATCHED_JOBS}");
    let setup_patch = match admission_patch_index(reader.job) {
        Some(_) if reader.at(&format!("{patch}/trainingRuntimeSpec/template/spec")).is_object() => None,
        Some(_) => Some(berth_api::json::patch::replace(patch, empty_patch())),
        None if count == 0 => Some(set(PATCHES, [empty_patch()])),
        None => Some(set(patch, empty_patch())),
    };
    let mut clear_patch = Vec::from_iter(reader.at(&at).get(0).map(|_| remove(&at)));
    clear_patch.extend(clear_overrides_patch(reader));
    InjectionSite { at, layout: Layout::List { write, clear_patch }, setup_patch: Vec::from_iter(setup_patch) }
}

fn override_site(reader: &mut JobReader) -> InjectionSite {
    let layout = Layout::List { write: append_overrides, clear_patch: clear_overrides_patch(reader) };
    InjectionSite { at: OVERRIDES.to_owned(), layout, setup_patch: Vec::new() }
}

/// Removes the entries from last to first, so that no removal shifts the index of the next.
fn clear_overrides_patch(reader: &mut JobReader) -> Vec<PatchOperation> {
    let entries = reader.items(OVERRIDES).into_iter().rev();
    entries.filter(|entry| is_of_admission(reader.at(entry))).map(remove).collect()
}

fn write_patch(at: &str, entries: &[ListEntry]) -> Vec<PatchOperation> {
    let job = |entry: &ListEntry| json!({"name": entry.pod_set, "template": {"spec": {"template": template(entry)}}});
    vec![set(at, Value::from_iter(entries.iter().map(job)))]
}

/// Trainer applies the overrides in order, so the admission follows those of the user.
fn append_overrides(at: &str, entries: &[ListEntry]) -> Vec<PatchOperation> {
    let append = |entry: &ListEntry| {
        let mut changes = template(entry);
        changes["targetJobs"] = json!([{"name": entry.pod_set}]);
        set(format!("{at}/-"), changes)
    };
    entries.iter().map(append).collect()
}

/// The override for a pod template. It replaces the template's tolerations, so it must repeat them.
fn template(ListEntry { added, all, .. }: &ListEntry) -> Value {
    let tolerations = if added.tolerations.is_empty() { None } else { Some(("tolerations", json!(all.tolerations))) };
    let gates = (!added.scheduling_gates.is_empty()).then(|| ("schedulingGates", json!(added.scheduling_gates)));
    let spec =
        Value::from_iter([("nodeSelector", json!(added.node_selector))].into_iter().chain(tolerations).chain(gates));
    json!({"metadata": {"labels": added.labels, "annotations": added.annotations}, "spec": spec})
}
