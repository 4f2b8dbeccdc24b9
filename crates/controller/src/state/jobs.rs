//! Jobs: what is remembered of them, and the requests for their next steps.

use std::sync::Arc;

use berth_api::catalog::Priority;
use berth_api::jobs::{JOB_KINDS, JobDigest, workload_for};
use berth_api::resources::Resource;
use serde_json::Value;
use serde_json::value::RawValue;

use super::events::{CREATED_WORKLOAD, Event};
use super::exchange::Move;
use super::lanes::Lane;
use super::{Id, State};
use crate::lean::lean;
use crate::lifecycle::Note;
use crate::lifecycle::job::{self, Facts, Step, cannot_be_queued};
use crate::object::{Meta, Object, Source};
use crate::request::{Outcome, Request, Verb};

pub(super) struct JobRecord {
    pub(super) meta: Meta,
    pub(super) digest: JobDigest,
    /// The whole job, kept only while a Workload may have to be made from it.
    json: Option<Box<RawValue>>,
    /// What its user was last told is wrong, so as not to say it again.
    complaint: Option<Note>,
}

impl JobRecord {
    pub(super) fn source(&self) -> Option<Value> {
        self.json.as_deref().map(lean)
    }

    pub(super) fn has_complaint(&self) -> bool {
        self.complaint.is_some()
    }

    pub(super) fn read_request(&self) -> Request {
        Request::get(Source::of_job(self.digest.kind), &self.meta.namespace, &self.meta.name)
    }

    pub(super) fn event(&self, note: Note) -> Event {
        Event::new((self.digest.kind.api_version(), self.digest.kind.kind), &self.meta, note)
    }
}

impl State {
    pub(super) fn observe_job(&mut self, id: Id, kind: usize, Object { meta, json }: Object) {
        let digest = JobDigest::read(JOB_KINDS[kind], &lean(&json));
        let (uid, complaint) = (meta.uid.clone(), self.jobs.remove(&id).and_then(|old| old.complaint));
        self.jobs.insert(id, Box::new(JobRecord { meta, digest, json: Some(json), complaint }));
        self.job_by_uid.insert(uid.clone(), id);
        self.shed_source(id);
        self.lanes.push(Lane::Urgent, id, self.now);
        self.job_changed(&uid, Lane::Urgent);
    }

    pub(super) fn forget_job(&mut self, id: Id) {
        let Some(job) = self.jobs.remove(&id) else { return };
        self.job_by_uid.remove(&job.meta.uid);
        for workload in self.workloads_by_owner.get(&job.meta.uid).into_iter().flatten() {
            self.workloads.entry(*workload).and_modify(|record| record.owner_is_gone = true);
        }
        self.job_changed(&job.meta.uid, Lane::Urgent);
    }

    pub(super) fn job_changed(&mut self, uid: &Arc<str>, lane: Lane) {
        for &workload in self.workloads_by_owner.get(uid).into_iter().flatten() {
            self.exchanges.read_is_overtaken(workload);
            self.lanes.push(lane, workload, self.now);
        }
    }

    pub(super) fn workload_of_job_changed(&mut self, uid: &Arc<str>) {
        let Some(&id) = self.job_by_uid.get(uid) else { return };
        self.exchanges.child_appeared(id);
        self.shed_source(id);
        self.lanes.push(Lane::Urgent, id, self.now);
    }

    fn shed_source(&mut self, id: Id) {
        let Some(job) = self.jobs.get(&id).filter(|job| job.json.is_some()) else { return };
        let workload = self.workload_of(job).and_then(|workload| self.workloads.get(&workload));
        let is_needless = job.digest.progress.outcome.is_some()
            || match workload {
                Some(record) => job.digest.matches(&record.stored.spec, record.stored.admission()),
                None => job.digest.queue.is_none() && !self.catalog.settings.manage_jobs_without_queue_name,
            };
        self.jobs.entry(id).and_modify(|job| drop(job.json.take_if(|_| is_needless)));
    }

    /// Keeps a job that was read directly, if it is the version that the watch has shown.
    pub(super) fn keep_source(&mut self, Object { meta, json }: Object) -> bool {
        let job = self.job_by_uid.get(&meta.uid).and_then(|id| self.jobs.get_mut(id));
        job.filter(|job| job.meta.resource_version == meta.resource_version).map(|job| job.json = Some(json)).is_some()
    }

