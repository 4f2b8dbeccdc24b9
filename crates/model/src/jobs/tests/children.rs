//! Which children run on their owner's quota.

use super::*;

fn object(kind: &str, changes: Value) -> Value {
    let kind = JobKind::named(kind).unwrap();
    patched(&json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"labels": {}}}), changes)
}

fn admitted() -> Value {
    labelled(keys::POD_SET, "main")
}

fn finished(type_: &str) -> Value {
    json!({"status": {"conditions": [{"type": type_, "status": "True"}]}})
}

/// The child after the webhook, and whether it runs on its parent's quota.
fn prepared(mut child: Value, parent: Value) -> (Value, bool) {
    let kind = JobKind::named(child["kind"].as_str().unwrap()).unwrap();
    child["metadata"]["ownerReferences"] = json!([{"kind": parent["kind"], "uid": "1234", "controller": true}]);
    let owners = Owners { queued: patched(&parent, labelled(keys::QUEUE, "main")), parent };
    let is_part = prepare_child(kind, &mut child, &owners, &Settings::default());
    (child, is_part)
}

#[test]
fn only_what_an_operator_makes_for_an_unfinished_job_is_a_part_of_it() {
    let (none, running_job) = (json!({}), object("Job", json!({"spec": {"template": admitted()}})));
    let cases = [
        ("Job", &none, object("JobSet", json!({})), true),
        ("Job", &none, object("JobSet", finished("Completed")), false),
        ("Pod", &none, object("JobSet", json!({})), false),
        ("Job", &none, object("RayJob", json!({})), true),
        ("Job", &none, object("MPIJob", json!({})), true),
        ("Job", &none, object("PyTorchJob", json!({})), false),
        ("Deployment", &none, object("AppWrapper", json!({})), true),
        ("Job", &none, running_job.clone(), false),
        ("Pod", &none, running_job.clone(), false),
        ("Pod", &admitted(), running_job.clone(), true),
        ("Pod", &admitted(), patched(&running_job, finished("Complete")), false),
        ("Pod", &none, object("Job", json!({"spec": {"suspend": true}})), false),
        ("Pod", &none, object("Pod", json!({})), false),
        ("Pod", &admitted(), object("Pod", json!({})), true),
        ("Pod", &none, object("StatefulSet", json!({})), false),
        ("Job", &none, object("Deployment", json!({})), false),
        ("Job", &none, object("RayCluster", json!({})), false),
    ];
    for (kind, marks, parent, expected) in cases {
        let (child, is_part) = prepared(object(kind, marks.clone()), parent.clone());
        assert_eq!(is_part, expected, "{child} of {parent}");
        assert_eq!(is_queued_separately(&child, &Settings::default()), !expected);
        assert_eq!(queue(&child), (!expected).then_some("main"));
    }
}

#[test]
fn a_part_that_inherits_the_annotation_of_a_separately_queued_job_is_not_queued_itself() {
    let (ray_job, _) = prepared(object("RayJob", json!({})), object("Job", json!({})));
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "RayJob", "uid": "5678", "controller": true}]}});
    let cluster = patched(&object("RayCluster", json!({"metadata": ray_job["metadata"]})), owner);
    assert_eq!([ray_job, cluster].map(|job| is_queued_separately(&job, &Settings::default())), [true, false]);
}

#[test]
fn all_that_descends_from_an_app_wrapper_is_a_part_of_it() {
    let owners = Owners { parent: object("Pod", json!({})), queued: object("AppWrapper", json!({})) };
    let kind = JobKind::named("StatefulSet").unwrap();
    assert!(prepare_child(kind, &mut object("StatefulSet", json!({})), &owners, &Settings::default()));
}

#[test]
fn managing_jobs_without_a_queue_holds_no_pod_unless_pods_are_listed() {
    let settings = Settings { manage_jobs_without_queue_name: true, ..Settings::default() };
    let kinds = ["Job", "JobSet", "Pod", "Deployment"].map(|kind| JobKind::named(kind).unwrap());
    assert_eq!(kinds.map(|kind| kind.asks_for_queue(false, &settings)), [true, true, false, false]);
}

#[test]
fn a_child_keeps_the_queue_that_it_names() {
    let (child, _) = prepared(object("Job", labelled(keys::QUEUE, "other")), object("Job", json!({})));
    assert_eq!(queue(&child), Some("other"));
}

#[test]
fn the_redis_cleanup_loses_the_gates_that_it_has_from_the_head() {
    let gates = [keys::TOPOLOGY_GATE, keys::ELASTIC, "example.com/own"].map(|name| json!({"name": name}));
    let (cleanup, is_part) = prepared(
        patched(
            &object("Job", in_pod(json!({"schedulingGates": gates}))),
            labelled("ray.io/node-type", "redis-cleanup"),
        ),
        object("RayCluster", json!({})),
    );
    assert!(is_part);
    assert_eq!(cleanup["spec"]["template"]["spec"]["schedulingGates"], json!([{"name": "example.com/own"}]));
}

#[test]
fn in_place_of_kueues_manager_a_kind_that_is_not_listed_is_queued_only_by_its_label() {
    let settings =
        Settings { manage_jobs_without_queue_name: true, runs_as_kueues_manager: true, ..Settings::default() };
    let is_held = |kind: &str, changes: Value| {
        let (kind, mut job) = (JobKind::named(kind).unwrap(), object(kind, changes));
        default_job(
            kind,
            (&mut job, None),
            (NamespacePolicy { is_managed: true, has_default_queue: true }, false),
            &settings,
        );
        kind.is_suspended(&job)
    };
    assert!(is_held("Job", json!({})) && is_held("JobSet", labelled(keys::QUEUE, "main")));
    assert!(!is_held("Pod", json!({})) && !is_held("JobSet", json!({})));
}
