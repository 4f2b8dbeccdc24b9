//! Turns a job's next step into a request.

use berth_api::resources::{Resource, Workload};
use berth_model::catalog::Priority;
use berth_model::jobs::{Predecessor, SuspendMode, workload_for};
use berth_report::pod_diagnosis::FAILED_UPDATE;

use super::ancestry::Ancestry;
use super::events::{CREATED_WORKLOAD, NOT_QUEUED};
use super::exchange::Move;
use super::jobs::JobRecord;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::job::{self, JobAction, ObservedJob, cannot_be_queued};
use crate::lifecycle::{Event, StoredWorkload};
use crate::request::{Outcome, Request, Verb};
use crate::source::Source;

/// The request that creates the Workload, and what its job is told.
pub(super) fn creation(namespace: &str, workload: &Workload) -> (Request, Event) {
    let note = Event::new(CREATED_WORKLOAD, format!("Held until its Workload {} is admitted", workload.name()));
    (Request::new(Verb::Create, Source::Workload.collection(namespace), workload), note)
}

impl State {
    pub(super) fn examine_job(&mut self, id: Id) -> Move {
        let Some(job) = self.jobs.get(&id).filter(|job| self.can_read(job.digest.kind)) else {
            return Move::Rest(None);
        };
        match job.digest.kind.suspend_mode {
            SuspendMode::SchedulingGate => self.examine_member(id),
            _ if job.meta.is_deleting() => Move::Rest(None),
            SuspendMode::Field(_) => self.examine_suspendable(id),
            SuspendMode::GatePodGroups | SuspendMode::GateEachPod => self.examine_set(id),
        }
    }

    fn examine_suspendable(&mut self, id: Id) -> Move {
        let Some(job) = self.jobs.get(&id) else { return Move::Rest(None) };
        let (source, meta, is_queued) = (Source::of_job(job.digest.kind), &job.meta, self.is_queued(job));
        let workload = self.workload_of(job).and_then(|workload| self.workloads.get(&workload));
        let is_managed =
            self.catalog.namespace_policy(&meta.namespace).is_some_and(|namespace_policy| namespace_policy.is_managed);
        if let Some(why) =
            self.pod_charges.reason_to_stop(id).filter(|_| workload.is_none() && !job.digest.is_suspended)
        {
            return job.suspend(why);
        }
        if self.runs_from_before(job) {
            let why =
                "It runs without quota, since it was started before its kind or its namespace came under the queue";
            return self.complain(id, Event::new(NOT_QUEUED, why).warning());
        }
        match self.ancestry(job) {
            Ancestry::Queued(ancestor) if workload.is_none() && is_managed => {
                return self.clear_child(job, &ancestor.uid).unwrap_or_else(|| self.govern(id, &ancestor));
            }
            Ancestry::Untraced
                if is_queued.is_none() && workload.is_none() && job.digest.progress.outcome.is_none() =>
            {
                return Move::send(job.trace_request(), &meta.resource_version, Vec::new());
            }
            _ => {}
        }
        let step = job::next_action(&ObservedJob {
            now: self.now,
            catalog: &self.catalog,
            job: &job.digest,
            is_queued: is_queued == Some(true),
            workload: workload.map(|record| &record.stored),
            is_pending_victim: workload.is_some_and(|record| record.preemption.is_some()),
            has_successor: workload.is_some_and(|record| self.successors(&record.stored).next().is_some()),
            prebuilt_exists: self.prebuilt_for(job).is_some(),
            has_unrestored_children: self.has_unrestored_children(job),
        });
        let (request, note) = match step {
            // An unanswered write may still start the job. A write that moves its resourceVersion rules that out.
            JobAction::Idle { .. }
                if self.exchanges.is_in_doubt(id)
                    && job.digest.is_suspended
                    && job.digest.progress.outcome.is_none() =>
            {
                (Request::patch(source, meta, vec![job.digest.mark_as_stopping()]), None)
            }
            JobAction::Idle { until } => return Move::Rest(until),
            JobAction::Blocked(note) => return self.complain(id, note),
            JobAction::CreateWorkload(priority) => {
                return self.create_workload((id, 0), priority, workload.map(|record| record.stored.clone()).as_ref());
            }
            JobAction::Patch(operations, note) => (Request::patch(source, meta, operations), note),
            JobAction::PatchStatus(operations) => (Request::patch(source, meta, operations).on_status(), None),
            JobAction::Delete(note) => (Request::delete(source, meta), Some(note)),
        };
        Move::send(request, &meta.resource_version, note.into_iter().map(|note| job.event(note)).collect())
    }

