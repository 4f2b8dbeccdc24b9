use std::sync::Arc;

use berth_api::resources::{CheckState, WorkloadStatus};
use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_model::catalog::{Catalog, Stored};
use berth_model::jobs::{JOB_KINDS, JobDigest};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::StoredWorkload;
use super::conditions::{DEACTIVATION_TARGET, EVICTED, FINISHED, REQUEUED};
use super::owner::{Owner, OwnerJob};
use super::workload::{ObservedWorkload, SchedulerDecision, WorkloadAction, next_action};

const EXTERNAL: Owner = Owner::External { has_controller: true };

pub(super) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub(super) fn condition(type_: &str, status: &str, reason: &str, second: i64) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": at(second)})
}

pub(super) fn template() -> Value {
    json!({"spec": {"nodeSelector": {"zone": "a"}, "containers": [{"name": "main", "image": "work"}]}})
}

/// A Workload that was admitted at second 0. `more` adds conditions, and `change` is a merge patch.
pub(super) fn admitted(more: &[Value], change: Value) -> Value {
    let held = ["QuotaReserved", "Admitted"].map(|type_| condition(type_, "True", type_, 0));
    let conditions = [&held[..], more].concat();
    let mut workload = json!({
        "metadata": {"name": "train", "namespace": "team"},
        "spec": {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": template()}]},
        "status": {
            "conditions": conditions,
            "admission": {"clusterQueue": "main", "podSetAssignments": [{"name": "main", "count": 1}]},
        },
    });
    json_patch::merge(&mut workload, &change);
    workload
}

fn action(workload: &Value, owner: Owner, second: i64) -> WorkloadAction {
    action_on(SchedulerDecision::None, workload, owner, second)
}

fn action_on(decision: SchedulerDecision, workload: &Value, owner: Owner, second: i64) -> WorkloadAction {
    let configuration = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "integrations": {"frameworks": ["batch/job"]},
        "waitForPodsReady": {
            "timeout": "100s",
            "recoveryTimeout": "20s",
            "requeuingStrategy": {"backoffBaseSeconds": 10, "backoffMaxSeconds": 60, "backoffLimitCount": 5},
        },
        "objectRetentionPolicies": {"workloads": {"afterFinished": "500s"}},
    });
    let mut catalog = Catalog::new(Arc::new(berth_model::config::from_value(configuration).unwrap().settings));
    catalog.local_queues.entry("team".into()).or_default().insert("main".into(), Stored::default());
    let object = serde_json::from_str(&workload.to_string()).unwrap();
    let workload = &StoredWorkload::read(object, None, &catalog.settings);
    next_action(&ObservedWorkload {
        limit: berth_engine::TimeLimit::of(workload.spec.time_limit, None),
        now: at(second),
        catalog: &catalog,
        workload,
        owner,
        predecessor: None,
        replaced_by: None,
        family: None,
        dispatch: None,
        decision,
        awaits_history: false,
        class_has_changed: false,
        dependencies: None,

        pods: Default::default(),
    })
}

fn status(workload: &Value, owner: Owner, second: i64) -> WorkloadStatus {
    match action(workload, owner, second) {
        WorkloadAction::ApplyStatus { status, .. } => *status,
        other => panic!("no status is written: {other:?}"),
    }
}

fn reason<'a>(status: &'a WorkloadStatus, type_: &str) -> &'a str {
    status.condition(type_).filter(|condition| condition.status == "True").map_or("", |condition| &condition.reason)
}

fn idle_until(second: i64) -> WorkloadAction {
    WorkloadAction::Idle { until: Some(at(second)) }
}

fn requeue_at(status: &WorkloadStatus) -> Option<i64> {
    Some(status.requeue_state.as_ref()?.requeue_at.as_ref()?.0.as_second())
}

fn after_timeouts(count: i32) -> Value {
    admitted(&[], json!({"status": {"requeueState": {"count": count}}}))
}

#[test]
fn pods_get_the_whole_timeout_to_start() {
    assert_eq!(action(&after_timeouts(0), EXTERNAL, 99), idle_until(100));
    assert_eq!(reason(&status(&after_timeouts(0), EXTERNAL, 100), EVICTED), "PodsReadyTimeout");
}

#[test]
fn the_backoff_doubles_up_to_its_maximum() {
    let ends = [0, 1, 2, 3].map(|count| requeue_at(&status(&after_timeouts(count), EXTERNAL, 100)));
    assert_eq!(ends, [110, 120, 140, 160].map(Some));
}

#[test]
fn the_backoff_limit_deactivates() {
    assert_eq!(reason(&status(&after_timeouts(4), EXTERNAL, 100), DEACTIVATION_TARGET), "");
    assert_eq!(reason(&status(&after_timeouts(5), EXTERNAL, 100), DEACTIVATION_TARGET), "RequeuingLimitExceeded");
}

