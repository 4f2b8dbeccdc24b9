//! Gives each job its Workload, starts the job when that Workload is admitted, and suspends it when that is evicted.

mod children;
pub(super) mod new_workload;
mod outdated_children;

use berth_model::jobs::SuspendMode;
use berth_report::pod_diagnosis::FAILED_UPDATE;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use self::new_workload::create_workload;
use super::Context;
use super::multikueue::status::of_job;
use crate::change::{CatalogChange, Change};
use crate::ids::{JobId, Key};
use crate::lifecycle::job::{JobAction, ObservedJob, cannot_be_queued, next_action, priority};
use crate::lifecycle::{Event, StoredWorkload};
use crate::owner_chain::MAX_OWNER_DEPTH;
use crate::queue::{Action, NOT_QUEUED, Response};
use crate::request::{Outcome, Request, Verb};
use crate::scheduler::notice;
use crate::store::{Ancestry, JobRecord, Store};

#[derive(Default)]
pub(super) struct JobReconciler {
    /// Since when each child job has been running although its ancestor may not, or has been outdated.
    must_stop_since: FxHashMap<JobId, Timestamp>,
}

impl JobReconciler {
    /// These rules hold for queued pods too, although those are reconciled with their pod group.
    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Job(change) => {
                if change.has_new_owner {
                    self.must_stop_since.remove(&change.id);
                }
                cx.queue.add(change.id);
                let ancestor = store.jobs.get(change.id).and_then(|job| store.queued_ancestor(job));
                add_if_about_to_start(ancestor.as_ref().map(|ancestor| &*ancestor.uid), cx);
            }
            Change::JobDeleted { id, ancestor, .. } => {
                self.must_stop_since.remove(id);
                cx.warnings.remove(id);
                add_if_about_to_start(ancestor.as_deref(), cx);
            }
            Change::JobDependency(id) => cx.queue.add(*id),
            Change::Workload { id, .. } => add_owner_of(store.workloads.get(*id), cx),
            Change::WorkloadDeleted { old, .. } => add_owner_of(Some(old), cx),
            // A job is not started while its Workload is to be preempted.
            Change::Preemption(id) if cx.scheduler.entry(*id).preemption.is_none() => {
                cx.queue.add_all(store.workloads.get(*id).and_then(|stored| store.job_of(stored)).map(|job| job.id));
            }
            Change::MustStop(key @ Key::Job(_)) => cx.queue.add(*key),
            Change::Reconfigured(reconfiguration) => add_jobs_concerned_by(&reconfiguration.catalog, cx),
            Change::Elected | Change::Readability => cx.queue.add_all(store.jobs.select(|_| true)),
            _ => {}
        }
    }

    pub(super) fn reconcile(&mut self, id: JobId, cx: &mut Context) -> Action {
        let job =
            cx.store.jobs.get(id).filter(|job| cx.store.watches.can_read(job.digest.kind) && !job.meta.is_deleting());
        match job.map(|job| (job, job.digest.kind.suspend_mode)) {
            Some((job, SuspendMode::Field(_))) => self.reconcile_suspendable(job, cx),
            Some((set, SuspendMode::GatePodGroups | SuspendMode::GateEachPod)) => {
                of_job(set, cx.store).unwrap_or_else(|| reconcile_set(set, cx))
            }
            Some((_, SuspendMode::SchedulingGate)) | None => Action::Done,
        }
    }

    fn reconcile_suspendable(&mut self, job: &JobRecord, cx: &mut Context) -> Action {
        let (store, kind, meta) = (cx.store, job.watched_kind(), &job.meta);
        let (workload, is_queued) = (store.workload_of(job), store.is_queued(job));
        if workload.is_none()
            && let Some(action) = self.without_workload(job, is_queued, cx)
        {
            return action;
        }
        let stored = workload.map(|(_, stored)| stored);
        let action = next_action(&ObservedJob {
            now: store.now,
            catalog: &store.catalog,
            job: &job.digest,
            is_queued: is_queued == Some(true),
            workload: stored,
            is_pending_victim: workload.is_some_and(|(id, _)| cx.scheduler.entry(id).preemption.is_some()),
            notice_until: stored.and_then(|stored| notice::running_until(store, stored)),
            has_successor: stored.is_some_and(|stored| store.successors(stored).next().is_some()),
            prebuilt_exists: store.adoptable_workload(job).is_some(),
            has_unrestored_children: children::has_unrestored_children(job, store),
        });
        let may_be_started_late =
            job.digest.is_suspended && !job.has_ended() && cx.queue.in_flight.may_take_effect(job.id);
        let (request, event) = match action {
            // A write without a response may still start the job. A write that moves its resourceVersion rules that out.
            JobAction::Idle { .. } if may_be_started_late => {
                (Request::patch(kind, meta, vec![job.digest.mark_as_stopping()]), None)
            }
            JobAction::Idle { until } => return of_job(job, store).unwrap_or(Action::wait_until(until)),
            JobAction::Blocked(event) => return cx.warn(job, event),
            JobAction::CreateWorkload(priority) => return create_workload(job, 0, priority, stored, cx),
            JobAction::Patch(operations, event) => (Request::patch(kind, meta, operations), event),
            JobAction::PatchStatus(operations) => (Request::patch(kind, meta, operations).on_status(), None),
            JobAction::Delete(event) => (Request::delete(kind, meta), Some(event)),
        };
        Action::send(request, meta).with_events(event.map(|event| job.event(event)))
    }

    /// The action for a job that has no Workload and is not to get one now. None for any other job.
    fn without_workload(&mut self, job: &JobRecord, is_queued: Option<bool>, cx: &mut Context) -> Option<Action> {
        let store = cx.store;
        if let Some(why) = cx.scheduler.pod_charges.reason_to_stop(job.id).filter(|_| !job.digest.is_suspended) {
            return Some(suspend(job, why));
        }
        if runs_unqueued(job, store) {
            let why = "It runs without quota, since it started before Berth began to queue its kind or its namespace";
            return Some(cx.warn(job, Event::new(NOT_QUEUED, why).warning()));
        }
        if std::iter::successors(store.parent(job), |child| store.parent(child)).nth(MAX_OWNER_DEPTH).is_some() {
            let why = format!(
                "It has more than {MAX_OWNER_DEPTH} owners above it, and Berth looks no further for a queued job"
            );
            cx.warn(job, Event::new("JobNestingTooDeep", why).warning());
        }
        match store.ancestry(job) {
            Ancestry::Queued(ancestor) if store.is_managed(&job.meta.namespace) => {
                Some(children::reconcile(job, &ancestor, &mut self.must_stop_since, cx))
            }
            Ancestry::Unknown if is_queued.is_none() && !job.has_ended() => {
                let request =
                    Request::new(Verb::GetQueuedAncestor, job.meta.namespace.to_string(), &job.meta.controller());
                Some(Action::send(request, &job.meta))
            }
            _ => None,
        }
    }
}

