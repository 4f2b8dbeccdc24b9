//! The counters and histograms among the metrics. They count what happens to Workloads, as the leader sees it stored.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use berth_api::config::LabelOwner;
use berth_api::config::{Gate, Settings};
use berth_api::resources::Condition;
use berth_engine::Name;
use berth_model::catalog::Catalog;
use jiff::Timestamp;

use crate::change::Change;
use crate::ids::NamespacedName;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::finished;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, REQUEUED};
use crate::metrics::CustomLabels;
use crate::metrics::{Family, Labels, MetricScope, Registry, families as metric};
use crate::object::metadata;
use crate::queue::Lane;
use crate::remote::RemoteKind;
use crate::request::Outcome;
use crate::scheduler::Scheduler;
use crate::store::SetupRecord;
use crate::store::Store;
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(crate) struct Statistics {
    /// None if no metrics are served.
    pub(crate) registry: Option<Registry>,
    pub(crate) custom_labels: CustomLabels,
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0)
}

fn changed_at(condition: &Condition) -> Timestamp {
    condition.last_transition_time.0
}

fn priority_class(stored: &StoredWorkload) -> (&'static str, &str) {
    ("priority_class", stored.spec.priority_class.as_ref().map_or("", |class| &class.name))
}

/// The cohorts above a ClusterQueue, from its own upwards.
pub(crate) fn cohorts_above(catalog: &Catalog, queue: &str) -> Vec<Name> {
    let cluster = catalog.cluster();
    cluster.queues.get(queue).and_then(|queue| cluster.cohort_path(queue.cohort.as_ref()?).ok()).unwrap_or_default()
}

/// The cohorts that exist as objects, and the cohorts that a queue or another cohort only names.
pub(crate) fn all_cohorts(catalog: &Catalog) -> BTreeSet<Name> {
    let cluster = catalog.cluster();
    let of_queues = cluster.queues.values().filter_map(|queue| queue.cohort.as_ref());
    let parents = cluster.cohorts.values().filter_map(|cohort| cohort.parent.as_ref());
    cluster.cohorts.keys().chain(of_queues).chain(parents).cloned().collect()
}

/// None if the Workload's ClusterQueue does not exist.
fn cluster_queue_scope(stored: &StoredWorkload, store: &Store) -> Option<MetricScope> {
    let name = store.cluster_queue_of(stored).filter(|name| store.catalog.cluster_queues.contains_key(*name))?;
    Some(MetricScope::ClusterQueue(name.into()))
}

/// None if the Workload's LocalQueue does not exist, or LocalQueues have no metrics.
fn local_queue_scope(stored: &StoredWorkload, store: &Store) -> Option<MetricScope> {
    store.catalog.settings.metrics.as_ref()?.local_queues.as_ref()?;
    store.catalog.local_queue(&stored.meta.namespace, &stored.spec.queue)?;
    Some(MetricScope::LocalQueue(stored.meta.namespace.clone(), stored.spec.queue.as_str().into()))
}

