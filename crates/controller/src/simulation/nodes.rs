//! Nodes and pods: the part of the Job controller that makes them, the scheduler, the kubelets, and bad luck.

use serde_json::{Value, json};

use super::server::{JOB, NAMESPACE};
use super::stored::Stored;
use super::world::{Action, Author, SECOND, World};
use crate::watched_kind::WatchedKind;

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
/// Each pod takes one CPU. A pool has less than a cohort's quota, and enough for any one job.
pub(super) const CPUS: usize = 2;
const NODES: usize = 3;
const GRACE: u64 = 20;

fn ready(status: &str, since: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]})
}

pub(super) fn pool(flavor: &str, cpus: usize) -> impl Iterator<Item = Value> {
    (0..NODES).map(move |number| {
        let (name, mut status) = (format!("{flavor}-{number}"), ready("True", "2026-01-01T00:00:00Z"));
        status["allocatable"] = json!({"cpu": cpus.to_string(), "pods": "110"});
        json!({"metadata": {"name": name, "labels": {"pool": flavor, HOSTNAME: name}}, "status": status})
    })
}

impl World {
    pub(super) fn alert_nodes(&mut self, source: WatchedKind, object: &std::rc::Rc<Value>) {
        if !matches!(source, WatchedKind::Pod | WatchedKind::Node) {
            return;
        }
        let pending = self.server.list(WatchedKind::Pod).filter(|pod| pod.node().is_empty() && !pod.is_gated());
        let due = pending.chain((source == WatchedKind::Pod && object.is_deleting()).then_some(&**object));
        for pod in due.cloned().collect::<Vec<_>>() {
            let delay = self.dice.delay(if pod.is_deleting() { GRACE * SECOND } else { SECOND });
            self.plan(delay, Action::Tend(WatchedKind::Pod, pod.into()));
        }
        let owner = self.server.list(JOB).find(|job| job.uid() == object.owner() && !job.has_ended()).cloned();
        if let Some(job) = owner {
            let delay = self.dice.roll(SECOND..=10 * SECOND);
            self.plan(delay, Action::Tend(JOB, job.into()));
        }
    }

    pub(super) fn tend_pod(&mut self, pod: &Value) {
        if pod.is_deleting() {
            return self.edit(
                Author::Cluster,
                (WatchedKind::Pod, pod.name()),
                &json!({"metadata": {"finalizers": null}}),
            );
        }
        let [pinned, pool] = [HOSTNAME, "pool"].map(|label| pod.text(&["spec", "nodeSelector", label]));
        let is_selected = |node: &String| if pinned.is_empty() { node.starts_with(pool) } else { node == pinned };
        let nodes = self.server.names(WatchedKind::Node).into_iter().filter(|_| pod.node().is_empty());
        if let Some(node) = nodes.filter(is_selected).find(|node| self.has_room(node)) {
            self.edit(Author::Cluster, (WatchedKind::Pod, pod.name()), &json!({"spec": {"nodeName": node}}));
        }
    }

    fn has_room(&self, name: &str) -> bool {
        self.server
            .get(WatchedKind::Node, name)
            .is_some_and(|node| node.is("Ready") && node["spec"]["unschedulable"] != true)
            && self.server.list(WatchedKind::Pod).filter(|pod| pod.node() == name).count()
                < self.scenario.cpus_of_a_node()
    }

    /// A finalizer stands in for the grace period.
    fn stop_pod(&mut self, pod: &Value) {
        let at = jiff::Timestamp::from_second(self.server.now.as_second() + GRACE.cast_signed()).unwrap();
        let finalizers = (!pod.node().is_empty()).then_some(["kubelet"]);
        let change = json!({"metadata": {"deletionTimestamp": at.to_string(), "finalizers": finalizers}});
        self.edit(Author::Cluster, (WatchedKind::Pod, pod.name()), &change);
    }

