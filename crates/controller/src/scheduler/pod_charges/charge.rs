//! Charges an excess to its queue: in the engine at once, and in statuses, the record of usage and an Event if it lasts.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Admission, Allocation, AssignedResource, Time, Workload};
use berth_model::accounting::{Consumer, UsageMeter};
use berth_model::amounts::quantity;
use jiff::Timestamp;

use super::count::{Count, Queues};
use super::stop::Stopping;
use crate::ids::WorkloadId;
use crate::lifecycle::excess::{Excess, assignment};
use crate::lifecycle::{Event, after};
use crate::scheduler::cache::Cache;
use crate::scheduler::queue_usage::Contribution;
use crate::scheduler::runs::Charged;
use crate::scheduler::{Context, engine_input};
use crate::store::Store;

/// The watch of pods may show a job's end later than the watch of jobs does. Nothing is written about an excess until
/// it has lasted this long, so that a job which ends normally costs no write for it.
const WATCH_LAG: Duration = Duration::from_secs(2);

/// An excess, and what has been done about it.
pub(super) struct ExcessCharge {
    /// The engine knows the excess as two Workloads: one for the running pods, and one for the terminating pods.
    pub(super) running_id: WorkloadId,
    pub(super) terminating_id: WorkloadId,
    /// If the Workload still holds quota, the running pods' excess is added to that Workload in the engine instead.
    added_to: Option<WorkloadId>,
    /// Since when there is an excess, by the clock and as the engine counts time.
    since: Option<(Timestamp, Time)>,
    /// Whether it has lasted long enough to be written about.
    pub(super) is_reported: bool,
    has_warned_of_running_pods: bool,
    has_warned_of_terminating_pods: bool,
    contribution: Option<Contribution>,
    meter: UsageMeter,
    pub(super) stopping: Stopping,
}

fn admission(resources: &[AssignedResource]) -> Arc<Admission> {
    Arc::new(Admission { pod_sets: vec![assignment(resources)] })
}

impl ExcessCharge {
    pub(super) fn new([running_id, terminating_id]: [WorkloadId; 2]) -> Self {
        Self {
            running_id,
            terminating_id,
            added_to: None,
            since: None,
            is_reported: false,
            has_warned_of_running_pods: false,
            has_warned_of_terminating_pods: false,
            contribution: None,
            meter: UsageMeter::default(),
            stopping: Stopping::default(),
        }
    }

    /// Charges what was counted. Returns when to do so again, even if nothing changes.
    pub(super) fn update(&mut self, count: &Count, cache: &mut Cache, cx: &mut Context) -> Option<Timestamp> {
        let (store, now) = (cx.store, cx.store.now);
        self.since = self.since.or(Some((now, store.engine_time()))).filter(|_| !count.excess.is_empty());
        let reported_at = self.since.map(|(since, _)| after(since, WATCH_LAG));
        self.is_reported = reported_at.is_some_and(|time| time <= now);
        // Admission fair sharing charges each run at least one sampling interval, which is too much for a grace period.
        // So an excess counts as usage there only once it has lasted that long.
        let sharing = store.catalog.settings.admission_fair_sharing.as_ref();
        let is_usage_at =
            self.since.zip(sharing).map(|((since, _), sharing)| after(since, sharing.usage_sampling_interval));

        let is_added = count.held.is_some() && !count.excess.running.is_empty();
        let added_to = count.workload.filter(|_| is_added).map(|(id, _)| id);
        let added_before = std::mem::replace(&mut self.added_to, added_to);
        self.put_in_engine(count, is_usage_at.is_some_and(|time| time <= now), cache, store);
        self.report(count, cache, cx);
        if let Some(id) = added_before.filter(|id| Some(*id) != added_to) {
            cache.set_excess(id, &[], cx);
        }
        if let Some(id) = added_to {
            cache.set_excess(id, &count.excess.running, cx);
        }
        [reported_at, is_usage_at].into_iter().flatten().filter(|time| *time > now).min()
    }

