//! Nodes that belong to one team, and pods that are not queued.

use berth_api::keys;
use serde_json::{Value, json};

use super::team::Manifest;
use super::{Job, Object, Team, eventually, job, merged};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

/// Like [`job`], with `cpus` CPUs for each pod.
pub(crate) fn job_with_cpus(name: &str, pods: u32, cpus: u32) -> Manifest {
    let container = json!({"name": "main", "image": "trainer", "resources": {"requests": {"cpu": cpus.to_string()}}});
    job(name, pods).pods_with(json!({"spec": {"containers": [container]}}))
}

impl Manifest {
    pub(crate) fn pods_with(self, template: Value) -> Self {
        self.with(json!({"spec": {"template": template}}))
    }
}

impl Team<'_> {
    /// Points the team's flavor at new nodes of 8 CPUs, named `{team}-{rack}-{number}`, instead of the shared nodes.
    pub(crate) fn with_dedicated_nodes(self, check: &str, racks: &[(&str, u32)]) -> Self {
        for &(rack, count) in racks {
            (0..count).for_each(|number| self.add_node(rack, number));
        }
        let spec = json!({"nodeLabels": {"pool": self.name}});
        self.flavor.patch(json!({"metadata": {"annotations": {keys::CAPACITY_CHECK: check}}, "spec": spec}));
        // The webhook's warning about an oversized job shows when Berth has seen the nodes and the flavor.
        let probe = job_with_cpus("probe", 1, 9).0;
        let largest = if racks.is_empty() { "matches no node" } else { "nodes have 8" };
        eventually(|| {
            self.jobs().warnings(&probe).contains(largest).then_some(()).ok_or("the flavor has its old nodes")
        });
        self
    }

    pub(crate) fn add_node(&self, rack: &str, number: u32) {
        let name = format!("{}-{rack}-{number}", self.name);
        self.cluster.at("/api/v1/nodes").create(json!({
            "metadata": {"name": name, "labels": {"pool": self.name, "rack": rack, HOSTNAME: name}},
            "spec": {"taints": [{"key": "pool", "effect": "NoSchedule"}]},
            "status": {"capacity": {"cpu": "8", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
        }));
    }

    pub(crate) fn node(&self, name: &str) -> Object {
        self.cluster.at("/api/v1/nodes").named(&format!("{}-{name}", self.name))
    }

    pub(crate) fn unqueued_pod(&self, node: &str, cpus: u32) -> Object {
        let spec = job_with_cpus("", 1, cpus).0["spec"]["template"]["spec"].take();
        let spec = merged(spec, json!({"nodeName": self.node(node).name}));
        self.all("v1", "pods").create(json!({"metadata": {"generateName": "outsider-"}, "spec": spec}))
    }
}

/// The name of a pod's node without the team's prefix, such as `a-0`.
pub(crate) fn node_of(pod: &Value) -> String {
    pod["spec"]["nodeName"].as_str().unwrap().split_once('-').unwrap().1.to_owned()
}

impl Job {
    /// Waits until the job's running pods are on these nodes. `nodes` must be sorted.
    #[track_caller]
    pub(crate) fn runs_on(&self, nodes: &[&str]) -> Vec<Value> {
        eventually(|| {
            let pods = self.running_pods();
            let mut found: Vec<_> = pods.iter().map(node_of).collect();
            found.sort();
            if found == nodes {
                Ok(pods)
            } else {
                Err(format!("pods run on {found:?} for {:#}", self.workload().get()))
            }
        })
    }

    /// The reasons of the job's evictions so far.
    pub(crate) fn evictions(&self) -> Vec<Value> {
        let stats = self.workload().get()["status"]["schedulingStats"]["evictions"].take();
        stats.as_array().into_iter().flatten().map(|eviction| eviction["reason"].clone()).collect()
    }
}
