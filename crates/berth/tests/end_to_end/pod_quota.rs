//! Running pods stay within quota, whatever their user does.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Job, Manifest, Object, Team, berth_prints, eventually, gates, job, pod};

/// The job's pods keep running after their deletion, until the test ends them.
fn slow_to_stop(job: Manifest) -> Manifest {
    let grace = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 600}}}});
    job.annotation(keys::SIMULATE_STOP, "10m").with(grace)
}

fn first_pod(team: &Team, job: &Job, running: usize) -> Object {
    team.all("v1", "pods").named(job.runs(running)[0]["metadata"]["name"].as_str().unwrap())
}

fn gated_pod(team: &Team) -> Object {
    let pods = team.all("v1", "pods");
    let gated = eventually(|| pods.list("").into_iter().find(|pod| !gates(pod).is_empty()).ok_or("no pod is gated"));
    pods.named(gated["metadata"]["name"].as_str().unwrap())
}

#[track_caller]
fn assert_refused(outcome: kube::Result<Value>, words: &str) {
    let refusal = outcome.expect_err("it was accepted").to_string();
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn a_deleted_job_is_charged_until_its_pod_has_stopped() {
    let team = Team::new("deleted-job", 1);
    let mine = team.submit(slow_to_stop(job("mine", 1)));
    let pod = first_pod(&team, &mine, 1);
    let next = team.submit(job("next", 1));
    next.waits_for_quota();
    mine.delete();
    team.cluster_queue.has("/status/admittedWorkloads", 0);
    team.uses_cpus(1);
    berth_prints(&team.user(), "why job/next -n deleted-job", &["the remaining pods of deleted-job/job/mine"]);
    next.waits_for_quota();
    pod.patch_status(json!({"phase": "Failed"}));
    next.runs(1);
}

#[test]
fn a_replacement_is_gated_until_the_pod_that_it_replaces_has_stopped() {
    let team = Team::new("replaced-pod", 1);
    let mine = team.submit(slow_to_stop(job("mine", 1)));
    let old = first_pod(&team, &mine, 1);
    old.delete();
    let new = gated_pod(&team);
    old.patch_status(json!({"phase": "Failed"}));
    new.is_running();
}

#[test]
fn edits_that_would_take_a_pod_past_its_quota_are_refused() {
    let team = Team::new("pod-edits", 1);
    let mine = team.submit(job("mine", 1));
    let running = first_pod(&team, &mine, 1);
    // The API server resizes only pods whose kubelet reports their resources.
    let mut statuses = running.get()["status"]["containerStatuses"].take();
    statuses[0]["resources"] = json!({});
    running.patch_status(json!({"containerStatuses": statuses}));
    assert_refused(running.try_resize("2"), "would request 2 of cpu in all, but the pod has quota for 1");
    running.try_resize("500m").unwrap();
    running.try_resize("1").unwrap();
    assert_refused(running.try_patch(json!({"metadata": {"labels": {keys::POD_SET: null}}})), "must stay");
    assert_refused(running.try_patch(json!({"metadata": {"annotations": null}})), "must stay");
    running.patch(json!({"metadata": {"labels": {"team": "mine"}}}));

    let waiting = team.submit(pod("waiting"));
    assert_refused(waiting.try_resize("2"), "would request 2 of cpu");
    assert_refused(waiting.try_patch(json!({"spec": {"schedulingGates": null}})), "cannot be removed by hand");
    mine.finish_pods(1);
    waiting.is_running();
}

#[test]
fn what_a_job_submits_is_queued_separately_in_its_queue() {
    let team = Team::new("launcher", 2);
    let launcher = team.submit(job("launcher", 1));
    launcher.runs(1);
    let child = team.submit(job("child", 2).without_queue().owned_by(&launcher));
    child.waits_for_quota();
    launcher.finish_pods(1);
    child.runs(2);

    let late = team.submit(pod("late").without_queue().owned_by(&launcher));
    assert!(gates(&late.get()).contains(&keys::ADMISSION_GATE));
    child.finish_pods(2);
    late.is_running();
}

#[test]
fn a_job_whose_kind_is_not_queued_is_told_so() {
    let cluster = DedicatedCluster::with(json!({"integrations": {"frameworks": ["batch/job"]}}));
    let team = Team::on(&cluster, "unlisted", 1);
    assert!(
        team.all("v1", "pods").warnings(&pod("free").0).contains("pod is not listed under integrations.frameworks")
    );
    let free = team.submit(pod("free"));
    team.sees_event(&free, "NotQueued");
}
