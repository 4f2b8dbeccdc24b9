//! Stops pods that have no admission, where charging them is not enough, in the way that loses least work.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::TrackedPod;
use super::count::Count;
use crate::lifecycle::conditions::FINISHED;
use crate::lifecycle::excess::PodSlots;
use crate::lifecycle::{TERMINATION_SLACK, after};
use crate::state::ancestry::Ancestry;
use crate::state::directory::Key;
use crate::state::lanes::Lane;
use crate::state::{Id, State, next_second};

/// How long a job's own controller gets to stop pods that it has too many of. It is also how often Berth looks again at
/// pods that it has decided to stop.
const PATIENCE: Duration = Duration::from_secs(5);
/// KubeRay gives the Job that clears Redis this long.
const REDIS_CLEANUP_TIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Stopping {
    /// Since when new or resized pods have kept the queue over its limit.
    over_limit_since: Option<Timestamp>,
    /// Since when pods have run although their Workload waits or is evicted.
    unadmitted_since: Option<Timestamp>,
    /// The pods, the jobs and the Workload that are being stopped.
    targets: Vec<Id>,
}

impl State {
    /// Whether pods run although their Workload exists, and waits or is being evicted.
    pub(super) fn runs_without_admission(&self, key: &Key, count: &Count) -> bool {
        let stored = self.stored_workload(key).map(|(_, stored)| stored);
        let is_unadmitted = stored.is_some_and(|stored| {
            self.queued_kind(stored).is_some()
                && !(stored.may_run() || stored.has_replaced_slice() || stored.is(FINISHED))
        });
        is_unadmitted && !count.running.is_empty()
    }

    /// Returns when to look again, even if nothing changes.
    pub(super) fn stop_pods_if_due(&mut self, key: &Key, count: &Count, has_grown: bool) -> Option<Timestamp> {
        let (now, queue) = (self.now, count.queues.as_ref().map_or("", |(queue, _)| queue));
        let is_over_limit = count.excess.running.iter().any(|grant| {
            self.engine.available(queue, &grant.flavor, &grant.resource).is_some_and(|available| available < 0)
        });
        let is_unadmitted = self.runs_without_admission(key, count);
        let charged = self.pod_charges.by_workload.get_mut(key)?.charged.as_mut()?;
        let (id, is_reported, stopping) = (charged.running_id, charged.is_reported, &mut charged.stopping);
        // Pods that were within the limit when they started are left alone if the quota is lowered, as Workloads are.
        // Those of an evicted job are left to its own controller at first.
        stopping.over_limit_since =
            stopping.over_limit_since.or(has_grown.then_some(now)).filter(|_| is_over_limit && !is_unadmitted);
        stopping.unadmitted_since = stopping.unadmitted_since.or(Some(now)).filter(|_| is_unadmitted);
        let over_limit_at = stopping.over_limit_since.map(|since| after(since, PATIENCE));
        let unadmitted_at = stopping.unadmitted_since.map(|since| after(since, TERMINATION_SLACK));
        std::mem::take(&mut stopping.targets).iter().for_each(|target| drop(self.pod_charges.stops.remove(target)));

        if self.pod_charges.is_listing {
            return Some(after(now, PATIENCE));
        }
        let preempted_at = (is_reported && self.engine.is_victim(id)).then_some(now);
        let out_of_time_at = self.time_limit_of_excess(id).filter(|_| is_reported);
        let is_due = |moment: Option<Timestamp>| moment.is_some_and(|moment| moment <= now);
        let (name, all) = (&key.1, || count.running.iter().map(|(pod, _)| *pod).collect());
        let (pods, why): (Vec<_>, _) = if is_due(unadmitted_at) {
            (all(), format!("Workload {name} is not admitted"))
        } else if is_due(preempted_at) {
            (all(), format!("Workload {name} holds no quota any more, and another job needs it"))
        } else if is_due(out_of_time_at) {
            (all(), format!("Workload {name} holds no quota any more, and its time limit is over"))
        } else if is_due(over_limit_at) {
            let why = format!(
                "more pods run than Workload {name} was admitted with, or larger ones, and ClusterQueue {queue} has no quota left for them"
            );
            (self.pods_without_a_place(key, count), why)
        } else {
            return [over_limit_at, unadmitted_at, out_of_time_at].into_iter().flatten().min();
        };
        let mut targets = Vec::from_iter(pods.iter().filter_map(|pod| self.what_stops(key, *pod)));
        targets.sort_unstable();
        targets.dedup();
        let why = Arc::<str>::from(why);
        for &target in &targets {
            self.pod_charges.stops.insert(target, why.clone());
            self.lanes.push(Lane::Urgent, target, now);
        }
        let stopping = &mut self.pod_charges.by_workload.get_mut(key)?.charged.as_mut()?.stopping;
        stopping.targets = targets;
        stopping.over_limit_since.take_if(|_| pods.is_empty());
        (!pods.is_empty()).then(|| after(now, PATIENCE))
    }

