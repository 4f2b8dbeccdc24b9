//! Stories that need a Configuration of their own.

use berth_api::keys;
use serde_json::json;

use crate::support::{KUEUE, OwnCluster, Team, job};

#[test]
fn jobs_without_a_queue_are_held_except_in_exempt_namespaces() {
    let cluster = OwnCluster::with(json!({"manageJobsWithoutQueueName": true}));
    let team = Team::on(&cluster, "team", 1);
    let held = team.submit(job("held", 1).without_queue());
    held.waits_because(keys::QUEUE);
    held.relabel(keys::QUEUE, "main");
    held.runs(1);

    let system = cluster.at("/apis/batch/v1/namespaces/kube-system/jobs");
    system.create(job("exempt", 1).without_queue().0).has("/status/ready", 1);
}

#[test]
fn a_gang_that_cannot_start_blocks_others_until_it_is_given_up() {
    let rules = json!({"timeout": "10s", "blockAdmission": true, "requeuingStrategy": {"backoffLimitCount": 0}});
    let cluster = OwnCluster::with(json!({"waitForPodsReady": rules}));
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
    let cluster = OwnCluster::with(json!({"objectRetentionPolicies": retention}));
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
fn a_workload_that_nobody_would_start_takes_no_quota() {
    let cluster = OwnCluster::with(json!({"integrations": {"frameworks": ["batch/job", "jobset.x-k8s.io/jobset"]}}));
    let team = Team::on(&cluster, "team", 1);
    let owner = json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": "left", "uid": "1"});
    let pods = json!({"name": "main", "count": 1, "template": job("left", 1).0["spec"]["template"]});
    let left_by_kueue = team.all(KUEUE, "workloads").create(json!({
        "apiVersion": KUEUE,
        "kind": "Workload",
        "metadata": {"name": "left", "ownerReferences": [owner]},
        "spec": {"queueName": "main", "podSets": [pods]},
    }));
    left_by_kueue.waits_because("It belongs to a JobSet");
    team.submit(job("next", 1)).runs(1);
}
