//! The next step in a job's life. It follows from its Workload as stored, never from a decision still in memory.

use berth_model::catalog::{Catalog, Priority};
use berth_model::jobs::{AdmittedWorkload, JobDigest, StartStep, StopStep};
use jiff::Timestamp;
use json_patch::PatchOperation;

use super::conditions::{ADMITTED, EVICTED, EvictionReason, FINISHED, finished};
use super::{Event, StoredWorkload, after};

pub(crate) struct ObservedJob<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    pub(crate) job: &'a JobDigest,
    /// Whether the Configuration and the job's labels make it Berth's business.
    pub(crate) is_queued: bool,
    pub(crate) workload: Option<&'a StoredWorkload>,
    /// Whether the Workload is about to be evicted, so that starting the job would be in vain.
    pub(crate) is_pending_victim: bool,
    /// Whether another Workload asks for more quota already.
    pub(crate) has_successor: bool,
    /// Whether the prebuilt Workload that it names is there to be adopted.
    pub(crate) prebuilt_exists: bool,
    /// Whether its Jobs still have what an earlier admission put there, and this one would not replace.
    pub(crate) has_unrestored_children: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum JobAction {
    Idle {
        until: Option<Timestamp>,
    },
    /// It cannot go on, for a reason that its user should hear.
    Blocked(Event),
    CreateWorkload(Priority),
    Patch(Vec<PatchOperation>, Option<Event>),
    PatchStatus(Vec<PatchOperation>),
    Delete(Event),
}

const IDLE: JobAction = JobAction::Idle { until: None };

pub(crate) fn next_action(facts: &ObservedJob) -> JobAction {
    let (job, annotations) = (facts.job, facts.job.child_annotations_patch());
    match facts.workload {
        _ if job.progress.outcome.is_some() => IDLE,
        _ if facts.is_queued && !annotations.is_empty() => JobAction::Patch(annotations, None),
        None if facts.is_queued => stop(facts, "It has not been admitted").unwrap_or_else(|| first_step(facts)),
        None => IDLE,
        Some(workload) if workload.is(FINISHED) => {
            stop(facts, "Its Workload has finished, and holds no quota").unwrap_or(IDLE)
        }
        Some(workload) => match objection(job, workload) {
            Some(why) => stop(facts, why).unwrap_or_else(|| retire(facts, workload)),
            None if job.is_suspended => start(facts, workload),
            None => steer_again(facts, workload).unwrap_or_else(|| grow(facts, workload)),
        },
    }
}

/// Why the job may not run.
fn objection<'a>(job: &JobDigest, workload: &'a StoredWorkload) -> Option<&'a str> {
    let has_replaced_slice = !job.is_suspended && workload.has_replaced_slice();
    if let Some(eviction) = workload.true_condition(EVICTED) {
        Some(&eviction.message)
    } else if workload.meta.is_deleting() {
        Some("Its Workload was deleted")
    } else if !(workload.is(ADMITTED) || has_replaced_slice) || workload.admission().is_none() {
        Some("It has not been admitted")
    } else {
        (!job.matches(&workload.spec, workload.admission())).then_some("It has changed since it was admitted")
    }
}

fn stop(facts: &ObservedJob, why: &str) -> Option<JobAction> {
    let Some(stop) = facts.job.stop(facts.workload.map(|workload| &workload.spec)) else {
        let status = &facts.job.progress.suspend_status_patch;
        return (!status.is_empty()).then(|| JobAction::PatchStatus(status.clone()));
    };
    Some(match stop {
        StopStep::Suspend(patch) => JobAction::Patch(patch, Some(Event::new("Stopped", why).on_job())),
        StopStep::StartTime(patch) => JobAction::PatchStatus(patch),
        StopStep::Wait => IDLE,
        StopStep::Restore(patch) => JobAction::Patch(patch, None),
    })
}

