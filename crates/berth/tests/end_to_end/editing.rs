//! Changes to Jobs and to what they depend on.

use berth_api::keys;
use serde_json::json;

use crate::support::{Team, job};

#[test]
fn a_job_too_wide_for_its_queue_starts_once_it_is_narrowed() {
    let team = Team::new("narrowing", 2);
    let wide = team.submit(job("wide", 3));
    wide.waits_because("at most");
    wide.patch(json!({"spec": {"parallelism": 2}}));
    wide.runs(2);
    wide.workload().has("/spec/podSets/0/count", 2);
}

#[test]
fn a_running_job_that_is_widened_must_be_admitted_again() {
    let team = Team::new("widening", 2);
    let growing = team.submit(job("growing", 3).with(json!({"spec": {"parallelism": 2}})));
    growing.runs(2);
    let workload = growing.workload();
    growing.patch(json!({"spec": {"parallelism": 3}}));
    workload.waits_because("at most");
    growing.runs(0);
    team.uses_cpus(0);
}

#[test]
fn a_job_moves_to_another_queue_only_while_it_waits() {
    let team = Team::new("moving", 1);
    let lost = team.submit(job("lost", 1).label(keys::QUEUE, "mian"));
    lost.waits_because("no LocalQueue mian");
    lost.relabel(keys::QUEUE, "main");
    lost.runs(1);
    let refusal = lost.try_patch(json!({"metadata": {"labels": {keys::QUEUE: "other"}}})).unwrap_err();
    assert!(refusal.to_string().contains("pause it with berth stop, or submit a new job"), "{refusal}");
}

#[test]
fn a_waiting_job_that_is_given_a_higher_class_preempts() {
    let team = Team::new("promotion", 1);
    team.add_priority_class("promoted", 10);
    let running = team.submit(job("running", 1));
    running.runs(1);
    let waiting = team.submit(job("waiting", 1));
    waiting.waits_for_quota();
    waiting.relabel(keys::PRIORITY_CLASS, "promoted");
    waiting.runs(1);
    running.runs(0);
}

#[test]
fn a_new_value_of_a_priority_class_reaches_its_waiting_jobs() {
    let team = Team::new("revaluation", 1);
    let class = team.add_priority_class("rising", -10);
    team.submit(job("running", 1)).runs(1);
    let waiting = team.submit(job("waiting", 1).label(keys::PRIORITY_CLASS, "rising"));
    waiting.waits_for_quota();
    class.patch(json!({"value": 10}));
    waiting.workload().has("/spec/priority", 10);
    waiting.runs(1);
}

#[test]
fn a_queue_and_its_flavor_are_deleted_only_once_they_are_out_of_use() {
    let team = Team::new("finalizers", 1);
    let last = team.submit(job("last", 1));
    last.runs(1);
    for object in [&team.cluster_queue, &team.flavor] {
        object.has("/metadata/finalizers/0", "kueue.x-k8s.io/resource-in-use");
        object.delete();
    }
    assert_eq!(team.cluster_queue.condition("Active", "False")["reason"], "Terminating");
    assert!(!team.flavor.get().is_null());

    last.finish_pods(1);
    team.cluster_queue.goes_away();
    team.flavor.goes_away();
}
