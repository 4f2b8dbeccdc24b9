//! A job whose ancestor is queued is not queued again, and runs only while that ancestor may.

use std::sync::Arc;
use std::time::Duration;

use berth_model::jobs::Progress;
use jiff::Timestamp;

use super::exchange::Move;
use super::jobs::JobRecord;
use super::lanes::Lane;
use super::outdated_children::Outdated;
use super::{Id, State};
use crate::lifecycle::conditions::{ADMITTED, EVICTED, finished};
use crate::lifecycle::{Event, after};
use crate::object::Meta;
use crate::owner_chain::{MAX_OWNER_DEPTH, may_lead_to_queued_job};
use crate::request::{Request, Verb};
use crate::source::Source;

/// How long the ancestor's own controller gets to stop a child.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq)]
pub(super) struct Ancestor {
    pub(super) uid: Arc<str>,
    pub(super) name: Arc<str>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Ancestry {
    /// An owner is not among the jobs that are watched, and must be read.
    Untraced,
    /// No ancestor is queued.
    Free,
    Queued(Ancestor),
}

/// What is remembered of a job that has a controller.
#[derive(Default)]
pub(super) struct Descent {
    traced: Option<Ancestry>,
    /// Since when it has been running though its ancestor may not, or has been left behind by its operator.
    must_stop_since: Option<Timestamp>,
}

impl Ancestry {
    pub(super) fn of(ancestor: Option<&Meta>) -> Self {
        ancestor.map_or(Self::Free, |meta| Self::Queued(Ancestor { uid: meta.uid.clone(), name: meta.name.clone() }))
    }
}

impl JobRecord {
    pub(super) fn note_ancestry(&mut self, traced: Ancestry) {
        self.descent.get_or_insert_default().traced = Some(traced);
    }

    pub(super) fn is_child_job(&self) -> bool {
        self.digest.kind.kind == "Job" && self.meta.controller().is_some() && !self.meta.is_deleting()
    }

    /// For a job without a Workload of its own, which Berth will not resume.
    pub(super) fn suspend(&self, why: &str) -> Move {
        let request = Request::patch(Source::of_job(self.digest.kind), &self.meta, self.digest.suspend_patch(true));
        Move::send(
            request,
            &self.meta.resource_version,
            vec![self.event(Event::new("Suspended", format!("Suspended, since {why}")))],
        )
    }

    pub(super) fn trace_request(&self) -> Request {
        Request::new(Verb::GetQueuedAncestor, self.meta.namespace.to_string(), &self.meta.controller())
    }
}

impl State {
    pub(super) fn ancestry(&self, job: &JobRecord) -> Ancestry {
        let (settings, mut topmost, mut child) = (&self.catalog.settings, Ancestry::Free, job);
        for _ in 0..MAX_OWNER_DEPTH {
            let owner = child.meta.controller().filter(|_| !child.digest.is_queued_separately);
            let Some(owner) = owner.filter(|owner| may_lead_to_queued_job(owner, settings)) else { break };
            let Some(parent) = self.job_with(&owner.uid).filter(|parent| parent.meta.namespace == job.meta.namespace)
            else {
                return match job.descent.as_ref().and_then(|descent| descent.traced.clone()) {
                    _ if self.workloads_by_owner.contains_key(&owner.uid) => {
                        Ancestry::Queued(Ancestor { uid: owner.uid.clone(), name: owner.name.as_str().into() })
                    }
                    Some(traced @ Ancestry::Queued(_)) => traced,
                    None if topmost == Ancestry::Free => Ancestry::Untraced,
                    _ => topmost,
                };
            };
            child = parent;
            if parent.asks_for_queue(settings) && !self.is_bystander(parent) {
                topmost = Ancestry::of(Some(&parent.meta));
            }
        }
        topmost
    }