    /// Makes the job's pods follow its next status, and that status what its pods allow.
    pub(super) fn with_pods(&mut self, job: &Value, mut status: Value) -> Value {
        let own = self.server.list(WatchedKind::Pod).filter(|pod| pod.owner() == job.uid() && !pod.is_deleting());
        let mut pods: Vec<_> = own.cloned().collect();
        pods.sort_by_key(|pod| pod.node().is_empty());
        let bound = pods.iter().filter(|pod| !pod.node().is_empty()).count() as u64;
        let next = |field: &str| status[field].as_u64().unwrap_or(job.number("status", field));
        let ending = next("succeeded") - job.number("status", "succeeded");
        if ending > bound {
            return if job.is_suspended() {
                self.with_pods(job, json!({"active": next("active"), "ready": 0}))
            } else {
                json!({})
            };
        }
        pods.drain(..ending as usize).for_each(|pod| self.delete(Author::Cluster, WatchedKind::Pod, pod.name()));
        let active = next("active") as usize;
        pods.iter().skip(active).for_each(|pod| self.stop_pod(pod));
        for _ in pods.len()..active {
            let mut pod = job["spec"]["template"].clone();
            let name = format!("{}-{}", job.name(), self.server.version);
            let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job.name(), "uid": job.uid(), "controller": true});
            let metadata = json!({"name": name, "namespace": NAMESPACE, "ownerReferences": [owner]});
            json_patch::merge(&mut pod["metadata"], &metadata);
            self.create(WatchedKind::Pod, pod);
        }
        status["ready"] = next("ready").min(bound - ending).into();
        status
    }

    /// Deletes the Job without its pods, which run on for a while.
    pub(super) fn orphan_pods(&mut self, job: &Value) {
        let own = self.server.list(WatchedKind::Pod).filter(|pod| pod.owner() == job.uid());
        for name in Vec::from_iter(own.map(|pod| pod.name().to_owned())) {
            self.edit(Author::Cluster, (WatchedKind::Pod, &name), &json!({"metadata": {"ownerReferences": null}}));
            let delay = self.dice.roll(SECOND..=60 * SECOND);
            self.plan(delay, Action::EndPod(name));
        }
        self.delete(Author::User, JOB, job.name());
    }

    pub(super) fn collect_pods(&mut self) {
        let is_orphan =
            |pod: &&Value| !pod.owner().is_empty() && self.server.list(JOB).all(|job| job.uid() != pod.owner());
        let orphans: Vec<_> =
            self.server.list(WatchedKind::Pod).filter(is_orphan).filter(|pod| !pod.is_deleting()).cloned().collect();
        orphans.iter().for_each(|pod| self.stop_pod(pod));
    }

    pub(super) fn shake(&mut self) {
        // Trouble on an empty node seldom affects a job, so a node is picked more often for each of its pods.
        let busy = self.server.list(WatchedKind::Pod).map(|pod| pod.node().to_owned()).filter(|node| !node.is_empty());
        let name = self.dice.pick(&Vec::from_iter(self.server.names(WatchedKind::Node).into_iter().chain(busy)));
        let change = match self.dice.roll(0..=4) {
            0 => json!({"spec": {"unschedulable": true}}),
            1 => json!({"status": ready("Unknown", &self.server.stamp())}),
            2 | 3 if self.has_room(&name) => {
                let container = json!({"name": "web", "resources": {"requests": {"cpu": "1"}}});
                let metadata = json!({"name": format!("outsider-{}", self.server.version), "namespace": NAMESPACE});
                return self.create(
                    WatchedKind::Pod,
                    json!({"metadata": metadata, "spec": {"nodeName": name, "containers": [container]}}),
                );
            }
            _ => return self.mend_nodes(),
        };
        self.edit(Author::Cluster, (WatchedKind::Node, &name), &change);
    }

    pub(super) fn mend_nodes(&mut self) {
        for name in self.server.names(WatchedKind::Node) {
            let change = json!({"spec": {"unschedulable": null}, "status": ready("True", "2026-01-01T00:00:00Z")});
            self.edit(Author::Cluster, (WatchedKind::Node, &name), &change);
        }
        let outsiders = self.server.names(WatchedKind::Pod).into_iter().filter(|name| name.starts_with("outsider"));
        outsiders.for_each(|name| self.delete(Author::User, WatchedKind::Pod, &name));
    }
}
