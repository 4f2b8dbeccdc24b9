//! Backfill reservations, the time limits that they depend on, and `berth queue`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{KUEUE, Team, berth, berth_reports, job, second, second_of};

/// Sets the queue's backfill order, and waits until Berth uses it.
fn backfill(team: &Team, order: &str) {
    team.cluster_queue.annotate(keys::BACKFILL, order);
    line(team, |line| line["cluster_queues"][0]["order"] == order);
}

fn line(team: &Team, holds: impl Fn(&Value) -> bool) -> Value {
    berth_reports(team.cluster.sandbox.kubeconfig(), &format!("queue {}", team.name), holds)
}

#[test]
fn only_a_job_that_ends_in_time_overtakes_even_in_a_strict_queue() {
    let team = Team::new("easy", 4);
    team.cluster_queue.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
    backfill(&team, "Easy");
    let tenant = team.submit(job("tenant", 2).with(json!({"spec": {"activeDeadlineSeconds": 3600}})));
    tenant.runs(2);
    let wide = team.submit(job("wide", 4).label(keys::TIME_LIMIT, "600"));
    wide.waits_for_quota();
    team.submit(job("long", 2).label(keys::TIME_LIMIT, "7200")).waits_because("With a shorter time limit");
    team.submit(job("endless", 1)).waits_because("With a time limit");
    let short = team.submit(job("short", 2).with(json!({"spec": {"activeDeadlineSeconds": 1800}})));
    short.runs(2);
    short.finish_pods(2);
    tenant.finish_pods(2);
    wide.runs(4);
}

#[test]
fn the_shortest_goes_first_until_another_is_overdue() {
    let team = Team::new("shortest", 1);
    backfill(&team, "ShortestFirst");
    team.submit(job("tenant", 1)).runs(1);
    for (name, limit) in [("long", "7200"), ("short", "600")] {
        team.submit(job(name, 1).label(keys::TIME_LIMIT, limit)).waits_for_quota();
    }
    let is_held_by = |job: &'static str| {
        move |line: &Value| line["waiting"][0]["job"] == job && line["waiting"][0]["has_reservation"] == true
    };
    line(&team, is_held_by("job/short"));
    team.cluster_queue.annotate(keys::OVERDUE_AFTER, "5s");
    line(&team, is_held_by("job/long"));
}

#[test]
fn the_default_limit_is_enforced_and_a_jobs_own_goes_before_it() {
    let team = Team::new("default-limit", 2);
    team.cluster_queue.annotate(keys::DEFAULT_TIME_LIMIT, "2s");
    let limited = team.submit(job("own", 1).label(keys::TIME_LIMIT, "3600"));
    limited.runs(1);
    let plain = team.submit(job("plain", 1));
    plain.workload().has("/spec/active", false);
    assert_eq!(plain.workload().is("Evicted"), "DeactivatedDueToMaximumExecutionTimeExceeded");
    plain.runs(0);
    limited.runs(1);
}

#[test]
fn a_malformed_annotation_is_refused_with_a_good_one() {
    let team = Team::new("misspelt", 1);
    let cases =
        [(keys::BACKFILL, "true", "Easy"), (keys::OVERDUE_AFTER, "soon", "15m"), (keys::DEFAULT_TIME_LIMIT, "0", "4h")];
    for (key, value, example) in cases {
        let refusal = team.cluster_queue.try_patch(json!({"metadata": {"annotations": {key: value}}})).unwrap_err();
        assert!([key, value, example].iter().all(|part| refusal.to_string().contains(part)), "{refusal}");
    }
}

