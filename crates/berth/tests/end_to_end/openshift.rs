//! The `Kueue` resource and the DataScienceCluster.

use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_install::openshift::{LEGACY_LABEL, NOTEBOOK};
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Platform, Team, berth, berth_prints, eventually, gates, job, pod};

fn frameworks(names: &[&str]) -> Value {
    json!({"integrations": {"frameworks": names}})
}

#[test]
fn settings_change_under_running_jobs() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, team) = (Platform(&cluster), Team::on(&cluster, "team", 2));
    let unqueued_pod = team.submit(job("from-before", 3));
    unqueued_pod.runs(3);
    platform.configure(frameworks(&["BatchJob", "Pod"]));
    team.opt_in();
    let (queued, single) = (team.submit(job("queued", 1)), team.submit(pod("single")));
    let plain = team.submit(job("plain", 1).without_queue());
    queued.runs(1);
    plain.runs(1);
    single.is_running();
    let [next, gated] = [job("next", 1), pod("gated")].map(|manifest| team.submit(manifest));
    next.waits_for_quota();
    gated.workload().waits_because("Waiting for quota");
    let pods = || {
        Vec::from_iter(
            team.all("v1", "pods")
                .list("fieldSelector=status.phase=Running")
                .iter()
                .map(|workload| workload["metadata"]["uid"].clone()),
        )
    };
    let before = pods();

    platform.configure(json!({"workloadManagement": {"labelPolicy": "None"}, "gangScheduling": {"policy": "None"}}));
    assert_eq!(team.submit(job("unlabelled", 1).without_queue()).get()["spec"]["suspend"], true);
    platform.configure(frameworks(&["BatchJob", "JobSet"]));
    assert_eq!(platform.kueue().is("Degraded"), "MissingDependencies");
    platform.kueue().is("Available");
    assert!(
        gates(&team.submit(pod("free").with(json!({"spec": {"nodeSelector": {"pool": "none"}}}))).get()).is_empty()
    );
    cluster.install_kinds(&[("jobset.x-k8s.io/v1alpha2", "JobSet")]);
    platform.kueue().condition("Degraded", "False");
    team.uses_cpus(2);
    assert_eq!(pods(), before);

    // Jobs that are queued already stay managed until they finish, though their kind is no longer listed.
    platform.configure(frameworks(&["JobSet"]));
    single.delete();
    single.goes_away();
    next.runs(1);
    queued.finish_pods(1);
    gated.is_running();
    platform.kueue().delete();
    next.finish_pods(1);
    team.uses_cpus(1);
    unqueued_pod.runs(3);
}

#[test]
fn the_last_good_settings_outlast_a_bad_resource_and_a_restart() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, team) = (Platform(&cluster), Team::on(&cluster, "team", 0));
    platform.configure(frameworks(&["BatchJob", "Pod"]));
    platform.kueue().until(|kueue| kueue["metadata"]["annotations"]["berth.dev/last-good-spec"].is_string());
    team.opt_in();

    let custom = json!({"usageHalfLifeTimeSeconds": 60, "resourceWeights": [{"name": "cpu", "weight": "1e999"}]});
    let sharing = json!({"configuration": "Custom", "custom": custom});
    platform.configure(json!({"integrations": {"frameworks": ["BatchJob"]}, "admissionFairSharing": sharing}));
    let degraded = platform.kueue().condition("Degraded", "True");
    assert!(degraded["message"].as_str().unwrap().contains("1e999"), "{degraded}");
    platform.kueue().condition("Available", "False");
    cluster.restart_berth();
    assert!(!gates(&team.submit(pod("held")).get()).is_empty());

    platform.configure(json!({"admissionFairSharing": null}));
    platform.kueue().is("Available");
}

#[test]
fn an_unmanaged_platform_gets_queues_and_edits_last() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, admin) = (Platform::install(&cluster), cluster.sandbox.kubeconfig());
    let namespace = |name: &str, labels: Value| {
        cluster.at("/api/v1/namespaces").create(json!({"metadata": {"name": name, "labels": labels}}))
    };
    let queue_in = |name: &str| cluster.kueue(&format!("namespaces/{name}/localqueues")).named("default");
    let (old, dashboard) = (namespace("old", json!({LEGACY_LABEL: "true"})), platform.dashboard());
    namespace("nlp", json!({}));
    let science = platform.activate(json!({"managementState": "Unmanaged", "defaultClusterQueueName": "all"}));
    platform.kueue().is("Available");
    queue_in("old").is("Active");
    assert_eq!(old.get()["metadata"]["labels"][OPENSHIFT_MANAGED_LABEL], "true");
    let everyone = cluster.kueue("clusterqueues").named("all");
    everyone.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}}));

    assert!(berth(admin, "openshift enable nlpp").unwrap_err().contains("did you mean nlp?"));
    berth_prints(admin, "openshift enable nlp --dry-run", &["would: Label namespace nlp", "disableKueue"]);
    berth_prints(admin, "openshift enable nlp -o yaml", &["kind: Namespace", "disableKueue: false"]);
    assert!(queue_in("nlp").get().is_null());
    berth(admin, "openshift enable nlp --timeout 90s").unwrap();
    dashboard.has("/spec/dashboardConfig/disableKueue", false);
    berth_prints(admin, "openshift status", &["kueue is Unmanaged", "Available", "nlp", "default → all"]);
    assert_eq!(everyone.get()["spec"]["queueingStrategy"], "StrictFIFO");

    science.patch(json!({"spec": {"components": {"kueue": {"managementState": "Removed"}}}}));
    // Once Berth reports the conflict, it has also seen the previous change.
    science.patch(json!({"spec": {"components": {"kueue": {"managementState": "Managed"}}}}));
    assert_eq!(platform.kueue().is("Degraded"), "Conflict");
    namespace("late", json!({OPENSHIFT_MANAGED_LABEL: "true"}));
    namespace("unqueued", json!({LEGACY_LABEL: "true"}));
    platform.create(NOTEBOOK, ("unqueued", "lab"), json!({}));
    berth_prints(admin, "openshift status", &["berth openshift migrate", "late"]);
    platform.configure(frameworks(&["BatchJob"]));
    assert!(queue_in("late").get().is_null() && !queue_in("nlp").get().is_null());
    assert_eq!(science.get()["status"], Value::Null);
}

#[test]
fn berth_decides_nothing_beside_another_controller() {
    let cluster = DedicatedCluster::on_openshift();
    let (platform, team) = (Platform::install(&cluster), Team::on(&cluster, "team", 1));
    platform.configure(frameworks(&["BatchJob"]));
    team.opt_in();
    platform.activate(json!({"managementState": "Removed"}));
    let lease = platform.embedded_lease();
    assert_eq!(platform.kueue().is("Degraded"), "Conflict");
    let held = team.submit(job("held", 1));
    eventually(|| berth(cluster.sandbox.kubeconfig(), "doctor").err().ok_or("no problem"));
    assert_eq!(held.get()["spec"]["suspend"], true);
    assert!(team.all(crate::support::KUEUE, "workloads").list("").is_empty());
    lease.delete();
    held.runs(1);
}
