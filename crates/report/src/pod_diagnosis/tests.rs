use berth_api::keys;
use serde_json::{Value, json};

use super::*;
use crate::answers::FailureSummary;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + second).unwrap()
}

fn with(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// A pod of the Job `train`.
fn pod(phase: &str, container: Value) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "uid", "controller": true});
    json!({
        "metadata": {"name": "a", "uid": "a", "creationTimestamp": at(0), "ownerReferences": [owner]},
        "status": {"phase": phase, "containerStatuses": [with(json!({"name": "main"}), container)]},
    })
}

fn running() -> Value {
    pod("Running", json!({"state": {"running": {}}}))
}

fn exit(reason: &str, code: i32, second: i64) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": code, "finishedAt": at(second)}})
}

fn killed(second: i64) -> Value {
    pod("Failed", json!({"state": exit("OOMKilled", 137, second)}))
}

fn job(spec: Value) -> Value {
    let spec = with(json!({"parallelism": 2, "completions": 10, "backoffLimit": 6}), spec);
    json!({"metadata": {"name": "train"}, "spec": spec, "status": {"failed": 3}})
}

/// The report at second 100, for a Workload that holds quota for two pods.
fn diagnosed(pods: Value, jobs: &[Value], events: Value) -> Why {
    let mut why = Why { at: at(100), namespace: "nlp".into(), stage: JobPhase::Starting, ..Why::default() };
    let pods: Vec<PodView> = serde_json::from_value(pods).unwrap();
    if diagnose_pods(&mut why, (&pods, jobs), ExpectedPods { pods: 2, ..ExpectedPods::default() }).is_some() {
        diagnose_events(&mut why, &serde_json::from_value::<Vec<_>>(events).unwrap(), &pods);
    }
    why
}

fn next_try(pods: Value, spec: Value) -> Option<Timestamp> {
    diagnosed(pods, &[job(spec)], json!([])).next_try
}

#[test]
fn a_job_that_backs_off_is_told_how_its_pods_failed_how_often_and_the_next_try() {
    for others in [None, Some(running())] {
        let pods = [killed(10), killed(90), killed(40)].into_iter().chain(others).collect();
        let why = diagnosed(pods, &[job(json!({}))], json!([]));
        let cause = "container main was OOMKilled (exit code 137)".to_owned();
        assert_eq!(why.failures, [FailureSummary { cause, times: 3, last_at: Some(at(90)), pod: "a".into() }]);
        assert_eq!((why.stage, why.diagnosis.actor, why.next_try), (JobPhase::Starting, Actor::User, Some(at(130))));
        assert!(
            why.diagnosis.user_can[0].contains("memory")
                && why.details[0].text.contains("3 failures; its backoffLimit allows 6"),
            "{why:?}"
        );
    }
}

#[test]
fn the_pause_starts_afresh_after_a_success_and_is_ten_minutes_at_most() {
    let succeeded = pod("Succeeded", json!({"state": exit("Completed", 0, 80)}));
    assert_eq!(next_try(json!([killed(10), killed(40), succeeded, killed(95)]), json!({})), Some(at(105)));
    assert_eq!(next_try(vec![killed(90); 40].into(), json!({})), Some(at(690)));
}

#[test]
fn each_index_has_its_own_pause_and_none_once_it_is_given_up() {
    let of_index = |index: &str, earlier: &str, second| {
        let annotations = json!({keys::JOB_INDEX: index, "batch.kubernetes.io/job-index-failure-count": earlier});
        with(killed(second), json!({"metadata": {"annotations": annotations}}))
    };
    let pods = json!([of_index("0", "0", 10), of_index("0", "1", 95), of_index("1", "2", 20)]);
    assert_eq!(next_try(pods.clone(), json!({"backoffLimitPerIndex": 2})), Some(at(115)));
    assert_eq!(next_try(pods, json!({"backoffLimitPerIndex": 1})), None);
}

#[test]
fn a_job_whose_failed_pods_were_replaced_runs_and_is_told_of_them() {
    let why = diagnosed(json!([killed(10), running(), running()]), &[job(json!({}))], json!([]));
    assert_eq!((why.stage, why.diagnosis.actor, why.next_try), (JobPhase::Running, Actor::Nobody, None));
    assert_eq!(why.failures.len(), 1);
}

