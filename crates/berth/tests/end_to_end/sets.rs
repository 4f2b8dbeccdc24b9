//! Deployments, StatefulSets and LeaderWorkerSets.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{Job, KUEUE, Object, Team, eventually, example, gates, job, pod};

#[track_caller]
fn runs(team: &Team, count: usize) -> Vec<Value> {
    eventually(|| {
        let pods = team.all("v1", "pods").list("labelSelector=app&fieldSelector=status.phase=Running");
        if pods.len() == count { Ok(pods) } else { Err(format!("{} pods run", pods.len())) }
    })
}

#[test]
fn a_deployment_runs_as_many_pods_as_fit() {
    let team = Team::new("deployment", 3);
    let deployment = team.submit(example("deployment").with(json!({"spec": {"replicas": 4}})));
    runs(&team, 3);
    team.cluster_queue.has("/status/pendingWorkloads", 1);
    deployment.delete();
    team.uses_cpus(0);
    eventually(|| team.all("v1", "pods").list("").pop().map_or(Ok(()), Err));
}

#[test]
fn a_stateful_set_rolls_over_under_its_workload_and_holds_nothing_at_zero() {
    let team = Team::new("stateful-set", 4);
    let set = team.submit(example("statefulset"));
    runs(&team, 2);
    let uid = set.workload().get()["metadata"]["uid"].clone();
    set.patch(json!({"spec": {"template": {"metadata": {"labels": {"edition": "second"}}}}}));
    eventually(|| {
        runs(&team, 2).iter().all(|pod| pod["metadata"]["labels"]["edition"] == "second").then_some(()).ok_or("old")
    });
    assert_eq!(set.workload().get()["metadata"]["uid"], uid);

    let refusal = set.try_patch(json!({"spec": {"replicas": 1}})).unwrap_err().to_string();
    assert!(refusal.contains("scale to zero first"), "{refusal}");
    set.patch(json!({"spec": {"replicas": 0}}));
    team.uses_cpus(0);
    set.has("/status/replicas", 0);
    set.patch(json!({"spec": {"replicas": 1}}));
    runs(&team, 1);
    team.uses_cpus(2);
}

#[test]
fn a_stateful_set_that_is_scaled_past_the_webhook_keeps_running() {
    let team = Team::new("scaled-set", 10);
    let set = team.submit(example("statefulset"));
    let first = runs(&team, 2).remove(0);
    let scale = team.all("apps/v1", "statefulsets").named(&format!("{}/scale", set.name));
    scale.patch(json!({"spec": {"replicas": 3}}));
    team.sees_event(&team.all("v1", "pods").named("index-2"), "FailedCreateWorkload");
    scale.patch(json!({"spec": {"replicas": 1}}));
    team.uses_cpus(2);
    assert_eq!(runs(&team, 1)[0]["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn a_preempted_stateful_set_comes_back() {
    let team = Team::new("displaced-set", 4);
    team.add_priority_class("before-sets", 100);
    team.submit(example("statefulset"));
    runs(&team, 2);
    let urgent = team.submit(job("urgent", 1).label(keys::PRIORITY_CLASS, "before-sets"));
    urgent.runs(1);
    runs(&team, 0);
    urgent.finish_pods(1);
    runs(&team, 2);
}

/// The leader pod of a group, as the LeaderWorkerSet operator creates it.
fn leader(team: &Team, set: &Object, group: u32) -> Job {
    let template = set.get()["spec"]["leaderWorkerTemplate"]["leaderTemplate"]["metadata"].take();
    let leader = pod(&format!("llm-{group}")).with(json!({"metadata": template})).owned_by(set);
    let named = leader.label("leaderworkerset.sigs.k8s.io/name", &set.name);
    team.submit(named.label("leaderworkerset.sigs.k8s.io/group-index", &group.to_string()))
}

#[test]
fn each_group_of_a_leader_worker_set_is_admitted_by_itself() {
    let team = Team::with_operators("leaders", 3);
    let set = team.submit(example("leaderworkerset").with(json!({"spec": {"replicas": 1}})));
    set.workload().is("Admitted");
    let first = leader(&team, &set, 0);
    first.is_running();

    set.patch(json!({"spec": {"replicas": 2}}));
    let second = leader(&team, &set, 1);
    set.workloads(2)[1].waits_because("Waiting for quota");
    assert!(gates(&second.get()).contains(&keys::ADMISSION_GATE));

    first.delete();
    first.goes_away();
    leader(&team, &set, 0).is_running();
    set.patch(json!({"spec": {"replicas": 1}}));
    set.workloads(1);
    set.delete();
    team.uses_cpus(0);
    eventually(|| team.all(KUEUE, "workloads").list("").pop().map_or(Ok(()), Err));
}

#[test]
fn a_stateful_set_without_a_ready_pod_moves_to_the_queue_that_its_label_names() {
    let (team, other) = (Team::new("moving-set", 4), Team::new("moving-set-other", 4));
    team.flavor.patch(json!({"spec": {"nodeLabels": {"pool": "nowhere"}}}));
    let local = json!({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "other"}, "spec": {"clusterQueue": other.name}});
    team.all(KUEUE, "localqueues").create(local).is("Active");
    let set = team.submit(example("statefulset"));
    team.all("v1", "pods").named("index-0").has("/spec/nodeSelector/pool", "nowhere");
    set.relabel(keys::QUEUE, "other");
    runs(&team, 2);
    other.uses_cpus(4);
    team.uses_cpus(0);
}
