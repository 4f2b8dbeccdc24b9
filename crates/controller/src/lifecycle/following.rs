//! Keeps a Workload in step with its job or its pods.

use berth_api::config::Gate;
use berth_api::jobs::{InjectError, JobDigest, JobOutcome};
use berth_api::json::patch::{annotation_pointer, label_pointer, remove, set};
use berth_api::keys;
use berth_api::resources::PriorityClassKind;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::conditions::{EVICTED, ON_HOLD, finished, stamp};
use super::draft::Draft;
use super::job::cannot_be_started;
use super::owner::{Owner, OwnerJob, OwnerPods};
use super::workload::{Facts, REST, Step};
use super::{Note, StoredWorkload};

/// None if nothing follows from its owner.
pub(super) fn follow_owner(facts: &Facts) -> Option<Step> {
    match facts.owner {
        Owner::Unseen => Some(Step::LookUpOwner),
        Owner::Gone => Some(outlive_owner(facts)),
        Owner::Claimed(kind, job) => Some(adopt(facts.workload, &[kind.owner_reference(job.identity(), true)])),
        Owner::Job(job) => follow_job(facts, job),
        Owner::Pods(pods) => follow_pods(facts, pods),
        Owner::Nobody | Owner::Foreign { .. } => None,
    }
}

fn outlive_owner(facts: &Facts) -> Step {
    let workload = facts.workload;
    match workload.holds(EVICTED).filter(|_| workload.is_for_single_pod() && workload.admission().is_some()) {
        Some(eviction) => Draft::new(facts).release_for_good(eviction),
        None => Draft::new(facts).finish("OwnerNotFound", "Its job is gone"),
    }
}

pub(super) fn outdated(workload: &str) -> Note {
    Note::new("DeletedWorkload", format!("Deleted Workload {workload}, since the job has changed")).on_job()
}

fn needless(workload: &str) -> Step {
    let message = format!("Deleted Workload {workload}, which it does not need");
    Step::Delete(Note::new("DeletedWorkload", message).on_job())
}

fn finish(facts: &Facts, outcome: &JobOutcome) -> Step {
    Draft::new(facts).finish(if outcome.succeeded { "Succeeded" } else { "Failed" }, &outcome.message)
}

fn out_of_sync(facts: &Facts) -> Step {
    Draft::new(facts).finish(finished::OUT_OF_SYNC, "Its pod sets are not those of the job that names it as prebuilt")
}

fn adopt(workload: &StoredWorkload, owners: &[OwnerReference]) -> Step {
    let list = workload.meta.owner_references.is_empty().then(|| set("/metadata/ownerReferences", json!([])));
    let mut changes = Vec::from_iter(list);
    changes.extend(owners.iter().map(|owner| set("/metadata/ownerReferences/-", owner)));
    changes.extend(workload.pods_expected_until().map(|_| remove(annotation_pointer(keys::PODS_EXPECTED_UNTIL))));
    if let Some(controller) = owners.iter().find(|owner| owner.controller == Some(true)) {
        changes.extend((!workload.has_labels).then(|| set("/metadata/labels", json!({}))));
        changes.push(set(label_pointer(keys::JOB_UID), &controller.uid));
    }
    Step::Patch(changes, None)
}

/// Kubernetes would otherwise delete the Workload along with its pods.
fn give_up_owners(workload: &StoredWorkload, until: Timestamp) -> Step {
    let mut changes = Vec::from_iter((!workload.has_annotations).then(|| set("/metadata/annotations", json!({}))));
    changes.push(set(annotation_pointer(keys::PODS_EXPECTED_UNTIL), stamp(until)));
    changes.push(remove("/metadata/ownerReferences"));
    Step::Patch(changes, None)
}

