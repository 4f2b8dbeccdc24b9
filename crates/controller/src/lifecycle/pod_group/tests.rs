use berth_api::keys;
use berth_model::jobs::{JobDigest, QueuedPod};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::lifecycle::tests::{admitted, at, condition, template};
use crate::object::Meta;

const NOW: i64 = 1000;

fn with(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

/// A running pod in a group of two.
fn running(name: &str) -> Value {
    let labels = json!({keys::QUEUE: "main", keys::MANAGED: "true", "kueue.x-k8s.io/pod-group-name": "train"});
    let annotations = json!({"kueue.x-k8s.io/pod-group-total-count": "2", "kueue.x-k8s.io/role-hash": "main"});
    let metadata = json!({
        "name": name, "uid": name, "creationTimestamp": at(0), "finalizers": [keys::MANAGED],
        "labels": labels, "annotations": annotations,
    });
    with(template(), json!({"metadata": metadata, "spec": {"nodeName": "node"}, "status": {"phase": "Running"}}))
}

fn gated(name: &str) -> Value {
    let spec = json!({"nodeName": null, "schedulingGates": [{"name": keys::ADMISSION_GATE}]});
    with(running(name), json!({"spec": spec, "status": {"phase": "Pending"}}))
}

fn ended(name: &str, phase: &str) -> Value {
    with(running(name), json!({"status": {"phase": phase}}))
}

fn terminating(name: &str, by: i64) -> Value {
    with(running(name), json!({"metadata": {"deletionTimestamp": at(by), "deletionGracePeriodSeconds": 30}}))
}

/// An admitted Workload that the pods `a` and `b` own.
fn workload(conditions: &[Value]) -> Value {
    let owners = ["a", "b"].map(|name| POD.owner_reference((name, name), false));
    let pod_sets = json!([{"name": "main", "count": 2, "template": template()}]);
    let metadata = json!({"annotations": {keys::IS_GROUP: "true"}, "ownerReferences": owners});
    admitted(conditions, json!({"metadata": metadata, "spec": {"podSets": pod_sets}}))
}

fn evicted() -> Value {
    workload(&[condition(EVICTED, "True", "Preempted", 1)])
}

fn planned(pods: &[Value], workload: Option<Value>) -> PodGroupPlan {
    let catalog = &Catalog::default();
    let read = |pod: &Value| (Meta::deserialize(&pod["metadata"]).unwrap(), QueuedPod::read(pod, catalog).unwrap());
    let pods: Vec<(Meta, (JobDigest, QueuedPod))> = pods.iter().map(read).collect();
    let members = pods.iter().map(|(meta, (digest, pod))| GroupMember {
        meta,
        digest,
        pod,
        is_queued: true,
        is_ungating: &*meta.name == "starting",
        is_on_failed_node: false,
    });
    let object = workload.map(|workload| serde_json::from_str(&workload.to_string()).unwrap());
    let workload = object.map(|object| StoredWorkload::read(object, None, &catalog.settings));
    let members = &Vec::from_iter(members);
    plan(&ObservedPodGroup {
        now: at(NOW),
        catalog,
        members,
        workload: workload.as_ref(),
        is_pending_victim: false,
        notice_until: None,
    })
}

fn summary(pods: &[Value], workload: Value) -> PodGroupSummary {
    planned(pods, Some(workload)).summary.unwrap()
}

#[test]
fn a_workload_is_created_for_the_oldest_pods_once_there_are_enough() {
    assert!(planned(&[gated("a")], None).initial_pods.is_empty());
    assert_eq!(planned(&["a", "b", "c"].map(gated), None).initial_pods, [0, 1]);
}

#[test]
fn fast_admission_creates_the_workload_from_the_first_pod() {
    let fast = json!({"metadata": {"annotations": {"kueue.x-k8s.io/pod-group-fast-admission": "true"}}});
    assert_eq!(planned(&[with(gated("a"), fast)], None).initial_pods, [0]);
}

#[test]
fn a_group_does_not_take_a_workload_that_only_has_its_name() {
    let plan = planned(&["x", "y"].map(gated), Some(admitted(&[], json!({}))));
    assert!(plan.summary.is_none() && plan.initial_pods.is_empty());
    assert!(matches!(plan.actions[..], [None, Some(PodAction::Warn(_))]));
}

#[test]
fn only_as_many_pods_start_as_were_admitted() {
    let actions = planned(&["a", "b", "c"].map(gated), Some(workload(&[]))).actions;
    assert_eq!(actions, [PodAction::Start, PodAction::Start, PodAction::DeleteAsExcess].map(Some));
}

#[test]
fn an_unanswered_ungating_is_repeated_and_counts_as_a_running_pod() {
    let actions = planned(&["starting", "a", "b"].map(gated), Some(workload(&[]))).actions;
    assert_eq!(actions, [PodAction::Start, PodAction::Start, PodAction::DeleteAsExcess].map(Some));
}

#[test]
fn a_replacement_starts_only_once_the_pod_before_it_has_stopped() {
    let action = |by| planned(&[terminating("a", by), running("b"), gated("c")], Some(workload(&[]))).actions.remove(2);
    assert_eq!((action(NOW), action(NOW - 31)), (None, Some(PodAction::Start)));
}

#[test]
fn a_failed_pod_is_kept_until_its_replacement_owns_the_workload() {
    let pods = [ended("a", "Failed"), running("b"), gated("c")];
    let before = planned(&pods, Some(workload(&[])));
    let new_owners = before.summary.unwrap().new_owners;
    assert_eq!((&before.actions[0], &*new_owners[0].uid), (&None, "c"));
    let adopted = with(workload(&[]), json!({"metadata": {"ownerReferences": new_owners}}));
    assert_eq!(planned(&pods, Some(adopted)).actions[0], Some(PodAction::RemoveFinalizer));
}

#[test]
fn an_evicted_group_is_active_until_its_last_pod_has_stopped() {
    assert_eq!(planned(&[running("a"), gated("b")], Some(evicted())).actions, [Some(PodAction::Stop), None]);
    assert!(summary(&[ended("a", "Failed"), terminating("b", NOW)], evicted()).is_active);
    assert!(!summary(&[ended("a", "Failed"), ended("b", "Failed")], evicted()).is_active);
}

#[test]
fn a_stopped_pod_that_exits_with_zero_has_not_succeeded() {
    let targeted = json!({"status": {"conditions": [{"type": QueuedPod::TERMINATION_TARGET, "status": "True"}]}});
    let pods = ["a", "b"].map(|name| with(ended(name, "Succeeded"), targeted.clone()));
    assert_eq!(summary(&pods, evicted()).outcome, None);
}

#[test]
fn a_group_ends_with_a_failure_only_if_it_may_not_be_retried() {
    let outcome = |annotations: Value| {
        let pods =
            [with(ended("a", "Failed"), json!({"metadata": {"annotations": annotations}})), ended("b", "Succeeded")];
        summary(&pods, workload(&[])).outcome.map(|outcome| outcome.succeeded)
    };
    assert_eq!(outcome(json!({})), None);
    assert_eq!(outcome(json!({"kueue.x-k8s.io/retriable-in-group": "false"})), Some(false));
}

#[test]
fn a_serving_group_neither_ends_nor_gives_back_quota() {
    let serving = json!({"metadata": {"annotations": {"kueue.x-k8s.io/pod-group-serving": "true"}}});
    let summary = summary(&["a", "b"].map(|name| with(ended(name, "Succeeded"), serving.clone())), workload(&[]));
    assert_eq!((summary.outcome, summary.reclaimable, summary.has_missing_pods), (None, Vec::new(), true));
}

#[test]
fn a_group_of_another_size_does_not_take_over_the_workload_of_pods_that_are_gone() {
    let larger = json!({"metadata": {"annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"}}});
    let summary = summary(&[with(gated("x"), larger)], workload(&[]));
    assert!(summary.are_all_gone && summary.new_owners.is_empty());
}
