//! Small scenarios on the model API server, without faults. A test plays the users and all the other controllers.

mod admission_checks;
mod children;
mod driver;
mod estimates;
mod failed_nodes;
mod handmade_slices;
mod history;
mod job_list;
mod job_sets;
mod planning;
mod pod_charges;
mod pod_groups;
mod provisioning;
mod ray;
mod reporting;
mod resource_quotas;
mod strict_fifo;
mod urgency;
mod without_effect;

use std::sync::Arc;
use std::time::Duration;

use berth_api::config::Settings;
use berth_api::keys;
use berth_model::jobs::JobKind;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::api_server::{ApiServer, JOB, KUBELET, NAMESPACE, job_kind, to_object};
use super::object_ext::{ObjectExt, merged, owned_by};
use crate::controller::Controller;
use crate::lifecycle::after;
use crate::request::{Outcome, Request, Verb};
use crate::watched_kind::{Observation, WatchedKind, watched_kinds};

/// One ClusterQueue `main` with CPUs and GPUs of flavor `pool`, one LocalQueue `main`, and one node.
struct Script {
    server: ApiServer,
    settings: Arc<Settings>,
    controller: Controller,
    /// All that the controller has sent, Events included.
    sent: Vec<Request>,
}

fn pod_spec(cpus: u32) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpus.to_string()}}}]})
}

/// An object in the queue, as the webhook leaves it.
fn queued(kind: &str, name: &str, spec: Value) -> Value {
    let kind = JobKind::named(kind).unwrap();
    let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": {keys::QUEUE: "main"}});
    json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec})
}

/// Each of its pods takes one CPU.
fn job(name: &str, pods: u32) -> Value {
    queued(
        "Job",
        name,
        json!({"suspend": true, "parallelism": pods, "completions": 100, "template": {"spec": pod_spec(1)}}),
    )
}

fn bare_workload(name: &str, cpus: u32) -> Value {
    let pods = json!({"name": "main", "count": 1, "template": {"spec": pod_spec(cpus)}});
    json!({"metadata": {"name": name, "namespace": NAMESPACE}, "spec": {"queueName": "main", "podSets": [pods]}})
}

fn is_admission(request: &Request) -> bool {
    request.json()["status"]["admission"].is_object()
}

impl Script {
    fn new(cpus: u32) -> Self {
        Self::with(cpus, json!({}))
    }

