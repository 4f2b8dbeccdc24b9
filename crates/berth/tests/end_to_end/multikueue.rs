//! A manager and a worker, with Berth on both.

use std::path::Path;

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{
    Cluster, DedicatedCluster, KUEUE, Team, berth, berth_prints, berth_reports, eventually, job, pod,
};

/// Also registers a worker that cannot be reached.
fn join(manager: &Cluster, worker: &Path) {
    let admin = manager.sandbox.kubeconfig();
    let source = json!({"kubeConfig": {"locationType": "Secret", "location": "none"}});
    let broken = json!({"apiVersion": KUEUE, "kind": "MultiKueueCluster", "metadata": {"name": "broken"}, "spec": {"clusterSource": source}});
    assert_eq!(
        manager.kueue("multikueueclusters").create(broken).condition("Active", "False")["reason"],
        "BadKubeConfig"
    );
    let config = json!({"apiVersion": KUEUE, "kind": "MultiKueueConfig", "metadata": {"name": "multikueue"}, "spec": {"clusters": ["broken"], "quotaManagement": "Manual"}});
    manager.kueue("multikueueconfigs").create(config);
    for _ in 0..2 {
        berth(admin, &format!("multikueue join east --worker-kubeconfig {}", worker.display())).unwrap();
    }
    assert_eq!(manager.kueue("admissionchecks").named("multikueue").is("Active"), "SomeActiveClusters");
}

fn doctor_says(admin: &Path, words: &str) {
    eventually(|| {
        let output = std::process::Command::new(env!("CARGO_BIN_EXE_berth"))
            .arg("doctor")
            .arg("--kubeconfig")
            .arg(admin)
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        text.contains(words).then_some(()).ok_or(text)
    });
}

#[test]
fn jobs_run_on_a_worker_and_are_followed_from_the_manager() {
    let manager = DedicatedCluster::with(json!({"featureGates": {"MultiKueueManagerQuotaAutomation": true}}));
    let (admin, home) = (manager.sandbox.kubeconfig(), Team::on(&manager, "fleet", 8));
    join(&manager, Cluster::shared().sandbox.kubeconfig());
    home.cluster_queue
        .patch(json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "multikueue"}]}}}));
    doctor_says(admin, "Worker east lacks these LocalQueues, or their namespaces: fleet/main");
    let east = Team::new("fleet", 2);
    let user = home.member("ada", &["kueue-batch-user-role"]);

    let first = home.submit_as(&user, job("first", 2));
    let remote = east.job(east.jobs().named("first"));
    remote.runs(2);
    first.workload().has("/status/clusterName", "east");
    first.has("/status/active", 2);
    assert_eq!(remote.get()["metadata"]["annotations"][keys::USER], home.user_name("ada"));
    assert_eq!(remote.running_pods()[0]["metadata"]["labels"][keys::WORKER_POD], "true");
    assert!(home.all("v1", "pods").list("").is_empty());
    berth_prints(admin, "logs first -n fleet", &["[first-"]);
    assert!(berth(&user, "logs first -n fleet").unwrap_err().contains("may not get the logs"));

    let misplaced = east.submit(job("misplaced", 1).with(json!({"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}})));
    misplaced.workload().waits_because("has no MultiKueue admission check");
    misplaced.delete();

    let second = home.submit(job("second", 1));
    let choosy = home.submit(job("choosy", 1).annotation(keys::EXCLUDE_CLUSTERS, "East"));
    berth_prints(
        admin,
        "why second -n fleet",
        &["cluster east: Waiting for quota", "cluster broken: it cannot be reached"],
    );
    berth_prints(admin, "why choosy -n fleet", &["no cluster can take it", "annotations exclude it"]);
    berth_prints(admin, "queue -n fleet", &["Cluster east: Waiting for quota"]);
    berth_prints(admin, "top", &["Unreachable", "2 of 2 CPUs"]);
    choosy.delete();

    remote.finish_pods(2);
    assert_eq!(first.workload().is("Finished"), "Succeeded");
    second.has("/status/active", 1);
    berth(admin, "multikueue drain east").unwrap();
    east.jobs().named("second").goes_away();
    second.has("/status/active", Value::Null);
    berth(admin, "multikueue uncordon east").unwrap();
    second.has("/status/active", 1);
    berth_reports(admin, "history -n fleet second", |report| {
        report["runs"][1]["outcome"] == "evicted" && report["runs"][1]["cluster"] == "east"
    });
    berth_reports(admin, "usage --by cluster", |report| report["rows"][0]["cluster"] == "east");

    let lone = home.submit(pod("lone"));
    lone.has("/status/phase", "Running");
    berth_prints(admin, "logs pod/lone -n fleet", &["start"]);
    manager.kueue("multikueueconfigs").named("multikueue").patch(json!({"spec": {"quotaManagement": "Automated"}}));
    home.cluster_queue.has("/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "2");

    let registered = manager.kueue("multikueueclusters").named("east");
    registered.delete();
    registered.goes_away();
    assert!(east.jobs().list("").is_empty() && east.all(KUEUE, "workloads").list("").is_empty());
    lone.has("/status/phase", "Pending");
}