#[test]
fn the_end_of_a_backoff_requeues_and_keeps_the_count() {
    let conditions = [condition(REQUEUED, "False", "PodsReadyTimeout", 0)];
    let state = json!({"count": 2, "requeueAt": at(20)});
    let backing_off =
        admitted(&[], json!({"status": {"admission": null, "conditions": conditions, "requeueState": state}}));
    assert_eq!(action(&backing_off, EXTERNAL, 19), idle_until(20));
    let requeued = status(&backing_off, EXTERNAL, 20);
    assert_eq!((reason(&requeued, REQUEUED), requeue_at(&requeued)), ("BackoffFinished", None));
    assert_eq!(requeued.requeue_state.unwrap().count, Some(2));
}

#[test]
fn pods_deleted_by_an_eviction_stay_missing_for_that_reason_after_readmission() {
    let summary = &super::pod_group::PodGroupSummary { has_missing_pods: true, ..Default::default() };
    let set =
        Owner::Pods(super::owner::OwnerPods { summary, digest: None, belongs_to_set: true, needs_workload: true });
    let readmitted = admitted(&[condition("WaitingForReplacementPods", "True", "Preempted", 0)], json!({}));
    assert_eq!(action(&readmitted, set, 1), idle_until(100));
    assert!(matches!(action(&admitted(&[], json!({})), set, 1), WorkloadAction::ApplyReplacementCondition(_)));
}

#[test]
fn a_backoff_can_end_before_the_quota_is_released() {
    let conditions =
        [condition(EVICTED, "True", "PodsReadyTimeout", 0), condition(REQUEUED, "False", "PodsReadyTimeout", 0)];
    let stopping = admitted(&conditions, json!({"status": {"requeueState": {"count": 2, "requeueAt": at(20)}}}));
    assert_eq!(action(&stopping, EXTERNAL, 19), idle_until(20));
    let requeued = status(&stopping, EXTERNAL, 20);
    assert_eq!((reason(&requeued, REQUEUED), requeue_at(&requeued)), ("BackoffFinished", None));
    assert!(requeued.admission.is_some());
}

#[test]
fn the_recovery_timeout_counts_from_when_a_pod_became_unready() {
    let recovering = admitted(&[condition("PodsReady", "False", "WaitForRecovery", 300)], json!({}));
    assert_eq!(action(&recovering, EXTERNAL, 319), idle_until(320));
    let evictions = status(&recovering, EXTERNAL, 320).scheduling_stats.unwrap().evictions;
    assert_eq!(evictions[0].underlying_cause, "WaitForRecovery");
}

#[test]
fn earlier_runs_count_against_the_time_limit() {
    let change =
        json!({"spec": {"maximumExecutionTimeSeconds": 60}, "status": {"accumulatedPastExecutionTimeSeconds": 45}});
    let limited = admitted(&[], change);
    assert_eq!(action(&limited, EXTERNAL, 14), idle_until(15));
    assert_eq!(reason(&status(&limited, EXTERNAL, 15), DEACTIVATION_TARGET), "MaximumExecutionTimeExceeded");
}

fn time_on_record_after(eviction: &str) -> Option<i32> {
    let change = json!({"spec": {"active": false}, "status": {"accumulatedPastExecutionTimeSeconds": 45}});
    let evicted = admitted(&[condition(EVICTED, "True", eviction, 10)], change);
    status(&evicted, Owner::None, 10).accumulated_past_execution_time_seconds
}

#[test]
fn an_eviction_adds_the_run_to_the_time_used() {
    assert_eq!(time_on_record_after("Deactivated"), Some(55));
}

#[test]
fn a_workload_that_ran_out_of_time_starts_afresh_when_reactivated() {
    assert_eq!(time_on_record_after("DeactivatedDueToMaximumExecutionTimeExceeded"), None);
}

#[test]
fn a_reservation_in_a_missing_queue_is_kept_only_if_it_waits_for_no_check() {
    let reserved = |checks: Value| {
        let conditions = [condition("QuotaReserved", "True", "QuotaReserved", 0)];
        let change =
            json!({"spec": {"queueName": "gone"}, "status": {"conditions": conditions, "admissionChecks": checks}});
        status(&admitted(&[], change), EXTERNAL, 1)
    };
    assert_eq!(reason(&reserved(json!([])), "Admitted"), "Admitted");
    let pending = json!({"name": "approval", "state": "Pending", "message": "", "lastTransitionTime": at(0)});
    assert!(reserved(json!([pending])).admission.is_none());
}

#[test]
fn the_longest_retry_delay_of_the_checks_counts() {
    let retry = |name: &str, delay: i32| json!({"name": name, "state": "Retry", "lastTransitionTime": at(10), "requeueAfterSeconds": delay});
    let checked = admitted(&[], json!({"status": {"admissionChecks": [retry("budget", 30), retry("nodes", 5)]}}));
    let evicted = status(&checked, EXTERNAL, 12);
    assert_eq!((reason(&evicted, EVICTED), requeue_at(&evicted)), ("AdmissionCheck", Some(40)));
    let check = &evicted.admission_checks[0];
    assert_eq!((check.state, check.retry_count), (CheckState::Pending, Some(1)));
}

