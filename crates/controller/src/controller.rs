//! Joins the store, the scheduler, the reconcilers and the work queue. It does no I/O and reads no clock.
//!
//! The loop in `runtime/` calls [`Controller::observe`] for each watch event, then [`Controller::advance`], then
//! [`Controller::next_request`] for as long as it has room, and [`Controller::finish_request`] for each response.

use std::sync::Arc;

use berth_api::config::Settings;
use berth_engine::Name;
use berth_model::catalog::NamespacePolicy;
use berth_model::history::HistoryPage;
use jiff::Timestamp;

use crate::change::{Change, Changes};
use crate::ids::Key;
use crate::query::forecast::KeptForecast;
use crate::query::{ClusterSnapshot, View};
use crate::queue::{Action, Debounce, Dispatch, Events, Lane, Ticket, Versions, WorkQueue};
use crate::reconcilers::multikueue::RemoteTicket;
use crate::reconcilers::{self, JobWarnings, Reconcilers};
use crate::remote::{RemoteKind, Source, WorkerEvent};
use crate::request::{Outcome, Request, Verb};
use crate::scheduler::{self, FullPodSets, Scheduler};
use crate::statistics::Statistics;
use crate::store::{DeviceResult, DeviceWork};
use crate::store::{Listener, Store};
use crate::watched_kind::{Demand, Observation, WatchedKind};

pub(crate) struct Controller {
    store: Store,
    parts: Parts,
    /// Whether every kind has been listed once. From then on, past usage is known and queries are answered.
    has_synced: bool,
    /// For queries alone. It is here so that it is dropped with the ids that it refers to.
    kept_forecast: KeptForecast,
    /// Paces the snapshots for the webhooks.
    snapshots: Debounce,
}

/// All that listens to the store.
struct Parts {
    scheduler: Scheduler,
    reconcilers: Reconcilers,
    queue: WorkQueue,
    warnings: JobWarnings,
    statistics: Statistics,
    changes: Changes,
    /// Whether this process decides and writes. A standby only keeps up.
    is_leading: bool,
    /// The namespaces whose meaning for new jobs may have changed since the webhooks were last told.
    new_namespace_policies: Vec<(Arc<str>, Option<NamespacePolicy>)>,
}

impl Parts {
    fn scheduler<'a>(&'a mut self, store: &'a Store) -> (&'a mut Scheduler, scheduler::Context<'a>) {
        let Self { scheduler, queue: WorkQueue { in_flight, events, .. }, changes, is_leading, .. } = self;
        (scheduler, scheduler::Context { store, in_flight, events, changes, is_leading: *is_leading })
    }

    fn reconcilers<'a>(&'a mut self, store: &'a Store) -> (&'a mut Reconcilers, reconcilers::Context<'a>) {
        let Self { reconcilers, scheduler, queue, warnings, changes, .. } = self;
        (reconcilers, reconcilers::Context { store, scheduler, queue, warnings, changes })
    }

    /// Shows each reported change to every part, until no part reports another.
    fn handle_changes(&mut self, store: &Store) {
        while let Some(change) = self.changes.pop_front() {
            // The statistics come before the scheduler, which drops a decision as soon as it sees it stored.
            self.statistics.on_change(
                &change,
                store,
                &self.scheduler,
                self.is_leading && store.watches.are_all_listed(),
            );
            self.queue.on_change(&change);
            let (scheduler, mut cx) = self.scheduler(store);
            scheduler.on_change(&change, &mut cx);
            let (reconcilers, mut cx) = self.reconcilers(store);
            reconcilers.on_change(&change, &mut cx);
            if let Change::Catalog(catalog) = change {
                let policies =
                    catalog.namespaces.into_iter().map(|name| (name.clone(), store.catalog.namespace_policy(&name)));
                self.new_namespace_policies.extend(policies);
            }
        }
    }
}

impl Controller {
    /// `instance` names this process in Events.
    pub(crate) fn new(settings: Arc<Settings>, instance: String, now: Timestamp) -> Self {
        let statistics = Statistics::new(&settings);
        Self::with_history(settings, statistics, Events::new(instance), now)
    }

