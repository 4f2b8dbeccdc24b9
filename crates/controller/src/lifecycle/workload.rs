//! The next step in a Workload's life.

use berth_api::admission::RESOURCE_IN_USE_FINALIZER;
use berth_api::catalog::Catalog;
use berth_api::config::Gate;
use berth_api::jobs::{JobDigest, SteeringError};
use berth_api::keys;
use berth_api::resources::{Admission, PodSetRequest, PriorityClassKind, ReclaimablePod, WorkloadStatus};
use berth_api::words::Wait;
use berth_engine::Cause;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::conditions::{ADMITTED, DEACTIVATION_TARGET, EVICTED, FINISHED};
use super::draft::Draft;
use super::provisioning::Inquiry;
use super::{Note, StoredWorkload, after};
use crate::request::set;

pub(crate) struct Facts<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    pub(crate) workload: &'a StoredWorkload,
    pub(crate) owner: Owner<'a>,
    pub(crate) verdict: Verdict,
    /// Whether the value of its WorkloadPriorityClass has changed since it was last looked at.
    pub(crate) class_has_changed: bool,
    pub(crate) nodes: NodeFacts<'a>,
}

#[derive(Default)]
pub(crate) struct NodeFacts<'a> {
    /// Whether room is kept for all its pods that need it. None while that is not known.
    pub(crate) is_seated: Option<bool>,
    /// Whether pods or ProvisioningRequests must go before an eviction is over.
    pub(crate) has_remains: bool,
    /// By the name of the request. None while they are not known.
    pub(crate) inquiries: Option<Vec<(&'a str, Inquiry<'a>)>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Nobody,
    /// A kind that Berth does not queue. With `has_controller`, an external framework looks after the Workload.
    Foreign {
        has_controller: bool,
    },
    /// A job that the watch has not shown yet, or will never show.
    Unseen,
    Gone,
    Job(OwnerJob<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerJob<'a> {
    pub(crate) digest: &'a JobDigest,
    /// Whether no write of Berth's to the job can still land.
    pub(crate) is_settled: bool,
    /// Whether the job is still to be queued, and by this Workload.
    pub(crate) wants_it: bool,
}

/// What the engine has made of the Workload, as far as that is not stored yet.
pub(crate) enum Verdict {
    Nothing,
    Admit(Admission),
    Preempt {
        cause: Cause,
        message: String,
    },
    /// The same admission, with other topology assignments.
    Relocate(Admission),
    /// Its nodes are lost to it, as the message says.
    Requeue(String),
    Wait {
        why: Wait,
        requests: Vec<PodSetRequest>,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Rest {
        until: Option<Timestamp>,
    },
    /// Ask the API server whether the owner exists.
    LookUpOwner,
    Status {
        status: Box<WorkloadStatus>,
        notes: Vec<Note>,
        is_urgent: bool,
    },
    Reclaim(Vec<ReclaimablePod>),
    Patch(Vec<Value>, Option<Note>),
    /// Make the spec anew from the job.
    Rewrite,
    Delete(Note),
}

const FAILED_TO_START: &str = "FailedToStart";
const REST: Step = Step::Rest { until: None };

impl OwnerJob<'_> {
    /// Whether it is suspended and restored, and sure to stay so.
    pub(super) fn is_stopped(&self, workload: &StoredWorkload) -> bool {
        self.is_settled && self.digest.stop(Some(&workload.spec)).is_none()
    }

    pub(super) fn has_no_pods(&self, workload: &StoredWorkload) -> bool {
        self.is_stopped(workload) && !self.digest.progress.is_active
    }
}

pub(crate) fn next(facts: &Facts) -> Step {
    let workload = facts.workload;
    if workload.is(FINISHED) || workload.meta.is_deleting() {
        return wind_up(facts);
    }
    let job = match facts.owner {
        Owner::Unseen => return Step::LookUpOwner,
        Owner::Gone => return Draft::new(facts).finish("OwnerNotFound", "Its job is gone"),
        Owner::Job(job) => Some(job),
        Owner::Nobody | Owner::Foreign { .. } => None,
    };
    if let Some(step) = job.and_then(|job| follow_job(facts, job)).or_else(|| follow_own_status(facts)) {
        return step;
    }
    let reclaiming = || reclaim(facts, job?.digest);
    // An admission is sized by the stored count, which cannot be lowered afterwards.
    if let Some(step) = workload.admission().is_none().then(reclaiming).flatten() {
        return step;
    }
    match Draft::new(facts).advance() {
        rest @ Step::Rest { .. } => reclaiming().unwrap_or(rest),
        step => step,
    }
}

