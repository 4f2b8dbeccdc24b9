//! Tells the cluster's other controllers of changes, and plays the garbage collector and an admission check.

use berth_api::keys;
use serde_json::{Value, json};

use super::api_server::{JOB, Revision, job_kind};
use super::kinds::{elastic_job, job, job_set, pod_group};
use super::nodes;
use super::object_ext::{ObjectExt, items};
use super::world::{Author, Event, Millis, SECOND, World};
use crate::watched_kind::WatchedKind;

/// A piece of work for one of the other controllers. Each reads the latest state when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    SyncJob,
    ResizeJob,
    SyncJobSet,
    SyncPodGroup,
    BindPods,
    StartPod,
    /// The pod's containers exit by themselves.
    FinishPod,
    /// The pod has been deleted, and stops.
    KillPod,
    AnswerCheck,
    CollectGarbage,
}

/// Does nothing if the task is queued for that name already.
pub(super) fn enqueue(world: &mut World, task: Task, name: &str, delay: Millis) {
    if world.queued_tasks.insert((task, name.to_owned())) {
        world.schedule(delay, Event::Run(task, name.to_owned()));
    }
}

pub(super) fn enqueue_within(world: &mut World, task: Task, name: &str, max: Millis) {
    let delay = world.rng.delay(max);
    enqueue(world, task, name, delay);
}

pub(super) fn run(world: &mut World, task: Task, name: String) {
    world.queued_tasks.remove(&(task, name.clone()));
    match task {
        Task::SyncJob => job::sync(world, &name),
        Task::ResizeJob => elastic_job::resize(world, &name),
        Task::SyncJobSet => job_set::sync(world, &name),
        Task::SyncPodGroup => pod_group::sync(world, &name),
        Task::BindPods => nodes::bind_pods(world),
        Task::StartPod => nodes::start_pod(world, &name),
        Task::FinishPod => nodes::finish_pod(world, &name),
        Task::KillPod => nodes::end_pod(world, &name, "Failed"),
        Task::AnswerCheck => answer_check(world, &name),
        Task::CollectGarbage => collect_garbage(world),
    }
}

pub(super) fn notify(world: &mut World, revision: &Revision) {
    let (kind, object) = (revision.kind, &*revision.object);
    let owner = &object["metadata"]["ownerReferences"][0];
    if revision.is_removed || kind == WatchedKind::Workload {
        enqueue_within(world, Task::CollectGarbage, "", 10 * SECOND);
    }
    match kind {
        JOB => {
            enqueue_within(world, Task::SyncJob, object.name(), if object.is_suspended() { 8 } else { 2 } * SECOND);
            elastic_job::autoscale_soon(world, object);
            if owner["kind"] == "JobSet" {
                enqueue_within(world, Task::SyncJobSet, owner.text(&["name"]), 3 * SECOND);
            }
        }
        WatchedKind::Job(_) => enqueue_within(world, Task::SyncJobSet, object.name(), 3 * SECOND),
        WatchedKind::Pod => {
            nodes::notify(world, revision);
            if owner["kind"] == "Job" {
                // The real Job controller batches the changes of pods too.
                let delay = world.rng.range(100..=2 * SECOND);
                enqueue(world, Task::SyncJob, owner.text(&["name"]), delay);
            } else if !object.label(keys::GROUP_NAME).is_empty() {
                enqueue_within(world, Task::SyncPodGroup, object.label(keys::GROUP_NAME), 10 * SECOND);
            }
        }
        WatchedKind::Node => nodes::notify(world, revision),
        WatchedKind::Workload if awaits_check(object) => {
            enqueue_within(world, Task::AnswerCheck, object.name(), 5 * SECOND);
        }
        _ => {}
    }
}

fn awaits_check(workload: &Value) -> bool {
    let is_pending = workload["status"]["admissionChecks"][0]["state"] == "Pending";
    is_pending && workload.holds_quota() && !workload.is("Evicted")
}

fn answer_check(world: &mut World, name: &str) {
    let Some(workload) = world.server.get(WatchedKind::Workload, name).filter(|it| awaits_check(it)) else { return };
    let mut check = workload["status"]["admissionChecks"][0].clone();
    let answer = if world.has_faults && world.rng.percent(30) {
        json!({"state": "Retry", "requeueAfterSeconds": world.rng.range(0..=5)})
    } else {
        let update = |pod_set: &Value| json!({"name": pod_set["name"], "labels": {"paid": world.now.to_string()}});
        json!({"state": "Ready", "podSetUpdates": Vec::from_iter(items(&workload["spec"]["podSets"]).iter().map(update))})
    };
    json_patch::merge(&mut check, &answer);
    check["lastTransitionTime"] = world.server.timestamp().into();
    world.patch(Author::Cluster, WatchedKind::Workload, name, &json!({"status": {"admissionChecks": [check]}}));
}

/// Deletes the objects whose owners are all gone.
fn collect_garbage(world: &mut World) {
    for kind in [JOB, WatchedKind::Pod, WatchedKind::Workload] {
        let exists = |owner: &Value| {
            let named = world.server.get(job_kind(owner.text(&["kind"])), owner.text(&["name"]));
            named.is_some_and(|named| owner["uid"] == named.uid())
        };
        let garbage = world.server.select(kind, |object| {
            let owners = items(&object["metadata"]["ownerReferences"]);
            !owners.is_empty() && !object.is_deleting() && !owners.iter().any(exists)
        });
        garbage.iter().for_each(|object| world.delete(Author::Cluster, kind, object.name()));
    }
}
