//! The pending Workloads as `berth queue` shows them. It takes three steps: [`snapshot`] on the scheduler's thread,
//! [`QueueSnapshot::estimate`] on another thread, and [`finish`] on the scheduler's thread again.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_engine::{Amount, Name};
use berth_model::amounts::quantity;
use berth_report::answers::{
    JobPhase, PendingJob, QueueLength, QueueQuery, QueueReport, ReservationSummary, StartEstimate, UnqueuedJob,
    UserFilter,
};
use berth_report::diagnosis::Actor;
use berth_report::messages::{AWAITING_CHECKS, IN_BACKOFF};

use super::forecast::{Forecaster, Outlook};
use super::job_state::{jobs_without_workload, time_limit, trial_note};
use super::names::job_name;
use super::{View, WorkloadView, is_in, pending, why};
use crate::ids::WorkloadId;
use crate::scheduler::QueueState;

/// A report in which the queued Workloads have no reasons or estimates yet.
pub(crate) struct QueueSnapshot {
    report: QueueReport,
    /// The queued Workloads, each with the index of its row in the report.
    queued: Vec<(usize, WorkloadId)>,
    /// None if no Workload of the report is queued.
    forecaster: Option<Forecaster>,
}

/// A report that lacks only its start times, which name the jobs that are waited for.
pub(crate) struct EstimatedQueues {
    report: QueueReport,
    /// Each with the index of its row in the report.
    outlooks: Vec<(usize, Outlook)>,
}

/// None if the query names a queue that the scope has no access to.
pub(crate) fn snapshot(
    view: &View,
    scope: Option<&str>,
    QueueQuery { queue, limit, .. }: &QueueQuery,
    user: &UserFilter,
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
        (stored.is_pending() && entry.contribution.is_none()) || stored.awaits_checks() || stored.is_on_trial()
    }));
    in_no_queue.sort_unstable_by_key(|workload| workload.id);

    let mut without_workload = unqueued_jobs(view, scope, user, is_named);
    let omitted = without_workload.len().saturating_sub(*limit);
    without_workload.truncate(*limit);
    let mut report = QueueReport {
        at: view.store.now,
        cluster_queues: Vec::new(),
        waiting: Vec::new(),
        omitted,
        without_workload,
        reservations: ReservationSummary::all(view.engine().reserved_rooms(), scope),
    };
    let mut queued = Vec::new();
    for (queue, workloads) in
        by_queue.iter().map(|(name, workloads)| (Some(name), workloads)).chain([(None, &in_no_queue)])
    {
        let is_whole_queue_asked = queue.is_some_and(|name| is_named(name));
        let mut asked = workloads.iter().zip(1..).filter(|(WorkloadView { stored, .. }, _)| {
            is_in(scope, &stored.meta.namespace)
                && user.accepts(stored.spec.user.as_deref())
                && (is_whole_queue_asked || is_named(&stored.spec.queue))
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
    let is_known =
        queue.is_none() || !by_queue.is_empty() || !report.waiting.is_empty() || !report.without_workload.is_empty();
    is_known.then(|| QueueSnapshot { forecaster: (!queued.is_empty()).then(|| Forecaster::of(view)), report, queued })
}

/// The jobs that will get no Workload until somebody acts. `is_named` says which queues are asked about.
fn unqueued_jobs(
    view: &View,
    scope: Option<&str>,
    user: &UserFilter,
    is_named: impl Fn(&str) -> bool,
) -> Vec<UnqueuedJob> {
    let mut jobs = Vec::from_iter(jobs_without_workload(view, scope).filter_map(|job| {
        let queue = job.digest.queue.as_deref().filter(|_| user.accepts(job.digest.user.as_deref()))?;
        let local = view.store.catalog.local_queue(&job.meta.namespace, queue);
        let is_asked = is_named(queue) || local.is_some_and(|local| is_named(&local.spec.cluster_queue));
        let described = is_asked.then(|| why::describe_job(view, job))?;
        let is_stuck = described.stage != JobPhase::Finished && described.diagnosis.actor != Actor::Nobody;
        is_stuck.then(|| UnqueuedJob {
            namespace: described.namespace,
            job: described.job,
            local_queue: described.local_queue,
            created_at: job.meta.created_at(),
            reason: described.diagnosis.cause,
        })
    }));
    jobs.sort_by(|a, b| (a.created_at, &a.namespace, &a.job).cmp(&(b.created_at, &b.namespace, &b.job)));
    jobs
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
    let (reason, start) = match &entry.state {
        _ if stored.awaits_checks() => (
            super::workers::wait_in_short(view, stored).unwrap_or_else(|| AWAITING_CHECKS.to_owned()),
            StartEstimate::awaiting_checks(),
        ),
        _ if let Some(note) = trial_note(stored) => (note.to_owned(), StartEstimate::on_trial()),
        QueueState::Blocked(why) => (why.to_string(), StartEstimate::not_in_queue(Some(why))),
        _ => (IN_BACKOFF.to_owned(), StartEstimate::not_in_queue(None)),
    };
    PendingJob {
        namespace: stored.meta.namespace.clone(),
        workload: stored.meta.name.clone(),
        job: job_name(stored),
        user: stored.spec.user.clone(),
        local_queue: stored.spec.queue.clone(),
        cluster_queue: queue.cloned(),
        position,
        priority: stored.spec.priority,
        queued_at: stored.queued_at(&view.store.catalog.settings),
        requests: requests.iter().map(|(resource, sum)| (resource.clone(), quantity(resource, *sum))).collect(),
        time_limit_seconds: time_limit(view, stored).map(|limit| limit / 1000),
        has_reservation: false,
        reason,
        start,
    }
}

impl QueueSnapshot {
    /// Each of the two forecasts gets the time `budget`.
    pub(crate) fn estimate(self, budget: Duration) -> EstimatedQueues {
        let Self { report, queued, forecaster } = self;
        let Some(mut forecaster) = forecaster else { return EstimatedQueues { report, outlooks: Vec::new() } };
        forecaster.catch_up();
        let projection = forecaster.projection(budget);
        let outlooks = queued.into_iter().map(|(index, id)| (index, forecaster.outlook(&projection, id))).collect();
        EstimatedQueues { report, outlooks }
    }
}

pub(crate) fn finish(
    view: &View,
    visible: Option<&str>,
    EstimatedQueues { mut report, outlooks }: EstimatedQueues,
) -> QueueReport {
    for (index, outlook) in outlooks {
        let row = &mut report.waiting[index];
        row.has_reservation = outlook.has_reservation;
        row.reason = outlook.reason();
        row.start = outlook.start(view, visible);
    }
    report
}
