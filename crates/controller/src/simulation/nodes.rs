//! Nodes, kube-scheduler, the kubelets, and what can go wrong with a node.

use serde_json::{Value, json};

use super::api_server::{KUBELET, NAMESPACE, Revision};
use super::cluster::{Task, enqueue, enqueue_within};
use super::object_ext::{ObjectExt, items};
use super::world::{Author, SECOND, World};
use crate::watched_kind::WatchedKind::{Node, Pod};

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(super) const RACK: &str = "rack";
pub(super) const GRACE_SECONDS: u64 = 20;
/// Each flavor has these nodes. They are named `FLAVOR-RACK-NUMBER`.
const NODES: [(&str, u32); 4] = [("east", 1), ("east", 2), ("west", 1), ("west", 2)];
const LONG_AGO: &str = "2026-01-01T00:00:00Z";
/// The prefix of the names of pods that are not queued, and only take room on a node.
const UNQUEUED: &str = "unqueued";

fn ready(status: &str, since: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]})
}

pub(super) fn of_flavor(flavor: &str, cpus: usize) -> [Value; 4] {
    NODES.map(|(rack, number)| {
        let (name, mut status) = (format!("{flavor}-{rack}-{number}"), ready("True", LONG_AGO));
        status["allocatable"] = json!({"cpu": cpus.to_string(), "pods": "110"});
        let labels = json!({"pool": flavor, RACK: rack_of(&name), HOSTNAME: name});
        json!({"metadata": {"name": name, "labels": labels}, "status": status})
    })
}

pub(super) fn rack_of(node: &str) -> &str {
    node.rsplit_once('-').unwrap().0
}

/// Queues the work of kube-scheduler and the kubelets for a change of a pod or a node.
pub(super) fn notify(world: &mut World, Revision { kind, object, .. }: &Revision) {
    if *kind == Pod && object.has_finalizer(KUBELET) {
        if object.is_deleting() {
            enqueue_within(world, Task::KillPod, object.name(), GRACE_SECONDS * SECOND);
        }
    } else if !object.is_gated() {
        enqueue_within(world, Task::BindPods, "", SECOND);
    }
}

pub(super) fn bind_pods(world: &mut World) {
    for pod in world.server.select(Pod, |pod| pod.node().is_empty() && !pod.is_gated() && !pod.is_deleting()) {
        let [pinned, flavor] = [HOSTNAME, "pool"].map(|label| pod.text(&["spec", "nodeSelector", label]));
        let is_selected = |node: &String| node.starts_with(flavor) && (pinned.is_empty() || node == pinned);
        let nodes = world.server.names(Node);
        let Some(node) = nodes.into_iter().filter(is_selected).find(|node| has_room(world, node)) else { continue };
        let finalizers = [items(&pod["metadata"]["finalizers"]), &[KUBELET.into()]].concat();
        let binding = json!({"metadata": {"finalizers": finalizers}, "spec": {"nodeName": node}});
        world.patch(Author::Cluster, Pod, pod.name(), &binding);
        // Now and then an image takes long to pull.
        let delay = if world.has_faults && world.rng.percent(5) { 30 * SECOND } else { world.rng.delay(2 * SECOND) };
        enqueue(world, Task::StartPod, pod.name(), delay);
    }
}

fn has_room(world: &World, name: &str) -> bool {
    let node = world.server.get(Node, name).unwrap();
    let pods = world.server.list(Pod).filter(|pod| pod.node() == name && !pod.has_exited());
    node.is("Ready") && node["spec"]["unschedulable"] != true && pods.count() < world.scenario.cpus_per_node()
}

/// The pod's conditions, with `Ready` replaced.
fn with_readiness(pod: &Value, status: &str) -> Vec<Value> {
    let others = items(&pod["status"]["conditions"]).iter().filter(|condition| condition["type"] != "Ready");
    others.cloned().chain([json!({"type": "Ready", "status": status})]).collect()
}

pub(super) fn start_pod(world: &mut World, name: &str) {
    let Some(pod) = world.server.get(Pod, name).filter(|pod| !pod.is_deleting()) else { return };
    let status = json!({"phase": "Running", "conditions": with_readiness(pod, "True")});
    world.patch(Author::Cluster, Pod, name, &json!({"status": status}));
    let run_time = world.rng.range(2 * SECOND..=25 * SECOND);
    enqueue(world, Task::FinishPod, name, run_time);
}

pub(super) fn finish_pod(world: &mut World, name: &str) {
    if world.server.get(Pod, name).is_some_and(|pod| !pod.is_deleting()) {
        let phase = if world.has_faults && world.rng.percent(5) { "Failed" } else { "Succeeded" };
        end_pod(world, name, phase);
    }
}

pub(super) fn end_pod(world: &mut World, name: &str, phase: &str) {
    let Some(pod) = world.server.get(Pod, name) else { return };
    let finalizers = Vec::from_iter(items(&pod["metadata"]["finalizers"]).iter().filter(|name| *name != KUBELET));
    let status = json!({"phase": phase, "conditions": with_readiness(pod, "False")});
    let patch = json!({"metadata": {"finalizers": finalizers}, "status": status});
    world.patch(Author::Cluster, Pod, name, &patch);
}

/// Cordons a node, makes it unreachable, takes room on it, or repairs all nodes.
pub(super) fn disrupt(world: &mut World) {
    // Trouble on an empty node seldom affects a job, so a node is picked more often for each of its pods.
    let busy = world.server.list(Pod).filter(|pod| pod.has_finalizer(KUBELET)).map(|pod| pod.node().to_owned());
    let name = world.rng.pick(&Vec::from_iter(world.server.names(Node).into_iter().chain(busy)));
    let patch = match world.rng.range(0..=6) {
        0 | 1 => json!({"spec": {"unschedulable": true}}),
        2 | 3 => json!({"status": ready("Unknown", &world.server.timestamp())}),
        4 | 5 if has_room(world, &name) => {
            let container = json!({"name": "web", "resources": {"requests": {"cpu": "1"}}});
            let metadata = json!({"name": format!("{UNQUEUED}-{}", world.server.version), "namespace": NAMESPACE});
            let pod = json!({"metadata": metadata, "spec": {"nodeName": name, "containers": [container]}});
            return world.create(Author::User, Pod, pod);
        }
        4 | 5 => return,
        _ => return repair_all(world),
    };
    world.patch(Author::Cluster, Node, &name, &patch);
}

pub(super) fn repair_all(world: &mut World) {
    let healthy = json!({"spec": {"unschedulable": null}, "status": ready("True", LONG_AGO)});
    world.server.names(Node).iter().for_each(|name| world.patch(Author::Cluster, Node, name, &healthy));
    let unqueued = world.server.select(Pod, |pod| pod.name().starts_with(UNQUEUED));
    unqueued.iter().for_each(|pod| world.delete(Author::User, Pod, pod.name()));
}
