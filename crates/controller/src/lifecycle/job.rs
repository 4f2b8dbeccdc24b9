//! The next step in a job's life. It follows from its Workload as stored, never from a decision still in memory.

use berth_api::catalog::{Catalog, Priority};
use berth_api::jobs::{AdmittedWorkload, JobDigest, StartStep, StopStep};
use jiff::Timestamp;
use serde_json::Value;

use super::conditions::{ADMITTED, EVICTED, FINISHED, evicted, finished};
use super::{Note, StoredWorkload, after};

pub(crate) struct Facts<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    pub(crate) job: &'a JobDigest,
    /// Whether the Configuration and the job's labels make it Berth's business.
    pub(crate) is_queued: bool,
    pub(crate) workload: Option<&'a StoredWorkload>,
    /// Whether the Workload is about to be evicted, so that starting the job would be in vain.
    pub(crate) is_doomed: bool,
    /// Whether another Workload asks for more quota already.
    pub(crate) has_successor: bool,
    /// Whether the prebuilt Workload that it names is there to be adopted.
    pub(crate) has_prebuilt: bool,
    /// Whether its Jobs still have what an earlier admission put there, and this one would not replace.
    pub(crate) has_steered_children: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Rest {
        until: Option<Timestamp>,
    },
    /// It cannot go on, for a reason that its user should hear.
    Stuck(Note),
    CreateWorkload(Priority),
    Patch(Vec<Value>, Option<Note>),
    PatchStatus(Vec<Value>),
    Delete(Note),
}

const REST: Step = Step::Rest { until: None };

pub(crate) fn next(facts: &Facts) -> Step {
    let (job, notes) = (facts.job, facts.job.child_annotations_patch());
    match facts.workload {
        _ if job.progress.outcome.is_some() => REST,
        _ if facts.is_queued && !notes.is_empty() => Step::Patch(notes, None),
        None if facts.is_queued => stop(facts, "It has not been admitted").unwrap_or_else(|| first_step(facts)),
        None => REST,
        Some(workload) if workload.is(FINISHED) => {
            stop(facts, "Its Workload has finished, and holds no quota").unwrap_or(REST)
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
    let has_taken_over = !job.is_suspended && workload.has_taken_over();
    if let Some(eviction) = workload.holds(EVICTED) {
        Some(&eviction.message)
    } else if workload.meta.is_deleting() {
        Some("Its Workload was deleted")
    } else if !(workload.is(ADMITTED) || has_taken_over) || workload.admission().is_none() {
        Some("It has not been admitted")
    } else {
        (!job.matches(&workload.spec, workload.admission())).then_some("It has changed since it was admitted")
    }
}

fn stop(facts: &Facts, why: &str) -> Option<Step> {
    let Some(stop) = facts.job.stop(facts.workload.map(|workload| &workload.spec)) else {
        let status = &facts.job.progress.suspend_status_patch;
        return (!status.is_empty()).then(|| Step::PatchStatus(status.clone()));
    };
    Some(match stop {
        StopStep::Suspend(patch) => Step::Patch(patch, Some(Note::new("Stopped", why).on_job())),
        StopStep::StartTime(patch) => Step::PatchStatus(patch),
        StopStep::Wait => REST,
        StopStep::Restore(patch) => Step::Patch(patch, None),
    })
}

pub(crate) fn cannot_be_queued(why: impl std::fmt::Display) -> Note {
    Note::new("FailedCreateWorkload", format!("The job cannot be queued. {why}")).on_job().warning()
}

pub(crate) fn cannot_be_started(why: impl std::fmt::Display) -> Note {
    Note::new(finished::FAILED_TO_START, format!("The job cannot be started: {why}")).on_job().warning()
}

pub(super) fn lacks_prebuilt(workload: &str) -> Note {
    cannot_be_queued(format_args!("Its prebuilt Workload {workload} does not exist or has another owner; create it"))
}

pub(crate) fn priority(job: &JobDigest, catalog: &Catalog) -> Result<Priority, Note> {
    catalog.priority(job.priority_class.as_deref(), job.pod_priority_class()).map_err(cannot_be_queued)
}

fn first_step(Facts { catalog, job, has_prebuilt, .. }: &Facts) -> Step {
    if let Some(name) = &job.prebuilt_workload {
        return if *has_prebuilt { REST } else { Step::Stuck(lacks_prebuilt(name)) };
    }
    match priority(job, catalog) {
        Err(missing) => Step::Stuck(missing),
        Ok(_) if job.progress.is_active => REST,
        Ok(priority) => Step::CreateWorkload(priority),
    }
}

fn steer_again(facts: &Facts, workload: &StoredWorkload) -> Option<Step> {
    Some(Step::Patch(facts.job.reinject_patch(&workload.grant(facts.catalog)?)?, None))
}

fn grow(Facts { catalog, job, has_successor, .. }: &Facts, workload: &StoredWorkload) -> Step {
    if *has_successor || !workload.is(ADMITTED) || !workload.is_outgrown_by(job, catalog) {
        return REST;
    }
    priority(job, catalog).map_or_else(Step::Stuck, Step::CreateWorkload)
}

fn start(facts: &Facts, workload: &StoredWorkload) -> Step {
    let job = facts.job;
    let is_leaving = facts.is_doomed || workload.is_deactivated() || job.has_changed_queue(&workload.spec);
    let Some(grant) = workload.grant(facts.catalog).filter(|_| !is_leaving) else { return REST };
    // Templates cannot change until an earlier run is cleared away. A job that its user suspended just goes on.
    if let Some(step) =
        (job.is_stopping || !job.has_injected_admission(&workload.spec)).then(|| stop(facts, "")).flatten()
    {
        return step;
    }
    match job.start(&grant) {
        Ok(_) if facts.has_steered_children => REST,
        Ok(StartStep::Inject(patch)) => Step::Patch(patch, None),
        Ok(StartStep::Resume(patch)) => Step::Patch(patch, Some(started(&grant))),
        Err(error) => Step::Stuck(cannot_be_started(error)),
    }
}

pub(crate) fn started(AdmittedWorkload { workload, admission, .. }: &AdmittedWorkload) -> Note {
    let message = format!("Its Workload {workload} was admitted by ClusterQueue {}", admission.cluster_queue);
    Note::new("Started", message).on_job()
}

/// Retention: a job that Berth deactivated is deleted after a while, and its Workload with it.
fn retire(facts: &Facts, workload: &StoredWorkload) -> Step {
    let eviction = workload.holds(EVICTED).filter(|eviction| eviction.reason.starts_with(evicted::DEACTIVATED_DUE_TO));
    let retention = facts.catalog.settings.retention.after_deactivated.filter(|_| !workload.spec.active);
    match eviction.zip(retention).map(|(eviction, retention)| after(eviction.last_transition_time.0, retention)) {
        Some(end) if end <= facts.now => Step::Delete(
            Note::new("Deleted", "Deleted, since it was deactivated longer ago than such jobs are kept").on_job(),
        ),
        until => Step::Rest { until },
    }
}
