//! The pending Workloads as `berth queue` shows them. It takes three steps: [`snapshot`] on the scheduler's thread,
//! [`QueueSnapshot::estimate`] on another thread, and [`finish`] on the scheduler's thread again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Amount, Engine, Estimate, Name, RuntimeHistory, Time};
use berth_model::amounts::quantity;
use berth_model::pending::PendingReason;
use berth_model::unavailable_nodes::UnavailablePools;
use berth_report::answers::{PendingJob, QueueLength, QueueQuery, QueueReport, StartEstimate};
use berth_report::messages::{AWAITING_CHECKS, BEING_ADMITTED, IN_BACKOFF, READING_NODES};

use super::names::{job_name, visible_name};
use super::{View, WorkloadView, is_in, pending, stops, time_budget};
use crate::ids::WorkloadId;
use crate::scheduler::{QueueState, engine_input};

/// A report in which the queued Workloads have no reasons or estimates yet.
pub(crate) struct QueueSnapshot {
    report: QueueReport,
    /// The queued Workloads, each with the index of its row in the report.
    queued: Vec<(usize, WorkloadId)>,
    engine: Engine,
    unavailable_pools: Arc<UnavailablePools>,
    history: RuntimeHistory,
    now: Time,
}

/// A report that lacks only its start times, which name the jobs that are waited for.
pub(crate) struct EstimatedQueues {
    report: QueueReport,
    /// Each with the index of its row in the report.
    estimates: Vec<(usize, Estimate, Option<PendingReason>)>,
}

/// None if the query names a queue that the scope has no access to.
pub(crate) fn snapshot(
    view: &View,
    scope: Option<&str>,
    QueueQuery { queue, limit }: &QueueQuery,
) -> Option<QueueSnapshot> {
    let (catalog, is_named) = (&view.store.catalog, |name: &str| queue.as_deref().is_none_or(|queue| queue == name));
    let locals =
        catalog.local_queues.iter().filter(|(namespace, _)| is_in(scope, namespace)).flat_map(|(_, queues)| queues);
    let through_locals = locals.filter(|(name, local)| is_named(name) || is_named(&local.spec.cluster_queue));
    let direct = catalog.cluster_queues.keys().filter(|name| scope.is_none() && is_named(name));
    let wanted = through_locals.map(|(_, local)| &local.spec.cluster_queue).chain(direct);
    let mut by_queue = BTreeMap::from_iter(wanted.map(|name| (Name::from(name.as_str()), Vec::new())));
    by_queue.extend(pending::in_order(view, |queue| by_queue.contains_key(queue)));
    let mut in_no_queue = Vec::from_iter(view.workloads().filter(|WorkloadView { stored, entry, .. }| {
        (stored.is_pending() && entry.contribution.is_none()) || stored.awaits_checks()
    }));
    in_no_queue.sort_unstable_by_key(|workload| workload.id);

    let mut report = QueueReport { at: view.store.now, cluster_queues: Vec::new(), waiting: Vec::new(), omitted: 0 };
    let mut queued = Vec::new();
    for (queue, workloads) in
        by_queue.iter().map(|(name, workloads)| (Some(name), workloads)).chain([(None, &in_no_queue)])
    {
        let is_whole_queue_asked = queue.is_some_and(|name| is_named(name));
        let mut asked = workloads.iter().zip(1..).filter(|(WorkloadView { stored, .. }, _)| {
            is_in(scope, &stored.meta.namespace) && (is_whole_queue_asked || is_named(&stored.spec.queue))
        });
        for (&workload, position) in asked.by_ref().take(*limit) {
            let is_queued = queue.is_some() && workload.entry.pending_workload().is_some();
            queued.extend(is_queued.then_some((report.waiting.len(), workload.id)));
            report.waiting.push(row(view, workload, queue, is_queued.then_some(position)));
        }
        report.omitted += asked.count();
        let spec = queue.and_then(|name| catalog.cluster().queues.get_key_value(name));
        report.cluster_queues.extend(spec.map(|(name, spec)| QueueLength::new(name.clone(), spec, workloads.len())));
    }
    let is_known = queue.is_none() || !by_queue.is_empty() || !report.waiting.is_empty();
    is_known.then(|| QueueSnapshot {
        report,
        queued,
        engine: stops::engine_for_forecast(view),
        unavailable_pools: view.unavailable_pools(),
        history: view.scheduler.cache.history.clone(),
        now: view.store.engine_time(),
    })
}

