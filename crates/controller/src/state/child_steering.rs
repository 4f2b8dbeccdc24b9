//! A JobSet resumes only once its Jobs have nothing left of an earlier admission that would misdirect their pods.

use berth_model::jobs::{AdmittedWorkload, StopStep};

use super::ancestry::Ancestry;
use super::exchange::Move;
use super::jobs::JobRecord;
use super::lanes::Lane;
use super::{Id, State};
use crate::request::Request;
use crate::source::Source;

impl State {
    /// For a job that runs as a JobSet and is about to start.
    fn next_grant<'a>(&'a self, job: &JobRecord) -> Option<AdmittedWorkload<'a>> {
        if !job.digest.kind.runs_as_job_set() || !job.digest.is_suspended {
            return None;
        }
        let stored = &self.workloads.get(&self.workload_of(job)?)?.stored;
        stored.grant(&self.catalog).filter(|_| stored.may_run())
    }

    /// Whether one of its Jobs has yet to be cleared.
    pub(super) fn has_unrestored_children(&self, job: &JobRecord) -> bool {
        self.next_grant(job).is_some_and(|grant| {
            // They are cleared from the first on, so a search from the last ends at once.
            self.child_jobs(job).rev().any(|child| job.digest.clear_child_job(&child.digest, &grant).is_some())
        })
    }

    /// The next write that clears a Job of a JobSet, if one is due.
    pub(super) fn clear_child(&self, child: &JobRecord, ancestor: &str) -> Option<Move> {
        let job = self.job_with(ancestor).filter(|_| child.is_child_job())?;
        let patch = |operations| Request::patch(Source::of_job(child.digest.kind), &child.meta, operations);
        let request = match job.digest.clear_child_job(&child.digest, &self.next_grant(job)?)? {
            StopStep::Wait | StopStep::Suspend(_) => return None,
            StopStep::StartTime(operations) => patch(operations).on_status(),
            StopStep::Restore(operations) => patch(operations),
        };
        Some(Move::send(request, &child.meta.resource_version, Vec::new()))
    }

    /// The job has changed or is going, and its ancestor may have been waiting for that.
    pub(super) fn wake_starting_ancestor(&mut self, id: Id) {
        let child = self.jobs.get(&id).filter(|child| child.digest.kind.kind == "Job");
        let Some(Ancestry::Queued(ancestor)) = child.map(|child| self.ancestry(child)) else { return };
        let is_starting = self.job_with(&ancestor.uid).is_some_and(|job| self.next_grant(job).is_some());
        if let Some(&ancestor) = self.job_by_uid.get(&ancestor.uid).filter(|_| is_starting) {
            self.lanes.push(Lane::Urgent, ancestor, self.now);
        }
    }
}