    fn with_history(settings: Arc<Settings>, statistics: Statistics, events: Events, now: Timestamp) -> Self {
        let parts = Parts {
            scheduler: Scheduler::new(&settings),
            reconcilers: Reconcilers::default(),
            queue: WorkQueue::new(events, now),
            warnings: JobWarnings::default(),
            statistics,
            changes: Changes::new(),
            is_leading: false,
            new_namespace_policies: Vec::new(),
        };
        let mut controller = Self {
            store: Store::new(settings, now),
            parts,
            has_synced: false,
            kept_forecast: KeptForecast::default(),
            snapshots: Debounce::default(),
        };
        controller.set_time(now);
        controller.expect_lists();
        controller
    }

    /// Forgets everything but the counts for metrics and the Events that are still to be sent.
    pub(crate) fn start_over(&mut self, settings: Arc<Settings>) {
        let (statistics, events) =
            (std::mem::take(&mut self.parts.statistics), std::mem::take(&mut self.parts.queue.events));
        *self = Self::with_history(settings, statistics, events, self.store.now);
    }

    /// Takes the lead. The watches may lag behind the last leader's writes, so nothing is decided until every kind has
    /// caught up. Returns the kinds whose watches may do that by resuming. The others must be listed again.
    pub(crate) fn lead(&mut self) -> Vec<WatchedKind> {
        let resumable = self.store.watches.complete_kinds(&self.store.catalog.settings);
        self.parts.is_leading = true;
        self.expect_lists();
        self.parts.changes.push_back(Change::Elected);
        self.parts.handle_changes(&self.store);
        resumable
    }

    pub(crate) fn is_deciding(&self) -> bool {
        self.parts.is_leading && self.store.watches.are_all_listed()
    }

