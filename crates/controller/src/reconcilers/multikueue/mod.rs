//! The MultiKueue manager. It chooses workers for Workloads, and keeps each worker's objects in step with the manager's.
//!
//! What should exist on a worker follows from the manager's stored objects alone. Whatever else has this manager's
//! origin label there is deleted.

mod copy;
mod dispatcher;
mod job;
mod nomination;
mod placed;
mod queue;
mod ranking;
pub(super) mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use berth_api::config::MultiKueue as Rules;
use berth_engine::Name;
use jiff::Timestamp;

use self::dispatcher::Dispatcher;
pub(crate) use self::nomination::{obstacle, wait_on};
pub(crate) use self::queue::RemoteTicket;
use self::queue::{RemoteAction, RemoteKey, WorkerQueue};
use super::Context;
use crate::change::{Change, JobChange};
use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::dispatch::Dispatch;
use crate::lifecycle::workload::SchedulerDecision;
use crate::lifecycle::{StoredWorkload, after};
use crate::remote::{HOME, RemoteKind};
use crate::request::{Outcome, Request};
use crate::store::{HomeJob, Store, Worker};

/// How long a job that has ended stays on its worker, so that the last lines of its logs can be read.
const KEPT_AFTER_END: Duration = Duration::from_secs(10);

/// By the worker's name.
type Queues = BTreeMap<Name, WorkerQueue>;

#[derive(Default)]
pub(crate) struct MultiKueue {
    queues: Queues,
    dispatcher: Dispatcher,
    /// What [`Self::catch_up`] has to do. Such changes come in bursts.
    have_workers_changed: bool,
    has_quota_changed: bool,
}

/// What the functions that look at one worker are given.
#[derive(Clone, Copy)]
struct Site<'a> {
    store: &'a Store,
    rules: &'a Rules,
    worker: &'a Worker,
    queue: &'a WorkerQueue,
}

impl Site<'_> {
    /// When to stop waiting for a worker that does not stop an evicted job.
    fn gives_up_at(&self, workload: &StoredWorkload) -> Timestamp {
        let eviction = workload.true_condition(crate::lifecycle::conditions::EVICTED);
        eviction
            .map_or(Timestamp::MAX, |eviction| after(eviction.last_transition_time.0, self.rules.worker_lost_timeout))
    }

    /// Whether the Workload was sent to this cluster under the name of another MultiKueueCluster.
    fn is_left_to_other_name(&self, workload: &StoredWorkload, object: (RemoteKind, &NamespacedName)) -> bool {
        let named = workload.status.nominated_cluster_names.iter().chain(&workload.status.cluster_name);
        workload.admission().is_some()
            && named
                .filter_map(|name| self.store.workers.get(name))
                .any(|other| other.name != self.worker.name && self.worker.is_same_cluster(other, object))
    }

    /// None unless the Workload's job has just ended on this worker.
    fn kept_until(&self, workload: &StoredWorkload) -> Option<Timestamp> {
        let end = workload
            .true_condition(crate::lifecycle::conditions::FINISHED)
            .filter(|end| end.reason == "Succeeded" || end.reason == "Failed")?;
        Some(after(end.last_transition_time.0, KEPT_AFTER_END))
            .filter(|until| *until > self.store.now && workload.cluster() == Some(&self.worker.name))
    }
}

