//! Stops pods that have no admission, where charging them is not enough, in the way that loses least work.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::Engine;
use jiff::Timestamp;

use super::charge::ExcessCharge;
use super::count::Count;
use crate::ids::{Key, PodId, WorkloadId};
use crate::lifecycle::conditions::FINISHED;
use crate::lifecycle::excess::PodSlots;
use crate::lifecycle::{TERMINATION_SLACK, after};
use crate::queue::next_second;
use crate::scheduler::notice;
use crate::store::{ChargedPod, Store};
use crate::watched_kind::WatchedKind;

/// How long a job's own controller gets to stop pods that it has too many of. It is also how often Berth looks again at
/// pods that it has decided to stop.
const OVER_LIMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// KubeRay gives the Job that clears Redis this long.
const REDIS_CLEANUP_TIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Stopping {
    /// Since when new or resized pods have kept the queue over its limit.
    over_limit_since: Option<Timestamp>,
    /// Since when pods have run although their Workload is pending or evicted.
    unadmitted_since: Option<Timestamp>,
    /// The pods, the jobs and the Workload that are being stopped.
    pub(super) targets: Vec<Key>,
    /// The reason that the targets are given.
    pub(super) why: Arc<str>,
}

/// Sets the charge's targets, and returns when to look again even if nothing changes. `has_grown` says that a pod has
/// appeared or grown since the last call. `started_at` is when this process first counted pods.
pub(super) fn decide(
    charge: &mut ExcessCharge,
    count: &Count,
    has_grown: bool,
    started_at: Timestamp,
    engine: &Engine,
    store: &Store,
) -> Option<Timestamp> {
    let (now, queue) = (store.now, count.queues.as_ref().map_or("", |queues| &queues.cluster_queue));
    let is_over_limit = (count.excess.running.iter()).any(|assigned| {
        engine.available(queue, &assigned.flavor, &assigned.resource).is_some_and(|available| available < 0)
    });
    let (is_unadmitted, stopping) = (count.runs_without_admission(store), &mut charge.stopping);
    // Pods that were within the limit when they started are left alone if the quota is lowered, as Workloads are. The
    // pods of an evicted job are left to the job's own controller at first.
    stopping.over_limit_since =
        stopping.over_limit_since.or(has_grown.then_some(now)).filter(|_| is_over_limit && !is_unadmitted);
    stopping.unadmitted_since = stopping.unadmitted_since.or(Some(now)).filter(|_| is_unadmitted);
    // While pods are being listed, some that are known may be gone.
    if store.watches.is_listing(WatchedKind::Pod) {
        return Some(after(now, OVER_LIMIT_TIMEOUT));
    }

    let over_limit_at = stopping.over_limit_since.map(|since| after(since, OVER_LIMIT_TIMEOUT));
    let unadmitted_at = stopping.unadmitted_since.map(|since| after(since, TERMINATION_SLACK));
    let out_of_time_at = end_of_time_limit(charge.running_id, engine, store).filter(|_| charge.is_reported);
    let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
    let ((_, name), all) = (count.name, || Vec::from_iter(count.running.iter().map(|(pod, _)| *pod)));
    let (pods, why) = if is_due(unadmitted_at) {
        (all(), format!("Workload {name} is not admitted"))
    } else if charge.is_reported && engine.is_victim(charge.running_id) {
        (all(), format!("Workload {name} holds no quota any more, and another job needs it"))
    } else if is_due(out_of_time_at) {
        (all(), format!("Workload {name} holds no quota any more, and has reached its time limit"))
    } else if is_due(over_limit_at) {
        let why = format!(
            "more pods run than Workload {name} was admitted with, or larger ones, and ClusterQueue {queue} has no quota left for them"
        );
        (pods_beyond_admission(count, started_at, store), why)
    } else {
        let end_of_notice = count.workload.and_then(|(_, stored)| notice::running_until(store, stored));
        return [over_limit_at, unadmitted_at, out_of_time_at, end_of_notice].into_iter().flatten().min();
    };
    stopping.why = why.into();
    stopping.targets = pods.iter().filter_map(|pod| target_for(*pod, count, store)).collect();
    stopping.targets.sort_unstable();
    stopping.targets.dedup();
    stopping.over_limit_since.take_if(|_| pods.is_empty());
    (!pods.is_empty()).then(|| after(now, OVER_LIMIT_TIMEOUT))
}

