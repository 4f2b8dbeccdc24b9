//! One cluster of the fleet: a model API server, with a Job controller and a garbage collector.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::config::Settings;
use berth_api::keys;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::controller::Controller;
use crate::request::{Outcome, Request};
use crate::simulation::api_server::{ApiServer, JOB, NAMESPACE, Revision};
use crate::simulation::object_ext::{ObjectExt, merged};
use crate::watched_kind::{WatchedKind, watched_kinds};

pub(super) const WORKLOAD: WatchedKind = WatchedKind::Workload;

pub(super) struct Site {
    pub(super) name: &'static str,
    pub(super) server: ApiServer,
    /// The changes that nobody has taken yet.
    pub(super) revisions: Vec<Revision>,
    /// When each running Job was started, by its UID.
    pub(super) started: BTreeMap<String, Timestamp>,
}

pub(super) fn job(name: &str, pods: u64, seconds: u64, is_urgent: bool) -> Value {
    let labels = json!({keys::QUEUE: "main", keys::PRIORITY_CLASS: if is_urgent { "urgent" } else { "usual" }});
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "1"}}});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels, "annotations": {"seconds": seconds.to_string()}},
        "spec": {"suspend": true, "parallelism": pods, "completions": pods, "template": {"spec": {"containers": [container]}}},
    })
}

impl Site {
    /// `extra` is merged into the spec of its ClusterQueue.
    pub(super) fn new(name: &'static str, cpus: u64, extra: Value, now: Timestamp) -> Self {
        let mut site = Self { name, server: ApiServer::default(), revisions: Vec::new(), started: BTreeMap::new() };
        (site.server.now, site.server.uid_prefix) = (now, name);
        let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "pool", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]});
        let queue = json!({"namespaceSelector": {}, "resourceGroups": [group], "preemption": {"withinClusterQueue": "LowerPriority"}});
        site.create(WatchedKind::Namespace, json!({"metadata": {"name": NAMESPACE}}));
        for (class, value) in [("usual", 0), ("urgent", 100)] {
            site.create(WatchedKind::WorkloadPriorityClass, json!({"metadata": {"name": class}, "value": value}));
        }
        site.create(WatchedKind::ResourceFlavor, json!({"metadata": {"name": "pool"}}));
        site.create(WatchedKind::ClusterQueue, json!({"metadata": {"name": "main"}, "spec": merged(queue, extra)}));
        site.create(
            WatchedKind::LocalQueue,
            json!({"metadata": {"name": "main", "namespace": NAMESPACE}, "spec": {"clusterQueue": "main"}}),
        );
        site
    }

    pub(super) fn change<T>(&mut self, change: impl FnOnce(&mut ApiServer) -> T) -> T {
        let result = change(&mut self.server);
        self.revisions.extend(self.server.unpublished.take());
        result
    }

    pub(super) fn create(&mut self, kind: WatchedKind, object: Value) {
        self.change(|server| server.create(kind, object));
    }

    pub(super) fn edit(&mut self, kind: WatchedKind, name: &str, patch: Value) {
        self.change(|server| {
            server.get(kind, name).cloned().map(|old| server.replace(kind, merged(Value::clone(&old), patch)))
        });
    }

    pub(super) fn serve(&mut self, request: &Request) -> Outcome {
        self.change(|server| server.serve(request))
    }

    /// Shows everything to a controller that has just taken the lead.
    pub(super) fn list_all(&self, controller: &mut Controller, settings: &Arc<Settings>) {
        for kind in watched_kinds(settings).chain([WatchedKind::Node, WatchedKind::Pod]) {
            controller.advance(self.server.now);
            self.server.observe_all(kind).for_each(|observation| controller.observe(kind, observation));
        }
    }

    pub(super) fn collect_garbage(&mut self) {
        let is_orphan = |it: &Value| {
            !it.owner().is_empty() && !it.is_deleting() && self.server.list(JOB).all(|job| job.uid() != it.owner())
        };
        for orphan in self.server.select(WORKLOAD, is_orphan) {
            self.change(|server| server.delete(WORKLOAD, orphan.name()));
        }
    }

    /// A Job completes once it has run for its seconds without a break. Its `completionTime` names the cluster.
    pub(super) fn run_jobs(&mut self) {
        let (jobs, now) = (self.server.select(JOB, |job| !job.has_ended()), self.server.now);
        self.started.retain(|uid, _| jobs.iter().any(|job| job.uid() == uid && !job.is_suspended()));
        for job in jobs {
            let status = if job.is_suspended() {
                json!({"active": null, "ready": null})
            } else {
                let (since, pods) =
                    (*self.started.entry(job.uid().to_owned()).or_insert(now), &job["spec"]["parallelism"]);
                match now.duration_since(since).as_secs() >= job.annotation("seconds").parse().unwrap() {
                    true => {
                        json!({"active": null, "ready": null, "succeeded": pods, "completionTime": self.name, "conditions": [{"type": "Complete", "status": "True"}]})
                    }
                    false => json!({"active": pods, "ready": pods, "startTime": format!("{since:.0}")}),
                }
            };
            self.edit(JOB, job.name(), json!({"status": status}));
        }
    }
}
