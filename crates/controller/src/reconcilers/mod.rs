//! The reconcilers: one for each kind of key, which works out the next request for that key.
//!
//! A reconciler reads the store and the scheduler, and changes only its own fields. Each has up to three functions:
//! `on_change` lists the changes that queue its keys, `reconcile` returns an [`Action`] for one key, and `on_response`
//! takes in the outcome of that action's request. Rules that need no other object are in [`crate::lifecycle`].

mod documents;
mod failure_recovery;
mod history;
mod job;
pub(crate) mod multikueue;
mod pod;
mod pod_group;
mod provisioning;
mod setup;
mod usage;
mod workload;

use rustc_hash::FxHashMap;
use serde_json::Value;

use self::documents::DocumentReconciler;
use self::history::HistoryReconciler;
use self::job::JobReconciler;
use self::multikueue::MultiKueue;
use self::pod_group::PodGroupReconciler;
use self::provisioning::ProvisioningReconciler;
use self::setup::SetupReconciler;
use self::workload::WorkloadReconciler;
use crate::change::{Change, Changes};
use crate::ids::{JobId, Key};
use crate::lifecycle::Event;
use crate::object::Meta;
use crate::queue::{Action, Lane, Response, WorkQueue};
use crate::request::{Request, Verb};
use crate::scheduler::Scheduler;
use crate::store::{JobRecord, Store};
use crate::watched_kind::WatchedKind;

/// The warning that each job was last given, so that it is not given again, and so that `berth why` can show it.
pub(crate) type JobWarnings = FxHashMap<JobId, Event>;

/// What a reconciler is given to work with.
pub(crate) struct Context<'a> {
    pub(crate) store: &'a Store,
    pub(crate) scheduler: &'a Scheduler,
    pub(crate) queue: &'a mut WorkQueue,
    pub(crate) warnings: &'a mut JobWarnings,
    pub(crate) changes: &'a mut Changes,
}

impl Context<'_> {
    fn report(&mut self, change: Change) {
        self.changes.push_back(change);
    }

    /// Creates one of Berth's own ConfigMaps, or replaces the version of it that was `seen`.
    fn write_config_map(&self, kind: WatchedKind, seen: Option<&Meta>, mut body: Value) -> Action {
        let Some(meta) = seen else {
            let collection = kind.collection(&self.store.catalog.settings.namespace);
            return Action::send(Request::new(Verb::Create, collection, &body), &Meta::default());
        };
        body["metadata"]["resourceVersion"] = (*meta.resource_version).into();
        Action::send(Request::update(kind, meta, body), meta)
    }

    /// Tells the job's user what is wrong with it, unless that was the last warning too. Nothing more can be done for
    /// the job until something changes.
    fn warn(&mut self, job: &JobRecord, event: Event) -> Action {
        if self.warnings.get(&job.id) != Some(&event) {
            self.queue.record_event(job.event(event.clone()));
            self.warnings.insert(job.id, event);
        }
        Action::Done
    }
}

#[derive(Default)]
pub(crate) struct Reconcilers {
    pub(crate) workloads: WorkloadReconciler,
    jobs: JobReconciler,
    pub(crate) pod_groups: PodGroupReconciler,
    pub(crate) provisioning: ProvisioningReconciler,
    pub(crate) multikueue: MultiKueue,
    setup: SetupReconciler,
    history: HistoryReconciler,
    documents: DocumentReconciler,
}

impl Reconcilers {
    pub(crate) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        self.jobs.on_change(change, cx);
        self.workloads.on_change(change, cx);
        self.pod_groups.on_change(change, cx);
        pod::on_change(change, cx);
        failure_recovery::on_change(change, cx);
        self.provisioning.on_change(change, cx);
        self.multikueue.on_change(change, cx);
        self.setup.on_change(change, cx);
        usage::on_change(change, cx);
        self.history.on_change(change, cx);
        self.documents.on_change(change, cx);
    }

    /// `lane` is the one that the key was taken from.
    pub(crate) fn reconcile(&mut self, key: Key, lane: Lane, cx: &mut Context) -> Action {
        match key {
            Key::Workload(id) => {
                self.provisioning.follow_checks(id, cx);
                self.workloads.reconcile(id, lane, &self.pod_groups, (&self.provisioning, &mut self.multikueue), cx)
            }
            Key::Job(id) => self.jobs.reconcile(JobId::Object(id), cx),
            Key::Pod(id) => {
                let action = failure_recovery::reconcile(id, cx).or_else(|| self.pod_groups.reconcile_member(id, cx));
                let action = action.or_else(|| multikueue::status::of_job(cx.store.jobs.queued_pod(id)?, cx.store));
                match action.unwrap_or_else(|| pod::reconcile(id, cx)) {
                    Action::Done => Action::wait_until(failure_recovery::due_at(id, cx)),
                    Action::RequeueAt(at) => {
                        Action::RequeueAt(failure_recovery::due_at(id, cx).map_or(at, |due| due.min(at)))
                    }
                    action => action,
                }
            }
            Key::PodGroup(id) => self.pod_groups.reconcile(id, cx),
            Key::ProvisioningRequest(id) => provisioning::reconcile(id, cx.store),
            Key::NewProvisioningRequest(id) => self.provisioning.reconcile_creation(id, cx),
            Key::Setup(id) => self.setup.reconcile(id, cx),
            Key::Usage => usage::reconcile(cx),
            Key::Runs => self.history.reconcile(cx),
            Key::Prices => documents::reconcile_prices(cx),
            Key::PastUsage => self.documents.reconcile_past_usage(cx),
        }
    }

    pub(crate) fn on_response(&mut self, response: &Response, cx: &mut Context) {
        match response.key {
            Key::Workload(id) => self.workloads.on_response(id, response, cx),
            Key::Job(id) => job::on_response(JobId::Object(id), response, cx),
            Key::Pod(id) if cx.store.jobs.queued_pod(id).is_some() => job::on_response(JobId::Pod(id), response, cx),
            Key::Pod(id) => pod::on_response(id, response, cx),
            Key::PodGroup(id) => self.pod_groups.on_response(id, response, cx),
            Key::NewProvisioningRequest(id) => self.provisioning.on_response(id, &response.outcome, cx),
            Key::Runs => self.history.on_response(response, cx),
            Key::ProvisioningRequest(_) | Key::Setup(_) | Key::Usage | Key::Prices | Key::PastUsage => {}
        }
    }
}
