//! Counts what happens to Workloads, as the leader sees it stored.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::Duration;

use berth_api::config::Gate;
use berth_api::resources::Condition;
use berth_engine::Name;
use berth_model::catalog::Catalog;
use jiff::Timestamp;

use super::directory::Key;
use super::lanes::Lane;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, REQUEUED};
use crate::metrics::{Family, Labels, MetricScope, Registry, families as metric};
use crate::request::Outcome;

#[derive(Default)]
pub(super) struct Statistics {
    /// None if no metrics are served.
    pub(super) readings: Option<Registry>,
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0)
}

fn moment(condition: &Condition) -> Timestamp {
    condition.last_transition_time.0
}

/// The cohorts above a ClusterQueue, from its own upwards.
pub(super) fn cohorts_above(catalog: &Catalog, queue: &str) -> Vec<Name> {
    let cluster = catalog.cluster();
    cluster.queues.get(queue).and_then(|own| cluster.cohort_path(own.cohort.as_ref()?).ok()).unwrap_or_default()
}

/// Those that are declared, and those that a queue or another cohort only names.
pub(super) fn all_cohorts(catalog: &Catalog) -> BTreeSet<Name> {
    let cluster = catalog.cluster();
    let of_queues = cluster.queues.values().filter_map(|queue| queue.cohort.as_ref());
    let parents = cluster.cohorts.values().filter_map(|cohort| cohort.parent.as_ref());
    cluster.cohorts.keys().chain(of_queues).chain(parents).cloned().collect()
}

impl Statistics {
    pub(super) fn add(&mut self, about: &MetricScope, family: &'static Family, labels: Labels, value: f64) {
        self.readings.iter_mut().for_each(|readings| readings.add(about, family, labels, value));
    }

    pub(super) fn forget_the_deleted(&mut self, catalog: &Catalog) {
        let Some(readings) = &mut self.readings else { return };
        let cohorts = LazyCell::new(|| all_cohorts(catalog));
        readings.retain(|about| match about {
            MetricScope::Process => true,
            MetricScope::ClusterQueue(name) | MetricScope::Preemptor(name) => {
                catalog.cluster_queues.contains_key(&**name)
            }
            MetricScope::LocalQueue(namespace, name) => catalog.local_queue(namespace, name).is_some(),
            MetricScope::Cohort(name) => cohorts.contains(name),
        });
    }

    /// A lane of None is the Events'.
    pub(super) fn note_request(&mut self, lane: Option<Lane>, outcome: &Outcome) {
        let outcome = match outcome {
            Outcome::Done(_) => "done",
            Outcome::Conflict => "conflict",
            Outcome::NotFound => "not_found",
            Outcome::Refused(_) => "refused",
            Outcome::Throttled(_) => "throttled",
            Outcome::Unknown(_) => "unknown",
        };
        self.add(&MetricScope::Process, metric::WRITES, &[("lane", Lane::name(lane)), ("outcome", outcome)], 1.0);
    }

    pub(super) fn note_pass(&mut self, has_admitted: bool, took: Duration) {
        let labels = [("result", if has_admitted { "success" } else { "inadmissible" })];
        self.add(&MetricScope::Process, metric::ADMISSION_ATTEMPTS, &labels, 1.0);
        self.add(&MetricScope::Process, metric::ADMISSION_ATTEMPT_DURATION, &labels, took.as_secs_f64());
    }

    /// The ClusterQueue first. Those that do not exist have no series.
    fn queues_of(catalog: &Catalog, stored: &StoredWorkload) -> [Option<MetricScope>; 2] {
        let (namespace, local) = (&stored.meta.namespace, &stored.spec.queue);
        let routed = catalog.local_queue(namespace, local);
        let shared = stored
            .status
            .admission
            .as_ref()
            .map(|own| &own.cluster_queue)
            .or(routed.map(|own| &own.spec.cluster_queue));
        let has_series = catalog.settings.metrics.as_ref().is_some_and(|metrics| metrics.local_queues.is_some());
        [
            shared
                .filter(|name| catalog.cluster_queues.contains_key(*name))
                .map(|name| MetricScope::ClusterQueue(name.as_str().into())),
            routed.filter(|_| has_series).map(|_| MetricScope::LocalQueue(namespace.clone(), local.as_str().into())),
        ]
    }