pub(crate) fn cannot_be_queued(why: impl std::fmt::Display) -> Event {
    Event::new("FailedCreateWorkload", format!("The job cannot be queued. {why}")).on_job().warning()
}

pub(crate) fn cannot_be_started(why: impl std::fmt::Display) -> Event {
    Event::new(finished::FAILED_TO_START, format!("The job cannot be started: {why}")).on_job().warning()
}

pub(super) fn lacks_prebuilt(workload: &str) -> Event {
    cannot_be_queued(format_args!("Its prebuilt Workload {workload} does not exist or has another owner; create it"))
}

pub(crate) fn priority(job: &JobDigest, catalog: &Catalog) -> Result<Priority, Event> {
    catalog.priority(job.priority_class.as_deref(), job.pod_priority_class()).map_err(cannot_be_queued)
}

fn first_step(ObservedJob { catalog, job, prebuilt_exists, .. }: &ObservedJob) -> JobAction {
    if let Some(name) = &job.prebuilt_workload {
        return if *prebuilt_exists { IDLE } else { JobAction::Blocked(lacks_prebuilt(name)) };
    }
    match priority(job, catalog) {
        Err(missing) => JobAction::Blocked(missing),
        Ok(_) if job.progress.is_active => IDLE,
        Ok(priority) => JobAction::CreateWorkload(priority),
    }
}

fn steer_again(facts: &ObservedJob, workload: &StoredWorkload) -> Option<JobAction> {
    Some(JobAction::Patch(facts.job.reinject_patch(&workload.grant(facts.catalog)?)?, None))
}

fn grow(ObservedJob { catalog, job, has_successor, .. }: &ObservedJob, workload: &StoredWorkload) -> JobAction {
    if *has_successor || !workload.is(ADMITTED) || !workload.is_outgrown_by(job, catalog) {
        return IDLE;
    }
    priority(job, catalog).map_or_else(JobAction::Blocked, JobAction::CreateWorkload)
}

fn start(facts: &ObservedJob, workload: &StoredWorkload) -> JobAction {
    let job = facts.job;
    let is_leaving = facts.is_pending_victim || workload.is_deactivated() || job.has_changed_queue(&workload.spec);
    let Some(grant) = workload.grant(facts.catalog).filter(|_| !is_leaving) else { return IDLE };
    // Templates cannot change until an earlier run is cleared away. A job that its user suspended just goes on.
    if let Some(step) =
        (job.is_stopping || !job.has_injected_admission(&workload.spec)).then(|| stop(facts, "")).flatten()
    {
        return step;
    }
    match job.start(&grant) {
        Ok(_) if facts.has_unrestored_children => IDLE,
        Ok(StartStep::Inject(patch)) => JobAction::Patch(patch, None),
        Ok(StartStep::Resume(patch)) => JobAction::Patch(patch, Some(started(&grant))),
        Err(error) => JobAction::Blocked(cannot_be_started(error)),
    }
}

pub(crate) fn started(AdmittedWorkload { workload, admission, .. }: &AdmittedWorkload) -> Event {
    let message = format!("Its Workload {workload} was admitted by ClusterQueue {}", admission.cluster_queue);
    Event::new("Started", message).on_job()
}

/// Retention: a job that Berth deactivated is deleted after a while, and its Workload with it.
fn retire(facts: &ObservedJob, workload: &StoredWorkload) -> JobAction {
    let eviction = workload
        .true_condition(EVICTED)
        .filter(|eviction| eviction.reason.starts_with(EvictionReason::DEACTIVATED_DUE_TO));
    let retention = facts.catalog.settings.retention.after_deactivated.filter(|_| !workload.spec.active);
    match eviction.zip(retention).map(|(eviction, retention)| after(eviction.last_transition_time.0, retention)) {
        Some(end) if end <= facts.now => JobAction::Delete(
            Event::new("Deleted", "Deleted, since it was deactivated longer ago than such jobs are kept").on_job(),
        ),
        until => JobAction::Idle { until },
    }
}
