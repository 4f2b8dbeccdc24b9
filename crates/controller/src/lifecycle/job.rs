//! The next action for a job. It depends on the stored Workload, never on a decision that is only in memory.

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
    /// Whether Berth manages the job, going by the Configuration and the job's labels.
    pub(crate) is_queued: bool,
    pub(crate) workload: Option<&'a StoredWorkload>,
    /// Whether the Workload is about to be preempted, in which case the job is not started.
    pub(crate) is_pending_victim: bool,
    /// Until when the job may go on running although it is evicted.
    pub(crate) notice_until: Option<Timestamp>,
    /// For an elastic job, whether a newer slice already asks for more quota.
    pub(crate) has_successor: bool,
    /// Whether the prebuilt Workload that the job names exists and can be adopted.
    pub(crate) prebuilt_exists: bool,
    /// Whether the job's child Jobs still carry pod set updates of an earlier admission that the current one would not
    /// overwrite.
    pub(crate) has_unrestored_children: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum JobAction {
    Idle {
        until: Option<Timestamp>,
    },
    /// Nothing can be done until the user acts. The Event says why.
    Blocked(Event),
    CreateWorkload(Priority),
    Patch(Vec<PatchOperation>, Option<Event>),
    PatchStatus(Vec<PatchOperation>),
    Delete(Event),
}

const IDLE: JobAction = JobAction::Idle { until: None };

pub(crate) fn next_action(observed: &ObservedJob) -> JobAction {
    let (job, annotations) = (observed.job, observed.job.child_annotations_patch());
    match observed.workload {
        _ if job.progress.outcome.is_some() => IDLE,
        _ if observed.is_queued && !annotations.is_empty() => JobAction::Patch(annotations, None),
        None if observed.is_queued => {
            stop(observed, "It has not been admitted").unwrap_or_else(|| create_workload(observed))
        }
        None => IDLE,
        Some(workload) if workload.is(FINISHED) => {
            stop(observed, "Its Workload has finished, and holds no quota").unwrap_or(IDLE)
        }
        Some(_) if observed.notice_until.is_some() && !job.is_suspended => {
            JobAction::Idle { until: observed.notice_until }
        }
        Some(workload) => match reason_to_stop(job, workload) {
            Some(why) => stop(observed, why).unwrap_or_else(|| apply_retention(observed, workload)),
            None if job.is_suspended => start(observed, workload),
            None => reinject(observed, workload).unwrap_or_else(|| grow(observed, workload)),
        },
    }
}

/// Why the job may not run, or None if it may.
fn reason_to_stop<'a>(job: &JobDigest, workload: &'a StoredWorkload) -> Option<&'a str> {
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

/// The next step in stopping the job, or None if it is suspended and restored.
fn stop(observed: &ObservedJob, why: &str) -> Option<JobAction> {
    let Some(stop) = observed.job.stop(observed.workload.map(|workload| &workload.spec)) else {
        let status = &observed.job.progress.suspend_status_patch;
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

pub(super) fn missing_prebuilt(workload: &str) -> Event {
    cannot_be_queued(format_args!("Its prebuilt Workload {workload} does not exist or has another owner; create it"))
}

pub(crate) fn priority(job: &JobDigest, catalog: &Catalog) -> Result<Priority, Event> {
    job.priority(catalog).map_err(cannot_be_queued)
}

fn create_workload(ObservedJob { catalog, job, prebuilt_exists, .. }: &ObservedJob) -> JobAction {
    if let Some(name) = &job.prebuilt_workload {
        return if *prebuilt_exists { IDLE } else { JobAction::Blocked(missing_prebuilt(name)) };
    }
    match priority(job, catalog) {
        Err(missing) => JobAction::Blocked(missing),
        Ok(_) if job.progress.is_active => IDLE,
        Ok(priority) => JobAction::CreateWorkload(priority),
    }
}

/// Puts the admission's node selectors and other pod set updates back, if an edit of the running job removed them.
fn reinject(observed: &ObservedJob, workload: &StoredWorkload) -> Option<JobAction> {
    let admitted = workload.grant(observed.catalog).filter(|_| workload.cluster().is_none())?;
    Some(JobAction::Patch(observed.job.reinject_patch(&admitted)?, None))
}

/// Creates the next slice for an elastic job that has scaled up.
fn grow(ObservedJob { catalog, job, has_successor, .. }: &ObservedJob, workload: &StoredWorkload) -> JobAction {
    if *has_successor
        || workload.spec.is_from_manager
        || !workload.is(ADMITTED)
        || !workload.is_outgrown_by(job, catalog)
    {
        return IDLE;
    }
    priority(job, catalog).map_or_else(JobAction::Blocked, JobAction::CreateWorkload)
}

fn start(observed: &ObservedJob, workload: &StoredWorkload) -> JobAction {
    let job = observed.job;
    let is_about_to_lose_quota =
        observed.is_pending_victim || workload.is_deactivated() || job.has_changed_queue(&workload.spec);
    let Some(admitted) = workload.grant(observed.catalog).filter(|_| !is_about_to_lose_quota) else { return IDLE };
    // Pod templates cannot change until the earlier run has been stopped and restored. A job that its user suspended is
    // simply resumed.
    if (job.is_stopping || !job.has_injected_admission(&workload.spec))
        && let Some(action) = stop(observed, "")
    {
        return action;
    }
    // The worker injects its own admission.
    if workload.cluster().is_some() {
        return JobAction::Patch(job.suspend_patch(false), Some(started(&admitted)));
    }
    match job.start(&admitted) {
        Ok(_) if observed.has_unrestored_children => IDLE,
        Ok(StartStep::Inject(patch)) => JobAction::Patch(patch, None),
        Ok(StartStep::Resume(patch)) => JobAction::Patch(patch, Some(started(&admitted))),
        Err(error) => JobAction::Blocked(cannot_be_started(error)),
    }
}

pub(crate) fn started(AdmittedWorkload { workload, admission, .. }: &AdmittedWorkload) -> Event {
    let message = format!("Its Workload {workload} was admitted by ClusterQueue {}", admission.cluster_queue);
    Event::new("Started", message).on_job()
}

/// Deletes a job that Berth deactivated, once the retention period has passed. Its Workload is garbage-collected.
fn apply_retention(observed: &ObservedJob, workload: &StoredWorkload) -> JobAction {
    let eviction = workload
        .true_condition(EVICTED)
        .filter(|eviction| eviction.reason.starts_with(EvictionReason::DEACTIVATED_DUE_TO));
    let retention = observed.catalog.settings.retention.after_deactivated.filter(|_| !workload.spec.active);
    match eviction.zip(retention).map(|(eviction, retention)| after(eviction.last_transition_time.0, retention)) {
        Some(end) if end <= observed.now => JobAction::Delete(
            Event::new("Deleted", "Deleted, since the retention period for deactivated jobs has passed").on_job(),
        ),
        until => JobAction::Idle { until },
    }
}
