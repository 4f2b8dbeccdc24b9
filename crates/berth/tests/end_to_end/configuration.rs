//! Tests that need their own Configuration, and so their own cluster.

use berth_api::keys;
use serde_json::json;

use crate::support::{DedicatedCluster, KUEUE, Team, example, job, pod};

#[test]
fn jobs_without_a_queue_are_held_except_in_exempt_namespaces() {
    let cluster = DedicatedCluster::with(json!({"manageJobsWithoutQueueName": true}));
    let team = Team::on(&cluster, "team", 1);
    let held = team.submit(job("held", 1).without_queue());
    held.waits_because(keys::QUEUE);
    held.relabel(keys::QUEUE, "main");
    held.runs(1);

    let system = cluster.at("/apis/batch/v1/namespaces/kube-system/jobs");
    system.create(job("exempt", 1).without_queue().0).has("/status/ready", 1);
}

#[test]
fn a_multi_pod_job_that_cannot_start_blocks_others_until_it_is_given_up() {
    let rules = json!({"timeout": "10s", "blockAdmission": true, "requeuingStrategy": {"backoffLimitCount": 0}});
    let cluster = DedicatedCluster::with(json!({"waitForPodsReady": rules}));
    let team = Team::on(&cluster, "team", 4);
    let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"rack": "unbuilt"}}}}});
    let stuck = team.submit(job("stuck", 2).with(nowhere));
    stuck.workload().is("Admitted");

    let next = team.submit(job("next", 2));
    next.workload().is("Admitted");
    assert_eq!(stuck.workload().get()["spec"]["active"], false);
    assert_eq!(stuck.workload().is("Evicted"), "DeactivatedDueToRequeuingLimitExceeded");
    next.workload().is("PodsReady");
}

#[test]
fn retention_removes_finished_workloads_and_jobs_that_berth_deactivated() {
    let retention = json!({"workloads": {"afterFinished": "1s", "afterDeactivatedByKueue": "1s"}});
    let cluster = DedicatedCluster::with(json!({"objectRetentionPolicies": retention}));
    let team = Team::on(&cluster, "team", 3);
    let [done, paused] = ["done", "paused"].map(|name| team.submit(job(name, 1)));
    paused.runs(1);
    paused.workload().patch(json!({"spec": {"active": false}}));
    done.runs(1);
    let workload = done.workload();
    done.finish_pods(1);
    workload.goes_away();

    team.submit(job("slow", 1).label(keys::TIME_LIMIT, "1")).goes_away();
    assert!(workload.get().is_null(), "the finished Job got a new Workload");
    assert!(!done.get().is_null() && !paused.get().is_null());
}

#[test]
fn a_job_of_an_external_framework_keeps_its_children_out_of_the_queue() {
    let cluster = DedicatedCluster::with(json!({"integrations": {"externalFrameworks": ["Sweep.v1.example.com"]}}));
    cluster.install_kinds(&[("example.com/v1", "Sweep")]);
    let rule = json!({"apiGroups": ["example.com"], "resources": ["sweeps"], "verbs": ["get"]});
    let roles = cluster.at("/apis/rbac.authorization.k8s.io/v1/clusterroles");
    roles.create(json!({"metadata": {"name": "sweeps"}, "rules": [rule]}));
    cluster.at("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings").create(json!({
        "metadata": {"name": "sweeps"},
        "roleRef": {"kind": "ClusterRole", "name": "sweeps"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    }));
    let team = Team::on(&cluster, "team", 1);
    let sweep = team.submit(job("sweep", 1).with(json!({"apiVersion": "example.com/v1", "kind": "Sweep"})));
    let pods = json!({"name": "main", "count": 1, "template": job("trial", 1).0["spec"]["template"]});
    let workload = team.all(KUEUE, "workloads").create(json!({
        "apiVersion": KUEUE,
        "kind": "Workload",
        "metadata": {"name": "sweep", "ownerReferences": [sweep.as_owner()]},
        "spec": {"queueName": "main", "podSets": [pods]},
    }));
    workload.is("Admitted");
    let trial = team.submit(job("trial", 1).owned_by(&sweep));
    trial.runs(1);
    assert_eq!(team.all(KUEUE, "workloads").list("").len(), 1);
}

#[test]
fn a_kind_that_cannot_be_listed_holds_up_only_its_own_jobs() {
    let cluster =
        DedicatedCluster::with(json!({"integrations": {"frameworks": ["batch/job", "jobset.x-k8s.io/jobset"]}}));
    cluster.install_kinds(&[("jobset.x-k8s.io/v1alpha2", "JobSet")]);
    let role = cluster.at("/apis/rbac.authorization.k8s.io/v1/clusterroles").named("kueue-manager-role");
    let rules = role.get()["rules"].take();
    let others = rules.as_array().unwrap().iter().filter(|rule| rule["apiGroups"] != json!(["jobset.x-k8s.io"]));
    role.patch(json!({"rules": Vec::from_iter(others)}));
    cluster.restart_berth();
    let team = Team::on(&cluster, "team", 20);
    let held = team.submit(example("jobset"));
    team.submit(job("plain", 1)).runs(1);
    assert_eq!(held.get()["spec"]["suspend"], true);

    role.patch(json!({"rules": rules}));
    held.has("/spec/suspend", false);
}

#[test]
fn pods_stay_managed_when_their_kind_is_switched_off() {
    let cluster = DedicatedCluster::with(json!({"integrations": {"frameworks": ["pod"]}}));
    let team = Team::on(&cluster, "team", 1);
    let running = team.submit(pod("running"));
    running.is_running();
    let waiting = team.submit(pod("waiting"));
    waiting.workload().waits_because("Waiting for quota");

    let file = cluster.sandbox.folder().join("controller.yaml");
    let mut configuration = cluster.installation.configuration();
    configuration["integrations"] = json!({"frameworks": ["batch/job"]});
    std::fs::write(file, configuration.to_string()).unwrap();
    cluster.restart_berth();
    assert!(waiting.is_running()["metadata"]["finalizers"].is_null());
    team.uses_cpus(1);
    running.delete();
    running.goes_away();
    team.uses_cpus(0);
}
