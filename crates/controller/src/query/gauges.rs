//! The gauges among the metrics. They are worked out at each scrape, so no series outlives its object.

use berth_api::config::LabelOwner;
use berth_api::config::{Gate, Metrics};
use berth_api::resources::{LocalQueue, QueueingStrategy, StopPolicy};
use berth_api::selector;
use berth_engine::{Amount, ClusterQueue, Name};
use berth_model::amounts::one;
use berth_model::pending::{InactiveReason, PendingCategory};
use rustc_hash::{FxHashMap, FxHashSet};

use super::hardware::{pools, quotas};
use super::{View, WorkloadView};
use crate::lifecycle::conditions::{ADMITTED, QUOTA_RESERVED};
use crate::lifecycle::conditions::{EVICTED, FINISHED};
use crate::metrics::{MetricScope, Registry, families as metric};
use crate::object::{Object, decode};
use crate::queue::Lane;
use crate::scheduler::{QueueState, QueueTotals, ResourceTotals};
use crate::statistics::{all_cohorts, cohorts_above};
use crate::watched_kind::WatchedKind;

struct Gauges<'a> {
    view: &'a View<'a>,
    settings: &'a Metrics,
    /// The namespaces and names of the LocalQueues that have metrics.
    local_queues: FxHashSet<(&'a str, &'a str)>,
    registry: Registry,
}

/// The value of the label `replica_role`.
pub(crate) fn replica_role(view: &View) -> &'static str {
    match view.store.catalog.settings.leader_election {
        None => "standalone",
        Some(_) if view.is_leading => "leader",
        Some(_) => "follower",
    }
}

/// The gauges, together with the counters and histograms.
pub(crate) fn all_metrics(view: &View) -> Registry {
    let (catalog, mut registry) = (&view.store.catalog, view.statistics.registry.clone().unwrap_or_default());
    let Some(settings) = &catalog.settings.metrics else { return registry };
    let local_queues = measured_local_queues(view, settings);
    registry.retain(|scope| match scope {
        MetricScope::LocalQueue(namespace, name) => local_queues.contains(&(namespace, name)),
        _ => true,
    });
    let mut gauges = Gauges { view, settings, local_queues, registry };
    for (name, queue) in &catalog.cluster().queues {
        gauges.add_cluster_queue(name, queue);
        gauges.add_quotas(name, queue);
    }
    all_cohorts(catalog).into_iter().for_each(|name| gauges.add_cohort(name));
    gauges.local_queues.clone().into_iter().for_each(|(namespace, name)| gauges.add_local_queue(namespace, name));
    gauges.add_workload_counts();
    gauges.add_pending_workloads();
    gauges.add_process();
    gauges.add_admitted_by_labels();
    gauges.add_unadmitted();
    gauges.registry.add_custom_labels(&view.statistics.custom_labels);
    gauges.registry
}

fn measured_local_queues<'a>(view: &View<'a>, settings: &Metrics) -> FxHashSet<(&'a str, &'a str)> {
    let Some(wanted) = &settings.local_queues else { return FxHashSet::default() };
    let labels = |queue: &Object| decode::<LocalQueue>(&queue.json).0.metadata.labels.unwrap_or_default();
    let (all, selects_all) = (view.store.setup.of_kind(WatchedKind::LocalQueue), *wanted == Default::default());
    let selected = all.filter(|queue| selects_all || selector::matches(wanted, &labels(queue)));
    selected.map(|queue| (&*queue.meta.namespace, &*queue.meta.name)).collect()
}

/// In CPUs, bytes or pieces.
fn number(resource: &str, amount: Amount) -> f64 {
    amount as f64 / one(resource)
}