#[test]
fn a_finished_workload_is_deleted_when_retention_ends() {
    let finished = admitted(&[condition(FINISHED, "True", "Succeeded", 50)], json!({}));
    assert_eq!(action(&finished, Owner::None, 549), idle_until(550));
    assert!(matches!(action(&finished, Owner::None, 550), WorkloadAction::Delete(_)));
}

#[test]
fn the_finalizer_is_left_to_an_external_framework_if_there_is_one() {
    let finalizers = ["example.com/other", RESOURCE_IN_USE_FINALIZER];
    let deleting = admitted(&[], json!({"metadata": {"deletionTimestamp": at(1), "finalizers": finalizers}}));
    assert_eq!(action(&deleting, EXTERNAL, 2), WorkloadAction::Idle { until: None });
    let removal = berth_api::json::patch::set("/metadata/finalizers", ["example.com/other"]);
    assert_eq!(
        action(&deleting, Owner::External { has_controller: false }, 2),
        WorkloadAction::Patch(vec![removal], None)
    );
}

fn owned_by(digest: &JobDigest, has_no_write_in_flight: bool) -> Owner<'_> {
    Owner::Job(OwnerJob { digest, has_no_write_in_flight, needs_workload: true, has_ready_children: false })
}

fn suspended_job() -> JobDigest {
    let metadata = json!({"labels": {berth_api::keys::QUEUE: "main"}});
    JobDigest::read(
        JOB_KINDS[0],
        &json!({"metadata": metadata, "spec": {"suspend": true, "template": template()}}),
        &Catalog::default(),
    )
}

#[test]
fn a_check_that_contradicts_the_job_fails_the_workload() {
    let updates = json!([{"name": "main", "nodeSelector": {"zone": "b"}}]);
    let checks = json!([{"name": "nodes", "state": "Ready", "podSetUpdates": updates}]);
    let conflicting = admitted(&[], json!({"status": {"admissionChecks": checks}}));
    assert_eq!(reason(&status(&conflicting, owned_by(&suspended_job(), true), 1), FINISHED), "FailedToStart");
}

#[test]
fn a_workload_that_failed_to_start_outlasts_retention_until_its_job_changes() {
    let (failure, job) = ([condition(FINISHED, "True", "FailedToStart", 1)], suspended_job());
    assert_eq!(action(&admitted(&failure, json!({})), owned_by(&job, true), 900), WorkloadAction::Idle { until: None });
    let wider = json!({"spec": {"podSets": [{"name": "main", "count": 2, "template": template()}]}});
    assert!(matches!(action(&admitted(&failure, wider), owned_by(&job, true), 2), WorkloadAction::Delete(_)));
}

#[test]
fn quota_is_kept_while_a_write_may_still_start_the_job() {
    let (evicted, job) = (admitted(&[condition(EVICTED, "True", "Preempted", 1)], json!({})), suspended_job());
    assert_eq!(action(&evicted, owned_by(&job, false), 2), WorkloadAction::Idle { until: None });
    assert_eq!(status(&evicted, owned_by(&job, true), 2).admission, None);
}

#[test]
fn a_deactivation_is_counted_once_even_if_its_cause_stays_on_the_workload() {
    let conditions = [
        condition(DEACTIVATION_TARGET, "True", "AdmissionCheck", 1),
        condition(EVICTED, "True", "DeactivatedDueToAdmissionCheck", 2),
    ];
    let deactivated = admitted(&conditions, json!({"spec": {"active": false}}));
    assert_eq!(status(&deactivated, EXTERNAL, 3).scheduling_stats, None);
}

#[test]
fn an_evicted_workload_is_admitted_again_in_one_write() {
    let conditions = [condition(EVICTED, "True", "Preempted", 1)];
    let (waiting, job) =
        (admitted(&[], json!({"status": {"admission": null, "conditions": conditions}})), suspended_job());
    let action = action_on(SchedulerDecision::Admit(Default::default()), &waiting, owned_by(&job, true), 2);
    assert!(
        matches!(action, WorkloadAction::ApplyStatus { status, .. } if status.is_true("Admitted") && !status.is_true(EVICTED))
    );
}

#[test]
fn an_outdated_count_of_reclaimable_pods_is_corrected_before_an_admission() {
    let status = json!({"admission": null, "conditions": [], "reclaimablePods": [{"name": "main", "count": 1}]});
    let (waiting, job) = (admitted(&[], json!({"status": status})), suspended_job());
    let decision = SchedulerDecision::Admit(Default::default());
    assert_eq!(
        action_on(decision, &waiting, owned_by(&job, true), 1),
        WorkloadAction::ApplyReclaimablePods(Vec::new())
    );
}