impl Statistics {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { registry: settings.metrics.as_ref().map(|_| Registry::default()), ..Self::default() }
    }

    pub(crate) fn on_change(&mut self, change: &Change, store: &Store, scheduler: &Scheduler, is_deciding: bool) {
        match change {
            _ if self.registry.is_none() => {}
            Change::Catalog(_) => self.forget_deleted_queues(&store.catalog),
            Change::Setup(id) => store
                .setup
                .records
                .get(id)
                .into_iter()
                .for_each(|record| self.read_custom_labels(record, &store.catalog.settings)),
            _ if !is_deciding => {}
            Change::Workload { id, old } => match (old, store.workloads.get(*id)) {
                (_, Some(new)) if new.is_variant() => {}
                (Some(old), Some(new)) => {
                    self.count_progress(old, new, store);
                    if let Some((queue, worker)) = new
                        .cluster()
                        .filter(|_| new.is(ADMITTED) && !old.is(ADMITTED))
                        .and_then(|worker| Some((cluster_queue_scope(new, store)?, worker)))
                    {
                        self.add(&queue, metric::ADMITTED_BY_WORKER, &[("cluster", worker)], 1.0);
                    }
                    if let Some(queue) = cluster_queue_scope(old, store)
                        .filter(|_| new.has_finished_as(finished::REPLACED) && !old.is(FINISHED))
                    {
                        self.add(&queue, metric::REPLACED_SLICES, &[], 1.0);
                    }
                    let preemptor_queue = scheduler.entry(*id).preemption.as_ref().map(|preemption| &preemption.queue);
                    self.count_eviction(old, new, preemptor_queue, store);
                }
                (None, Some(new)) => self.count_creation(new, store),
                (_, None) => {}
            },
            Change::Remote { worker, kind: RemoteKind::WORKLOAD, name, is_new: true } => {
                if let Some(queue) =
                    store.workload_named(name).and_then(|(_, stored)| cluster_queue_scope(stored, store))
                {
                    self.add(&queue, metric::DISPATCHED_TO_WORKER, &[("cluster", worker)], 1.0);
                }
            }
            Change::GateLifted { workload, gate } => self.count_ungating(workload, gate, store),
            Change::SchedulingPass { has_admitted, took } => {
                let labels = [("result", if *has_admitted { "success" } else { "inadmissible" })];
                self.add(&MetricScope::Process, metric::ADMISSION_ATTEMPTS, &labels, 1.0);
                self.add(&MetricScope::Process, metric::ADMISSION_ATTEMPT_DURATION, &labels, took.as_secs_f64());
            }
            _ => {}
        }
    }

    /// `lane` is None for an Event.
    pub(crate) fn count_request(&mut self, lane: Option<Lane>, outcome: &Outcome) {
        let outcome = match outcome {
            Outcome::Done(_) => "done",
            Outcome::Conflict => "conflict",
            Outcome::NotFound => "not_found",
            Outcome::Refused(_) => "refused",
            Outcome::Throttled(_) => "throttled",
            Outcome::Unknown(_) => "unknown",
        };
        self.add(&MetricScope::Process, metric::WRITES, &[("lane", Lane::label(lane)), ("outcome", outcome)], 1.0);
    }

    fn add(&mut self, scope: &MetricScope, family: &'static Family, labels: Labels, value: f64) {
        if let Some(registry) = &mut self.registry {
            registry.add(scope, family, labels, value);
        }
    }

    /// A series with other labels is another series, so the counts of the queue or cohort start again.
    fn read_custom_labels(&mut self, SetupRecord { kind, object }: &SetupRecord, settings: &Settings) {
        let (namespace, name) = object.meta.key();
        let (owner, scopes) = match kind {
            WatchedKind::ClusterQueue => {
                (LabelOwner::ClusterQueue, vec![MetricScope::ClusterQueue(name.clone()), MetricScope::Preemptor(name)])
            }
            WatchedKind::LocalQueue => (LabelOwner::LocalQueue, vec![MetricScope::LocalQueue(namespace, name)]),
            WatchedKind::Cohort => (LabelOwner::Cohort, vec![MetricScope::Cohort(name)]),
            _ => return,
        };
        let metadata = LazyCell::new(|| metadata(&object.json));
        let labels = Vec::from_iter(
            settings.custom_labels(owner).map(|label| (label.name.clone(), label.value(&metadata).to_owned())),
        );
        if !labels.is_empty()
            && self.custom_labels.insert(scopes[0].clone(), labels.clone()).is_some_and(|old| old != labels)
        {
            self.registry.iter_mut().for_each(|registry| registry.retain(|scope| !scopes.contains(scope)));
        }
    }

    fn forget_deleted_queues(&mut self, catalog: &Catalog) {
        let Some(registry) = &mut self.registry else { return };
        let cohorts = LazyCell::new(|| all_cohorts(catalog));
        let exists = |scope: &MetricScope| match scope {
            MetricScope::Process => true,
            MetricScope::ClusterQueue(name) | MetricScope::Preemptor(name) => {
                catalog.cluster_queues.contains_key(&**name)
            }
            MetricScope::LocalQueue(namespace, name) => catalog.local_queue(namespace, name).is_some(),
            MetricScope::Cohort(name) => cohorts.contains(name),
        };
        registry.retain(exists);
        self.custom_labels.retain(|scope, _| exists(scope));
    }

    fn count_creation(&mut self, new: &StoredWorkload, store: &Store) {
        if let Some(job) = store.job_of(new).filter(|job| job.meta.generation <= 1)
            && store.catalog.settings.gates.enabled(Gate::MetricForWorkloadCreationLatency)
        {
            let (kind, took) = (job.digest.kind.kind, seconds(job.meta.created_at(), new.meta.created_at()));
            let of_queue = local_queue_scope(new, store)
                .and_then(|scope| self.custom_labels.get(&scope).cloned())
                .unwrap_or_default();
            let labels =
                Vec::from_iter(of_queue.iter().map(|(key, value)| (&**key, &**value)).chain([("job_kind", kind)]));
            self.add(&MetricScope::Process, metric::WORKLOAD_CREATION_LATENCY, &labels, took);
        }
    }

    fn count_progress(&mut self, old: &StoredWorkload, new: &StoredWorkload, store: &Store) {
        let (now, class) = (store.now, [priority_class(new)]);
        let queues = [cluster_queue_scope(new, store), local_queue_scope(new, store)];
        let mut add = |family, value| queues.iter().flatten().for_each(|scope| self.add(scope, family, &class, value));
        let became = |type_| new.true_condition(type_).filter(|_| !old.is(type_));
        let since = |type_| new.status.condition(type_).map(changed_at);
        let waited = seconds(since(REQUEUED).unwrap_or(new.meta.created_at()), now);
        if became(QUOTA_RESERVED).is_some() {
            add(metric::QUOTA_RESERVED_WORKLOADS, 1.0);
            add(metric::QUOTA_RESERVED_WAIT_TIME, waited);
        }
        if let Some(ready) = became(PODS_READY).filter(|ready| ready.reason == "Started") {
            add(metric::READY_WAIT_TIME, waited);
            add(metric::ADMITTED_UNTIL_READY_WAIT_TIME, seconds(since(ADMITTED).unwrap_or(now), changed_at(ready)));
        }
        if became(FINISHED).is_some() {
            add(metric::FINISHED_WORKLOADS_TOTAL, 1.0);
        }
        let Some((admitted, admission)) = became(ADMITTED).zip(new.status.admission.as_ref()) else { return };
        add(metric::ADMITTED_WORKLOADS, 1.0);
        add(metric::ADMISSION_WAIT_TIME, waited);
        if !new.status.admission_checks.is_empty() {
            add(
                metric::ADMISSION_CHECKS_WAIT_TIME,
                seconds(since(QUOTA_RESERVED).unwrap_or(now), changed_at(admitted)),
            );
        }
        for cohort in cohorts_above(&store.catalog, &admission.cluster_queue) {
            self.add(&MetricScope::Cohort(cohort), metric::COHORT_ADMITTED_WORKLOADS, &class, 1.0);
        }
    }

    fn count_eviction(
        &mut self,
        old: &StoredWorkload,
        new: &StoredWorkload,
        preemptor_queue: Option<&Name>,
        store: &Store,
    ) {
        let Some(eviction) = new.true_condition(EVICTED).filter(|_| old.admission().is_some()) else { return };
        let Some(queue) = cluster_queue_scope(old, store) else { return };
        let evicted_at = changed_at(eviction);
        if new.admission().is_none() && !new.is(FINISHED) {
            self.add(&queue, metric::EVICTION_LATENCY, &[("reason", &eviction.reason)], seconds(evicted_at, store.now));
        }
        let [before, after] =
            [old, new].map(|stored| stored.status.scheduling_stats.clone().unwrap_or_default().evictions);
        for counted in after.iter().filter(|counted| !before.contains(counted)) {
            let labels =
                [("reason", &*counted.reason), ("underlying_cause", &counted.underlying_cause), priority_class(new)];
            for scope in local_queue_scope(old, store).iter().chain([&queue]) {
                self.add(scope, metric::EVICTED_WORKLOADS, &labels, 1.0);
            }
            if counted.count == 1 {
                self.add(&queue, metric::EVICTED_WORKLOADS_ONCE, &labels, 1.0);
            }
            if let Some(ready) = old.true_condition(PODS_READY) {
                self.add(
                    &queue,
                    metric::PODS_READY_TO_EVICTED_TIME,
                    &labels[..2],
                    seconds(changed_at(ready), evicted_at),
                );
            }
        }
        if let Some((preempted, queue)) =
            new.true_condition(PREEMPTED).filter(|_| !old.is(PREEMPTED)).zip(preemptor_queue)
        {
            let scope = MetricScope::Preemptor(queue.clone());
            self.add(&scope, metric::PREEMPTED_WORKLOADS, &[("reason", &preempted.reason)], 1.0);
        }
    }

    fn count_ungating(&mut self, workload: &NamespacedName, gate: &str, store: &Store) {
        if let Some((_, stored)) = store.workload_for_pods(workload)
            && let Some((queue, admitted)) = cluster_queue_scope(stored, store).zip(stored.true_condition(ADMITTED))
        {
            let labels = [("name", gate), ("is_group", if stored.is_group { "true" } else { "false" })];
            self.add(&queue, metric::GATE_REMOVAL_TIME, &labels, seconds(changed_at(admitted), store.now));
        }
    }
}