pub(super) fn on_response(id: JobId, response: &Response, cx: &mut Context) {
    let Some(job) = cx.store.jobs.get(id) else { return };
    match (response.verb, &response.outcome) {
        (Verb::Get, Outcome::Done(read)) if cx.store.jobs.is_current(&read.meta) => cx.queue.retry_now(response.key),
        (Verb::GetQueuedAncestor, Outcome::Done(_) | Outcome::NotFound) => cx.queue.retry_now(response.key),
        (verb, Outcome::Refused(why)) => {
            let event = match verb {
                Verb::GetQueuedAncestor => {
                    cannot_be_queued(format_args!("Berth cannot tell whether its owner is queued: {why}"))
                }
                Verb::Create => cannot_be_queued(why),
                _ => Event::new(FAILED_UPDATE, format!("The job cannot be updated: {why}")).warning(),
            };
            cx.warn(job, event);
        }
        _ => {}
    }
    if !cx.queue.in_flight.is_unsettled(id) {
        cx.report(Change::JobWriteSettled(id));
    }
}

fn add_owner_of(workload: Option<&StoredWorkload>, cx: &mut Context) {
    if let Some(job) = workload.and_then(|workload| cx.store.jobs.with_uid(&workload.owner()?.uid)) {
        cx.queue.in_flight.settle_creation(job.id);
        cx.queue.add(job.id);
    }
}

/// A JobSet that is about to start waits for its Jobs to be restored or deleted.
fn add_if_about_to_start(ancestor_uid: Option<&str>, cx: &mut Context) {
    let ancestor = ancestor_uid.and_then(|uid| cx.store.jobs.with_uid(uid));
    cx.queue.add_all(ancestor.filter(|job| children::next_start(job, cx.store).is_some()).map(|job| job.id));
}

fn add_jobs_concerned_by(change: &CatalogChange, cx: &mut Context) {
    let is_concerned = |job: &JobRecord| {
        !change.priority_classes.is_empty()
            || change.namespaces.contains(&job.meta.namespace)
            || (change.quotas && cx.warnings.contains_key(&job.id))
    };
    for id in cx.store.jobs.select(|job| !job.has_ended() && is_concerned(job)) {
        cx.queue.add(id);
        cx.report(Change::JobSetup(id));
    }
}

/// Whether the job names a queue, and yet runs without a Workload.
fn runs_unqueued(job: &JobRecord, store: &Store) -> bool {
    job.digest.queue.is_some()
        && job.digest.kind.is_enabled(&store.catalog.settings)
        && !job.digest.is_exempt
        && !job.has_ended()
        && store.predates_queueing(job)
        && store.is_managed(&job.meta.namespace)
        && store.ancestry(job) == Ancestry::NotQueued
}

/// For a job without a Workload of its own, which Berth will not resume.
fn suspend(job: &JobRecord, why: &str) -> Action {
    let request = Request::patch(job.watched_kind(), &job.meta, job.digest.suspend_patch(true));
    Action::send(request, &job.meta)
        .with_events([job.event(Event::new("Suspended", format!("Suspended, since {why}")))])
}

/// A StatefulSet or a LeaderWorkerSet gets one Workload for each of its groups.
fn reconcile_set(set: &JobRecord, cx: &mut Context) -> Action {
    let store = cx.store;
    // The Workloads of a set that a MultiKueue manager has sent come from that manager.
    if store.is_queued(set) != Some(true) || set.digest.progress.is_on_hold || set.digest.origin_uid.is_some() {
        return Action::Done;
    }
    let existing =
        FxHashSet::from_iter(store.workloads.owned_by(&set.meta.uid).filter_map(|(_, stored)| set.group_of(stored)));
    let Some(group) = (0..set.digest.progress.groups).find(|group| !existing.contains(group)) else {
        return Action::Done;
    };
    match priority(&set.digest, &store.catalog) {
        Ok(priority) => create_workload(set, group, priority, None, cx),
        Err(missing) => cx.warn(set, missing),
    }
}