    fn note_progress(&mut self, catalog: &Catalog, [old, new]: [&StoredWorkload; 2], now: Timestamp) {
        let (queues, class) = (Self::queues_of(catalog, new), [("priority_class", priority_class(new))]);
        let mut add = |family, value| queues.iter().flatten().for_each(|about| self.add(about, family, &class, value));
        let became = |type_| new.true_condition(type_).filter(|_| !old.is(type_));
        let since = |type_| new.status.condition(type_).map(moment);
        let waited = seconds(since(REQUEUED).unwrap_or(new.meta.created_at()), now);
        if became(QUOTA_RESERVED).is_some() {
            add(metric::QUOTA_RESERVED_WORKLOADS, 1.0);
            add(metric::QUOTA_RESERVED_WAIT_TIME, waited);
        }
        if let Some(ready) = became(PODS_READY).filter(|own| own.reason == "Started") {
            add(metric::READY_WAIT_TIME, waited);
            add(metric::ADMITTED_UNTIL_READY_WAIT_TIME, seconds(since(ADMITTED).unwrap_or(now), moment(ready)));
        }
        if became(FINISHED).is_some() {
            add(metric::FINISHED_WORKLOADS_TOTAL, 1.0);
        }
        let Some((admitted, admission)) = became(ADMITTED).zip(new.status.admission.as_ref()) else { return };
        add(metric::ADMITTED_WORKLOADS, 1.0);
        add(metric::ADMISSION_WAIT_TIME, waited);
        if !new.status.admission_checks.is_empty() {
            add(metric::ADMISSION_CHECKS_WAIT_TIME, seconds(since(QUOTA_RESERVED).unwrap_or(now), moment(admitted)));
        }
        for cohort in cohorts_above(catalog, &admission.cluster_queue) {
            self.add(&MetricScope::Cohort(cohort), metric::COHORT_ADMITTED_WORKLOADS, &class, 1.0);
        }
    }

    fn note_eviction(&mut self, catalog: &Catalog, record: &WorkloadRecord, new: &StoredWorkload, now: Timestamp) {
        let old = &record.stored;
        let Some(eviction) = new.true_condition(EVICTED).filter(|_| old.admission().is_some()) else { return };
        let ([shared, local], class) = (Self::queues_of(catalog, old), ("priority_class", priority_class(new)));
        let Some(shared) = shared else { return };
        if new.admission().is_none() && !new.is(FINISHED) {
            self.add(
                &shared,
                metric::EVICTION_LATENCY,
                &[("reason", &eviction.reason)],
                seconds(moment(eviction), now),
            );
        }
        let counts = |stored: &StoredWorkload| stored.status.scheduling_stats.clone().unwrap_or_default().evictions;
        let before = counts(old);
        for counted in counts(new).iter().filter(|own| !before.contains(own)) {
            let labels = [("reason", &*counted.reason), ("underlying_cause", &counted.underlying_cause), class];
            local.iter().chain([&shared]).for_each(|about| self.add(about, metric::EVICTED_WORKLOADS, &labels, 1.0));
            if counted.count == 1 {
                self.add(&shared, metric::EVICTED_WORKLOADS_ONCE, &labels, 1.0);
            }
            if let Some(ready) = old.true_condition(PODS_READY) {
                self.add(
                    &shared,
                    metric::PODS_READY_TO_EVICTED_TIME,
                    &labels[..2],
                    seconds(moment(ready), moment(eviction)),
                );
            }
        }
        if let Some((preempted, intent)) =
            new.true_condition(PREEMPTED).filter(|_| !old.is(PREEMPTED)).zip(record.preemption.as_ref())
        {
            self.add(
                &MetricScope::Preemptor(intent.queue.clone()),
                metric::PREEMPTED_WORKLOADS,
                &[("reason", &preempted.reason)],
                1.0,
            );
        }
    }
}

fn priority_class(stored: &StoredWorkload) -> &str {
    stored.spec.priority_class.as_ref().map_or("", |class| &class.name)
}

impl State {
    /// Call it before the record takes in the new version.
    pub(super) fn count_change(&mut self, id: Id, new: &StoredWorkload) {
        if self.statistics.readings.is_none() || !self.is_deciding() {
            return;
        }
        if let Some(record) = self.workloads.get(&id) {
            self.statistics.note_progress(&self.catalog, [&record.stored, new], self.now);
            self.statistics.note_eviction(&self.catalog, record, new, self.now);
        } else if let Some((_, job)) = self.job_of(new).filter(|(_, job)| job.meta.generation <= 1)
            && self.catalog.settings.gates.enabled(Gate::MetricForWorkloadCreationLatency)
        {
            let (kind, took) = (job.digest.kind.kind, seconds(job.meta.created_at(), new.meta.created_at()));
            self.statistics.add(&MetricScope::Process, metric::WORKLOAD_CREATION_LATENCY, &[("job_kind", kind)], took);
        }
    }

    /// A pod of the Workload has been seen to lose that scheduling gate.
    pub(super) fn count_ungating(&mut self, workload: &Key, gate: &str) -> Option<()> {
        let stored = &self.workloads.get(&self.holder_of(workload).filter(|_| self.is_deciding())?)?.stored;
        let [queue, _] = Statistics::queues_of(&self.catalog, stored);
        let labels = [("name", gate), ("is_group", if stored.is_group { "true" } else { "false" })];
        self.statistics.add(
            &queue?,
            metric::GATE_REMOVAL_TIME,
            &labels,
            seconds(moment(stored.true_condition(ADMITTED)?), self.now),
        );
        Some(())
    }
}