    /// None while its namespace is unknown.
    fn is_queued(&self, job: &JobRecord) -> Option<bool> {
        Some(self.catalog.tenancy(&job.meta.namespace)?.queues(job.digest.queue.is_some(), &self.catalog.settings))
    }

    /// The Workload that stands for the job. One that holds quota does so to the end, even if the job leaves the queue.
    pub(super) fn workload_of(&self, job: &JobRecord) -> Option<Id> {
        let owned = self
            .workloads_by_owner
            .get(&job.meta.uid)?
            .iter()
            .filter_map(|id| Some((*id, &self.workloads.get(id)?.stored)));
        let (id, stored) =
            owned.filter(|(_, stored)| stored.meta.namespace == job.meta.namespace).min_by_key(|(id, stored)| {
                (!job.digest.matches(&stored.spec, stored.admission()), stored.admission().is_none(), *id)
            })?;
        (stored.admission().is_some() || self.is_queued(job) != Some(false)).then_some(id)
    }

    pub(super) fn examine_job(&mut self, id: Id) -> Move {
        let Some(job) = self.jobs.get(&id).filter(|job| !job.meta.is_deleting()) else { return Move::Rest(None) };
        let workload = self.workload_of(job).and_then(|workload| self.workloads.get(&workload));
        let step = job::next(&Facts {
            now: self.now,
            catalog: &self.catalog,
            job: &job.digest,
            is_queued: self.is_queued(job) == Some(true),
            workload: workload.map(|record| &record.stored),
            is_doomed: workload.is_some_and(|record| record.preemption.is_some()),
        });
        let (source, meta) = (Source::of_job(job.digest.kind), &job.meta);
        let (request, note) = match step {
            // An unanswered write may still start the job. A write that moves its resourceVersion rules that out.
            Step::Rest { .. }
                if self.exchanges.is_in_doubt(id)
                    && job.digest.is_suspended
                    && job.digest.progress.outcome.is_none() =>
            {
                (Request::patch(source, meta, vec![job.digest.mark_as_stopping()]), None)
            }
            Step::Rest { until } => return Move::Rest(until),
            Step::Stuck(note) => return self.complain(id, note),
            Step::CreateWorkload(priority) => match self.creation(job, priority) {
                Ok(creation) => creation,
                Err(note) => return self.complain(id, note),
            },
            Step::Patch(operations, note) => (Request::patch(source, meta, operations), note),
            Step::PatchStatus(operations) => (Request::patch(source, meta, operations).on_status(), None),
            Step::Delete(note) => (Request::delete(source, meta), Some(note)),
        };
        Move::send(request, &meta.resource_version, note.into_iter().map(|note| job.event(note)).collect())
    }

    fn creation(&self, job: &JobRecord, priority: Priority) -> Result<(Request, Option<Note>), Note> {
        let Some(source) = job.source() else { return Ok((job.read_request(), None)) };
        job.digest.fault.as_ref().map_or(Ok(()), |problems| Err(cannot_be_queued(problems)))?;
        let workload =
            workload_for(job.digest.kind, &source, priority, &self.catalog.settings).map_err(cannot_be_queued)?;
        let note = Note::new(CREATED_WORKLOAD, format!("Suspended until its Workload {} is admitted", workload.name()));
        Ok((Request::new(Verb::Create, Source::Workload.collection(&job.meta.namespace), &workload), Some(note)))
    }

    pub(super) fn complain(&mut self, id: Id, note: Note) -> Move {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.complaint.as_ref() != Some(&note)) {
            self.events.push(job.event(note.clone()), self.now);
            job.complaint = Some(note);
        }
        Move::Rest(None)
    }

    pub(super) fn job_answered(&mut self, id: Id, verb: Verb, outcome: Outcome) {
        let Some(uid) = self.jobs.get(&id).map(|job| job.meta.uid.clone()) else { return };
        match (verb, outcome) {
            (Verb::Get, Outcome::Done(job)) => {
                let is_current = self.keep_source(*job);
                if is_current {
                    self.resume(id);
                }
            }
            (Verb::Create, Outcome::Refused(why)) => drop(self.complain(id, cannot_be_queued(why))),
            (_, Outcome::Refused(why)) => {
                self.complain(id, Note::new("FailedUpdate", format!("The job cannot be updated: {why}")).warning());
            }
            _ => {}
        }
        if !self.exchanges.is_unsettled(id) {
            self.job_changed(&uid, Lane::Urgent);
        }
    }
}