fn follow_job(facts: &Facts, job: OwnerJob) -> Option<Step> {
    let (workload, digest) = (facts.workload, job.digest);
    let (name, admission) = (&workload.meta.name, workload.admission());
    if let Some(outcome) = &digest.progress.outcome {
        return Some(finish(facts, outcome));
    }
    if !job.wants_it {
        return Some(needless(name));
    }
    if digest.progress.is_on_hold {
        return Some(Draft::new(facts).hold());
    }
    if !digest.matches(&workload.spec, admission) {
        let is_at_rest = if admission.is_some() { job.has_no_pods(workload) } else { job.is_stopped(workload) };
        return Some(match admission {
            _ if !is_at_rest => REST,
            _ if digest.prebuilt_workload.is_some() => out_of_sync(facts),
            Some(_) => Step::Delete(outdated(name)),
            None => Step::Rewrite,
        });
    }
    let may_shrink = facts.catalog.settings.gates.enabled(Gate::PartialAdmission) && digest.prebuilt_workload.is_none();
    if admission.is_none() && may_shrink && digest.has_new_minimum(&workload.spec) {
        return Some(Step::Rewrite);
    }
    let is_due = digest.is_suspended && !digest.is_stopping && workload.is_in_force();
    if let Some(grant) = workload.grant(facts.catalog).filter(|_| is_due)
        && let Err(error @ (InjectError::Conflict { .. } | InjectError::MissingPodSet(_))) = digest.start(&grant)
    {
        return Some(Draft::new(facts).finish(finished::FAILED_TO_START, &cannot_be_started(error).message));
    }
    let done = admission.map(|_| facts.catalog.effective_reclaimable(&workload.status.reclaimable_pods));
    update(
        workload,
        [digest.resize_patch(&workload.spec, done, facts.nodes.running_pods), follow_labels(facts, digest)].concat(),
    )
}

fn follow_pods(facts: &Facts, OwnerPods { census, digest, is_of_set, wants_it }: OwnerPods) -> Option<Step> {
    let (workload, name) = (facts.workload, &facts.workload.meta.name);
    if let Some(outcome) = &census.outcome {
        return Some(finish(facts, outcome));
    }
    if !wants_it {
        return Some(needless(name));
    }
    if let Some(set) = digest.filter(|_| is_of_set) {
        if set.progress.is_on_hold {
            return (!census.is_active).then(|| Draft::new(facts).hold());
        }
        if !set.matches(&workload.spec, workload.admission()) {
            return Some(if workload.admission().is_some() { Step::Delete(outdated(name)) } else { Step::Rewrite });
        }
        if workload.is_on_hold() {
            return Some(Draft::new(facts).resume());
        }
    }
    if !census.newcomers.is_empty() {
        return Some(adopt(workload, &census.newcomers));
    }
    if let Some(until) = census.outlasts_pods_until {
        return Some(give_up_owners(workload, until));
    }
    if census.is_out_of_sync {
        return Some(out_of_sync(facts));
    }
    if let Some(why) = &census.cannot_start {
        return Some(Draft::new(facts).finish(finished::FAILED_TO_START, why));
    }
    update(workload, follow_labels(facts, digest?))
}

fn update(workload: &StoredWorkload, changes: Vec<Value>) -> Option<Step> {
    let message = || format!("Updated Workload {} to match the job", workload.meta.name);
    (!changes.is_empty()).then(|| Step::Patch(changes, Some(Note::new("UpdatedWorkload", message()).on_job())))
}

impl Draft<'_> {
    fn hold(mut self) -> Step {
        if self.facts.workload.is_on_hold() && self.status.admission.is_none() {
            return REST;
        }
        self.unreserve(ON_HOLD, "Its job needs no quota at present");
        self.written()
    }

    fn resume(mut self) -> Step {
        self.unreserve("Pending", "Its job needs quota again");
        self.written()
    }
}

/// Carries over changes of the job's queue, priority class and admission gates.
fn follow_labels(Facts { catalog, workload, .. }: &Facts, job: &JobDigest) -> Vec<Value> {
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
    if job.admission_gates != workload.gates && catalog.settings.gates.enabled(Gate::AdmissionGatedBy) {
        let pointer = annotation_pointer(keys::ADMISSION_GATES);
        changes.extend((!workload.has_annotations).then(|| set("/metadata/annotations", json!({}))));
        changes.push(job.admission_gates.as_ref().map_or(remove(&pointer), |gates| set(&pointer, gates)));
    }
    changes
}