#[test]
fn every_waiting_job_gets_an_estimate_or_the_cause_of_having_none() {
    let team = Team::new("estimates", 2);
    let tenant = team.submit(job("tenant", 2).label(keys::TIME_LIMIT, "3600"));
    tenant.runs(2);
    let started = second_of(&tenant.workload().condition("Admitted", "True"));
    for name in ["first", "second"] {
        team.submit(job(name, 2)).waits_for_quota();
    }
    team.submit(job("third", 3)).waits_because("at most");
    team.submit(job("astray", 1).label(keys::QUEUE, "mian")).waits_because("no LocalQueue");

    let user = team.user();
    let all = berth_reports(&user, "queue", |line| line["waiting"].as_array().is_some_and(|all| all.len() == 4));
    let facts = |pending: &Value| {
        json!([pending["job"], pending["position"], pending["start"]["after"], pending["start"]["cause"].is_string()])
    };
    assert_eq!(
        Value::from_iter(all["waiting"].as_array().unwrap().iter().map(facts)),
        json!([
            ["job/first", 1, "estimates/job/tenant", false],
            ["job/second", 2, null, true],
            ["job/third", 3, null, true],
            ["job/astray", null, null, true],
        ])
    );
    let [first, behind, too_large, astray] = [0, 1, 2, 3].map(|place| &all["waiting"][place]["start"]);
    assert_eq!(second(&first["by"]), started + 3600);
    assert_eq!(behind["outlook"], "unknown");
    assert_eq!([&too_large["outlook"], &astray["outlook"]], ["never", "never"]);

    let table = berth(&user, "queue main --limit 1").unwrap();
    assert!(
        table.contains("when estimates/job/tenant reaches its time limit") && table.contains("and 2 more"),
        "{table}"
    );
    assert!(berth(&user, "queue nowhere").unwrap_err().contains("no ClusterQueue or LocalQueue \"nowhere\""));
}

#[test]
fn a_job_of_another_namespace_counts_but_is_not_named() {
    let [owner, guest] = ["owner", "guest"].map(|name| Team::new(name, 1));
    let lodging = json!({"apiVersion": KUEUE, "kind": "LocalQueue", "metadata": {"name": "lodging"}, "spec": {"clusterQueue": "owner"}});
    guest.all(KUEUE, "localqueues").create(lodging);
    owner.cluster_queue.patch(json!({"spec": {"namespaceSelector": {"matchLabels": null}}}));
    owner.submit(job("secret", 1).label(keys::TIME_LIMIT, "3600")).runs(1);
    owner.submit(job("secret-too", 1).label(keys::TIME_LIMIT, "3600")).waits_for_quota();
    guest.submit(job("visit", 1).label(keys::QUEUE, "lodging")).waits_for_quota();
    let seen = berth_reports(&guest.user(), "queue lodging", |line| line["waiting"][0]["start"]["by"].is_string());
    assert_eq!(seen["waiting"][0]["position"], 2);
    assert!(!seen.to_string().contains("secret"), "{seen:#}");
}

#[test]
fn a_watch_shows_the_queue_again_when_it_changes() {
    let team = Team::new("watched", 1);
    line(&team, |_| true);
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.args(["queue", "watched", "--watch", "--kubeconfig"]).arg(team.cluster.sandbox.kubeconfig());
    let mut watch = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    let before = lines.next();
    team.submit(job("huge", 2));
    let after = lines.find(|line| line.contains("watched/job/huge"));
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert_eq!(before.as_deref(), Some("No job is waiting."));
    assert!(after.unwrap().contains("never: "));
}

#[test]
fn jobs_that_have_finished_tell_how_long_the_next_will_run() {
    let team = Team::new("precedents", 1);
    let past = team.submit(job("past", 1));
    past.runs(1);
    past.finish_pods(1);
    team.submit(job("tenant", 1).label(keys::TIME_LIMIT, "3600")).runs(1);
    ["first", "second"].into_iter().for_each(|name| team.submit(job(name, 1)).waits_for_quota());
    let start = &line(&team, |line| line["waiting"][1]["start"]["about"].is_string())["waiting"][1]["start"];
    assert_eq!([&start["outlook"], &start["by"]], [&json!("estimated"), &Value::Null]);
}

#[test]
fn a_running_job_can_shorten_its_deadline_and_not_put_it_off() {
    let team = Team::new("deadline", 1);
    backfill(&team, "Easy");
    let tenant = team.submit(job("tenant", 1).with(json!({"spec": {"activeDeadlineSeconds": 3600}})));
    tenant.runs(1);
    let started = second_of(&tenant.workload().condition("Admitted", "True"));
    for seconds in [1800, 99_999] {
        tenant.patch(json!({"spec": {"activeDeadlineSeconds": seconds}}));
    }
    team.submit(job("next", 1)).waits_for_quota();
    let shown = line(&team, |line| line["waiting"][0]["start"]["by"].is_string());
    assert_eq!(second(&shown["waiting"][0]["start"]["by"]), started + 1800);
}
