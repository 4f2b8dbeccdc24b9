//! A namespace with queues of its own, and its Jobs.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use berth_api::keys;
use serde_json::{Value, json};

use super::kinds::plural;
use super::{Cluster, Collection, KUEUE, Object, block_on, eventually, merged};

/// A namespace, a flavor (for the nodes of pool `east`) and a ClusterQueue, all named `name`, and the LocalQueue
/// `main`.
pub(crate) struct Team<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) name: &'static str,
    pub(crate) flavor: Object,
    pub(crate) cluster_queue: Object,
    pub(crate) local_queue: Object,
}

impl Team<'static> {
    /// Creates a team on the shared cluster.
    pub(crate) fn new(name: &'static str, cpus: u32) -> Self {
        Team::on(Cluster::shared(), name, cpus)
    }
}

impl<'a> Team<'a> {
    pub(crate) fn on(cluster: &'a Cluster, name: &'static str, cpus: u32) -> Self {
        cluster.at("/api/v1/namespaces").create(json!({"metadata": {"name": name}}));
        let nodes = json!({"nodeLabels": {"pool": "east"}, "tolerations": [{"key": "pool", "operator": "Exists"}]});
        let limits = [("cpu", json!(cpus)), ("memory", json!("1Ti")), ("nvidia.com/gpu", json!(100))];
        let quota = json!({
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{
                "coveredResources": limits.each_ref().map(|(resource, _)| resource),
                "flavors": [{"name": name, "resources": limits.map(|(resource, most)| json!({"name": resource, "nominalQuota": most}))}],
            }],
        });
        let local_queues = cluster.kueue(&format!("namespaces/{name}/localqueues"));
        let team = Self {
            cluster,
            name,
            flavor: cluster.kueue("resourceflavors").create(resource("ResourceFlavor", name, nodes)),
            cluster_queue: cluster.kueue("clusterqueues").create(resource("ClusterQueue", name, quota)),
            local_queue: local_queues.create(resource("LocalQueue", "main", json!({"clusterQueue": name}))),
        };
        team.local_queue.is("Active");
        team
    }

    /// A collection in the team's namespace.
    pub(crate) fn all(&self, api_version: &str, plural: &str) -> Collection {
        let root = if api_version == "v1" { "api" } else { "apis" };
        self.cluster.at(format!("/{root}/{api_version}/namespaces/{}/{plural}", self.name))
    }

    pub(crate) fn jobs(&self) -> Collection {
        self.all("batch/v1", "jobs")
    }

    pub(crate) fn add_local_queue(&self, name: &str) {
        let queue = resource("LocalQueue", name, json!({"clusterQueue": self.name}));
        self.all(KUEUE, "localqueues").create(queue).is("Active");
    }

    pub(crate) fn add_priority_class(&self, name: &str, value: i32) -> Object {
        let class = json!({"apiVersion": KUEUE, "kind": "WorkloadPriorityClass", "metadata": {"name": name}});
        self.cluster.kueue("workloadpriorityclasses").create(merged(class, json!({"value": value})))
    }

    #[track_caller]
    pub(crate) fn submit(&self, manifest: Manifest) -> Job {
        self.job(self.collection_for(&manifest).create(manifest.0))
    }

    fn collection_for(&self, manifest: &Manifest) -> Collection {
        let kind = manifest.0["kind"].as_str().zip(manifest.0["apiVersion"].as_str());
        kind.map_or_else(|| self.jobs(), |(kind, version)| self.all(version, &plural(kind)))
    }

    pub(crate) fn job(&self, object: Object) -> Job {
        Job { object, pods: self.all("v1", "pods"), workloads: self.all(KUEUE, "workloads") }
    }

    /// The kubeconfig of a user whose only role is the batch user's role in the team's namespace.
    pub(crate) fn user(&self) -> PathBuf {
        self.member("user", &["kueue-batch-user-role"])
    }

    /// The kubeconfig of a service account that has these ClusterRoles in the team's namespace.
    pub(crate) fn member(&self, name: &str, roles: &[&str]) -> PathBuf {
        self.all("v1", "serviceaccounts").create(json!({"metadata": {"name": name}}));
        for (index, role) in roles.iter().enumerate() {
            let binding = if index == 0 { name.to_owned() } else { format!("{name}-{index}") };
            let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
            let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": self.name}]);
            let binding = json!({"metadata": {"name": binding}, "roleRef": role, "subjects": subjects});
            self.all("rbac.authorization.k8s.io/v1", "rolebindings").create(binding);
        }
        block_on(self.cluster.sandbox.service_account_kubeconfig(self.name, name)).unwrap()
    }

    /// The name under which a [`Self::member`] is known.
    pub(crate) fn user_name(&self, member: &str) -> String {
        format!("system:serviceaccount:{}:{member}", self.name)
    }

    /// Submits a job with the rights of a kubeconfig, once they allow it.
    #[track_caller]
    pub(crate) fn submit_as(&self, user: &Path, manifest: Manifest) -> Job {
        let collection = self.collection_for(&manifest);
        eventually(|| collection.as_user(user).dry_run(&manifest.0));
        self.job(collection.named(&collection.as_user(user).create(manifest.0).name))
    }

    #[track_caller]
    pub(crate) fn uses_cpus(&self, cpus: u32) {
        self.cluster_queue.has("/status/flavorsUsage/0/resources/0/total", cpus.to_string());
    }

    #[track_caller]
    pub(crate) fn sees_event(&self, about: &Object, reason: &str) {
        let query = format!("fieldSelector=involvedObject.name={},reason={reason}", about.name);
        eventually(|| self.all("v1", "events").list(&query).pop().ok_or(&query));
    }
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) struct Manifest(pub(crate) Value);