impl Gauges<'_> {
    /// A series with the value 0 is added where [`Self::add_workload_counts`] may add nothing.
    fn add_totals(&mut self, scope: &MetricScope, totals: &QueueTotals) {
        self.registry.add(scope, metric::RESERVING_ACTIVE_WORKLOADS, &[], totals.reserving.into());
        let has_workload_labels = self.view.store.catalog.settings.custom_labels(LabelOwner::Workload).next().is_some();
        if !has_workload_labels || matches!(scope, MetricScope::LocalQueue(..)) {
            self.registry.add(scope, metric::ADMITTED_ACTIVE_WORKLOADS, &[], totals.admitted.into());
        }
        self.registry.add(scope, metric::FINISHED_WORKLOADS, &[], 0.0);
        for status in ["active", "inadmissible"] {
            self.registry.add(scope, metric::PENDING_WORKLOADS, &[("status", status)], 0.0);
        }
    }

    fn add_cluster_queue(&mut self, name: &Name, queue: &ClusterQueue) {
        let (catalog, scope) = (&self.view.store.catalog, MetricScope::ClusterQueue(name.clone()));
        let (totals, cohorts) =
            (self.view.scheduler.cache.queue_usage.of_cluster_queue(name), cohorts_above(catalog, name));
        self.add_totals(&scope, totals);
        self.registry.add(&scope, metric::PREEMPTION_SKIPS, &[], 0.0);
        let present = match catalog.why_inactive(name) {
            None => "active",
            Some(InactiveReason::Terminating) => "terminating",
            Some(_) => "pending",
        };
        for status in ["pending", "active", "terminating"] {
            self.registry.add(&scope, metric::CLUSTER_QUEUE_STATUS, &[("status", status)], (status == present).into());
        }
        if catalog.settings.gates.enabled(Gate::MetricsForCohorts) {
            let (parent, root) = (queue.cohort.as_deref().unwrap_or_default(), cohorts.last().map_or("", |root| root));
            self.registry.add(
                &scope,
                metric::CLUSTER_QUEUE_INFO,
                &[("parent_cohort", parent), ("root_cohort", root)],
                1.0,
            );
        }
        for cohort in cohorts.into_iter().map(MetricScope::Cohort) {
            let of_queue = self
                .view
                .statistics
                .custom_labels
                .get(&scope)
                .into_iter()
                .flatten()
                .map(|(key, value)| (&**key, &**value));
            self.registry.add(
                &cohort,
                metric::COHORT_ADMITTED_ACTIVE_WORKLOADS,
                &Vec::from_iter(of_queue),
                totals.admitted.into(),
            );
            for ((flavor, resource), amount) in totals.reserved() {
                let labels = [("flavor", &**flavor), ("resource", resource)];
                self.registry.add(&cohort, metric::COHORT_RESERVATION, &labels, number(resource, amount));
            }
        }
    }

    fn add_quotas(&mut self, name: &Name, queue: &ClusterQueue) {
        let (scope, totals) =
            (MetricScope::ClusterQueue(name.clone()), self.view.scheduler.cache.queue_usage.of_cluster_queue(name));
        let cohort = ("cohort", queue.cohort.as_deref().unwrap_or_default());
        for (flavor, resource, quota) in quotas(&queue.groups) {
            let ResourceTotals { reserved, admitted } = totals.of(&flavor.name, resource);
            let labels = [("flavor", &*flavor.name), ("resource", resource), cohort];
            let borrowed = if queue.cohort.is_some() { (reserved - quota.nominal).max(0) } else { 0 };
            for (family, amount) in
                [(metric::QUOTA, quota.nominal), (metric::QUOTA_USED, reserved), (metric::QUOTA_BORROWED, borrowed)]
            {
                self.registry.add(&scope, family, &labels[..2], number(resource, amount));
            }
            if !self.settings.has_cluster_queue_resources {
                continue;
            }
            for (family, amount) in [
                (metric::NOMINAL_QUOTA, Some(quota.nominal)),
                (metric::BORROWING_LIMIT, quota.borrowing_limit),
                (metric::LENDING_LIMIT, quota.lending_limit),
                (metric::CLUSTER_QUEUE_RESERVATION, Some(reserved)),
                (metric::CLUSTER_QUEUE_USAGE, Some(admitted)),
            ] {
                self.registry.add(
                    &scope,
                    family,
                    &labels,
                    amount.map_or(f64::INFINITY, |amount| number(resource, amount)),
                );
            }
            self.registry.add(&scope, metric::CLUSTER_QUEUE_PENDING, &[("resource", resource)], 0.0);
        }
        let has_shares =
            self.settings.has_cluster_queue_resources && self.view.store.catalog.settings.fair_sharing.is_some();
        if let Some(share) = self.view.engine().queue_share(name).filter(|_| has_shares) {
            let share = if share.is_finite() { share } else { f64::NAN };
            self.registry.add(&scope, metric::CLUSTER_QUEUE_WEIGHTED_SHARE, &[cohort], share);
        }
    }

    fn add_cohort(&mut self, name: Name) {
        let (catalog, engine, scope) =
            (&self.view.store.catalog, self.view.engine(), MetricScope::Cohort(name.clone()));
        let path = catalog.cluster().cohort_path(&name).unwrap_or_default();
        if let Some(root) = path.last().filter(|_| catalog.settings.gates.enabled(Gate::MetricsForCohorts)) {
            let labels = [("parent_cohort", path.get(1).map_or("", |parent| parent)), ("root_cohort", root)];
            self.registry.add(&scope, metric::COHORT_INFO, &labels, 1.0);
        }
        for balance in engine.balances(&name, false).iter().filter(|balance| balance.owns > 0) {
            let labels = [("flavor", &*balance.flavor), ("resource", &balance.resource)];
            self.registry.add(&scope, metric::COHORT_QUOTA, &labels, number(&balance.resource, balance.owns));
        }
        if let Some(share) = engine.cohort_share(&name).filter(|_| catalog.settings.fair_sharing.is_some()) {
            self.registry.add(&scope, metric::COHORT_WEIGHTED_SHARE, &[], share);
        }
    }

    fn add_local_queue(&mut self, namespace: &str, name: &str) {
        let (catalog, scope) = (&self.view.store.catalog, MetricScope::LocalQueue(namespace.into(), name.into()));
        let Some(spec) = catalog.local_queue(namespace, name).map(|local| &local.spec) else { return };
        let totals = self.view.scheduler.cache.queue_usage.of_local_queue(namespace, name);
        self.add_totals(&scope, totals);
        let cluster_queue = catalog.cluster().queues.get(&*spec.cluster_queue);
        let is_active = spec.stop_policy == StopPolicy::None && cluster_queue.is_some_and(|queue| queue.active);
        for (status, is_present) in [("True", is_active), ("False", !is_active), ("Unknown", false)] {
            self.registry.add(&scope, metric::LOCAL_QUEUE_STATUS, &[("active", status)], is_present.into());
        }
        let Some(cluster_queue) = cluster_queue else { return };
        for (flavor, resource, _) in quotas(&cluster_queue.groups) {
            let (totals, labels) =
                (totals.of(&flavor.name, resource), [("flavor", &*flavor.name), ("resource", resource)]);
            self.registry.add(&scope, metric::LOCAL_QUEUE_RESERVATION, &labels, number(resource, totals.reserved));
            self.registry.add(&scope, metric::LOCAL_QUEUE_USAGE, &labels, number(resource, totals.admitted));
        }
        if cluster_queue.resource_weights.is_some()
            && let Some(account) =
                self.view.engine().account_score(&spec.cluster_queue, &catalog.settings.account(namespace, name))
        {
            let labels = [("cluster_queue", &*spec.cluster_queue)];
            self.registry.add(&scope, metric::LOCAL_QUEUE_FAIR_SHARING_USAGE, &labels, account.score);
        }
    }

    /// Why the Workload waits. None if it does not.
    fn category(&self, WorkloadView { id, stored, entry }: WorkloadView) -> Option<PendingCategory> {
        Some(match &entry.state {
            _ if stored.awaits_checks() => PendingCategory::Checks,
            _ if !stored.is_pending() => return None,
            _ if entry.assumed.is_some() => PendingCategory::Turn,
            QueueState::Queued(_) => self.view.reconcilers.workloads.last_category(id),
            QueueState::Blocked(why) => why.category(),
            QueueState::NotQueued => PendingCategory::Backoff,
        })
    }

    /// The label `status`, for a Workload that its queues count as pending. As in Kueue, a lack of quota makes no
    /// Workload of a StrictFIFO queue inadmissible.
    fn pending_status(&self, workload: WorkloadView, category: Option<PendingCategory>) -> Option<&'static str> {
        let queue = self.view.store.catalog.cluster_queues.get(&**workload.entry.contribution.as_ref()?.pending_in()?);
        let is_strict = queue.is_some_and(|queue| queue.spec.queueing_strategy == QueueingStrategy::StrictFIFO);
        let is_active =
            matches!(category, Some(PendingCategory::Turn | PendingCategory::Preemption | PendingCategory::Unjudged))
                || (is_strict && matches!(workload.entry.state, QueueState::Queued(_)));
        Some(if is_active { "active" } else { "inadmissible" })
    }

    /// How many Workloads of each queue have finished, are pending, and wait for each category of reason.
    fn add_workload_counts(&mut self) {
        // By LocalQueue, status and category. A Workload that has finished has no category.
        let mut counts = FxHashMap::<_, u32>::default();
        for workload @ WorkloadView { stored, .. } in self.view.workloads() {
            let category = self.category(workload);
            if category.is_some() || (stored.is(FINISHED) && !stored.is_variant()) {
                let local_queue = (&*stored.meta.namespace, &*stored.spec.queue);
                *counts.entry((local_queue, self.pending_status(workload, category), category)).or_default() += 1;
            }
        }
        let catalog = &self.view.store.catalog;
        for ((local_queue @ (namespace, name), status, category), count) in counts {
            let cluster_queue = catalog.local_queue(namespace, name).map(|local| &*local.spec.cluster_queue);
            let cluster_queue = cluster_queue.filter(|name| catalog.cluster_queues.contains_key(*name));
            let local = self
                .local_queues
                .contains(&local_queue)
                .then(|| MetricScope::LocalQueue(namespace.into(), name.into()));
            for scope in cluster_queue.map(|name| MetricScope::ClusterQueue(name.into())).iter().chain(&local) {
                match (category, status) {
                    (None, _) => self.registry.add(scope, metric::FINISHED_WORKLOADS, &[], count.into()),
                    (_, Some(status)) => {
                        self.registry.add(scope, metric::PENDING_WORKLOADS, &[("status", status)], count.into())
                    }
                    _ => {}
                }
            }
            if let Some(category) = category.filter(|_| self.view.is_leading) {
                let scope = MetricScope::ClusterQueue(cluster_queue.unwrap_or_default().into());
                self.registry.add(&scope, metric::WAITING_WORKLOADS, &[("reason", category.label())], count.into());
            }
        }
    }

    /// The admitted Workloads of each ClusterQueue, by their custom labels.
    fn add_admitted_by_labels(&mut self) {
        let names = Vec::from_iter(
            self.view.store.catalog.settings.custom_labels(LabelOwner::Workload).map(|label| &*label.name),
        );
        for WorkloadView { stored, entry, .. } in self.view.workloads().take_while(|_| !names.is_empty()) {
            if let Some(admission) = stored.admission().filter(|_| stored.is(ADMITTED) && entry.contribution.is_some())
            {
                let labels =
                    Vec::from_iter(names.iter().copied().zip(stored.metric_labels.iter().map(|value| &**value)));
                self.registry.add(
                    &MetricScope::ClusterQueue(admission.cluster_queue.as_str().into()),
                    metric::ADMITTED_ACTIVE_WORKLOADS,
                    &labels,
                    1.0,
                );
            }
        }
    }

    fn add_unadmitted(&mut self) {
        let (store, mut counts) = (self.view.store, FxHashMap::<_, u32>::default());
        for (_, stored) in store.workloads.iter().take_while(|_| store.catalog.settings.features().fine_reasons) {
            let is_counted =
                !stored.is(ADMITTED) && !stored.is(FINISHED) && !stored.meta.is_deleting() && !stored.is_variant();
            let Some(queue) = store.cluster_queue_of(stored).filter(|_| is_counted) else { continue };
            let reason =
                |type_, default| stored.status.condition(type_).map_or(default, |condition| condition.reason.as_str());
            let cause = if stored.is(QUOTA_RESERVED) { "" } else { reason(QUOTA_RESERVED, "PendingEvaluation") };
            *counts
                .entry((
                    (&*stored.meta.namespace, &*stored.spec.queue),
                    queue,
                    reason(ADMITTED, "NoReservation"),
                    cause,
                ))
                .or_default() += 1;
        }
        for ((local @ (namespace, name), queue, reason, cause), count) in counts {
            let labels = [("reason", reason), ("underlying_cause", cause), ("cluster_queue", queue)];
            self.registry.add(
                &MetricScope::ClusterQueue(queue.into()),
                metric::UNADMITTED_WORKLOADS,
                &labels[..2],
                count.into(),
            );
            if self.local_queues.contains(&local) {
                self.registry.add(
                    &MetricScope::LocalQueue(namespace.into(), name.into()),
                    metric::UNADMITTED_WORKLOADS,
                    &labels,
                    count.into(),
                );
            }
        }
    }

    /// For each ClusterQueue, what its pending Workloads ask for, and the longest wait of a Workload that can start.
    fn add_pending_workloads(&mut self) {
        let (view, catalog) = (self.view, &self.view.store.catalog);
        let (mut requests, mut first_queued) = (FxHashMap::<_, f64>::default(), FxHashMap::default());
        for WorkloadView { id, stored, entry } in view.workloads() {
            let queued = if let QueueState::Queued(workload) = &entry.state { Some(workload) } else { None };
            let pending_in = entry.contribution.as_ref().and_then(|contribution| contribution.pending_in());
            if let Some(queue) = pending_in.filter(|_| self.settings.has_cluster_queue_resources) {
                let asked =
                    || catalog.pod_sets(&stored.meta.namespace, &stored.spec, &stored.status.reclaimable_pods).ok();
                for pods in queued.map(|workload| workload.pod_sets.clone()).or_else(asked).unwrap_or_default().iter() {
                    for (resource, each) in &pods.requests {
                        *requests.entry((queue, resource.clone())).or_default() +=
                            number(resource, *each) * f64::from(pods.count);
                    }
                }
            }
            if let Some(workload) = queued.filter(|_| !view.reconcilers.workloads.last_category(id).is_permanent()) {
                let since = stored.true_since(EVICTED).unwrap_or(workload.queued_at);
                first_queued.entry(&workload.queue).and_modify(|first| *first = since.min(*first)).or_insert(since);
            }
        }
        for ((queue, resource), sum) in
            requests.into_iter().filter(|((queue, _), _)| catalog.cluster_queues.contains_key(&***queue))
        {
            let scope = MetricScope::ClusterQueue(queue.clone());
            self.registry.add(&scope, metric::CLUSTER_QUEUE_PENDING, &[("resource", &resource)], sum);
        }
        for (queue, since) in first_queued.into_iter().filter(|_| view.is_leading) {
            let waited = view.store.engine_time().saturating_sub(since).max(0) as f64 / 1000.0;
            self.registry.add(&MetricScope::ClusterQueue(queue.clone()), metric::LONGEST_WAIT, &[], waited);
        }
    }

    fn add_process(&mut self) {
        let (scope, queue, now) = (&MetricScope::Process, self.view.queue, self.view.store.now);
        for pool in pools(self.view, None).iter().filter(|pool| pool.is_accelerator) {
            self.registry.add(
                scope,
                metric::GPUS,
                &[("flavor", &pool.flavor), ("resource", &pool.resource)],
                pool.capacity,
            );
        }
        for lane in [Some(Lane::Urgent), Some(Lane::Setup), Some(Lane::Reasons), None] {
            let ((length, since), labels) = (queue.backlog(lane), [("lane", Lane::label(lane))]);
            let waited = now.duration_since(since.unwrap_or(now)).as_secs_f64().max(0.0);
            self.registry.add(scope, metric::WRITE_LANE_LENGTH, &labels, length as f64);
            self.registry.add(scope, metric::WRITE_LANE_WAIT, &labels, waited);
        }
        self.registry.add(scope, metric::DROPPED_EVENTS, &[], queue.events.dropped as f64);
    }
}