    /// None until every kind has been listed once.
    pub(crate) fn view(&self) -> Option<View<'_>> {
        let Parts { scheduler, reconcilers, queue, warnings, statistics, is_leading, .. } = &self.parts;
        let view = View {
            store: &self.store,
            scheduler,
            reconcilers,
            queue,
            warnings,
            statistics,
            kept_forecast: &self.kept_forecast,
            is_leading: *is_leading,
        };
        self.has_synced.then_some(view)
    }

    /// The on-demand watches that must be running.
    pub(crate) fn demanded(&self) -> Vec<Demand> {
        self.store.watches.demanded().collect()
    }

    /// Sets the time that is given to all that is observed from here on.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.store.now = now;
        self.parts.queue.now = now;
        self.parts.scheduler.cache.engine.set_time(self.store.engine_time());
    }

    pub(crate) fn observe(&mut self, kind: WatchedKind, observation: Observation) {
        self.update_store(|store, listener| store.apply(kind, observation, listener));
    }

    /// The connections that must be open: to each worker, and to this cluster if external frameworks are sent.
    pub(crate) fn workers(&self) -> impl Iterator<Item = (&Name, &Source)> {
        let (workers, mut external) = (&self.store.workers, RemoteKind::external(&self.store.catalog.settings));
        workers.iter().chain(external.next().map(|_| &workers.home)).map(|worker| (&worker.name, &worker.source))
    }

    pub(crate) fn observe_worker(&mut self, worker: &str, event: WorkerEvent) {
        self.update_store(|store, listener| store.apply_from_worker(worker, event, listener));
    }

    pub(crate) fn next_remote_request(&mut self) -> Option<(RemoteTicket, Request)> {
        self.is_deciding().then(|| self.parts.reconcilers.multikueue.next_request(&self.store))?
    }

    pub(crate) fn finish_remote_request(&mut self, ticket: RemoteTicket, outcome: &Outcome, now: Timestamp) {
        self.set_time(now);
        self.with_reconcilers(|reconcilers, cx| reconcilers.multikueue.finish(ticket, outcome, cx));
    }

    /// Slow work for another thread. Its result goes to [`Self::finish_device_work`].
    pub(crate) fn take_device_work(&mut self) -> Option<DeviceWork> {
        self.store.take_device_work()
    }

    pub(crate) fn finish_device_work(&mut self, result: DeviceResult) {
        self.update_store(|store, listener| store.finish_device_work(result, listener));
    }

    /// Draws the conclusions from what was observed. Call it before asking for requests.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        self.set_time(now);
        self.parts.scheduler.cache.usage.ledger.catch_up(now.as_millisecond());
        if self.store.watches.are_all_listed_but_pods() {
            let with_new_budgets = self.parts.scheduler.cache.usage.review_budgets(&self.store);
            self.update_store(|store, listener| store.resolve_catalog(with_new_budgets, listener));
            self.adjust_watches();
        }
        if self.store.watches.are_all_listed() && !self.has_synced {
            self.has_synced = true;
            self.update_store(Store::assign_all_pods);
            self.with_scheduler(Scheduler::start);
            // A ResourceQuota applies to a Workload through its job, which may have been listed later.
            let with_resource_quotas = self.store.resource_quotas.namespaces().cloned().collect();
            self.update_store(|store, listener| store.resolve_catalog(with_resource_quotas, listener));
        }
        self.with_scheduler(Scheduler::fire_timers);
        self.with_scheduler(Scheduler::count_pods);
        self.with_reconcilers(|reconcilers, cx| reconcilers.workloads.follow_nodes(cx));
        self.with_reconcilers(|reconcilers, cx| reconcilers.multikueue.catch_up(cx));
        if self.is_deciding() {
            self.decide();
        } else if !self.parts.is_leading {
            // A standby takes no key from its queue, so the queue would only grow.
            self.parts.queue.clear();
            self.parts.reconcilers.multikueue.clear();
            self.plan_pod_groups();
        }
    }

    fn decide(&mut self) {
        self.parts.queue.fire_timers();
        self.with_scheduler(Scheduler::follow_prices);
        self.with_scheduler(Scheduler::search_history_for_dependencies);
        self.plan_pod_groups();
        while self.with_scheduler(Scheduler::lift_elastic_gates) {
            self.with_scheduler(Scheduler::count_pods);
        }
        self.with_scheduler(Scheduler::place_pods);
        self.with_scheduler(|scheduler, cx| scheduler.cache.schedule(cx));
        self.with_scheduler(Scheduler::place_pods);
        self.with_scheduler(Scheduler::count_pods);
        self.with_scheduler(Scheduler::meter_unused_room);
    }

    /// The most urgent request, if any is due. Without `has_spare_room`, only an urgent request.
    pub(crate) fn next_request(&mut self, has_spare_room: bool) -> Option<(Ticket, Request)> {
        if !self.is_deciding() {
            return None;
        }
        while let Some((key, lane)) = self.parts.queue.pop(has_spare_room) {
            let action = self.reconcile(key, lane);
            match self.parts.queue.dispatch(key, action) {
                Dispatch::Nothing => {}
                Dispatch::Send(ticket, request) => return Some((ticket, request)),
                Dispatch::Refuse(ticket, outcome) => self.handle_outcome(ticket, outcome),
            }
        }
        self.parts.queue.next_event(has_spare_room)
    }

    /// Brings all that the key's reconciler reads up to date, and then runs it.
    fn reconcile(&mut self, key: Key, lane: Lane) -> Action {
        self.plan_pod_groups();
        self.with_scheduler(Scheduler::count_pods);
        if let Key::Workload(id) = key {
            self.with_scheduler(|scheduler, cx| {
                scheduler.cache.revalidate(id, cx);
                scheduler.cache.schedule(cx);
            });
        }
        self.with_reconcilers(|reconcilers, cx| reconcilers.reconcile(key, lane, cx))
    }

    pub(crate) fn finish_request(&mut self, ticket: Ticket, outcome: Outcome, now: Timestamp) {
        self.set_time(now);
        self.parts.statistics.count_request(ticket.lane(), &outcome);
        self.handle_outcome(ticket, outcome);
    }

    fn handle_outcome(&mut self, ticket: Ticket, outcome: Outcome) {
        let Some(response) = self.parts.queue.finish(ticket, outcome) else { return };
        // Like a watch event, the result of a read says what is stored.
        match (response.verb, &response.outcome, response.key.as_job()) {
            (Verb::Get, Outcome::Done(object), job) => {
                self.store.jobs.keep_manifest(object);
                // MultiKueue may have waited for it.
                self.parts.changes.extend(job.filter(|_| !self.store.workers.is_empty()).map(Change::JobDependency));
            }
            (Verb::GetQueuedAncestor, Outcome::Done(ancestor), Some(job)) => {
                self.update_store(|store, listener| store.set_traced_ancestor(job, Some(&ancestor.meta), listener));
            }
            (Verb::GetQueuedAncestor, Outcome::NotFound, Some(job)) => {
                self.update_store(|store, listener| store.set_traced_ancestor(job, None, listener));
            }
            _ => {}
        }
        self.with_reconcilers(|reconcilers, cx| reconcilers.on_response(&response, cx));
    }

    /// When there will be something to do even if nothing is observed. Requests that wait for room do not count.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let (Parts { scheduler, reconcilers, queue, .. }, is_deciding) = (&self.parts, self.is_deciding());
        let deadlines = [
            queue.next_deadline().filter(|_| is_deciding),
            reconcilers.multikueue.next_deadline().filter(|_| is_deciding),
            scheduler.next_deadline(&self.store, is_deciding),
            reconcilers.workloads.next_deadline(&self.store, scheduler),
            self.snapshot_versions().and_then(|versions| self.snapshots.due_at(versions)),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// For the webhooks: the namespaces whose meaning for new jobs may have changed since the last call.
    pub(crate) fn take_namespace_policies(&mut self) -> Vec<(Arc<str>, Option<NamespacePolicy>)> {
        std::mem::take(&mut self.parts.new_namespace_policies)
    }

    pub(crate) fn history_version(&self) -> u64 {
        self.store.history.version
    }

    /// For the database: the pages of the history, oldest first.
    pub(crate) fn history_pages(&self) -> Vec<Arc<HistoryPage>> {
        self.store.history.shared_pages()
    }

    /// For the webhooks: the Workloads whose full pod sets have changed since the last call.
    pub(crate) fn take_full_pod_sets(&mut self) -> FullPodSets {
        std::mem::take(&mut self.parts.scheduler.pod_charges.new_full_pod_sets)
    }

    /// For the webhooks: the queues and the nodes, if they have changed since the last call and it is time.
    pub(crate) fn take_snapshot(&mut self) -> Option<ClusterSnapshot> {
        let (store, engine) = (&self.store, self.parts.scheduler.engine());
        let versions = self.snapshot_versions().filter(|versions| self.snapshots.is_due(*versions, store.now))?;
        let objects = store.setup.records.len() + store.catalog.namespaces.len() + engine.node_cache().nodes().count();
        self.snapshots.record(versions, objects, store.now);
        Some(ClusterSnapshot::of(store, engine))
    }

    fn snapshot_versions(&self) -> Option<Versions> {
        Some((self.parts.scheduler.node_generation(&self.store)?, self.store.setup.version))
    }

    fn expect_lists(&mut self) {
        self.store.expect_lists();
        self.adjust_watches();
    }

    fn adjust_watches(&mut self) {
        let needs_all_pods = self.parts.scheduler.needs_all_pods(&self.store);
        let needs_requests = self.parts.reconcilers.provisioning.needs_watch(&self.store);
        self.update_store(|store, listener| store.set_demand(needs_all_pods, needs_requests, listener));
        self.with_scheduler(Scheduler::update_synced);
    }

    fn plan_pod_groups(&mut self) {
        self.with_reconcilers(|reconcilers, cx| reconcilers.pod_groups.plan_changed_groups(cx));
    }

    fn update_store(&mut self, update: impl FnOnce(&mut Store, Listener)) {
        update(&mut self.store, &mut |store, change| {
            self.parts.changes.push_back(change);
            self.parts.handle_changes(store);
        });
    }

    /// Runs a step of the scheduler, and then handles the changes that it has reported.
    fn with_scheduler<T>(&mut self, step: impl FnOnce(&mut Scheduler, &mut scheduler::Context) -> T) -> T {
        let (scheduler, mut cx) = self.parts.scheduler(&self.store);
        let result = step(scheduler, &mut cx);
        self.parts.handle_changes(&self.store);
        result
    }

    /// Runs a step of the reconcilers, and then handles the changes that it has reported.
    fn with_reconcilers<T>(&mut self, step: impl FnOnce(&mut Reconcilers, &mut reconcilers::Context) -> T) -> T {
        let (reconcilers, mut cx) = self.parts.reconcilers(&self.store);
        let result = step(reconcilers, &mut cx);
        self.parts.handle_changes(&self.store);
        result
    }
}
