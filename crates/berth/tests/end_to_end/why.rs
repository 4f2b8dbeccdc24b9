//! `berth why`, mostly as a user who has only the batch user's role.

use berth_api::keys;
use serde_json::json;

use crate::support::{KUEUE, Team, berth, berth_prints, berth_reports, eventually, job, job_with_cpus, pod};

#[test]
fn a_waiting_job_is_told_its_place_its_start_and_what_would_run_now() {
    let team = Team::new("asker", 6);
    let user = team.user();
    team.submit(job("first", 4).label(keys::TIME_LIMIT, "3600")).runs(4);
    team.submit(job("second", 4)).waits_for_quota();
    berth_prints(
        &user,
        "why job/second",
        &[
            "for quota\nRequests:  4 pods × 1 CPU\nQueue:     main (ClusterQueue asker), position 1 of 1",
            "needs 4 CPUs; quota for only 2 is free (ClusterQueue asker owns 6, uses 4 and cannot borrow more)",
            "when asker/job/first reaches its time limit",
            "request 2 pods × 1 CPU instead, to be admitted now on asker",
        ],
    );
    let why = berth_reports(&user, "why jobs.batch/second", |_| true);
    assert_eq!([&why["stage"], &why["ground"], &why["mover"]], ["waiting", "Quota", "nobody"]);
    berth_prints(&user, "why first", &["4 pods running"]);
    assert!(berth(&user, "why job/secnd").unwrap_err().ends_with("did you mean job/second?\n"));
    assert!(berth(&user, "why jbo/second").unwrap_err().contains("not a kind"));
    assert!(berth(&user, "why job/second -n default").unwrap_err().contains("you may not read"));
}

#[test]
fn a_job_that_can_never_run_gets_one_cause_at_apply_in_an_event_and_from_why() {
    let team = Team::new("hopeless", 2);
    let user = team.user();
    team.add_priority_class("hopeless-high", 1);
    for (manifest, reason, words) in [
        (job("typo", 1).label(keys::QUEUE, "mian"), "CannotStart", "queue-name to main"),
        (job("large", 3), "CannotStart", "at most 2 CPUs in total"),
        (job("class", 1).label(keys::PRIORITY_CLASS, "hopeless-hihg"), "FailedCreateWorkload", "mean hopeless-high?"),
    ] {
        eventually(|| Some(()).filter(|()| team.jobs().warnings(&manifest.0).contains(words)).ok_or(words));
        let submitted = team.submit(manifest);
        let query = format!("fieldSelector=involvedObject.name={},reason={reason}", submitted.name);
        let event = eventually(|| team.all("v1", "events").list(&query).pop().ok_or(&query));
        assert!(event["message"].as_str().unwrap().contains(words), "{event}");
        berth_prints(&user, &format!("why job/{}", submitted.name), &["never", "needed from you", words]);
    }
    team.submit(job("loose", 1).without_queue());
    berth_prints(&user, "why job/loose", &["not queued", "queue-name to main"]);
}

#[test]
fn a_preemptor_of_another_team_is_named_only_to_those_who_may_read_it() {
    let (team, other) = (Team::new("victim", 2), Team::new("bully", 0));
    other.local_queue.delete();
    let shared = json!({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "theirs"}, "spec": {"clusterQueue": "victim"}});
    other.all(KUEUE, "localqueues").create(shared).is("Active");
    other.add_priority_class("bully", 10);
    team.submit(job("mine", 2)).runs(2);
    other.submit(job("secret", 2).label(keys::QUEUE, "theirs").label(keys::PRIORITY_CLASS, "bully")).runs(2);
    let told = berth_prints(
        &team.user(),
        "why job/mine",
        &["Preempted by a job of ClusterQueue victim", "1 job of other teams"],
    );
    assert!(!told.contains("secret") && !told.contains("bully") && !told.contains("UID"), "{told}");
    berth_prints(team.cluster.sandbox.kubeconfig(), "why job/mine -n victim", &["Preempted by bully/job/secret"]);
}

#[test]
fn an_admitted_job_is_told_why_its_pods_do_not_start() {
    let team = Team::new("stalled", 100).with_dedicated_nodes("Warn", &[("a", 1)]);
    let user = team.user();
    team.submit(job_with_cpus("oversized", 1, 9));
    berth_prints(
        &user,
        "why job/oversized",
        &["no existing node can hold its pods", "stalled nodes have 8", "the scheduler finds no node"],
    );
    team.submit(job("podless", 1).pods_with(json!({"spec": {"runtimeClassName": "missing"}})));
    berth_prints(&user, "why job/podless", &["FailedCreate", "RuntimeClass \"missing\" not found"]);
    team.submit(job("stray", 1).pods_with(json!({"spec": {"schedulerName": "typo"}})));
    berth_prints(&user, "why job/stray", &["the scheduler typo", "needed from you"]);
    team.submit(job_with_cpus("next", 10, 10)).waits_because("Waiting for a node");
    let told = berth_prints(&user, "why job/next", &["no other job can use", "at most 8 CPUs per pod"]);
    assert!(!told.contains("never"), "{told}");
}

#[test]
fn each_pod_of_a_group_that_is_not_whole_is_told_so() {
    let team = Team::new("scant", 4);
    let user = team.user();
    for name in ["first", "second"] {
        let member = pod(name).label("kueue.x-k8s.io/pod-group-name", "trio");
        team.submit(member.annotation("kueue.x-k8s.io/pod-group-total-count", "3"));
    }
    for asked in ["pod/first", "pod/second", "trio"] {
        berth_prints(&user, &format!("why {asked}"), &["2 of", "needed from you"]);
    }
}

#[test]
fn a_pod_that_no_node_can_hold_is_offered_a_split() {
    let team = Team::new("splitter", 100).with_dedicated_nodes("Shape", &[("a", 1)]);
    let gpus = json!({"nvidia.com/gpu": "4"});
    team.node("a-0").patch_status(json!({"capacity": gpus, "allocatable": gpus}));
    let container = json!({"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "8"}}});
    team.submit(job("wide", 1).pods_with(json!({"spec": {"containers": [container]}})));
    berth_prints(
        &team.user(),
        "why job/wide",
        &[
            "never",
            "needs 8 GPUs on one node; splitter nodes have 4",
            "2 pods × 4 GPUs instead, to be admitted now on splitter",
        ],
    );
}