/// The end: the finalizer comes off, and retention runs out.
fn wind_up(Facts { now, catalog, workload, owner, .. }: &Facts) -> Step {
    let is_free_to_go = workload.is(FINISHED)
        || match owner {
            Owner::Job(job) => job.digest.progress.outcome.is_some() || !job.wants_it || job.is_stopped(workload),
            Owner::Foreign { has_controller } => !has_controller,
            Owner::Nobody | Owner::Gone => true,
            Owner::Unseen => return Step::LookUpOwner,
        };
    if workload.has_finalizer() && is_free_to_go {
        let others: Vec<_> =
            workload.meta.finalizers.iter().filter(|name| *name != RESOURCE_IN_USE_FINALIZER).collect();
        return Step::Patch(vec![set("/metadata/finalizers", others)], None);
    }
    let finished = workload.holds(FINISHED).filter(|_| !workload.meta.is_deleting());
    // Its job would get a new Workload, which is of use only once the job has changed.
    if let Owner::Job(job) = owner
        && job.digest.progress.outcome.is_none()
        && finished.is_some_and(|finished| finished.reason == FAILED_TO_START)
    {
        let has_changed = !job.digest.matches(&workload.spec, None);
        return if has_changed { Step::Delete(outdated(&workload.meta.name)) } else { REST };
    }
    let kept_until = finished.zip(catalog.settings.retention.after_finished);
    match kept_until.map(|(finished, retention)| after(finished.last_transition_time.0, retention)) {
        Some(end) if end <= *now => {
            Step::Delete(Note::new("Deleted", "Deleted, since it finished longer ago than Workloads are kept"))
        }
        until => Step::Rest { until },
    }
}

fn outdated(workload: &str) -> Note {
    Note::new("DeletedWorkload", format!("Deleted Workload {workload}, since the job has changed")).on_job()
}

fn follow_job(facts: &Facts, job: OwnerJob) -> Option<Step> {
    let (workload, digest) = (facts.workload, job.digest);
    let name = &workload.meta.name;
    if let Some(outcome) = &digest.progress.outcome {
        return Some(
            Draft::new(facts).finish(if outcome.succeeded { "Succeeded" } else { "Failed" }, &outcome.message),
        );
    }
    if !job.wants_it {
        return Some(Step::Delete(
            Note::new("DeletedWorkload", format!("Deleted Workload {name}, which it does not need")).on_job(),
        ));
    }
    let admission = workload.admission();
    if !digest.matches(&workload.spec, admission) {
        return Some(match admission {
            Some(_) if job.has_no_pods(workload) => Step::Delete(outdated(name)),
            None if job.is_stopped(workload) => Step::Rewrite,
            _ => REST,
        });
    }
    let may_shrink = facts.catalog.settings.gates.enabled(Gate::PartialAdmission);
    if admission.is_none() && may_shrink && digest.has_new_minimum(&workload.spec) {
        return Some(Step::Rewrite);
    }
    if let Some(admission) = admission.filter(|_| digest.is_suspended && !digest.is_stopping)
        && workload.is(ADMITTED)
        && !workload.is(EVICTED)
        && let Err(error @ (SteeringError::Conflict { .. } | SteeringError::MissingPodSet(_))) =
            digest.start((name, &workload.spec), admission, &workload.status.admission_checks, &facts.catalog.flavors)
    {
        return Some(Draft::new(facts).finish(FAILED_TO_START, &format!("The job cannot be started: {error}")));
    }
    let changes = follow_labels(facts, digest);
    let note = || Note::new("UpdatedWorkload", format!("Updated Workload {name} to match the job")).on_job();
    (!changes.is_empty()).then(|| Step::Patch(changes, Some(note())))
}

/// Carries over changes of the job's queue, priority class and admission gates.
fn follow_labels(Facts { catalog, workload, .. }: &Facts, job: &JobDigest) -> Vec<Value> {
    let (spec, is_reserved, mut changes) = (&workload.spec, workload.admission().is_some(), Vec::new());
    if let Some(queue) = job.queue.as_ref().filter(|queue| **queue != spec.queue && !is_reserved) {
        changes.push(set("/spec/queueName", queue));
    } else if job.queue.is_none() && !spec.queue.is_empty() && !is_reserved {
        changes.push(json!({"op": "remove", "path": "/spec/queueName"}));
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
        let pointer = format!("/metadata/annotations/{}", keys::ADMISSION_GATES.replace('/', "~1"));
        changes.extend((!workload.has_annotations).then(|| set("/metadata/annotations", json!({}))));
        changes.push(
            job.admission_gates.as_ref().map_or(json!({"op": "remove", "path": pointer}), |gates| set(&pointer, gates)),
        );
    }
    changes
}

/// Changes of the spec that do not come from a job.
fn follow_own_status(Facts { catalog, workload, class_has_changed, .. }: &Facts) -> Option<Step> {
    if workload.spec.active && workload.is(DEACTIVATION_TARGET) {
        return Some(Step::Patch(vec![set("/spec/active", false)], None));
    }
    let class = workload.spec.priority_class.as_ref().filter(|_| *class_has_changed)?;
    let value = catalog.workload_priorities.get(&class.name).filter(|value| **value != workload.spec.priority)?;
    Some(Step::Patch(vec![set("/spec/priority", value)], None))
}

fn reclaim(Facts { catalog, workload, .. }: &Facts, job: &JobDigest) -> Option<Step> {
    let (stored, reclaimable) = (&workload.status.reclaimable_pods, job.reclaimable_pods(&workload.spec));
    // Quota that was given back may be in use by another.
    let keeps = |old: &ReclaimablePod| reclaimable.iter().any(|new| new.name == old.name && new.count >= old.count);
    let is_allowed = workload.admission().is_none() || stored.iter().all(keeps);
    (catalog.settings.gates.enabled(Gate::ReclaimablePods) && is_allowed && reclaimable != *stored)
        .then_some(Step::Reclaim(reclaimable))
}