#[test]
fn a_container_that_crashes_is_told_its_last_cause_and_its_next_restart() {
    let crashing = |name: &str| {
        let waiting = json!({"reason": "CrashLoopBackOff", "message": format!("back-off 5m0s pod={name}")});
        pod("Running", json!({"restartCount": 4, "state": {"waiting": waiting}, "lastState": exit("Error", 2, 50)}))
    };
    let why = diagnosed(json!([crashing("a"), crashing("b")]), &[], json!([]));
    assert_eq!((why.stage, why.diagnosis.actor, why.next_try), (JobPhase::Starting, Actor::User, Some(at(350))));
    assert_eq!(why.details, [Detail::new("2 pods", "container main is in CrashLoopBackOff: back-off 5m0s")]);
    assert_eq!((&*why.failures[0].cause, why.failures[0].times), ("container main exited with code 2", 10));
    assert_eq!(why.diagnosis.user_can, ["run: kubectl logs a -c main --previous -n nlp"]);
}

#[test]
fn a_pod_that_kubernetes_ended_is_told_by_that_cause_and_not_by_its_exit_code() {
    let ended =
        |status: Value| diagnosed(json!([with(killed(10), json!({"status": status})), running()]), &[], json!([]));
    let evicted = ended(json!({"reason": "Evicted", "message": "The node was low on resource: memory."}));
    assert_eq!(evicted.failures[0].cause, "Kubernetes ended the pod (Evicted): The node was low on resource: memory");
    assert_eq!((evicted.stage, evicted.diagnosis.actor, evicted.next_try), (JobPhase::Starting, Actor::User, None));
    let lost =
        ended(json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]}));
    assert_eq!(lost.diagnosis.actor, Actor::Nobody);
}

#[test]
fn a_resource_quota_that_rejects_a_pod_is_named_with_who_must_act() {
    let refused = |pods: Value, refusal: &str| {
        let note = format!("Error creating: pods \"b\" is forbidden: {refusal}");
        let event = json!({"reason": "FailedCreate", "note": note, "regarding": {"uid": "uid"}, "deprecatedLastTimestamp": at(5)});
        diagnosed(pods, &[], json!([event]))
    };
    let exceeded = "exceeded quota: cap, requested: pods=1, used: pods=1, limited: pods=1";
    let why = refused(json!([running()]), exceeded);
    assert_eq!((why.stage, why.diagnosis.actor), (JobPhase::Starting, Actor::Administrator));
    assert!(why.diagnosis.cause.contains("ResourceQuota cap of namespace nlp refuses pods (requested: pods=1,"));
    assert_eq!(refused(json!([]), "failed quota: cap: must specify limits.cpu for: main").diagnosis.actor, Actor::User);

    let made_later = with(running(), json!({"metadata": {"creationTimestamp": at(60)}}));
    assert_eq!(refused(json!([made_later]), exceeded).stage, JobPhase::Running);
    assert_eq!(refused(json!([running(), running()]), exceeded).stage, JobPhase::Running);
}

#[test]
fn the_events_of_a_pod_are_looked_at_while_it_is_being_set_up() {
    let pods: Vec<PodView> =
        serde_json::from_value(json!([running(), {"metadata": {"uid": "b"}, "spec": {"nodeName": "n"}}])).unwrap();
    let subject = diagnose_pods(&mut Why::default(), (&pods, &[]), ExpectedPods { pods: 2, ..ExpectedPods::default() });
    assert_eq!(subject, Some(EventSubject::Pod("b".into())));
}

#[test]
fn a_pod_that_lacks_its_volume_is_its_users_to_fix() {
    let actor = |message: &str| {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let pending = with(pod("Pending", json!({})), json!({"status": {"conditions": [refusal]}}));
        diagnosed(json!([pending.clone(), pending]), &[], json!([])).diagnosis.actor
    };
    let messages = [r#"0/2 nodes are available: persistentvolumeclaim "data" not found"#, "0/2 nodes are available"];
    assert_eq!(messages.map(actor), [Actor::User, Actor::Administrator]);
}
