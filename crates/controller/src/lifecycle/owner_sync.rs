//! Keeps a Workload in sync with its job or its pods.

use berth_api::config::Gate;
use berth_api::json::patch::{annotation_pointer, label_pointer, remove, set};
use berth_api::keys;
use berth_api::resources::PriorityClassKind;
use berth_model::amounts::several;
use berth_model::jobs::{JobDigest, JobOutcome};
use berth_model::pod::InjectError;
use jiff::Timestamp;
use json_patch::PatchOperation;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::conditions::{EVICTED, ON_HOLD, api_time, finished};
use super::job::cannot_be_started;
use super::owner::{Owner, OwnerJob, OwnerPods};
use super::status_builder::StatusBuilder;
use super::workload::{IDLE, ObservedWorkload, WorkloadAction};
use super::{Event, StoredWorkload};

/// None if the owner calls for no change.
pub(super) fn sync_with_owner(observed: &ObservedWorkload) -> Option<WorkloadAction> {
    match observed.owner {
        Owner::NotObserved => Some(WorkloadAction::LookUpOwner),
        Owner::Gone => Some(handle_missing_owner(observed)),
        Owner::Adopter(kind, job) => {
            Some(adopt(observed.workload, &[kind.owner_reference(job.identity(), !kind.gates_its_pods())]))
        }
        Owner::Job(job) => sync_with_job(observed, job),
        Owner::Pods(pods) => sync_with_pods(observed, pods),
        Owner::None | Owner::External { .. } => None,
    }
}

fn handle_missing_owner(observed: &ObservedWorkload) -> WorkloadAction {
    let workload = observed.workload;
    match workload.true_condition(EVICTED).filter(|_| workload.is_for_single_pod() && workload.admission().is_some()) {
        Some(eviction) => StatusBuilder::new(observed).release_without_requeue(eviction),
        None => StatusBuilder::new(observed).finish(finished::OWNER_NOT_FOUND, "Its job is gone"),
    }
}

pub(super) fn deleted_as_outdated(workload: &str) -> Event {
    Event::new("DeletedWorkload", format!("Deleted Workload {workload}, since the job has changed")).on_job()
}

fn delete_unneeded(workload: &str) -> WorkloadAction {
    let message = format!("Deleted Workload {workload}, which the job does not need");
    WorkloadAction::Delete(Event::new("DeletedWorkload", message).on_job())
}

fn finish(observed: &ObservedWorkload, outcome: &JobOutcome) -> WorkloadAction {
    StatusBuilder::new(observed).finish(if outcome.succeeded { "Succeeded" } else { "Failed" }, &outcome.message)
}

fn out_of_sync(observed: &ObservedWorkload) -> WorkloadAction {
    StatusBuilder::new(observed)
        .finish(finished::OUT_OF_SYNC, "Its pod sets differ from those of the job that uses it as a prebuilt Workload")
}

fn adopt(workload: &StoredWorkload, owners: &[OwnerReference]) -> WorkloadAction {
    let list = workload.meta.owner_references.is_empty().then(|| set("/metadata/ownerReferences", json!([])));
    let mut changes = Vec::from_iter(list);
    changes.extend(owners.iter().map(|owner| set("/metadata/ownerReferences/-", owner)));
    changes.extend(workload.pods_expected_until().map(|_| remove(annotation_pointer(keys::PODS_EXPECTED_UNTIL))));
    if let Some(controller) = owners.iter().find(|owner| owner.controller == Some(true)) {
        changes.extend((!workload.has_labels).then(|| set("/metadata/labels", json!({}))));
        changes.push(set(label_pointer(keys::JOB_UID), &controller.uid));
    }
    let event = workload.is_group.then(|| {
        Event::new("OwnerReferencesAdded", format!("It now belongs to {} too", several(owners.len(), "new pod")))
    });
    WorkloadAction::Patch(changes, event)
}

/// Removes the owner references, so that the garbage collector does not delete the Workload along with its pods.
fn orphan(workload: &StoredWorkload, until: Timestamp) -> WorkloadAction {
    let mut changes = Vec::from_iter((!workload.has_annotations).then(|| set("/metadata/annotations", json!({}))));
    changes.push(set(annotation_pointer(keys::PODS_EXPECTED_UNTIL), api_time(until)));
    changes.push(remove("/metadata/ownerReferences"));
    WorkloadAction::Patch(changes, None)
}

fn sync_with_job(observed: &ObservedWorkload, job: OwnerJob) -> Option<WorkloadAction> {
    let (workload, digest) = (observed.workload, job.digest);
    let (name, admission) = (&workload.meta.name, workload.admission());
    if let Some(outcome) = &digest.progress.outcome {
        return Some(finish(observed, outcome));
    }
    if !job.needs_workload {
        return Some(delete_unneeded(name));
    }
    if digest.progress.is_on_hold {
        return Some(StatusBuilder::new(observed).hold());
    }
    if !digest.matches(&workload.spec, admission) {
        let is_stopped = if admission.is_some() { job.has_no_pods(workload) } else { job.is_stopped(workload) };
        return Some(match admission {
            _ if !is_stopped => IDLE,
            _ if digest.prebuilt_workload.is_some() => out_of_sync(observed),
            Some(_) => WorkloadAction::Delete(deleted_as_outdated(name)),
            None => WorkloadAction::RebuildSpec,
        });
    }
    let may_shrink =
        observed.catalog.settings.gates.enabled(Gate::PartialAdmission) && digest.prebuilt_workload.is_none();
    if admission.is_none() && may_shrink && digest.has_new_minimum(&workload.spec) {
        return Some(WorkloadAction::RebuildSpec);
    }
    let is_due = digest.is_suspended && workload.cluster().is_none() && !digest.is_stopping && workload.may_run();
    if let Some(admitted) = workload.grant(observed.catalog).filter(|_| is_due)
        && let Err(error @ (InjectError::Conflict { .. } | InjectError::MissingPodSet(_))) = digest.start(&admitted)
    {
        return Some(StatusBuilder::new(observed).finish(finished::FAILED_TO_START, &cannot_be_started(error).message));
    }
    if workload.spec.is_from_manager {
        return None;
    }
    let reclaimed = admission.map(|_| observed.catalog.effective_reclaimable(&workload.status.reclaimable_pods));
    update(
        workload,
        [digest.resize_patch(&workload.spec, reclaimed, observed.pods.running_pods), label_changes(observed, digest)]
            .concat(),
    )
}

