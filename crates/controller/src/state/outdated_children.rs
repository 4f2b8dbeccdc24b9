//! Deletes a child that its operator can no longer update, so that the operator makes it anew.

use std::time::Duration;

use super::ancestry::{Ancestor, PATIENCE};
use super::exchange::Move;
use super::jobs::JobRecord;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::conditions::{ADMITTED, EVICTED, EvictionReason};
use crate::lifecycle::{Event, TERMINATION_SLACK};
use crate::request::Request;
use crate::source::Source;

#[derive(Clone, Copy)]
pub(super) enum Outdated {
    MpiLauncher,
    TrainersJobSet,
    /// KubeRay would never resume it, and does not finish an upgrade while it exists without a head.
    SuspendedRayCluster,
}

impl Outdated {
    /// How long its operator gets to see to the child.
    pub(super) fn patience(self) -> Duration {
        match self {
            Self::MpiLauncher => Duration::ZERO,
            Self::TrainersJobSet => TERMINATION_SLACK,
            Self::SuspendedRayCluster => PATIENCE,
        }
    }
}

impl State {
    pub(super) fn how_outdated(&self, job: &JobRecord, ancestor: &Ancestor) -> Option<Outdated> {
        if self.is_outdated_launcher(job, ancestor) {
            Some(Outdated::MpiLauncher)
        } else if self.is_left_suspended(job, ancestor) {
            Some(Outdated::TrainersJobSet)
        } else {
            (job.digest.is_suspended && self.is_being_replaced(job)).then_some(Outdated::SuspendedRayCluster)
        }
    }

    pub(super) fn replace_child(&mut self, id: Id, outdated: Outdated, ancestor: &Ancestor) -> Move {
        let Some(child) = self.jobs.get(&id) else { return Move::Rest(None) };
        let owner = &ancestor.name;
        let why = match outdated {
            Outdated::MpiLauncher => {
                format!("it asks for more than MPIJob {owner} does now. The operator makes it anew")
            }
            Outdated::SuspendedRayCluster => {
                format!("{owner} was stopped during an upgrade, and resumes with its new cluster")
            }
            Outdated::TrainersJobSet if child.digest.progress.owns_volume_claims => {
                let message = format!(
                    "Trainer has not resumed JobSet {0}, which cannot follow an edit of its TrainJob or runtime. Undo \
                     the edit, or save what its volumes hold and delete it with them: kubectl delete jobset {0} -n {1}",
                    child.meta.name, child.meta.namespace
                );
                let told = self.job_by_uid.get(&ancestor.uid).copied().unwrap_or(id);
                return self.complain(told, Event::new("FailedToResume", message).warning());
            }
            Outdated::TrainersJobSet => {
                format!(
                    "Trainer has not resumed it. It cannot follow an edit of TrainJob {owner}, so Trainer makes it anew"
                )
            }
        };
        let event = child.event(Event::new("Deleted", format!("Deleted, since {why}")));
        let request = Request::delete(Source::of_job(child.digest.kind), &child.meta);
        Move::send(request, &child.meta.resource_version, vec![event])
    }

    /// The MPI operator makes the launcher Job while the MPIJob waits, and passes no later change of its containers on. A
    /// launcher that is too large would have its MPIJob evicted after each start. It is replaced once for each eviction.
    fn is_outdated_launcher(&self, job: &JobRecord, ancestor: &Ancestor) -> bool {
        job.meta.controller().is_some_and(|owner| owner.kind == "MPIJob" && owner.uid == ancestor.uid)
            && job.digest.progress.outcome.is_none()
            && self.workloads_of(&ancestor.uid).any(|(_, record)| {
                let eviction = record
                    .stored
                    .true_condition(EVICTED)
                    .filter(|eviction| eviction.reason == EvictionReason::PodsExceedQuota);
                eviction.is_some_and(|eviction| job.meta.created_at() < eviction.last_transition_time.0)
                    && job.digest.exceeds_its_pod_set(&record.stored.spec)
            })
    }

    /// Whether it is a JobSet from before the admission that is still suspended although its TrainJob is started. Trainer
    /// makes it while the TrainJob waits. After an edit of the TrainJob or its runtime, each update of it is refused.
    fn is_left_suspended(&self, job: &JobRecord, ancestor: &Ancestor) -> bool {
        let parent = job.meta.controller().and_then(|owner| self.job_with(&owner.uid));
        let predates_admission = |(_, record): (Id, &WorkloadRecord)| {
            let admitted = record.stored.true_condition(ADMITTED).filter(|_| record.stored.may_run());
            admitted.is_some_and(|admitted| job.meta.created_at() < admitted.last_transition_time.0)
        };
        job.digest.is_suspended
            && job.digest.progress.outcome.is_none()
            && parent.is_some_and(|parent| parent.digest.kind.kind == "TrainJob" && !parent.digest.is_suspended)
            && self.workloads_of(&ancestor.uid).any(predates_admission)
    }

    /// Whether it is the old cluster of a RayService that is being upgraded.
    fn is_being_replaced(&self, job: &JobRecord) -> bool {
        let parent = job.meta.controller().and_then(|owner| self.job_with(&owner.uid));
        let parent = parent.filter(|parent| parent.digest.kind.children() == Some(job.digest.kind));
        parent
            .and_then(|parent| parent.digest.progress.newest_child.as_deref())
            .is_some_and(|newest| *newest != *job.meta.name)
    }
}
