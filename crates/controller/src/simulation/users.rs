//! What users and administrators do, as far as the webhooks would let them.

use berth_api::keys;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::api_server::KUBELET;
use super::kinds::{Kind, Submission};
use super::object_ext::ObjectExt;
use super::scenario::{MAX_PODS, PRIORITIES, Placement};
use super::world::{Author, World};
use crate::lifecycle::after;
use crate::watched_kind::WatchedKind::{self, ClusterQueue, LocalQueue, Pod, Workload};

/// How many jobs each run submits.
pub(super) const JOBS: usize = 12;
/// More pods than all queues together have quota for.
pub(super) const OVERSIZED: u64 = 50;

pub(super) fn submit(world: &mut World) {
    let kind = world.rng.pick(world.scenario.kinds());
    submit_as(world, kind, format!("{kind:?}-{}", world.server.version).to_lowercase(), true);
}

fn submit_as(world: &mut World, kind: Kind, name: String, is_new: bool) {
    // The first jobs mostly crowd into one queue with a low priority, so that the later jobs have reason to preempt.
    let (queues, is_early) = (&world.scenario.queues[..], world.jobs.len() < JOBS / 2);
    let (queues, priorities) = match world.rng.percent(75) {
        true if is_early => (&queues[..1], &PRIORITIES[..1]),
        true => (&queues[queues.len() / 2..], &PRIORITIES[1..]),
        false => (queues, &PRIORITIES[..]),
    };
    let queue = world.rng.pick(queues);
    // In a StrictFIFO queue such a job would rightly hold up the others for ever.
    let is_oversized = kind == Kind::Job && !queue.is_strict && world.rng.percent(15);
    let may_wait = world.scenario.has_plans && !queue.is_strict && matches!(kind, Kind::Job | Kind::JobSet | Kind::Pod);
    let is_awaitable = |job: &&Submission| job.kind == Kind::Job && job.pods != OVERSIZED && job.after.is_none();
    let awaitable = Vec::from_iter(world.jobs.values().filter(is_awaitable).map(|job| job.name.clone()));
    let awaited =
        (may_wait && !awaitable.is_empty() && is_new && world.rng.percent(40)).then(|| world.rng.pick(&awaitable));
    let submission = Submission {
        kind,
        after: awaited,
        name: name.clone(),
        user: world.scenario.user_in(queue.quota.name, &mut world.rng),
        queue: queue.quota.name,
        priority: world.rng.pick(priorities),
        pods: if is_oversized { OVERSIZED } else { world.rng.range(1..=MAX_PODS) },
        requires_rack: world.scenario.placement == Placement::Topology
            && kind != Kind::ElasticJob
            && world.rng.percent(50),
    };
    world.jobs.insert(name, submission.clone());
    submission.create(world);
}

pub(super) fn edit(world: &mut World) {
    match world.rng.range(0..=9) {
        0..=4 => edit_job(world),
        5 | 6 => edit_workload(world),
        7 | 8 if world.scenario.has_drains() => drain(world),
        _ => {
            let (kind, queue) = (world.rng.pick(&[ClusterQueue, LocalQueue]), world.rng.pick(&world.scenario.queues));
            let policy = world.rng.pick(&["None", "Hold", "HoldAndDrain", "HoldAndDrain", "HoldAndDrain"]);
            set_stop_policy(world, kind, queue.quota.name, policy);
        }
    }
}

fn edit_job(world: &mut World) {
    let unfinished = Vec::from_iter(world.jobs.values().filter(|job| !job.has_ended(&world.server)));
    if unfinished.is_empty() {
        return;
    }
    // Most jobs are pending, and little can go wrong with those. So a job is picked more often for each running pod.
    let running = world.server.select(Pod, |pod| pod.has_finalizer(KUBELET));
    let job_of = |pod: &Rc<Value>| unfinished.iter().find(|job| pod.name().starts_with(&job.name)).copied();
    let job = world.rng.pick(&Vec::from_iter(running.iter().filter_map(job_of).chain(unfinished.clone()))).clone();
    if world.rng.percent(70) {
        return job.edit(world);
    }
    job.delete(world);
    // A deleted pod keeps its name until it has stopped.
    if job.kind != Kind::Pod && world.rng.percent(50) {
        submit_as(world, job.kind, job.name, false);
    }
}

fn edit_workload(world: &mut World) {
    let unfinished = world.server.select(Workload, |workload| !workload.is("Finished"));
    if unfinished.is_empty() {
        return;
    }
    let workload = world.rng.pick(&unfinished);
    if world.rng.percent(30) {
        return world.delete(Author::User, Workload, workload.name());
    }
    let is_active = workload["spec"]["active"] == false || world.rng.percent(10);
    set_active(world, workload.name(), is_active);
}

fn drain(world: &mut World) {
    let start = after(world.server.now, Duration::from_secs(world.rng.pick(&[0, 10])));
    let spec =
        json!({"flavor": world.rng.pick(world.scenario.flavors), "start": format!("{start:.0}"), "duration": "5s"});
    let metadata = json!({"name": format!("drain-{}", world.server.version)});
    world.create(Author::User, WatchedKind::Reservation, json!({"metadata": metadata, "spec": spec}));
}

fn set_active(world: &mut World, workload: &str, is_active: bool) {
    world.patch(Author::User, Workload, workload, &json!({"spec": {"active": is_active}}));
}

fn set_stop_policy(world: &mut World, kind: WatchedKind, queue: &str, policy: &str) {
    world.patch(Author::User, kind, queue, &json!({"spec": {"stopPolicy": policy}}));
}

/// Restarts every queue, and reactivates every Workload. A job stops waiting for a Job that its user has deleted, which
/// Berth may never have seen.
pub(super) fn resume_all(world: &mut World) {
    for kind in [ClusterQueue, LocalQueue] {
        world.server.names(kind).iter().for_each(|name| set_stop_policy(world, kind, name, "None"));
    }
    let inactive = world.server.select(Workload, |workload| workload["spec"]["active"] == false);
    inactive.iter().for_each(|workload| set_active(world, workload.name(), true));
    let waits_in_vain = |job: &&Submission| job.after.as_ref().is_some_and(|awaited| !world.jobs.contains_key(awaited));
    for job in Vec::from_iter(world.jobs.values().filter(waits_in_vain).cloned()) {
        world.patch(
            Author::User,
            job.kind.watched_kind(),
            &job.name,
            &json!({"metadata": {"annotations": {keys::AFTER: null}}}),
        );
    }
}