fn sync_with_pods(
    observed: &ObservedWorkload,
    OwnerPods { summary, digest, belongs_to_set, needs_workload }: OwnerPods,
) -> Option<WorkloadAction> {
    let (workload, name) = (observed.workload, &observed.workload.meta.name);
    if let Some(outcome) = &summary.outcome {
        return Some(finish(observed, outcome));
    }
    if !needs_workload {
        return Some(delete_unneeded(name));
    }
    if let Some(set) = digest.filter(|_| belongs_to_set) {
        if set.progress.is_on_hold {
            return (!summary.is_active).then(|| StatusBuilder::new(observed).hold());
        }
        if !set.matches(&workload.spec, workload.admission()) {
            return Some(if workload.admission().is_some() {
                WorkloadAction::Delete(deleted_as_outdated(name))
            } else {
                WorkloadAction::RebuildSpec
            });
        }
        if workload.is_on_hold() {
            return Some(StatusBuilder::new(observed).resume());
        }
    }
    if !summary.new_owners.is_empty() {
        return Some(adopt(workload, &summary.new_owners));
    }
    if let Some(until) = summary.orphan_until {
        return Some(orphan(workload, until));
    }
    if summary.is_out_of_sync {
        return Some(out_of_sync(observed));
    }
    if let Some(why) = &summary.start_error {
        return Some(StatusBuilder::new(observed).finish(finished::FAILED_TO_START, why));
    }
    update(workload, label_changes(observed, digest.filter(|_| !workload.spec.is_from_manager)?))
}

fn update(workload: &StoredWorkload, changes: Vec<PatchOperation>) -> Option<WorkloadAction> {
    let message = || format!("Updated Workload {} to match the job", workload.meta.name);
    (!changes.is_empty())
        .then(|| WorkloadAction::Patch(changes, Some(Event::new("UpdatedWorkload", message()).on_job())))
}

impl StatusBuilder<'_> {
    fn hold(mut self) -> WorkloadAction {
        if self.workload.is_on_hold() && self.status.admission.is_none() {
            return IDLE;
        }
        self.unreserve(ON_HOLD, "Its job needs no quota now");
        self.into_action()
    }

    fn resume(mut self) -> WorkloadAction {
        self.unreserve("Pending", "Its job needs quota again");
        self.into_action()
    }
}

/// The patch that copies changes of the job's queue, priority class, admission gates and dependencies to the Workload.
fn label_changes(
    ObservedWorkload { catalog, workload, .. }: &ObservedWorkload,
    job: &JobDigest,
) -> Vec<PatchOperation> {
    let (spec, is_reserved, mut changes) = (&workload.spec, workload.admission().is_some(), Vec::new());
    if let Some(queue) = job.queue.as_ref().filter(|queue| **queue != spec.queue && !is_reserved) {
        changes.push(set("/spec/queueName", queue));
    } else if job.queue.is_none() && !spec.queue.is_empty() && !is_reserved {
        changes.push(remove("/spec/queueName"));
    }
    let class = spec.priority_class.as_ref().filter(|class| class.kind == PriorityClassKind::WorkloadPriorityClass);
    // While quota is reserved, the API lets only one WorkloadPriorityClass replace another.
    if let Some(named) = job.priority_class.as_ref().filter(|named| class.is_none_or(|class| class.name != **named))
        && (class.is_some() || !is_reserved)
        && let Ok(priority) = catalog.priority(Some(named), None)
    {
        changes.extend([set("/spec/priorityClassRef", priority.class), set("/spec/priority", priority.value)]);
    }
    let mut annotations = Vec::new();
    if job.admission_gates != workload.admission_gates && catalog.settings.gates.enabled(Gate::AdmissionGatedBy) {
        annotations.push((keys::ADMISSION_GATES, job.admission_gates.as_deref()));
    }
    // A prebuilt Workload may have annotations of its own.
    let is_copied = |is_set: bool| !is_reserved && (is_set || job.prebuilt_workload.is_none());
    if job.after.as_ref() != spec.after.as_ref().map(|after| &after.text) && is_copied(job.after.is_some()) {
        annotations.push((keys::AFTER, job.after.as_deref()));
    }
    if job.declines_trial != spec.declines_trial && is_copied(job.declines_trial) {
        annotations.push((keys::TRIAL_RUN, job.declines_trial.then_some("false")));
    }
    changes.extend(
        (!workload.has_annotations && !annotations.is_empty()).then(|| set("/metadata/annotations", json!({}))),
    );
    for (key, value) in annotations {
        changes.push(value.map_or(remove(annotation_pointer(key)), |value| set(annotation_pointer(key), value)));
    }
    changes
}
