//! Pods that are queued as such, alone and in groups.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, KUEUE, Team, block_on, eventually, gates, job, pod};

#[test]
fn a_pod_waits_behind_its_gate_and_leaves_nothing_behind() {
    let team = Team::new("lone-pod", 1);
    let first = team.submit(pod("first"));
    assert_eq!(first.is_running()["spec"]["nodeName"], "east-0");
    let second = team.submit(pod("second"));
    second.workload().waits_because("Waiting for quota");
    assert!(gates(&second.get()).contains(&keys::ADMISSION_GATE));

    first.patch_status(json!({"phase": "Succeeded"}));
    second.is_running();
    assert_eq!(first.workload().is("Finished"), "Succeeded");
    first.has("/metadata/finalizers", Value::Null);
    second.delete();
    second.goes_away();
    team.uses_cpus(0);
}

#[test]
fn a_preempted_pod_has_stopped_before_its_quota_is_given_away() {
    let team = Team::new("slow-pod", 1);
    team.add_priority_class("before-pods", 100);
    let victim = team.submit(pod("victim").annotation(keys::SIMULATE_STOP, "3s"));
    victim.is_running();
    let urgent = team.submit(job("urgent", 1).label(keys::PRIORITY_CLASS, "before-pods"));
    urgent.workload().is("Admitted");
    assert_ne!(victim.get()["status"]["phase"], "Running");
    victim.goes_away();
}

#[test]
fn a_group_starts_whole_and_keeps_the_place_of_a_failed_pod() {
    let team = Team::new("pod-group", 2);
    let member = |name| team.submit(pod(name).in_group("pair", 2));
    let (first, workload) = (member("first"), team.all(KUEUE, "workloads").named("pair"));
    team.sees_event(&first, "FailedCreateWorkload");
    assert!(workload.get().is_null());
    let second = member("second");
    first.is_running();
    second.is_running();
    let unqueued_pod = team.submit(job("outsider", 1));

    first.patch_status(json!({"phase": "Failed"}));
    workload.is("WaitingForReplacementPods");
    unqueued_pod.waits_for_quota();
    let replacement = member("replacement");
    replacement.is_running();
    first.has("/metadata/finalizers", Value::Null);
    member("excess").goes_away();

    second.patch_status(json!({"phase": "Succeeded"}));
    unqueued_pod.runs(1);
    replacement.patch_status(json!({"phase": "Succeeded"}));
    assert_eq!(workload.is("Finished"), "Succeeded");
    second.has("/metadata/finalizers", Value::Null);
}

#[test]
fn deleting_a_groups_workload_ends_its_pods() {
    let team = Team::new("dissolved", 1);
    let pods = ["first", "second"].map(|name| team.submit(pod(name).in_group("pair", 2)));
    let workload = team.all(KUEUE, "workloads").named("pair");
    workload.waits_because("2 cpu");
    workload.delete();
    pods.iter().for_each(|pod| pod.goes_away());
    workload.goes_away();
}

#[test]
fn a_namespace_with_queued_pods_can_be_deleted() {
    let team = Team::new("doomed", 2);
    team.submit(pod("running")).is_running();
    team.submit(pod("incomplete").in_group("trio", 3));
    ["first", "second"].into_iter().for_each(|name| drop(team.submit(pod(name).in_group("pair", 2))));
    team.all(KUEUE, "workloads").named("pair").waits_because("Waiting for quota");
    let namespace = team.cluster.at("/api/v1/namespaces").named(team.name);
    namespace.delete();
    namespace.goes_away();
    team.uses_cpus(0);
}

#[test]
fn a_large_group_starts_with_a_few_writes_for_each_pod() {
    const SIZE: usize = 500;
    let cluster = DedicatedCluster::with(json!({"integrations": {"frameworks": ["pod"]}}));
    let team = Team::on(&cluster, "team", 500);
    let before = block_on(cluster.sandbox.writes()).unwrap();
    for index in 0..SIZE {
        // No scheduler handles these pods, so only Berth writes to them.
        team.submit(
            pod(&format!("pod-{index}")).in_group("large", SIZE).with(json!({"spec": {"schedulerName": "none"}})),
        );
    }
    let gated = || team.all("v1", "pods").list("").iter().filter(|pod| !gates(pod).is_empty()).count();
    eventually(|| Some(gated()).filter(|left| *left == 0).ok_or("pods are still gated"));
    let each = (block_on(cluster.sandbox.writes()).unwrap() - before) / SIZE as f64;
    assert!(each < 3.5, "{each} writes for each pod, beyond its creation, its start and an Event");
}

#[test]
fn a_preempted_group_waits_without_quota_for_new_pods_of_the_same_names() {
    let team = Team::new("remade-group", 2);
    team.add_priority_class("before-groups", 100);
    let members = || ["rank-0", "rank-1"].map(|name| team.submit(pod(name).in_group("pair", 2)));
    let (first, workload) = (members(), team.all(KUEUE, "workloads").named("pair"));
    first.iter().for_each(|pod| drop(pod.is_running()));
    let uid = workload.get()["metadata"]["uid"].clone();

    let urgent = team.submit(job("urgent", 2).label(keys::PRIORITY_CLASS, "before-groups"));
    first.iter().for_each(|pod| pod.goes_away());
    urgent.runs(2);
    urgent.finish_pods(2);
    workload.waits_because("pods of its group are missing");
    team.uses_cpus(0);

    members().iter().for_each(|pod| drop(pod.is_running()));
    assert_eq!(workload.get()["metadata"]["uid"], uid);
}