    fn put_in_engine(&self, count: &Count, is_usage: bool, cache: &mut Cache, store: &Store) {
        let running = if self.added_to.is_some() { &[][..] } else { &count.excess.running };
        // Until it is reported, the running pods may only seem to run. So a preemptor waits for them to end.
        let is_expected_to_end = !self.is_reported || cache.engine.is_victim(self.running_id);
        let parts =
            [(self.running_id, running, is_expected_to_end), (self.terminating_id, &count.excess.stopping, true)];
        for (id, resources, evicted) in parts {
            let Some((queues, (_, since))) = count.queues.as_ref().zip(self.since).filter(|_| !resources.is_empty())
            else {
                cache.engine.remove(id);
                continue;
            };
            let started = is_usage.then_some(since);
            let allocation = Allocation {
                admission: admission(resources),
                since,
                started,
                evicted,
                starting: false,
                is_trial: false,
            };
            cache.engine.put(
                id,
                Arc::new(as_workload(count, queues, (since, id == self.running_id && count.held.is_none()), store)),
                Some(allocation),
            );
        }
    }

    fn report(&mut self, count: &Count, cache: &mut Cache, cx: &mut Context) {
        let Excess { running, stopping } = &count.excess;
        let reported = count.queues.as_ref().filter(|_| self.is_reported);
        let reported = reported.map(|queues| (queues, admission(&[&running[..], stopping].concat())));
        let contribution = reported.clone().map(|(queues, used)| {
            Contribution::of_excess(queues.local_queue.clone(), queues.cluster_queue.clone(), used)
        });
        if contribution != self.contribution {
            let user = count.admitting.and_then(|stored| stored.spec.user.as_ref());
            let metered = reported.clone().map(|(queues, used)| {
                (Consumer::new(queues.local_queue.clone(), queues.cluster_queue.clone(), user), used)
            });
            cache.runs.set_excess(
                (count.name, Charged::Pods(count.admitting)),
                metered.clone(),
                &cache.usage.ledger.prices,
                cx,
            );
            cache.usage.restart_meter(&mut self.meter, metered, cx);
            cache.queue_usage.replace(self.contribution.as_ref(), contribution.as_ref(), cx);
            self.contribution = contribution;
        }

        let Some((Queues { cluster_queue, .. }, _)) = reported.filter(|_| cx.is_deciding()) else { return };
        let describe = |resources: &[AssignedResource]| {
            let amounts = resources
                .iter()
                .map(|assigned| format!("{} {}", quantity(&assigned.resource, assigned.amount), assigned.resource));
            let ((_, name), amounts) = (count.name, Vec::from_iter(amounts).join(", "));
            format!("{amounts} more than Workload {name} holds. ClusterQueue {cluster_queue} is charged for that")
        };
        if !running.is_empty() && !std::mem::replace(&mut self.has_warned_of_running_pods, true) {
            let message = format!("Running pods request {} until they end or are deleted", describe(running));
            record_event(count, Event::new("ExcessPodsCharged", message).warning(), cx);
        }
        if !stopping.is_empty() && !std::mem::replace(&mut self.has_warned_of_terminating_pods, true) {
            let message = format!("Pods in their grace period request {} until they have stopped", describe(stopping));
            record_event(count, Event::new("StoppingPodsCharged", message), cx);
        }
    }
}

/// Pods that outlive their Workload keep its priority and what is left of its time limit. `is_job` says whether they
/// count as a job in a limit for each user.
fn as_workload(count: &Count, queues: &Queues, (since, is_job): (Time, bool), store: &Store) -> Workload {
    let (queue, (namespace, local)) = (queues.cluster_queue.clone(), &queues.local_queue);
    let Some(stored) = count.admitting else {
        let account = store.catalog.settings.account(namespace, local);
        let local_queue = store.catalog.reserving_queue(namespace, local);
        return Workload {
            queue,
            account,
            local_queue,
            priority: i32::MIN.into(),
            queued_at: since,
            ..Workload::default()
        };
    };
    let workload = engine_input::workload(store, stored, queue, Arc::default());
    let time_used = workload.time_used.saturating_add(since.saturating_sub(stored.started_at().unwrap_or(since)));
    Workload { time_used, is_part_of_job: !is_job, ..workload }
}

/// The Event goes to the pods' job or, if that is gone, to one of the pods.
fn record_event(count: &Count, event: Event, cx: &mut Context) {
    let store = cx.store;
    if let Some(job) = count.workload.and_then(|(_, stored)| store.job_of(stored)) {
        cx.record_event(job.event(event));
    } else if let Some(pod) = store.charged_pods.of(count.name).first().and_then(|id| store.pods.get(*id)) {
        cx.record_event(pod.event(event));
    }
}
