//! What the reports say about jobs that are blocked by something other than their queue's quota.

use std::io::Write;
use std::path::Path;

use berth_api::keys;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Job, Manifest, Team, berth, berth_prints, berth_reports, eventually, example, job, job_with_cpus, second,
};

fn plan(kubeconfig: &Path, manifest: Manifest, words: &[&str]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "{}", manifest.with(json!({"apiVersion": "batch/v1", "kind": "Job"})).0).unwrap();
    berth_prints(kubeconfig, &format!("plan -f {}", file.path().display()), words);
}

/// Fails one of the job's pods, and returns the time of the failure in Unix seconds.
fn kill_a_pod(team: &Team, job: &Job, running: usize) -> i64 {
    let (pod, now) =
        (job.runs(running).remove(0), json!(Timestamp::from_second(Timestamp::now().as_second()).unwrap()));
    let mut container = pod["status"]["containerStatuses"][0].clone();
    container["state"] = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": now}});
    let pod = team.all("v1", "pods").named(pod["metadata"]["name"].as_str().unwrap());
    pod.patch_status(json!({"phase": "Failed", "containerStatuses": [container]}));
    second(&now)
}

#[test]
fn a_job_whose_pods_fail_is_told_how_and_its_next_try_is_when_the_job_controller_makes_it() {
    let team = Team::new("leaky", 4);
    let (user, job) = (team.user(), team.submit(job("train", 2).with(json!({"spec": {"backoffLimit": 1}}))));
    let failed_at = kill_a_pod(&team, &job, 2);
    let why = berth_reports(&user, "why job/train", |why| why["failures"][0]["times"] == 1);
    // On a slow machine, the pod may have been replaced already.
    if why["stage"] != "running" {
        assert!(why["next_try"].is_null() || second(&why["next_try"]) == failed_at + 10, "{why:#}");
    }
    let made = job.runs(2).iter().map(|pod| second(&pod["metadata"]["creationTimestamp"])).max().unwrap();
    assert!(made >= failed_at + 10);
    berth_prints(
        &user,
        "why job/train",
        &["2 pods running", "1 time at", "has had 1 failure; its backoffLimit allows 1"],
    );
    kill_a_pod(&team, &job, 2);
    berth_prints(
        &user,
        "why job/train",
        &["finished", "2 times, last at", "main was OOMKilled (exit code 137)", "memory"],
    );
}

#[test]
fn a_preemptor_is_told_whom_it_waits_for_and_until_when() {
    let team = Team::new("patience", 2);
    let user = team.user();
    team.add_priority_class("patience", 10);
    let slow = job("slow", 2).annotation("berth.dev/simulate-stop", "1h");
    team.submit(slow.pods_with(json!({"spec": {"terminationGracePeriodSeconds": 600}}))).runs(2);
    let urgent = || job("urgent", 2).label(keys::PRIORITY_CLASS, "patience");
    plan(&user, urgent(), &["starts", "when the grace period of patience/job/slow ends"]);
    team.submit(urgent());
    let deadline = eventually(|| {
        let pods = team.all("v1", "pods").list("");
        let ends = pods.iter().map(|pod| pod["metadata"]["deletionTimestamp"].as_str().map(str::to_owned));
        ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max()).ok_or("a pod is not deleted")
    });
    let why = berth_reports(&user, "why job/urgent", |why| why["stopping"][0]["by"] == deadline);
    assert_eq!(why["start"]["by"], deadline);
    berth_prints(&user, "why job/urgent", &["patience/job/slow to stop, by", "when its grace period ends"]);
    let start_in = |line: &Value| line["waiting"][0]["start"].clone();
    berth_reports(&user, "queue", |line| start_in(line)["by"] == deadline && start_in(line)["stopping"].is_string());
}

#[test]
fn a_resource_quota_that_refuses_pods_is_named_by_plan_and_by_why() {
    let team = Team::new("capped", 100);
    let (user, first) = (team.user(), team.submit(job("first", 2)));
    let pod = first.runs(2).remove(0);
    let quota =
        team.all("v1", "resourcequotas").create(json!({"metadata": {"name": "cap"}, "spec": {"hard": {"pods": "3"}}}));
    quota.has("/status/used/pods", "2");
    plan(&user, job("wide", 4), &["never starts", "4 pods; ResourceQuota cap allows the namespace 3"]);
    plan(&user, job("second", 2), &["waits", "Waiting for room in ResourceQuota cap", "An administrator can raise"]);
    let deployment = team.submit(example("deployment").with(json!({"spec": {"replicas": 2}})));
    let words = ["It has 1 of its 2 pods, but ResourceQuota cap", "needed from an administrator"];
    berth_prints(&user, &format!("why deployment/{}", deployment.name), &words);

    quota.patch(json!({"spec": {"hard": {"pods": "1"}}}));
    quota.has("/status/hard/pods", "1");
    team.all("v1", "pods").named(pod["metadata"]["name"].as_str().unwrap()).delete();
    let words = [
        "not all its pods are running",
        "ResourceQuota cap of namespace capped refuses pods",
        "needed from an administrator",
    ];
    berth_prints(&user, "why job/first", &words);
}

#[test]
fn a_cordoned_pool_is_named_in_every_answer_until_it_is_open_again() {
    let team = Team::new("fenced", 100).with_dedicated_nodes("Free", &[("a", 2)]);
    let user = team.user();
    let cordon = |node, is_cordoned: bool| team.node(node).patch(json!({"spec": {"unschedulable": is_cordoned}}));
    cordon("a-0", true);
    berth_prints(&user, "top", &["8 on 1 node: cordoned"]);
    let wide = team.submit(job_with_cpus("wide", 2, 8));
    berth_prints(
        &user,
        "why job/wide",
        &["1 of the 2 nodes of flavor fenced is cordoned", "needed from an administrator"],
    );

    cordon("a-1", true);
    let whole = "every node of flavor fenced is cordoned";
    wide.waits_because(whole);
    berth_prints(&user, "why job/wide", &[whole, "uncordon the nodes of flavor fenced", "-l pool=fenced"]);
    berth_prints(&user, "queue", &[whole, "not before its nodes are available again"]);
    plan(&user, job("new", 1), &["waits", whole]);
    let health = team.cluster.at("/apis/berth.dev/v1/namespaces/fenced/reports").named("health").get();
    assert!(health.to_string().contains(whole), "{health}");

    team.flavor.annotate(keys::CAPACITY_CHECK, "Warn");
    berth_prints(&user, "why job/wide", &["It is admitted and holds its quota, but", whole]);
    plan(&user, job("new", 1), &["waits", "It is admitted, but", whole]);
    ["a-0", "a-1"].into_iter().for_each(|node| cordon(node, false));
    wide.runs(2);
    eventually(|| {
        berth(&user, "top").ok().filter(|top| !top.contains("UNAVAILABLE")).ok_or("a node is still cordoned")
    });
}

#[test]
fn a_job_that_is_admitted_in_part_is_told_the_count_that_runs() {
    let team = Team::new("halved", 3);
    let (user, wide) = (team.user(), || job("wide", 5).annotation("kueue.x-k8s.io/job-min-parallelism", "2"));
    plan(&user, wide(), &["3 pods on halved, of the 5 that it requests"]);
    team.submit(wide()).runs(3);
    berth_prints(
        &user,
        "why job/wide",
        &["Requests:  3 pods × 1 CPU", "3 pods running", "3 pods of the 5 that it requested"],
    );
}
