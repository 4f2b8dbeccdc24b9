//! Jobs, and the Job controller. That controller also runs elastic Jobs and the Jobs of a JobSet.

use std::rc::Rc;

use berth_api::keys;
use serde_json::{Value, json};

use super::Submission;
use crate::simulation::api_server::{JOB, NAMESPACE};
use crate::simulation::object_ext::{ObjectExt, merged, owned_by};
use crate::simulation::rng::Rng;
use crate::simulation::scenario::MAX_PODS;
use crate::simulation::users::OVERSIZED;
use crate::simulation::world::{Author, World};
use crate::watched_kind::WatchedKind::Pod;

const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";

pub(super) fn manifest_with(metadata: Value, parallelism: u64, completions: u64, template: Value) -> Value {
    let spec = json!({"suspend": true, "parallelism": parallelism, "completions": completions, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
}

pub(super) fn manifest(job: &Submission, rng: &mut Rng) -> Value {
    let mut metadata = job.metadata();
    if (2..=MAX_PODS).contains(&job.pods) && rng.percent(50) {
        metadata["annotations"][MIN_PARALLELISM] = rng.range(1..=job.pods - 1).to_string().into();
    }
    manifest_with(metadata, job.pods, job.pods + rng.pick(&[0, 0, 1]), job.pod_template())
}

pub(super) fn edit(submission: &Submission, world: &mut World) {
    let job = world.server.get(JOB, &submission.name).unwrap().clone();
    let is_waiting = job.is_suspended() && job.annotation(keys::STOPPING).is_empty();
    let patch = match world.rng.range(0..=4) {
        0 => return delete_without_pods(world, &job),
        1 if is_waiting && job.number("spec", "parallelism") != OVERSIZED => {
            json!({"metadata": {"labels": {keys::QUEUE: world.rng.pick(&world.scenario.queues).quota.name}}})
        }
        2 | 3 if job.annotation(MIN_PARALLELISM).is_empty() => {
            json!({"spec": {"parallelism": world.rng.range(1..=MAX_PODS)}})
        }
        _ => return submission.change_priority(world),
    };
    world.patch(Author::User, JOB, job.name(), &patch);
}

fn delete_without_pods(world: &mut World, job: &Value) {
    for pod in world.server.select(Pod, |pod| pod.owner() == job.uid()) {
        world.patch(Author::Cluster, Pod, pod.name(), &json!({"metadata": {"ownerReferences": null}}));
    }
    world.jobs.remove(job.name());
    world.delete(Author::User, JOB, job.name());
}

/// One pass of the Job controller. It deletes exited pods once it has counted them.
pub(in crate::simulation) fn sync(world: &mut World, name: &str) {
    let Some(job) = world.server.get(JOB, name).filter(|job| !job.has_ended()).cloned() else { return };
    let pods = world.server.select(Pod, |pod| pod.owner() == job.uid() && !pod.is_deleting());
    let (exited, mut active): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.has_exited());
    let newly_succeeded = exited.iter().filter(|pod| pod.phase() == "Succeeded").count();
    let succeeded = job.number("status", "succeeded") + newly_succeeded as u64;
    let left = job.number("spec", "completions").saturating_sub(succeeded);
    let (condition, wanted) = if job.is_suspended() {
        (Some("Suspended"), 0)
    } else if left == 0 {
        (Some("Complete"), 0)
    } else if exited.len() > newly_succeeded && world.rng.percent(50) {
        (Some("Failed"), 0)
    } else {
        (None, left.min(job.number("spec", "parallelism")) as usize)
    };

    active.sort_by_key(|pod| (pod.is_gated(), !pod.is("Ready")));
    let surplus = active.split_off(wanted.min(active.len()));
    let delete = |world: &mut World, pods: &[Rc<Value>]| {
        pods.iter().for_each(|pod| world.delete(Author::Cluster, Pod, pod.name()));
    };
    delete(world, &surplus);
    for _ in active.len()..wanted {
        let metadata = json!({"name": format!("{name}-{}", world.server.version), "namespace": NAMESPACE});
        let pod = merged(job["spec"]["template"].clone(), json!({"metadata": metadata}));
        world.create(Author::Cluster, Pod, merged(pod, owned_by(&job)));
    }
    let mut status = json!({
        "active": wanted,
        "ready": active.iter().filter(|pod| pod.is("Ready")).count(),
        "succeeded": succeeded,
        "conditions": Vec::from_iter(condition.map(|type_| json!({"type": type_, "status": "True"}))),
    });
    if !job.is_suspended() && job["status"]["startTime"].is_null() {
        status["startTime"] = world.server.timestamp().into();
    }
    world.patch(Author::Cluster, JOB, name, &json!({"status": status}));
    delete(world, &exited);
}