fn row(
    view: &View,
    WorkloadView { stored, entry, .. }: WorkloadView,
    queue: Option<&Name>,
    position: Option<usize>,
) -> PendingJob {
    let mut requests = BTreeMap::<Name, Amount>::new();
    for pods in view.counted_pod_sets(stored, &stored.status.reclaimable_pods).iter().flatten() {
        for (resource, each) in &pods.requests {
            let sum = requests.entry(resource.clone()).or_default();
            *sum = sum.saturating_add(each.saturating_mul(pods.count.into()));
        }
    }
    let (time_limit, _) = engine_input::time_limit(view.store, stored).for_engine(0);
    let default_limit = queue.and_then(|name| view.store.catalog.cluster().queues.get(name)?.default_limit);
    let (reason, start) = match &entry.state {
        _ if stored.awaits_checks() => (AWAITING_CHECKS.to_owned(), StartEstimate::awaiting_checks()),
        QueueState::Blocked(why) => (why.to_string(), StartEstimate::not_in_queue(Some(why))),
        _ => (IN_BACKOFF.to_owned(), StartEstimate::not_in_queue(None)),
    };
    PendingJob {
        namespace: stored.meta.namespace.clone(),
        workload: stored.meta.name.clone(),
        job: job_name(stored),
        local_queue: stored.spec.queue.clone(),
        cluster_queue: queue.cloned(),
        position,
        priority: stored.spec.priority,
        queued_at: stored.queued_at(&view.store.catalog.settings),
        requests: requests.iter().map(|(resource, sum)| (resource.clone(), quantity(resource, *sum))).collect(),
        time_limit_seconds: time_limit.or(default_limit).map(|limit| limit / 1000),
        has_reservation: false,
        reason,
        start,
    }
}

impl QueueSnapshot {
    /// Each of the two forecasts gets the time `budget`.
    pub(crate) fn estimate(self, budget: Duration) -> EstimatedQueues {
        let Self { mut report, queued, mut engine, unavailable_pools, history, now } = self;
        // A standby's engine has decided nothing.
        engine.schedule(now);
        let ids = Vec::from_iter(queued.iter().map(|(_, id)| *id));
        let mut estimates = Vec::new();
        for ((index, id), estimate) in queued.into_iter().zip(engine.estimate(&ids, &history, || time_budget(budget))) {
            let row = &mut report.waiting[index];
            let Some(queue) = row.cluster_queue.clone() else { continue };
            row.has_reservation = engine.reservation(&queue).is_some_and(|reservation| reservation.holder == id);
            let why = engine.explain(id).map(|reason| unavailable_pools.wait(queue, reason));
            row.reason = match &why {
                Some(why) => why.to_string(),
                None if engine.allocation(id).is_some() => BEING_ADMITTED.to_owned(),
                None => READING_NODES.to_owned(),
            };
            estimates.push((index, estimate, why));
        }
        EstimatedQueues { report, estimates }
    }
}

pub(crate) fn finish(
    view: &View,
    visible: Option<&str>,
    EstimatedQueues { mut report, estimates }: EstimatedQueues,
) -> QueueReport {
    for (index, estimate, why) in estimates {
        report.waiting[index].start = StartEstimate::of(estimate, why.as_ref(), |id| visible_name(view, id, visible));
    }
    report
}