    /// Whether it is the Job with which KubeRay clears Redis. KubeRay waits for it before it lets the cluster go, so the
    /// Job must run although the cluster's Workload is evicted, has finished or is gone.
    pub(super) fn is_redis_cleanup(&self, job: &JobRecord) -> bool {
        let cluster = || self.job_with(&job.meta.controller()?.uid);
        job.digest
            .redis_cleanup
            .is_some_and(|is_labelled| is_labelled || cluster().is_some_and(|cluster| cluster.meta.is_deleting()))
    }

    /// JobSet does not count a Job as ready that lacks a pod, even if that pod will never be made again. So its Jobs are
    /// looked at too.
    pub(super) fn has_ready_children(&self, job: &JobRecord) -> bool {
        let progress = &job.digest.progress;
        if progress.is_ready || progress.child_jobs == 0 || job.digest.is_suspended {
            return false;
        }
        let ready = self.child_jobs(job).filter(|child| {
            let Progress { outcome, is_ready, .. } = &child.digest.progress;
            outcome.as_ref().map_or(*is_ready && !child.digest.is_suspended, |outcome| outcome.succeeded)
        });
        ready.count() >= progress.child_jobs as usize
    }

    /// The Jobs that run on the job's quota, but for those that are being deleted.
    pub(super) fn child_jobs<'a>(&'a self, job: &'a JobRecord) -> impl DoubleEndedIterator<Item = &'a JobRecord> {
        let linked = Vec::from_iter(self.links.to(&job.meta.key()));
        linked.into_iter().filter_map(|id| self.jobs.get(&id).map(|child| &**child)).filter(|child| {
            child.is_child_job()
                && matches!(self.ancestry(child), Ancestry::Queued(ancestor) if ancestor.uid == job.meta.uid)
        })
    }

    /// Has the Workload of the job's queued ancestor looked at again.
    pub(super) fn wake_ancestor(&mut self, id: Id) {
        if let Some(Ancestry::Queued(ancestor)) = self.jobs.get(&id).map(|job| self.ancestry(job)) {
            self.job_changed(&ancestor.uid, Lane::Urgent);
        }
    }

    /// For a job without a Workload of its own.
    pub(super) fn govern(&mut self, id: Id, ancestor: &Ancestor) -> Move {
        // The pods of other ancestors are gated, and what they make is none of the Workload's business.
        let governs =
            self.job_with(&ancestor.uid).is_none_or(|job| job.digest.kind.is_suspendable() && !self.is_bystander(job));
        let may_run = self.workloads_of(&ancestor.uid).any(|(_, record)| {
            let stored = &record.stored;
            (stored.is(ADMITTED) || stored.has_replaced_slice())
                && !stored.is(EVICTED)
                && !stored.meta.is_deleting()
                && !stored.has_finished_as(finished::REPLACED)
        });
        // A suspended RayService keeps its Workload until its cluster is suspended too, which KubeRay may never see to.
        let is_of_stopped_service = self
            .job_with(&ancestor.uid)
            .is_some_and(|job| job.digest.is_suspended && job.digest.progress.serving_child.is_some());
        let may_run = may_run && !is_of_stopped_service;
        let governs = governs && self.jobs.get(&id).is_some_and(|job| !self.is_redis_cleanup(job));
        let outdated = self.jobs.get(&id).and_then(|job| self.how_outdated(job, ancestor));
        let Some(job) = self.jobs.get_mut(&id) else { return Move::Rest(None) };
        let is_running = !job.digest.is_suspended && job.digest.progress.outcome.is_none();
        let must_stop = outdated.is_some() || (is_running && !may_run);
        let since = &mut job.descent.get_or_insert_default().must_stop_since;
        *since = since.or(Some(self.now)).filter(|_| governs && must_stop);
        let end = since.map(|since| after(since, outdated.map_or(PATIENCE, Outdated::patience)));
        match outdated {
            _ if end.is_none_or(|end| end > self.now) => Move::Rest(end),
            Some(outdated) => self.replace_child(id, outdated, ancestor),
            None => job.suspend(&format!("its owner {} is not admitted", ancestor.name)),
        }
    }
}