fn end_of_time_limit(excess: WorkloadId, engine: &Engine, store: &Store) -> Option<Timestamp> {
    let (workload, allocation) = (engine.workload(excess)?, engine.allocation(excess)?);
    let left = store.catalog.cluster().queues.get(&workload.queue)?.time_left(workload)?;
    Some(next_second(allocation.since.saturating_add(left)))
}

/// The pods that the admission does not cover. It covers the oldest pods, and first those that name their pod set.
fn pods_beyond_admission(count: &Count, started_at: Timestamp, store: &Store) -> Vec<PodId> {
    let running = count.running.iter();
    let mut pods = Vec::from_iter(
        running.filter_map(|&(id, index)| Some((id, store.charged_pods.get(id)?, &count.similar[index]))),
    );
    // Pods that have outlived their Workload did have an admission. If the queue is over its limit with them, then its
    // quota was lowered, or another controller handed their quota on.
    let finished = count.admitting.and_then(|stored| stored.true_condition(FINISHED));
    let admitted_until = finished.map_or(started_at, |finished| finished.last_transition_time.0);
    pods.retain(|(_, pod, _)| count.held.is_some() || pod.created_at > admitted_until || pod.has_grown());
    pods.sort_by_key(|(id, pod, similar)| (similar.pod_set.is_none(), pod.created_at, *id));
    let templates =
        count.workload.and_then(|(_, stored)| store.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &[]).ok());
    let mut slots = PodSlots::new(count.held.as_ref(), templates.as_deref().unwrap_or_default());
    pods.retain(|(id, pod, similar)| !slots.take(similar, is_sized_by_its_user(*id, pod, count, store)));
    pods.into_iter().map(|(id, ..)| id).collect()
}

/// Whether no injected sidecar can explain that the pod is larger than its Workload says.
fn is_sized_by_its_user(id: PodId, pod: &ChargedPod, count: &Count, store: &Store) -> bool {
    // The Workload of a queued pod was made from that pod, sidecars included.
    let is_its_own_template = store.jobs.queued_pod(id).is_some_and(|job| job.digest.prebuilt_workload.is_none());
    let child =
        pod.owner.as_ref().and_then(|uid| store.jobs.with_uid(uid)).filter(|job| store.workload_of(job).is_none());
    let is_of_larger_child =
        child.zip(count.workload).is_some_and(|(child, (_, stored))| !child.digest.is_declared_by(&stored.spec));
    pod.has_grown() || is_its_own_template || is_of_larger_child
}

/// The pod to delete, the job to suspend or the Workload to evict. None if the pod is to be left for now.
///
/// A running job would only make a deleted pod again, and count it as a failure. So the job is stopped instead.
fn target_for(id: PodId, count: &Count, store: &Store) -> Option<Key> {
    let pod = store.charged_pods.get(id)?;
    let owner = pod.owner.as_ref().filter(|_| store.jobs.queued_pod(id).is_none());
    let Some(job) = owner.and_then(|uid| store.jobs.with_uid(uid)).filter(|job| job.has_suspend_flag()) else {
        return Some(id.into());
    };
    if store.is_redis_cleanup(job) && after(pod.created_at, REDIS_CLEANUP_TIME) > store.now {
        return None;
    }
    // An AppWrapper declares no pods for the submitter of a RayJob that it wraps.
    let ray_job =
        store.parent(job).filter(|parent| parent.digest.kind.has_submitter_job && parent.meta.name == job.meta.name);
    if ray_job.is_some_and(|ray_job| store.queued_ancestor(ray_job).is_some()) {
        return None;
    }
    if job.has_ended() || job.meta.is_deleting() {
        return Some(id.into());
    }
    if job.digest.is_suspended {
        return (!job.digest.progress.is_active).then_some(id.into());
    }
    // The operator of an admitted job would resume a child that it made from the job's templates.
    let ancestor = store.queued_ancestor(job).filter(|_| pod.pod_set.is_some()).map(|ancestor| ancestor.uid);
    let workload = count.workload.filter(|(_, stored)| {
        let owner = stored.owner().map(|owner| &owner.uid);
        stored.may_run() && owner.is_some_and(|owner| *owner == job.meta.uid || Some(owner) == ancestor.as_ref())
    });
    Some(workload.map_or(job.id.into(), |(id, _)| id.into()))
}
