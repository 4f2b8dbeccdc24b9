//! Keeps a Workload in step with its job or its pods.

use berth_api::config::Gate;
use berth_api::json::patch::{annotation_pointer, label_pointer, remove, set};
use berth_api::keys;
use berth_api::resources::PriorityClassKind;
use berth_model::jobs::{InjectError, JobDigest, JobOutcome};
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

/// None if nothing follows from its owner.
pub(super) fn follow_owner(facts: &ObservedWorkload) -> Option<WorkloadAction> {
    match facts.owner {
        Owner::NotObserved => Some(WorkloadAction::LookUpOwner),
        Owner::Gone => Some(outlive_owner(facts)),
        Owner::Adopter(kind, job) => Some(adopt(facts.workload, &[kind.owner_reference(job.identity(), true)])),
        Owner::Job(job) => follow_job(facts, job),
        Owner::Pods(pods) => follow_pods(facts, pods),
        Owner::None | Owner::External { .. } => None,
    }
}

fn outlive_owner(facts: &ObservedWorkload) -> WorkloadAction {
    let workload = facts.workload;
    match workload.true_condition(EVICTED).filter(|_| workload.is_for_single_pod() && workload.admission().is_some()) {
        Some(eviction) => StatusBuilder::new(facts).release_for_good(eviction),
        None => StatusBuilder::new(facts).finish("OwnerNotFound", "Its job is gone"),
    }
}

pub(super) fn outdated(workload: &str) -> Event {
    Event::new("DeletedWorkload", format!("Deleted Workload {workload}, since the job has changed")).on_job()
}

fn needless(workload: &str) -> WorkloadAction {
    let message = format!("Deleted Workload {workload}, which it does not need");
    WorkloadAction::Delete(Event::new("DeletedWorkload", message).on_job())
}

fn finish(facts: &ObservedWorkload, outcome: &JobOutcome) -> WorkloadAction {
    StatusBuilder::new(facts).finish(if outcome.succeeded { "Succeeded" } else { "Failed" }, &outcome.message)
}

fn out_of_sync(facts: &ObservedWorkload) -> WorkloadAction {
    StatusBuilder::new(facts)
        .finish(finished::OUT_OF_SYNC, "Its pod sets are not those of the job that names it as prebuilt")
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
    WorkloadAction::Patch(changes, None)
}

/// Kubernetes would otherwise delete the Workload along with its pods.
fn give_up_owners(workload: &StoredWorkload, until: Timestamp) -> WorkloadAction {
    let mut changes = Vec::from_iter((!workload.has_annotations).then(|| set("/metadata/annotations", json!({}))));
    changes.push(set(annotation_pointer(keys::PODS_EXPECTED_UNTIL), api_time(until)));
    changes.push(remove("/metadata/ownerReferences"));
    WorkloadAction::Patch(changes, None)
}

fn follow_job(facts: &ObservedWorkload, job: OwnerJob) -> Option<WorkloadAction> {
    let (workload, digest) = (facts.workload, job.digest);
    let (name, admission) = (&workload.meta.name, workload.admission());
    if let Some(outcome) = &digest.progress.outcome {
        return Some(finish(facts, outcome));
    }
    if !job.needs_workload {
        return Some(needless(name));
    }
    if digest.progress.is_on_hold {
        return Some(StatusBuilder::new(facts).hold());
    }
    if !digest.matches(&workload.spec, admission) {
        let is_at_rest = if admission.is_some() { job.has_no_pods(workload) } else { job.is_stopped(workload) };
        return Some(match admission {
            _ if !is_at_rest => IDLE,
            _ if digest.prebuilt_workload.is_some() => out_of_sync(facts),
            Some(_) => WorkloadAction::Delete(outdated(name)),
            None => WorkloadAction::RebuildSpec,
        });
    }
    let may_shrink = facts.catalog.settings.gates.enabled(Gate::PartialAdmission) && digest.prebuilt_workload.is_none();
    if admission.is_none() && may_shrink && digest.has_new_minimum(&workload.spec) {
        return Some(WorkloadAction::RebuildSpec);
    }
    let is_due = digest.is_suspended && !digest.is_stopping && workload.may_run();
    if let Some(grant) = workload.grant(facts.catalog).filter(|_| is_due)
        && let Err(error @ (InjectError::Conflict { .. } | InjectError::MissingPodSet(_))) = digest.start(&grant)
    {
        return Some(StatusBuilder::new(facts).finish(finished::FAILED_TO_START, &cannot_be_started(error).message));
    }
    let done = admission.map(|_| facts.catalog.effective_reclaimable(&workload.status.reclaimable_pods));
    update(
        workload,
        [digest.resize_patch(&workload.spec, done, facts.pods.running_pods), follow_labels(facts, digest)].concat(),
    )
}

fn follow_pods(
    facts: &ObservedWorkload,
    OwnerPods { summary, digest, belongs_to_set, needs_workload }: OwnerPods,
) -> Option<WorkloadAction> {
    let (workload, name) = (facts.workload, &facts.workload.meta.name);
    if let Some(outcome) = &summary.outcome {
        return Some(finish(facts, outcome));
    }
    if !needs_workload {
        return Some(needless(name));
    }
    if let Some(set) = digest.filter(|_| belongs_to_set) {
        if set.progress.is_on_hold {
            return (!summary.is_active).then(|| StatusBuilder::new(facts).hold());
        }
        if !set.matches(&workload.spec, workload.admission()) {
            return Some(if workload.admission().is_some() {
                WorkloadAction::Delete(outdated(name))
            } else {
                WorkloadAction::RebuildSpec
            });
        }
        if workload.is_on_hold() {
            return Some(StatusBuilder::new(facts).resume());
        }
    }
    if !summary.newcomers.is_empty() {
        return Some(adopt(workload, &summary.newcomers));
    }
    if let Some(until) = summary.outlasts_pods_until {
        return Some(give_up_owners(workload, until));
    }
    if summary.is_out_of_sync {
        return Some(out_of_sync(facts));
    }
    if let Some(why) = &summary.cannot_start {
        return Some(StatusBuilder::new(facts).finish(finished::FAILED_TO_START, why));
    }
    update(workload, follow_labels(facts, digest?))
}

fn update(workload: &StoredWorkload, changes: Vec<PatchOperation>) -> Option<WorkloadAction> {
    let message = || format!("Updated Workload {} to match the job", workload.meta.name);
    (!changes.is_empty())
        .then(|| WorkloadAction::Patch(changes, Some(Event::new("UpdatedWorkload", message()).on_job())))
}

impl StatusBuilder<'_> {
    fn hold(mut self) -> WorkloadAction {
        if self.facts.workload.is_on_hold() && self.status.admission.is_none() {
            return IDLE;
        }
        self.unreserve(ON_HOLD, "Its job needs no quota at present");
        self.written()
    }

    fn resume(mut self) -> WorkloadAction {
        self.unreserve("Pending", "Its job needs quota again");
        self.written()
    }
}

/// Carries over changes of the job's queue, priority class and admission gates.
fn follow_labels(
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
    if job.admission_gates != workload.admission_gates && catalog.settings.gates.enabled(Gate::AdmissionGatedBy) {
        let pointer = annotation_pointer(keys::ADMISSION_GATES);
        changes.extend((!workload.has_annotations).then(|| set("/metadata/annotations", json!({}))));
        changes.push(job.admission_gates.as_ref().map_or(remove(&pointer), |gates| set(&pointer, gates)));
    }
    changes
}
