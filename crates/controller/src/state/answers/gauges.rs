//! The metrics that say how things stand. They are read off the state at each scrape, so none outlives its object.

use std::sync::Arc;

use berth_api::config::{Gate, Metrics};
use berth_api::resources::{QueueingStrategy, StopPolicy};
use berth_api::selector;
use berth_engine::{Amount, ClusterQueue, Name, PodSet, is_accelerator};
use berth_model::amounts::one;
use berth_model::pending::{InactiveReason, PendingCategory};
use berth_report::answers::{NodeInventory, PodOnNode};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::pools::quotas;
use crate::lifecycle::conditions::{EVICTED, FINISHED};
use crate::metrics::{MetricScope, Registry, families as metric};
use crate::object::decode;
use crate::source::Source;
use crate::state::State;
use crate::state::lanes::Lane;
use crate::state::statistics::{all_cohorts, cohorts_above};
use crate::state::tally::Tally;
use crate::state::workloads::{Standing, WorkloadRecord};

type LocalQueues<'a> = FxHashSet<(&'a str, &'a str)>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labelled {
    metadata: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labels {
    labels: berth_engine::Labels,
}

/// In CPUs, bytes or pieces.
fn number(resource: &str, amount: Amount) -> f64 {
    amount as f64 / one(resource)
}

fn add_counts(readings: &mut Registry, about: &MetricScope, tally: &Tally) {
    readings.add(about, metric::RESERVING_ACTIVE_WORKLOADS, &[], tally.reserving.into());
    readings.add(about, metric::ADMITTED_ACTIVE_WORKLOADS, &[], tally.admitted.into());
    readings.add(about, metric::FINISHED_WORKLOADS, &[], 0.0);
    ["active", "inadmissible"]
        .into_iter()
        .for_each(|status| readings.add(about, metric::PENDING_WORKLOADS, &[("status", status)], 0.0));
}

impl WorkloadRecord {
    /// None unless it waits.
    fn category(&self) -> Option<PendingCategory> {
        Some(match &self.standing {
            _ if self.stored.awaits_checks() => PendingCategory::Checks,
            _ if !self.stored.is_pending() => return None,
            _ if self.assumed.is_some() => PendingCategory::Turn,
            Standing::InLine(_) => self.last_ground.get(),
            Standing::Hindered(wait) => wait.category(),
            Standing::Aside => PendingCategory::Backoff,
        })
    }
}