    /// Whether it names a queue, and yet runs unqueued.
    fn runs_from_before(&self, job: &JobRecord) -> bool {
        job.digest.queue.is_some()
            && job.digest.kind.is_enabled(&self.catalog.settings)
            && !job.digest.is_exempt
            && job.digest.progress.outcome.is_none()
            && self.is_bystander(job)
            && self
                .catalog
                .namespace_policy(&job.meta.namespace)
                .is_some_and(|namespace_policy| namespace_policy.is_managed)
            && self.ancestry(job) == Ancestry::Free
    }

    /// For a job, or one group of a set. `outgrown` is the Workload of an elastic job that has grown.
    pub(super) fn create_workload(
        &mut self,
        (id, group): (Id, u32),
        priority: Priority,
        outgrown: Option<&StoredWorkload>,
    ) -> Move {
        let Some(job) = self.jobs.get(&id) else { return Move::Rest(None) };
        let mut workload = match self.workload_from(job, group, priority) {
            None => return Move::send(job.read_request(), &job.meta.resource_version, Vec::new()),
            Some(Err(note)) => return self.complain(id, note),
            Some(Ok(workload)) => workload,
        };
        let namespace = &job.meta.namespace;
        let before = outgrown.and_then(|stored| {
            Some(Predecessor {
                name: &stored.meta.name,
                first_slice: &stored.slice.as_ref()?.first,
                spec: &stored.spec,
            })
        });
        let is_taken = |name: &str| self.directory.find(Source::Workload, &(namespace.clone(), name.into())).is_some();
        job.digest.slice(&mut workload, before, is_taken);
        let (request, note) = creation(namespace, &workload);
        Move::send(request, &job.meta.resource_version, vec![job.event(note)])
    }

    /// None if the job must be read first.
    pub(super) fn workload_from(
        &self,
        job: &JobRecord,
        group: u32,
        priority: Priority,
    ) -> Option<Result<Workload, Event>> {
        let source = job.source()?;
        let made =
            || workload_for(job.digest.kind, (&source, group), priority, &self.catalog).map_err(cannot_be_queued);
        Some(job.digest.fault.as_ref().map_or_else(made, |problems| Err(cannot_be_queued(problems))))
    }

    pub(super) fn job_answered(&mut self, id: Id, verb: Verb, outcome: Outcome) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let uid = job.meta.uid.clone();
        match (verb, outcome) {
            (Verb::Get, Outcome::Done(job)) => {
                let is_current = self.keep_source(*job);
                if is_current {
                    self.resume(id);
                }
            }
            (Verb::GetQueuedAncestor, found @ (Outcome::Done(_) | Outcome::NotFound)) => {
                job.note_ancestry(Ancestry::of(if let Outcome::Done(ancestor) = &found {
                    Some(&ancestor.meta)
                } else {
                    None
                }));
                self.follow_relatives(id);
                self.shed_source(id);
                self.resume(id);
            }
            (Verb::GetQueuedAncestor, Outcome::Refused(why)) => {
                self.complain(
                    id,
                    cannot_be_queued(format_args!("Berth cannot tell whether its owner is queued: {why}")),
                );
            }
            (Verb::Create, Outcome::Refused(why)) => drop(self.complain(id, cannot_be_queued(why))),
            (_, Outcome::Refused(why)) => {
                self.complain(id, Event::new(FAILED_UPDATE, format!("The job cannot be updated: {why}")).warning());
            }
            _ => {}
        }
        if !self.exchanges.is_unsettled(id) {
            self.job_changed(&uid, Lane::Urgent);
            self.member_changed(id);
        }
    }
}
