//! `berth uninstall`, with work of every sort under way.

use berth_api::keys;
use berth_install::manifests::SELECTOR;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, HOSTNAME, Job, Team, berth, every_kind, example, gates, job, pod};
use crate::topology::with_topology;

/// An evicted JobSet, whose child Job still has the scheduling gate from its last run.
fn evicted_job_set(team: &Team) -> (Job, Job) {
    team.cluster.install_kinds(&[("jobset.x-k8s.io/v1alpha2", "JobSet")]);
    let set = team.submit(example("jobset"));
    let gated = json!({"spec": {"schedulingGates": [{"name": keys::TOPOLOGY_GATE}]}});
    let child = job("child", 1).without_queue().owned_by(&set).with(json!({"spec": {"suspend": true}}));
    (set, team.submit(child.pods_with(gated)))
}

#[test]
fn every_job_goes_on_and_nothing_is_stranded() {
    let cluster = DedicatedCluster::with(every_kind());
    let (team, admin) = (Team::on(&cluster, "team", 2), cluster.sandbox.kubeconfig());
    let pinning = Team::on(&cluster, "pinning", 1).with_dedicated_nodes("Free", &[("a", 1)]);
    let pinning = with_topology(pinning, &[HOSTNAME]);
    let (running, pinned) = (team.submit(job("running", 1)), pinning.submit(job("pinned", 1)));
    let bare = team.submit(pod("bare"));
    let first_pod = running.runs(1)[0]["metadata"]["uid"].clone();
    pinned.runs(1);
    bare.is_running();
    let tainted = json!({"spec": {"nodeSelector": {"pool": "east"}}});
    let waiting = team.submit(job("waiting", 1).pods_with(tainted.clone()));
    let gated = team.submit(pod("gated").with(tainted));
    team.submit(example("deployment").with(json!({"spec": {"replicas": 0}})));
    let stopped = team.submit(job("stopped", 1));
    stopped.workload().patch(json!({"spec": {"active": false}}));
    waiting.waits_for_quota();

    let plan = berth(admin, "uninstall --dry-run").unwrap();
    for words in [
        "Start Job team/waiting",
        "replaces their pods: Deployment team/",
        "gates of 1 pod",
        "stay suspended: Job team/stopped",
        "Nothing was changed",
    ] {
        assert!(plan.contains(words), "{words} is not in {plan}");
    }
    let refusal = berth(admin, "uninstall --yes").unwrap_err();
    assert!(refusal.contains("Job pinning/pinned") && refusal.contains("--gated-jobs"), "{refusal}");
    waiting.waits_for_quota();

    let (set, child) = evicted_job_set(&team);
    cluster.berth().kill().unwrap();
    let definitions = cluster.at("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    definitions.named("clusterqueues.kueue.x-k8s.io").patch_status(json!({"storedVersions": ["v1beta1", "v1beta2"]}));

    berth(admin, "uninstall --yes --gated-jobs=restart").unwrap();
    set.has("/spec/suspend", false);
    assert!(gates(&child.get()["spec"]["template"]).is_empty());
    waiting.runs(1);
    gated.is_running();
    assert_eq!(running.runs(1)[0]["metadata"]["uid"], first_pod);
    assert!(gates(&pinned.has("/spec/suspend", false)["spec"]["template"]).is_empty());
    pinned.runs(1);
    assert_eq!(stopped.get()["spec"]["suspend"], true);
    for object in [&*bare, &*gated, &team.cluster_queue, &team.flavor, &running.workload()] {
        object.has("/metadata/finalizers", Value::Null);
    }
    let roles = cluster.at("/apis/rbac.authorization.k8s.io/v1/clusterroles");
    assert!(roles.list(&format!("labelSelector={SELECTOR}")).is_empty());
    assert!(roles.named("kueue-batch-user-role").get().is_null());

    berth(admin, "uninstall --yes --purge").unwrap();
    definitions.named("workloads.kueue.x-k8s.io").goes_away();
    assert_eq!(running.runs(1)[0]["metadata"]["uid"], first_pod);
    let namespace = cluster.at("/api/v1/namespaces").named("team");
    namespace.delete();
    namespace.goes_away();
}