/// A Job for the LocalQueue `main`. Each pod requests one CPU, and runs until the test ends it.
pub(crate) fn job(name: &str, pods: u32) -> Manifest {
    let container = json!({"name": "main", "image": "trainer", "resources": {"requests": {"cpu": "1"}}});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    Manifest(json!({
        "metadata": {"name": name, "labels": {keys::QUEUE: "main"}},
        "spec": {"parallelism": pods, "completions": pods, "template": template},
    }))
}

impl Manifest {
    pub(crate) fn with(self, patch: Value) -> Self {
        Self(merged(self.0, patch))
    }

    pub(crate) fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub(crate) fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub(crate) fn without_queue(self) -> Self {
        self.with(json!({"metadata": {"labels": null}}))
    }
}

pub(crate) struct Job {
    object: Object,
    pods: Collection,
    workloads: Collection,
}

impl Deref for Job {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl Job {
    #[track_caller]
    pub(crate) fn workload(&self) -> Object {
        self.workloads(1).remove(0)
    }

    /// Waits until the job has exactly `count` Workloads, finished ones included.
    #[track_caller]
    pub(crate) fn workloads(&self, count: usize) -> Vec<Object> {
        let query = format!("labelSelector={}={}", keys::JOB_UID, self.get()["metadata"]["uid"].as_str().unwrap());
        let found = eventually(|| {
            let found = self.workloads.list(&query);
            if found.len() == count { Ok(found) } else { Err(format!("the job has these Workloads: {found:#?}")) }
        });
        found.iter().map(|workload| self.workloads.named(workload["metadata"]["name"].as_str().unwrap())).collect()
    }

    pub(crate) fn running_pods(&self) -> Vec<Value> {
        let mut pods =
            self.pods.list(&format!("labelSelector=job-name={}&fieldSelector=status.phase=Running", self.name));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Waits until exactly `count` of the job's pods are running.
    #[track_caller]
    pub(crate) fn runs(&self, count: usize) -> Vec<Value> {
        eventually(|| {
            let pods = self.running_pods();
            if pods.len() == count { Ok(pods) } else { Err(format!("{} pods run of {:#}", pods.len(), self.get())) }
        })
    }

    #[track_caller]
    pub(crate) fn waits_because(&self, words: &str) {
        self.workload().waits_because(words);
        assert_eq!(self.get()["spec"]["suspend"], true);
        assert!(self.running_pods().is_empty());
    }

    #[track_caller]
    pub(crate) fn waits_for_quota(&self) {
        self.waits_because("Waiting for quota");
    }

    pub(crate) fn finish_pods(&self, count: usize) {
        for pod in &self.running_pods()[..count] {
            self.pods.named(pod["metadata"]["name"].as_str().unwrap()).patch_status(json!({"phase": "Succeeded"}));
        }
    }

    #[track_caller]
    pub(crate) fn relabel(&self, key: &str, value: &str) {
        self.patch(json!({"metadata": {"labels": {key: value}}}));
    }
}
