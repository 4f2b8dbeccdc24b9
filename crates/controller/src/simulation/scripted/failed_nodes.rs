//! Nodes under a topology: nodes that become unreachable, and nodes without a hostname label.

use berth_engine::HOSTNAME;

use super::*;

fn ready(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}

impl Script {
    /// The flavor's nodes are `n1` and `n2`, with one CPU each, in the racks `r1` and `r2`.
    pub(super) fn with_topology(level: &str) -> Self {
        let mut script = Self::new(2);
        script.remove(WatchedKind::Node, "node");
        for (name, rack) in [("n1", "r1"), ("n2", "r2")] {
            let mut metadata = json!({"name": name, "labels": {"pool": "pool"}});
            metadata["labels"][level] = json!(if level == HOSTNAME { name } else { rack });
            let node = json!({"metadata": metadata, "status": {"allocatable": {"cpu": "1", "pods": "10"}}});
            script.create(WatchedKind::Node, merged(node, ready("True")));
        }
        let topology = json!({"metadata": {"name": "racks"}, "spec": {"levels": [{"nodeLabel": level}]}});
        script.create(WatchedKind::Topology, topology);
        script.edit(WatchedKind::ResourceFlavor, "pool", json!({"spec": {"topologyName": "racks"}}));
        script.restart();
        script
    }

    /// For a Workload of one pod.
    fn domain(&self, owner: &Value) -> String {
        let workload = self.workload(owner);
        let slice = &workload.assignments()[0]["topologyAssignment"]["slices"][0];
        slice["valuesPerLevel"][0].text(&["universal"]).to_owned()
    }

    fn bind(&mut self, pod: &str, node: &str) {
        self.edit(WatchedKind::Pod, pod, json!({"spec": {"nodeName": node}}));
    }
}

#[test]
fn nodes_without_a_hostname_label_are_room_under_a_topology_of_racks() {
    let mut script = Script::with_topology("rack");
    let jobs = ["first", "second"].map(|name| script.create(JOB, job(name, 1)));
    assert_eq!(jobs.map(|job| script.domain(&job)), ["r1", "r2"]);
}

#[test]
fn a_node_without_a_hostname_label_is_no_room_for_pods_that_would_be_pinned() {
    let mut script = Script::new(2);
    let free = json!({"metadata": {"annotations": {"berth.dev/capacity-check": "Free"}}});
    script.edit(WatchedKind::ResourceFlavor, "pool", free);
    script.restart();
    assert!(script.create(JOB, job("train", 1)).is_suspended());
    script.edit(WatchedKind::Node, "node", json!({"metadata": {"labels": {HOSTNAME: "node"}}}));
    assert!(script.is_started("train"));
}

#[test]
fn an_assignment_leaves_an_unreachable_node_only_when_its_pod_is_deleted() {
    let mut script = Script::with_topology(HOSTNAME);
    let train = script.run_job(job("train", 1));
    script.bind("train-0", "n1");
    script.edit(WatchedKind::Node, "n1", ready("Unknown"));
    script.wait(60);
    assert_eq!(script.domain(&train), "n1");
    script.stop_pod("train-0", 30);
    assert_eq!(script.domain(&train), "n2");
}

#[test]
fn a_single_pod_keeps_no_other_node_from_jobs_when_its_own_is_removed() {
    let mut script = Script::with_topology(HOSTNAME);
    let marks = json!({"finalizers": [keys::MANAGED], "labels": {keys::MANAGED: "true"}});
    let gates = [keys::ADMISSION_GATE, keys::TOPOLOGY_GATE].map(|name| json!({"name": name}));
    let gated = json!({"metadata": marks, "spec": {"schedulingGates": gates}});
    let pod = script.create(WatchedKind::Pod, merged(queued("Pod", "single", pod_spec(1)), gated));
    script.bind("single", "n1");
    script.remove(WatchedKind::Node, "n1");
    let next = script.create(JOB, job("next", 1));
    assert_eq!([script.domain(&pod), script.domain(&next)], ["n1", "n2"]);
}

#[test]
fn an_elastic_job_that_shrinks_and_grows_again_is_assigned_the_node_on_which_its_pod_has_stayed() {
    let mut script = Script::with_topology(HOSTNAME);
    let template = json!({"spec": {"schedulingGates": [{"name": keys::ELASTIC}]}});
    let elastic = json!({"metadata": {"annotations": {keys::ELASTIC: "true"}}, "spec": {"template": template}});
    let job = script.create(JOB, merged(job("train", 2), elastic));
    for (pod, node) in [("train-0", "n1"), ("train-1", "n2")] {
        script.run_pod(pod, &job, &job["spec"]["template"]);
        script.bind(pod, node);
    }
    script.edit(JOB, "train", json!({"spec": {"parallelism": 1}}));
    script.remove(WatchedKind::Pod, "train-0");
    script.wait(5);
    assert_eq!(script.cpus_in_use(), 1);

    script.sent.clear();
    script.edit(JOB, "train", json!({"spec": {"parallelism": 2}}));
    let grown = script.sent.iter().find(|request| is_admission(request)).unwrap().json();
    let nodes = &grown.assignments()[0]["topologyAssignment"]["slices"][0];
    assert_eq!((&nodes["domainCount"], &nodes["podCounts"]), (&json!(2), &json!({"universal": 1})), "{nodes}");
}

#[test]
fn only_a_pod_that_allows_it_is_deleted_by_force_from_an_unreachable_node() {
    let mut script = Script::with(2, json!({"featureGates": {"FailureRecoveryPolicy": true}}));
    for (name, is_safe) in [("safe", "true"), ("other", "false")] {
        let template = json!({"metadata": {"annotations": {keys::SAFE_TO_FORCE: is_safe}}, "spec": pod_spec(1)});
        script.run_pod(name, &Value::Null, &template);
        script.edit(WatchedKind::Pod, name, json!({"status": {"phase": "Running"}}));
        script.stop_pod(name, 10);
    }
    let phases = |script: &Script| ["safe", "other"].map(|name| script.get(WatchedKind::Pod, name).phase() == "Failed");
    let taint = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"});
    script.edit(WatchedKind::Node, "node", json!({"spec": {"taints": [taint]}}));
    script.wait(69);
    assert_eq!(phases(&script), [false, false]);
    script.wait(2);
    assert_eq!(phases(&script), [true, false]);
    assert!(
        script.sent.iter().any(|request| request.verb == Verb::Delete && request.json()["gracePeriodSeconds"] == 0)
    );
}
