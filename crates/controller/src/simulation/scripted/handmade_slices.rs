//! Workloads that take over from one another, and that somebody other than Berth makes.

use super::*;

fn handmade(name: &str, pods: u32) -> Value {
    let pod_sets = json!([{"name": "main", "count": pods, "template": {"spec": pod_spec(1)}}]);
    json!({"metadata": {"name": name, "namespace": NAMESPACE}, "spec": {"queueName": "main", "podSets": pod_sets}})
}

fn replacing(old: &str, workload: Value) -> Value {
    merged(workload, json!({"metadata": {"annotations": {keys::REPLACES: format!("{NAMESPACE}/{old}")}}}))
}

#[test]
fn a_replacement_waits_only_for_what_it_adds_and_then_takes_over() {
    let mut script = Script::new(5);
    script.create(WatchedKind::Workload, handmade("small", 3));
    script.create(JOB, job("other", 1));
    assert!(!script.create(WatchedKind::Workload, replacing("small", handmade("large", 5))).is("Admitted"));
    script.restart();
    script.remove(JOB, "other");
    script.wait(5);
    assert_eq!(script.get(WatchedKind::Workload, "large").reserved_pods(), 5);
    assert_eq!(script.get(WatchedKind::Workload, "small").reason("Finished"), Some("WorkloadSliceReplaced"));
    assert_eq!(script.cpus_in_use(), 5);
}

#[test]
fn a_replacement_preempts_others_for_what_it_adds() {
    let mut script = Script::new(3);
    let important = |workload| merged(workload, json!({"spec": {"priority": 10}}));
    script.create(WatchedKind::Workload, important(handmade("small", 2)));
    script.create(JOB, job("other", 1));
    script.create(WatchedKind::Workload, replacing("small", important(handmade("large", 3))));
    assert!(!script.is_started("other") && script.get(WatchedKind::Workload, "large").is("Admitted"));
}

#[test]
fn a_replacement_needs_all_its_quota_once_there_is_none_to_take_over() {
    let mut script = Script::new(4);
    script.create(WatchedKind::Workload, handmade("small", 2));
    script.create(JOB, job("other", 2));
    script.create(WatchedKind::Workload, replacing("small", handmade("large", 3)));
    script.remove(WatchedKind::Workload, "small");
    assert!(!script.get(WatchedKind::Workload, "large").is("Admitted"));
    script.remove(JOB, "other");
    assert_eq!(script.get(WatchedKind::Workload, "large").reserved_pods(), 3);
}

#[test]
fn a_replacement_keeps_the_racks_of_the_workload_that_it_replaces() {
    let mut script = Script::with_topology("rack");
    script.create(WatchedKind::Workload, handmade("small", 1));
    // These racks sort first, so a pod that is placed anew would go to one of them.
    for rack in ["a", "b"] {
        let node = json!({"metadata": {"name": rack, "labels": {"rack": rack}}});
        script.create(WatchedKind::Node, merged(script.get(WatchedKind::Node, "n1"), node));
    }
    let large = script.create(WatchedKind::Workload, replacing("small", handmade("large", 2)));
    let racks = &large.assignments()[0]["topologyAssignment"]["slices"][0]["valuesPerLevel"][0];
    assert_eq!(racks["individual"]["roots"], json!(["r1", "a"]));
}

#[test]
fn workloads_that_name_each_other_do_not_block_their_queue() {
    let mut script = Script::new(2);
    script.create(JOB, job("other", 2));
    script.create(WatchedKind::Workload, replacing("b", handmade("a", 2)));
    script.create(WatchedKind::Workload, replacing("a", handmade("b", 2)));
    script.remove(JOB, "other");
    script.wait(5);
    assert_eq!(["a", "b"].iter().filter(|name| script.get(WatchedKind::Workload, name).is("Finished")).count(), 1);
    assert_eq!(script.cpus_in_use(), 2);
}

#[test]
fn the_quota_of_a_job_cannot_be_taken_over_by_naming_its_workload() {
    let mut script = Script::new(2);
    let running = script.create(JOB, job("running", 2));
    let thief = replacing(script.workload(&running).name(), handmade("thief", 2));
    assert!(!script.create(WatchedKind::Workload, thief).is("Admitted") && script.is_started("running"));
}