impl MultiKueue {
    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Workers | Change::Elected | Change::Readability => self.have_workers_changed = true,
            Change::WorkloadDeleted { id, old } => {
                self.dispatcher.forget(*id);
                self.add_for_workload(old, store);
            }
            _ if store.workers.is_empty() => {}
            Change::Workload { id, old } => {
                for version in old.as_deref().into_iter().chain(store.workloads.get(*id)) {
                    self.add_for_workload(version, store);
                }
                // The groups of a LeaderWorkerSet follow one another, and a job's status follows its Workload.
                let has_moved = |new: &&StoredWorkload| {
                    old.as_ref()
                        .is_some_and(|old| old.cluster() != new.cluster() || old.keeps_quota() != new.keeps_quota())
                };
                for job in
                    store.workloads.get(*id).filter(has_moved).into_iter().flat_map(|new| store.home_jobs_of(new))
                {
                    self.add_at_home(&job, cx);
                }
            }
            Change::Job(JobChange { id, .. }) | Change::JobDependency(id) => {
                let Some(job) = store.jobs.get(*id).and_then(HomeJob::of) else { return };
                self.add_for_job(&job, store);
            }
            Change::JobDeleted { kind, name, .. } => self.add_existing(RemoteKind::of_job(kind), name, store),
            Change::Remote { worker, kind, name, .. } => self.on_remote_change(worker, *kind, name, cx),
            Change::RemoteQuota => self.has_quota_changed = true,
            _ => {}
        }
    }

    pub(crate) fn catch_up(&mut self, cx: &mut Context) {
        if std::mem::take(&mut self.have_workers_changed) {
            self.add_all(cx);
        }
        if std::mem::take(&mut self.has_quota_changed) {
            self.dispatcher.waiting().for_each(|id| cx.queue.add_for_reason(id));
        }
    }

    fn add(&mut self, worker: &str, kind: RemoteKind, name: &NamespacedName) {
        self.queues.entry(worker.into()).or_default().add(RemoteKey::Object(kind, name.clone()));
    }

    /// On each worker that has the object.
    fn add_existing(&mut self, kind: RemoteKind, name: &NamespacedName, store: &Store) {
        for worker in store.workers.iter().filter(|worker| {
            worker.job(kind, name).is_some() || (kind == RemoteKind::WORKLOAD && worker.copy(name).is_some())
        }) {
            self.add(&worker.name, kind, name);
        }
    }

    fn add_for_workload(&mut self, workload: &StoredWorkload, store: &Store) {
        let (name, status) = (workload.meta.key(), &workload.status);
        for name in workload.replaced_name().iter().chain([&name]) {
            self.add_existing(RemoteKind::WORKLOAD, name, store);
        }
        let named = || status.nominated_cluster_names.iter().chain(&status.cluster_name);
        named().for_each(|worker| self.add(worker, RemoteKind::WORKLOAD, &name));
        if named().next().is_some() {
            store.home_jobs_of(workload).iter().for_each(|job| self.add_for_job(job, store));
        }
    }

    fn add_for_job(&mut self, job: &HomeJob, store: &Store) {
        self.add_existing(job.kind, &job.meta.key(), store);
        for worker in store.workloads_of_home_job(job).into_iter().filter_map(|(_, workload)| workload.cluster()) {
            self.add(worker, job.kind, &job.meta.key());
        }
    }

    /// The job on the manager, and its Workloads.
    fn add_at_home(&mut self, job: &HomeJob, cx: &mut Context) {
        cx.queue.add_all(cx.store.workloads_of_home_job(job).into_iter().map(|(id, _)| id));
        match job.record {
            Some(record) => cx.queue.add(record.id),
            None => self.add(HOME, job.kind, &job.meta.key()),
        }
    }

    fn on_remote_change(&mut self, worker: &Name, kind: RemoteKind, name: &NamespacedName, cx: &mut Context) {
        let store = cx.store;
        let exists = store.workers.get(worker).is_some_and(|worker| worker.job(kind, name).is_some());
        self.queues.entry(worker.clone()).or_default().note_change(RemoteKey::Object(kind, name.clone()), exists);
        if kind == RemoteKind::WORKLOAD {
            // A copy's gate, and whether an earlier slice is still needed, depend on the other copies.
            if let Some((id, workload)) = store.workload_named(name) {
                self.add_for_workload(workload, store);
                cx.queue.add(id);
            }
            return;
        }
        let Some(job) = store.home_job(kind, name) else { return self.add_existing(kind, name, store) };
        self.add_for_job(&job, store);
        self.add_at_home(&job, cx);
        for (_, workload) in store.workloads_of_home_job(&job) {
            self.add(worker, RemoteKind::WORKLOAD, &workload.meta.key());
        }
    }

    fn add_all(&mut self, cx: &mut Context) {
        let store = cx.store;
        self.queues.retain(|name, queue| store.workers.get(name).is_some() || **name == *HOME || queue.is_busy());
        let is_sent = |it: &StoredWorkload| {
            it.admission().is_some()
                && (it.cluster().is_some()
                    || store.cluster_queue_of(it).is_some_and(|queue| store.catalog.multikueue_check(queue).is_some()))
        };
        for (id, workload) in
            store.workloads.select(is_sent).into_iter().filter_map(|id| Some((id, store.workloads.get(id)?)))
        {
            cx.queue.add(id);
            self.add_for_workload(workload, store);
            store.home_jobs_of(workload).iter().for_each(|job| self.add_at_home(job, cx));
        }
        for worker in store.workers.iter() {
            for kind in RemoteKind::of_jobs(&store.catalog.settings).chain([RemoteKind::WORKLOAD]) {
                worker.names(kind).for_each(|name| self.add(&worker.name, kind, name));
            }
        }
    }

    /// None for a Workload that has nothing to do with other clusters.
    pub(super) fn dispatch(
        &mut self,
        id: WorkloadId,
        workload: &StoredWorkload,
        decision: &SchedulerDecision,
        store: &Store,
    ) -> Option<Dispatch> {
        self.dispatcher.withdraw(id);
        let decided = if let SchedulerDecision::Admit(admission) = decision { Some(admission) } else { None };
        let (rules, admission) = (store.catalog.settings.multikueue.as_ref()?, workload.admission().or(decided)?);
        let check = store.catalog.multikueue_check(&admission.cluster_queue);
        let dispatch = match (workload.admission().and(workload.cluster()), check) {
            (Some(name), _) => match store.workers.get(name) {
                Some(worker) => {
                    let site =
                        Site { store, rules, worker, queue: self.queues.entry(worker.name.clone()).or_default() };
                    self.dispatcher.claim(id, workload, [worker], store);
                    placed::follow(site, workload, |worker| self.dispatcher.avoid(id, worker))
                }
                None => placed::without_worker(name),
            },
            (None, Some(check)) => {
                self.dispatcher.choose((id, workload), (check, admission), &mut self.queues, (store, rules))
            }
            (None, None) if workload.status.nominated_cluster_names.is_empty() => return None,
            (None, None) => nomination::withdrawn(),
        };
        Some(Dispatch { check: check.map(str::to_owned), ..dispatch })
    }

    /// Why the worker has refused to create the Workload's copy, if it has.
    pub(crate) fn refusal_of_copy(&self, worker: &str, workload: &StoredWorkload) -> Option<&str> {
        nomination::refusal_of_copy(&self.queues, worker, workload)
    }

    /// A standby sends nothing, so its queues would only grow.
    pub(crate) fn clear(&mut self) {
        self.queues.clear();
    }

    /// The next request to any worker that has room for one.
    pub(crate) fn next_request(&mut self, store: &Store) -> Option<(RemoteTicket, Request)> {
        let rules = store.catalog.settings.multikueue.as_ref()?;
        for (name, queue) in &mut self.queues {
            let worker = if **name == *HOME { Some(&store.workers.home) } else { store.workers.get(name) };
            while let Some(key) = queue.pop(store.now) {
                let site = worker.filter(|worker| **name == *HOME || worker.is_connected()).map(|worker| Site {
                    store,
                    rules,
                    worker,
                    queue,
                });
                let action = match (site, &key) {
                    (None, _) => RemoteAction::Wait(None),
                    (Some(site), RemoteKey::Object(kind, job)) if **name == *HOME => {
                        status::of_external_job(site, *kind, job)
                    }
                    (Some(site), RemoteKey::Object(RemoteKind::WORKLOAD, name)) => copy::reconcile(site, name),
                    (Some(site), RemoteKey::Object(kind, name)) => job::reconcile(site, *kind, name),
                    (Some(site), RemoteKey::Question(id)) => self.dispatcher.question(site, *id),
                };
                if let Some(sent) = queue.dispatch((name, key), action, store.now) {
                    return Some(sent);
                }
            }
        }
        None
    }

    pub(crate) fn finish(&mut self, ticket: RemoteTicket, outcome: &Outcome, cx: &mut Context) {
        let (store, Some(queue)) = (cx.store, self.queues.get_mut(&ticket.worker)) else { return };
        let is_refused = queue.finish(&ticket, outcome, store.now);
        match &ticket.key {
            RemoteKey::Question(id) => {
                self.dispatcher.take_answer(*id, &ticket.worker, outcome, store.now);
                cx.queue.add(*id);
            }
            RemoteKey::Object(RemoteKind::WORKLOAD, name) if is_refused => {
                cx.queue.add_all(store.workload_named(name).map(|(id, _)| id))
            }
            RemoteKey::Object(kind, name) if is_refused || ticket.starts_job => {
                store.home_job(*kind, name).into_iter().for_each(|job| self.add_at_home(&job, cx));
            }
            RemoteKey::Object(..) => {}
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        self.queues.values().filter_map(WorkerQueue::next_deadline).min()
    }
}
