//! The line as `berth queue` shows it. The state gives what it knows and a copy of the engine; reasons and estimates
//! are worked out from that on another thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_engine::{Amount, Engine, Estimate, Name, RuntimeHistory, Time};
use berth_model::amounts::quantity;
use berth_model::pending::PendingReason;
use berth_model::unavailable_nodes::UnavailablePools;
use berth_report::answers::{PendingJob, QueueLength, QueueQuery, QueueReport, StartEstimate};
use berth_report::messages::{AWAITING_CHECKS, BEING_ADMITTED, IN_BACKOFF, READING_NODES};

use crate::state::workloads::{Standing, WorkloadRecord};
use crate::state::{Id, State};

/// A line whose Workloads have no reasons or estimates yet, unless something holds them up.
pub(crate) struct Sketch {
    line: QueueReport,
    /// Those who are in line, each with its place in the list.
    open: Vec<(usize, Id)>,
    engine: Engine,
    unavailable_pools: Arc<UnavailablePools>,
    runtime_history: RuntimeHistory,
    now: Time,
}

/// A line that lacks only its start times, for which the state has the names of the jobs that are waited for.
pub(crate) struct Estimated {
    line: QueueReport,
    /// Each with its place in the list.
    estimates: Vec<(usize, Estimate, Option<PendingReason>)>,
}

impl State {
    /// None if the query names a queue that the asker has no way to.
    pub(crate) fn sketch(&self, scope: Option<&str>, QueueQuery { queue, limit }: &QueueQuery) -> Option<Sketch> {
        let is_named = |name: &str| queue.as_deref().is_none_or(|queue| queue == name);
        let in_scope = |namespace: &str| scope.is_none_or(|scope| scope == namespace);
        let locals =
            self.catalog.local_queues.iter().filter(|(namespace, _)| in_scope(namespace)).flat_map(|own| own.1);
        let reached = locals.map(|(name, local)| (name.as_str(), local.spec.cluster_queue.as_str()));
        let all =
            self.catalog.cluster_queues.keys().filter(|_| scope.is_none()).map(|name| (name.as_str(), name.as_str()));
        let wanted = reached.chain(all).filter(|(local, shared)| is_named(local) || is_named(shared));
        let mut groups = BTreeMap::from_iter(wanted.map(|(_, shared)| (Name::from(shared), Vec::new())));
        let lines = self.lines(|queue| groups.contains_key(queue));
        groups.extend(lines);
        let mut astray =
            Vec::from_iter(self.workloads.iter().map(|(id, record)| (*id, &**record)).filter(|(_, record)| {
                record.stored.is_pending() && record.contribution.is_none() || record.stored.awaits_checks()
            }));
        astray.sort_unstable_by_key(|(id, _)| *id);

        let mut line = QueueReport { at: self.now, cluster_queues: Vec::new(), waiting: Vec::new(), omitted: 0 };
        let mut open = Vec::new();
        for (queue, members) in groups.iter().map(|(name, members)| (Some(name), members)).chain([(None, &astray)]) {
            let is_fully_unavailable = queue.is_some_and(|name| is_named(name));
            let mut asked = members.iter().zip(1..).filter(|((_, WorkloadRecord { stored, .. }), _)| {
                in_scope(&stored.meta.namespace) && (is_fully_unavailable || is_named(&stored.spec.queue))
            });
            for (&(id, record), position) in asked.by_ref().take(*limit) {
                let is_in_line =
                    queue.is_some() && (matches!(record.standing, Standing::InLine(_)) || record.assumed.is_some());
                open.extend(is_in_line.then_some((line.waiting.len(), id)));
                line.waiting.push(self.waiter(record, queue, is_in_line.then_some(position)));
            }
            line.omitted += asked.count();
            let spec = queue.and_then(|name| self.catalog.cluster().queues.get_key_value(name));
            line.cluster_queues.extend(spec.map(|(name, spec)| QueueLength::new(name.clone(), spec, members.len())));
        }
        let is_known = queue.is_none() || !groups.is_empty() || !line.waiting.is_empty();
        is_known.then(|| Sketch {
            line,
            open,
            engine: self.engine_with_stops(),
            unavailable_pools: self.unavailable_pools(),
            runtime_history: self.runtime_history.clone(),
            now: self.second(),
        })
    }