    fn with(cpus: u32, configuration: Value) -> Self {
        let settings = Arc::new(berth_model::config::from_value(configuration).unwrap().settings);
        let mut server = ApiServer::default();
        server.now = Timestamp::from_second(1_800_000_000).unwrap();
        let controller = Controller::new(settings.clone(), String::new(), server.now);
        let mut script = Self { server, settings, controller, sent: Vec::new() };
        script.restart();
        let quotas = [("cpu", cpus), ("memory", 1 << 30), ("nvidia.com/gpu", 2)]
            .map(|(name, quota)| json!({"name": name, "nominalQuota": quota}));
        let group = json!({"coveredResources": ["cpu", "memory", "nvidia.com/gpu"], "flavors": [{"name": "pool", "resources": quotas}]});
        let queue = json!({"namespaceSelector": {}, "resourceGroups": [group], "preemption": {"withinClusterQueue": "LowerPriority"}});
        let node = json!({
            "metadata": {"name": "node", "labels": {"pool": "pool"}},
            "status": {"allocatable": {"cpu": "100", "memory": "1Ti", "nvidia.com/gpu": "8", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        script.create(WatchedKind::Node, node);
        script.create(WatchedKind::Namespace, json!({"metadata": {"name": NAMESPACE}}));
        script.create(WatchedKind::WorkloadPriorityClass, json!({"metadata": {"name": "urgent"}, "value": 100}));
        script.create(
            WatchedKind::ResourceFlavor,
            json!({"metadata": {"name": "pool"}, "spec": {"nodeLabels": {"pool": "pool"}}}),
        );
        script.create(WatchedKind::ClusterQueue, json!({"metadata": {"name": "main"}, "spec": queue}));
        let local = json!({"metadata": {"name": "main", "namespace": NAMESPACE}, "spec": {"clusterQueue": "main"}});
        script.create(WatchedKind::LocalQueue, local);
        script.wait(10);
        script
    }

    /// A new process, which knows only what is stored.
    fn restart(&mut self) {
        self.controller = Controller::new(self.settings.clone(), String::new(), self.server.now);
        self.controller.lead();
        for kind in watched_kinds(&self.settings.clone()).chain([WatchedKind::Node, WatchedKind::Pod]) {
            self.controller.advance(self.server.now);
            self.server.observe_all(kind).for_each(|observation| self.controller.observe(kind, observation));
        }
        self.settle();
    }

    /// Shows the last change to the controller.
    fn publish(&mut self) {
        if let Some(revision) = self.server.unpublished.take() {
            self.controller.observe(revision.kind, revision.observation());
        }
    }

    /// Changes the cluster, and leaves it to the test what becomes of the controller's requests.
    fn change(&mut self, change: impl FnOnce(&mut ApiServer)) {
        change(&mut self.server);
        self.publish();
        self.controller.advance(self.server.now);
    }

    /// Serves the controller's requests until it has no more at this moment.
    fn settle(&mut self) {
        loop {
            self.controller.advance(self.server.now);
            let Some((ticket, request)) = self.controller.next_request(true) else { return };
            let outcome =
                if request.verb == Verb::GetQueuedAncestor { Outcome::NotFound } else { self.server.serve(&request) };
            self.controller.finish_request(ticket, outcome, self.server.now);
            self.publish();
            self.sent.push(request);
            assert!(self.sent.len() < 5000, "the controller never comes to rest");
        }
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds * 2 {
            self.server.now = after(self.server.now, Duration::from_millis(500));
            self.settle();
        }
    }

    /// Returns the object as it is once the controller has acted.
    fn create(&mut self, kind: WatchedKind, object: Value) -> Value {
        let name = object.name().to_owned();
        self.server.create(kind, object).unwrap();
        self.publish();
        self.settle();
        self.get(kind, &name)
    }

    /// Null if it does not exist.
    fn get(&self, kind: WatchedKind, name: &str) -> Value {
        self.server.get(kind, name).map(|object| Value::clone(object)).unwrap_or_default()
    }

    fn edit(&mut self, kind: WatchedKind, name: &str, change: Value) {
        self.server.replace(kind, merged(self.get(kind, name), change));
        self.publish();
        self.settle();
    }

    /// Deletes the object, whatever finalizers it has.
    fn remove(&mut self, kind: WatchedKind, name: &str) {
        let deletion = json!({"metadata": {"deletionTimestamp": self.server.timestamp(), "finalizers": null}});
        self.edit(kind, name, deletion);
    }

    /// Runs a pod from the template. Like a kubelet, a finalizer keeps it when it is deleted.
    fn run_pod(&mut self, name: &str, owner: &Value, template: &Value) {
        let metadata = json!({"metadata": {"name": name, "namespace": NAMESPACE, "finalizers": [KUBELET]}});
        let is_gated = template.is_gated();
        let pod =
            merged(merged(template.clone(), metadata), json!({"spec": {"nodeName": (!is_gated).then_some("node")}}));
        self.create(WatchedKind::Pod, if owner.is_null() { pod } else { merged(pod, owned_by(owner)) });
    }

    /// Submits a Job, and runs the pods `NAME-0`, `NAME-1` and so on.
    fn run_job(&mut self, job: Value) -> Value {
        let job = self.create(JOB, job);
        assert!(!job.is_suspended(), "{} is not admitted", job.name());
        for index in 0..job.number("spec", "parallelism") {
            self.run_pod(&format!("{}-{index}", job.name()), &job, &job["spec"]["template"]);
        }
        job
    }

    /// Deletes the pod with a grace period.
    fn stop_pod(&mut self, name: &str, grace: u64) {
        let end = after(self.server.now, Duration::from_secs(grace));
        self.edit(WatchedKind::Pod, name, json!({"metadata": {"deletionTimestamp": format!("{end:.0}")}}));
    }

    fn end_pod(&mut self, name: &str) {
        self.edit(WatchedKind::Pod, name, json!({"status": {"phase": "Succeeded"}}));
    }

    fn is_started(&self, job: &str) -> bool {
        !self.get(JOB, job).is_suspended()
    }

    fn is_deleted(&self, pod: &str) -> bool {
        self.get(WatchedKind::Pod, pod).is_deleting()
    }

    /// The job's oldest Workload.
    fn workload(&self, job: &Value) -> Value {
        let owned = self.server.list(WatchedKind::Workload).filter(|workload| workload.owner() == job.uid());
        owned.min_by_key(|workload| workload.text(&["metadata", "creationTimestamp"])).cloned().unwrap_or_default()
    }

    /// According to the ClusterQueue's status.
    fn cpus_in_use(&self) -> u32 {
        self.get(WatchedKind::ClusterQueue, "main")["status"]["flavorsUsage"][0]["resources"][0]
            .text(&["total"])
            .parse()
            .unwrap()
    }

    /// The messages of the Events with that reason.
    fn events(&self, reason: &str) -> Vec<String> {
        let bodies = self.sent.iter().filter(|request| request.path.ends_with("/events")).map(Request::json);
        bodies.filter(|event| event["reason"] == reason).map(|event| event.text(&["note"]).to_owned()).collect()
    }
}
