//! Jobs that are resized while they run.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{Job, Manifest, Team, berth_prints, berth_reports, example, job};

fn long_job(name: &str, pods: u32) -> Manifest {
    job(name, pods).elastic().with(json!({"spec": {"completions": 100}}))
}

fn resize(job: &Job, pods: u32) {
    job.patch(json!({"spec": {"parallelism": pods}}));
}

fn uids(pods: &[Value]) -> Vec<&Value> {
    pods.iter().map(|pod| &pod["metadata"]["uid"]).collect()
}

#[test]
fn growth_waits_for_quota_while_the_rest_runs_and_shrinking_frees_it() {
    let team = Team::new("elastic", 4);
    let (elastic, other) = (team.submit(long_job("elastic", 2)), team.submit(job("other", 2)));
    let (before, first) = (elastic.runs(2), elastic.workload());
    other.runs(2);

    resize(&elastic, 4);
    let growth = elastic.workloads(2).into_iter().find(|slice| slice.name != first.name).unwrap();
    growth.waits_because("Waiting for quota");
    elastic.has("/status/active", 4);
    assert_eq!(uids(&elastic.running_pods()), uids(&before));
    let user = team.user();
    berth_reports(&user, "top", |top| top["teams"][0]["running"] == 2 && top["teams"][0]["waiting"] == 1);
    berth_prints(&user, "why job/elastic", &["it waits to grow, and keeps the 2 pods that it has"]);

    other.finish_pods(2);
    let after = elastic.runs(4);
    assert!(uids(&before).iter().all(|uid| uids(&after).contains(uid)));
    assert_eq!(first.is("Finished"), "WorkloadSliceReplaced");
    team.uses_cpus(4);

    resize(&elastic, 1);
    team.uses_cpus(1);
    elastic.runs(1);
}

#[test]
fn growth_that_is_called_off_leaves_the_queue() {
    let team = Team::new("called-off", 2);
    let elastic = team.submit(long_job("elastic", 2));
    elastic.runs(2);
    resize(&elastic, 3);
    team.cluster_queue.has("/status/pendingWorkloads", 1);
    resize(&elastic, 2);
    team.cluster_queue.has("/status/pendingWorkloads", 0);
    team.uses_cpus(2);
}

#[test]
fn a_job_that_is_preempted_while_it_waits_to_grow_comes_back_at_its_full_size() {
    let team = Team::new("outgrown", 3);
    team.add_priority_class("before-growth", 100);
    let (elastic, other) = (team.submit(long_job("elastic", 2)), team.submit(job("other", 1)));
    elastic.runs(2);
    other.runs(1);
    resize(&elastic, 3);
    team.cluster_queue.has("/status/pendingWorkloads", 1);
    let urgent = team.submit(job("urgent", 3).label(keys::PRIORITY_CLASS, "before-growth"));
    urgent.runs(3);
    elastic.runs(0);
    other.delete();
    urgent.finish_pods(3);
    elastic.runs(3);
    team.uses_cpus(3);
}

#[test]
fn a_job_grows_on_nodes_that_are_checked_for_room() {
    let team = Team::new("roomy", 100).with_dedicated_nodes("Free", &[("a", 1)]);
    let elastic = team.submit(long_job("elastic", 6));
    elastic.runs(6);
    resize(&elastic, 10);
    team.cluster_queue.has("/status/pendingWorkloads", 1);
    team.add_node("a", 1);
    elastic.runs(10);
    for slice in elastic.workloads(2).iter().map(|slice| slice.get()) {
        assert!(slice["status"]["schedulingStats"].is_null(), "evicted: {:#}", slice["status"]);
    }
}

fn scale(cluster: &Job, replicas: u32) {
    let mut groups = cluster.get()["spec"]["workerGroupSpecs"].take();
    groups[0]["replicas"] = replicas.into();
    cluster.patch(json!({"spec": {"workerGroupSpecs": groups}}));
}

#[test]
fn a_ray_cluster_scales_to_no_workers_and_back() {
    let team = Team::with_operators("ray-cluster", 10);
    let cluster = team.submit(example("raycluster").with(json!({"spec": {"enableInTreeAutoscaling": false}})));
    cluster.has("/spec/suspend", false);
    for (workers, cpus) in [(2, 5), (0, 1), (3, 7), (4, 9)] {
        scale(&cluster, workers);
        team.uses_cpus(cpus);
        assert_eq!(cluster.get()["spec"]["suspend"], false);
    }
}

#[test]
fn a_ray_job_follows_its_autoscaled_cluster() {
    let team = Team::with_operators("ray-job", 10);
    let autoscaled = json!({"spec": {"rayClusterSpec": {"enableInTreeAutoscaling": true}}});
    let ray_job = team.submit(example("rayjob").elastic().with(autoscaled));
    let spec = ray_job.has("/spec/suspend", false)["spec"]["rayClusterSpec"].take();
    team.uses_cpus(6);
    let cluster = team.submit(example("raycluster").with(json!({"spec": spec})).owned_by(&ray_job));
    ray_job.patch_status(json!({"rayClusterName": cluster.name, "jobDeploymentStatus": "Running"}));
    scale(&cluster, 4);
    team.uses_cpus(10);
    scale(&cluster, 1);
    team.uses_cpus(4);
    assert_ne!(cluster.get()["spec"]["suspend"], true);
}