    fn waiter(&self, record: &WorkloadRecord, queue: Option<&Name>, position: Option<usize>) -> PendingJob {
        let stored = &record.stored;
        let pod_sets = self.counted_pod_sets(stored, &stored.status.reclaimable_pods);
        let mut requests = BTreeMap::<Name, Amount>::new();
        for pods in pod_sets.iter().flatten() {
            for (resource, each) in &pods.requests {
                let sum = requests.entry(resource.clone()).or_default();
                *sum = sum.saturating_add(each.saturating_mul(pods.count.into()));
            }
        }
        let default_limit = queue.and_then(|name| self.catalog.cluster().queues.get(name)?.default_limit);
        let hindrance = if let Standing::Hindered(why) = &record.standing { Some(&**why) } else { None };
        let (reason, start) = if stored.awaits_checks() {
            (AWAITING_CHECKS.to_owned(), StartEstimate::awaiting_checks())
        } else {
            (hindrance.map_or(IN_BACKOFF.to_owned(), ToString::to_string), StartEstimate::not_in_queue(hindrance))
        };
        PendingJob {
            namespace: stored.meta.namespace.clone(),
            workload: stored.meta.name.clone(),
            job: stored.job_name(),
            local_queue: stored.spec.queue.clone(),
            cluster_queue: queue.cloned(),
            position,
            priority: stored.spec.priority,
            queued_at: stored.queued_at(&self.catalog.settings),
            requests: requests.iter().map(|(resource, sum)| (resource.clone(), quantity(resource, *sum))).collect(),
            time_limit_seconds: self.limit_of(stored).for_engine(0).0.or(default_limit).map(|limit| limit / 1000),
            has_reservation: false,
            reason,
            start,
        }
    }

    /// A job is named only to those who may read its namespace.
    pub(crate) fn name_awaited(
        &self,
        scope: Option<&str>,
        Estimated { mut line, estimates }: Estimated,
    ) -> QueueReport {
        for (place, estimate, wait) in estimates {
            line.waiting[place].start = StartEstimate::of(estimate, wait.as_ref(), |id| self.visible_name(id, scope));
        }
        line
    }
}

/// Says yes until so long has passed.
pub(crate) fn allowance(patience: Duration) -> impl FnMut() -> bool {
    let started = Instant::now();
    move || started.elapsed() < patience
}

impl Sketch {
    /// Each of the two forecasts stops after `patience`.
    pub(crate) fn estimate(self, patience: Duration) -> Estimated {
        let Self { mut line, open, mut engine, unavailable_pools, runtime_history, now } = self;
        // A standby's engine has decided nothing.
        engine.schedule(now);
        let ids = Vec::from_iter(open.iter().map(|(_, id)| *id));
        let mut estimates = Vec::new();
        for ((place, id), estimate) in
            open.into_iter().zip(engine.estimate(&ids, &runtime_history, || allowance(patience)))
        {
            let waiter = &mut line.waiting[place];
            let Some(queue) = waiter.cluster_queue.clone() else { continue };
            waiter.has_reservation = engine.reservation(&queue).is_some_and(|reservation| reservation.holder == id);
            let wait = engine.explain(id).map(|reason| unavailable_pools.wait(queue, reason));
            waiter.reason = match &wait {
                Some(wait) => wait.to_string(),
                None if engine.allocation(id).is_some() => BEING_ADMITTED.to_owned(),
                None => READING_NODES.to_owned(),
            };
            estimates.push((place, estimate, wait));
        }
        Estimated { line, estimates }
    }
}