impl State {
    pub(crate) fn role(&self) -> &'static str {
        match self.catalog.settings.leader_election {
            None => "standalone",
            Some(_) if self.is_leading => "leader",
            Some(_) => "follower",
        }
    }

    /// None on a standby, and without GPUs. It has the pods if all are watched.
    pub(crate) fn gpu_survey(&self) -> Option<(NodeInventory, Option<Vec<PodOnNode>>)> {
        let has_gpus =
            self.engine.node_cache().nodes().any(|node| node.resources().any(|(name, _)| is_accelerator(name)));
        (self.is_leading && has_gpus).then(|| (self.survey(None), self.occupants()))
    }

    pub(crate) fn readings(&self) -> Registry {
        let mut readings = self.statistics.readings.clone().unwrap_or_default();
        let Some(settings) = &self.catalog.settings.metrics else { return readings };
        let locals = self.measured_local_queues(settings);
        readings.retain(
            |about| !matches!(about, MetricScope::LocalQueue(namespace, name) if !locals.contains(&(namespace, name))),
        );
        for (name, queue) in &self.catalog.cluster().queues {
            let above = cohorts_above(&self.catalog, name);
            self.of_cluster_queue(&mut readings, (name, queue), &above);
            self.of_quotas(&mut readings, (name, queue), settings);
        }
        all_cohorts(&self.catalog).into_iter().for_each(|name| self.of_cohort(&mut readings, name));
        locals.iter().for_each(|key| _ = self.of_local_queue(&mut readings, *key));
        self.of_workloads(&mut readings, &locals, settings);
        for pool in self.pools(None).iter().filter(|pool| pool.is_accelerator) {
            readings.add(
                &MetricScope::Process,
                metric::GPUS,
                &[("flavor", &pool.flavor), ("resource", &pool.resource)],
                pool.capacity,
            );
        }
        for lane in [Some(Lane::Urgent), Some(Lane::Setup), Some(Lane::Reasons), None] {
            let (length, since) = lane.map_or_else(|| self.events.backlog(), |lane| self.lanes.backlog(lane));
            let (labels, waited) = ([("lane", Lane::name(lane))], self.now.duration_since(since.unwrap_or(self.now)));
            readings.add(&MetricScope::Process, metric::WRITE_LANE_LENGTH, &labels, length as f64);
            readings.add(&MetricScope::Process, metric::WRITE_LANE_WAIT, &labels, waited.as_secs_f64().max(0.0));
        }
        readings.add(&MetricScope::Process, metric::DROPPED_EVENTS, &[], self.events.dropped as f64);
        readings
    }

    fn measured_local_queues(&self, settings: &Metrics) -> LocalQueues<'_> {
        let Some(wanted) = &settings.local_queues else { return LocalQueues::default() };
        let (all, takes_all) =
            (self.setup.values().filter(|own| own.source == Source::LocalQueue), *wanted == Default::default());
        let selected = all.filter(|own| {
            takes_all || selector::matches(wanted, &decode::<Labelled>(&own.object.json).0.metadata.labels)
        });
        selected.map(|own| (&*own.object.meta.namespace, &*own.object.meta.name)).collect()
    }

    fn of_cluster_queue(&self, readings: &mut Registry, (name, queue): (&Name, &ClusterQueue), above: &[Name]) {
        let (about, idle) = (MetricScope::ClusterQueue(name.clone()), Tally::default());
        let (tally, settings) = (self.tallies.of_cluster_queue(name).unwrap_or(&idle), &self.catalog.settings);
        add_counts(readings, &about, tally);
        readings.add(&about, metric::PREEMPTION_SKIPS, &[], 0.0);
        let present = match self.catalog.why_inactive(name) {
            None => "active",
            Some(InactiveReason::Terminating) => "terminating",
            Some(_) => "pending",
        };
        for status in ["pending", "active", "terminating"] {
            readings.add(&about, metric::CLUSTER_QUEUE_STATUS, &[("status", status)], (status == present).into());
        }
        if settings.gates.enabled(Gate::MetricsForCohorts) {
            let (parent, root) = (queue.cohort.as_deref().unwrap_or_default(), above.last().map_or("", |root| root));
            readings.add(&about, metric::CLUSTER_QUEUE_INFO, &[("parent_cohort", parent), ("root_cohort", root)], 1.0);
        }
        for cohort in above.iter().cloned().map(MetricScope::Cohort) {
            readings.add(&cohort, metric::COHORT_ADMITTED_ACTIVE_WORKLOADS, &[], tally.admitted.into());
            for ((flavor, resource), amount) in tally.reservations() {
                let pool = [("flavor", &**flavor), ("resource", resource)];
                readings.add(&cohort, metric::COHORT_RESERVATION, &pool, number(resource, amount));
            }
        }
    }

    fn of_quotas(&self, readings: &mut Registry, (name, queue): (&Name, &ClusterQueue), settings: &Metrics) {
        let (about, tally) = (MetricScope::ClusterQueue(name.clone()), self.tallies.of_cluster_queue(name));
        let cohort = ("cohort", queue.cohort.as_deref().unwrap_or_default());
        for (flavor, resource, quota) in quotas(&queue.groups) {
            let [reserved, used] = tally.map(|tally| tally.usage(&flavor.name, resource)).unwrap_or_default();
            let labels = [("flavor", &*flavor.name), ("resource", resource), cohort];
            let borrowed = if queue.cohort.is_some() { (reserved - quota.nominal).max(0) } else { 0 };
            for (family, amount) in
                [(metric::QUOTA, quota.nominal), (metric::QUOTA_USED, reserved), (metric::QUOTA_BORROWED, borrowed)]
            {
                readings.add(&about, family, &labels[..2], number(resource, amount));
            }
            if !settings.has_cluster_queue_resources {
                continue;
            }
            for (family, amount) in [
                (metric::NOMINAL_QUOTA, Some(quota.nominal)),
                (metric::BORROWING_LIMIT, quota.borrowing_limit),
                (metric::LENDING_LIMIT, quota.lending_limit),
                (metric::CLUSTER_QUEUE_RESERVATION, Some(reserved)),
                (metric::CLUSTER_QUEUE_USAGE, Some(used)),
            ] {
                readings.add(&about, family, &labels, amount.map_or(f64::INFINITY, |amount| number(resource, amount)));
            }
            readings.add(&about, metric::CLUSTER_QUEUE_PENDING, &[("resource", resource)], 0.0);
        }
        let is_shared = settings.has_cluster_queue_resources && self.catalog.settings.fair_sharing.is_some();
        if let Some(share) = self.engine.queue_share(name).filter(|_| is_shared) {
            readings.add(
                &about,
                metric::CLUSTER_QUEUE_WEIGHTED_SHARE,
                &[cohort],
                if share.is_finite() { share } else { f64::NAN },
            );
        }
    }

    fn of_cohort(&self, readings: &mut Registry, name: Name) {
        let (settings, cohort_path) =
            (&self.catalog.settings, self.catalog.cluster().cohort_path(&name).unwrap_or_default());
        let (balances, share) = (self.engine.balances(&name, false), self.engine.cohort_share(&name));
        let about = MetricScope::Cohort(name);
        if let Some(root) = cohort_path.last().filter(|_| settings.gates.enabled(Gate::MetricsForCohorts)) {
            let labels = [("parent_cohort", cohort_path.get(1).map_or("", |parent| parent)), ("root_cohort", root)];
            readings.add(&about, metric::COHORT_INFO, &labels, 1.0);
        }
        for own in balances.iter().filter(|own| own.owns > 0) {
            let pool = [("flavor", &*own.flavor), ("resource", &own.resource)];
            readings.add(&about, metric::COHORT_QUOTA, &pool, number(&own.resource, own.owns));
        }
        if let Some(share) = share.filter(|_| settings.fair_sharing.is_some()) {
            readings.add(&about, metric::COHORT_WEIGHTED_SHARE, &[], share);
        }
    }

    fn of_local_queue(&self, readings: &mut Registry, (namespace, name): (&str, &str)) -> Option<()> {
        let (spec, idle) = (&self.catalog.local_queue(namespace, name)?.spec, Tally::default());
        let key = (Name::from(namespace), Name::from(name));
        let (tally, about) =
            (self.tallies.get(Source::LocalQueue, &key).unwrap_or(&idle), MetricScope::LocalQueue(key.0, key.1));
        add_counts(readings, &about, tally);
        let queue = self.catalog.cluster().queues.get_key_value(&*spec.cluster_queue);
        let is_active = spec.stop_policy == StopPolicy::None && queue.is_some_and(|(_, queue)| queue.active);
        for (status, holds) in [("True", is_active), ("False", !is_active), ("Unknown", false)] {
            readings.add(&about, metric::LOCAL_QUEUE_STATUS, &[("active", status)], holds.into());
        }
        let (shared, queue) = queue?;
        for (flavor, resource, _) in quotas(&queue.groups) {
            let ([reserved, used], pool) =
                (tally.usage(&flavor.name, resource), [("flavor", &*flavor.name), ("resource", resource)]);
            readings.add(&about, metric::LOCAL_QUEUE_RESERVATION, &pool, number(resource, reserved));
            readings.add(&about, metric::LOCAL_QUEUE_USAGE, &pool, number(resource, used));
        }
        let standing = queue
            .resource_weights
            .as_ref()
            .and_then(|_| self.engine.account_score(shared, &self.catalog.settings.account(namespace, name)))?;
        readings.add(&about, metric::LOCAL_QUEUE_FAIR_SHARING_USAGE, &[("cluster_queue", shared)], standing.score);
        Some(())
    }

    /// None unless its queues count it as pending. A StrictFIFO queue sets no Workload aside for lack of quota.
    fn pending_status(&self, record: &WorkloadRecord, ground: Option<PendingCategory>) -> Option<&'static str> {
        let queue = self.catalog.cluster_queues.get(&**record.contribution.as_ref()?.waits_in()?);
        let is_strict = queue.is_some_and(|queue| queue.spec.queueing_strategy == QueueingStrategy::StrictFIFO);
        let is_active =
            matches!(ground, Some(PendingCategory::Turn | PendingCategory::Preemption | PendingCategory::Unjudged))
                || (is_strict && matches!(record.standing, Standing::InLine(_)));
        Some(if is_active { "active" } else { "inadmissible" })
    }

    /// What a pending Workload asks for, whether it is in line or not.
    fn pending_pods(&self, WorkloadRecord { stored, standing, .. }: &WorkloadRecord) -> Arc<[PodSet]> {
        if let Standing::InLine(workload) = standing {
            return workload.pod_sets.clone();
        }
        self.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &stored.status.reclaimable_pods).unwrap_or_default()
    }

    fn of_workloads(&self, readings: &mut Registry, locals: &LocalQueues, settings: &Metrics) {
        // By LocalQueue, the status under which its queues count it as pending, and ground. One that has finished has none.
        let (mut counts, mut demands) = (FxHashMap::<_, u32>::default(), FxHashMap::<_, f64>::default());
        let mut first_queued = FxHashMap::default();
        for record in self.workloads.values() {
            let (stored, ground) = (&record.stored, record.category());
            if ground.is_some() || stored.is(FINISHED) {
                let status = self.pending_status(record, ground);
                *counts.entry(((&*stored.meta.namespace, &*stored.spec.queue), status, ground)).or_default() += 1;
            }
            let waits_in = record.contribution.as_ref().and_then(|contribution| contribution.waits_in());
            if let Some(queue) = waits_in.filter(|_| settings.has_cluster_queue_resources) {
                for pods in self.pending_pods(record).iter() {
                    for (resource, each) in &pods.requests {
                        *demands.entry((queue, resource.clone())).or_default() +=
                            number(resource, *each) * f64::from(pods.count);
                    }
                }
            }
            let Standing::InLine(workload) = &record.standing else { continue };
            if !record.last_ground.get().is_permanent() {
                let requeued = stored.true_since(EVICTED).unwrap_or(workload.queued_at);
                first_queued
                    .entry(&workload.queue)
                    .and_modify(|first| *first = requeued.min(*first))
                    .or_insert(requeued);
            }
        }
        for ((key @ (namespace, name), status, ground), count) in counts {
            let routed = self.catalog.local_queue(namespace, name).map(|local| &*local.spec.cluster_queue);
            let shared = routed.filter(|name| self.catalog.cluster_queues.contains_key(*name));
            let local = locals.contains(&key).then(|| MetricScope::LocalQueue(namespace.into(), name.into()));
            for about in shared.map(|name| MetricScope::ClusterQueue(name.into())).iter().chain(&local) {
                match (ground, status) {
                    (None, _) => readings.add(about, metric::FINISHED_WORKLOADS, &[], count.into()),
                    (_, Some(status)) => {
                        readings.add(about, metric::PENDING_WORKLOADS, &[("status", status)], count.into())
                    }
                    _ => {}
                }
            }
            if let Some(ground) = ground.filter(|_| self.is_leading) {
                let about = MetricScope::ClusterQueue(shared.unwrap_or_default().into());
                readings.add(&about, metric::WAITING_WORKLOADS, &[("reason", ground.label())], count.into());
            }
        }
        for ((queue, resource), sum) in demands {
            if self.catalog.cluster_queues.contains_key(&**queue) {
                readings.add(
                    &MetricScope::ClusterQueue(queue.clone()),
                    metric::CLUSTER_QUEUE_PENDING,
                    &[("resource", &resource)],
                    sum,
                );
            }
        }
        for (queue, since) in first_queued.into_iter().filter(|_| self.is_leading) {
            let waited = self.second().saturating_sub(since).max(0) as f64 / 1000.0;
            readings.add(&MetricScope::ClusterQueue(queue.clone()), metric::LONGEST_WAIT, &[], waited);
        }
    }
}