    fn time_limit_of_excess(&self, id: Id) -> Option<Timestamp> {
        let (workload, allocation) = (self.engine.workload(id)?, self.engine.allocation(id)?);
        let left = self.catalog.cluster().queues.get(&workload.queue)?.time_left(workload)?;
        Some(next_second(allocation.since.saturating_add(left)))
    }

    /// The oldest pods get the places, and those that name their pod set go first.
    fn pods_without_a_place(&self, key: &Key, count: &Count) -> Vec<Id> {
        let tracked = count
            .running
            .iter()
            .filter_map(|&(id, place)| Some((id, self.pod_charges.pods.get(&id)?, &count.similar[place])));
        let mut pods = Vec::from_iter(tracked);
        // Pods that have outlived their Workload had an admission. If the queue is over its limit with them, it was lowered
        // or another controller handed their quota on.
        let ended_at = self
            .admitting_workload(key)
            .and_then(|stored| stored.true_condition(FINISHED))
            .map(|end| end.last_transition_time.0);
        let admitted_until = ended_at.unwrap_or(self.pod_charges.counting_since);
        pods.retain(|(_, pod, _)| {
            count.held.is_some() || pod.created_at > admitted_until || pod.charge.exceeds(&pod.first_charge)
        });
        pods.sort_by_key(|(id, pod, similar)| (similar.pod_set.is_none(), pod.created_at, *id));
        let templates =
            self.stored_workload(key).and_then(|(_, stored)| self.catalog.pod_sets(&key.0, &stored.spec, &[]).ok());
        let mut places = PodSlots::new(count.held.as_ref(), templates.as_deref().unwrap_or_default());
        pods.retain(|(id, pod, similar)| !places.take(similar, self.is_sized_by_its_user(key, *id, pod)));
        pods.into_iter().map(|(id, ..)| id).collect()
    }

    /// Whether no injected sidecar can explain that the pod is larger than its Workload says.
    fn is_sized_by_its_user(&self, key: &Key, id: Id, pod: &TrackedPod) -> bool {
        // The Workload of a pod that is queued as such was made from that pod, sidecars included.
        let is_own_template = self.jobs.get(&id).is_some_and(|job| job.digest.prebuilt_workload.is_none());
        let child = pod.owner.as_ref().and_then(|uid| self.job_with(uid)).filter(|job| self.workload_of(job).is_none());
        let is_of_larger_child = child
            .zip(self.stored_workload(key))
            .is_some_and(|(child, (_, stored))| !child.digest.is_declared_by(&stored.spec));
        pod.charge.exceeds(&pod.first_charge) || is_own_template || is_of_larger_child
    }

    /// The pod to delete, the job to suspend or the Workload to evict. None if the pod is to be left for now.
    ///
    /// A running job would only make a deleted pod again, and count it as a failure. So the job is stopped instead.
    fn what_stops(&self, key: &Key, pod: Id) -> Option<Id> {
        let tracked = self.pod_charges.pods.get(&pod)?;
        let owner =
            tracked.owner.as_ref().and_then(|uid| self.job_by_uid.get(uid)).filter(|_| !self.jobs.contains_key(&pod));
        let owner = owner.and_then(|id| Some((*id, self.jobs.get(id)?)));
        let Some((job_id, job)) = owner.filter(|(_, job)| job.digest.kind.is_suspendable()) else {
            return Some(pod);
        };
        if self.is_redis_cleanup(job) && after(tracked.created_at, REDIS_CLEANUP_TIME) > self.now {
            return None;
        }
        // An AppWrapper declares no pods for the submitter of a RayJob that it wraps.
        let ray_job = job.meta.controller().filter(|owner| owner.kind == "RayJob" && *owner.name == *job.meta.name);
        if ray_job
            .and_then(|owner| self.job_with(&owner.uid))
            .is_some_and(|ray_job| matches!(self.ancestry(ray_job), Ancestry::Queued(_)))
        {
            return None;
        }
        if job.digest.progress.outcome.is_some() || job.meta.is_deleting() {
            return Some(pod);
        }
        if job.digest.is_suspended {
            return (!job.digest.progress.is_active).then_some(pod);
        }
        // The operator of an admitted job would resume a child that it made from the job's templates.
        let ancestor = match self.ancestry(job) {
            Ancestry::Queued(ancestor) if tracked.pod_set.is_some() => Some(ancestor.uid),
            _ => None,
        };
        let workload = self.stored_workload(key).filter(|(_, stored)| {
            let is_its_job =
                stored.owner().is_some_and(|owner| owner.uid == job.meta.uid || Some(&owner.uid) == ancestor.as_ref());
            is_its_job && stored.may_run()
        });
        Some(workload.map_or(job_id, |(id, _)| id))
    }
}
