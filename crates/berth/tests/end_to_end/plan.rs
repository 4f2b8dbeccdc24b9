//! `berth plan`, `berth top` and `berth snapshot`.

use std::io::Write;
use std::process::Command;

use berth_api::keys;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{BERTH, DedicatedCluster, Team, berth, berth_prints, berth_reports, job, merged};

fn saved(text: impl ToString) -> (NamedTempFile, String) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.to_string().as_bytes()).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

#[test]
fn a_plan_says_who_would_start_and_who_would_be_evicted_and_changes_nothing() {
    let team = Team::new("planner", 4);
    let (user, administrator) = (team.user(), team.cluster.sandbox.kubeconfig());
    team.add_priority_class("planner-high", 10);
    team.submit(job("running", 3)).runs(3);
    team.submit(job("waiting", 2)).waits_for_quota();

    let urgent = merged(
        job("urgent", 4).label(keys::PRIORITY_CLASS, "planner-high").0,
        json!({"apiVersion": "batch/v1", "kind": "Job"}),
    );
    let (_file, path) = saved(format!("\u{feff}# A comment\r\n---\r\n{urgent}\r\n---\r\n"));
    berth_prints(&user, &format!("plan -f {path}"), &["4 pods on planner", "preempted by planner/job/urgent"]);

    let mut larger = team.cluster_queue.get();
    larger["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = 5.into();
    let (_file, path) = saved(larger);
    let plan = berth_reports(administrator, &format!("plan -f {path}"), |_| true);
    assert_eq!(
        Value::from_iter(
            plan["effects"].as_array().unwrap().iter().map(|effect| json!([effect["job"], effect["fate"]]))
        ),
        json!([["job/waiting", "starts"]])
    );
    assert!(berth(&user, &format!("plan -f {path}")).unwrap_err().contains("kueue-batch-admin-role"));

    let (_file, path) = saved(merged(urgent, json!({"spec": {"paralelism": 2}})));
    assert!(berth(&user, &format!("plan -f {path}")).unwrap_err().contains("spec.paralelism: is not a known field"));

    let top = berth_reports(&user, "top", |_| true);
    assert_eq!([&top["teams"][0]["running"], &top["teams"][0]["waiting"]], [1, 1]);
    assert_eq!((top["teams"].as_array().unwrap().len(), &top["teams"][0]["uses"][0]["amount"]), (1, &json!(3.0)));
    assert_eq!(team.jobs().list("").len(), 2);
}

#[test]
fn a_snapshot_is_simulated_as_the_cluster_stands_and_has_no_secrets() {
    let cluster = DedicatedCluster::with(json!({}));
    let team = Team::on(&cluster, "copied", 100).with_dedicated_nodes("Free", &[("a", 1)]);
    team.unqueued_pod("a-0", 2);
    let container = json!({
        "name": "main", "image": "hush", "command": ["hush"], "args": ["hush"], "env": [{"name": "KEY", "value": "hush"}],
        "envFrom": [{"secretRef": {"name": "hush"}}], "resources": {"requests": {"cpu": "4"}},
    });
    let template = json!({"metadata": {"annotations": {"note": "hush"}}, "spec": {"containers": [container]}});
    team.submit(job("running", 1).label(keys::TIME_LIMIT, "7200").pods_with(template.clone())).runs(1);
    team.submit(job("waiting", 1).pods_with(template)).waits_because("room");
    team.cluster_queue.annotate("note", "hush");

    let snapshot = berth(cluster.sandbox.kubeconfig(), "snapshot").unwrap();
    assert!(!snapshot.contains("hush"), "{snapshot}");
    let (_file, path) = saved(snapshot);
    let output = Command::new(BERTH).args(["simulate", &path, "-o", "json"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [running, waiting] = [0, 1].map(|place| report["workloads"][place]["started_seconds"].as_f64().unwrap());
    assert!(running == 0.0 && (6000.0..=7200.0).contains(&waiting), "{report:#}");
}
