use super::*;

fn progress(spec: Value, status: Value) -> Progress {
    digest(&job(json!({"spec": spec, "status": status}))).progress
}

#[test]
fn pods_that_succeeded_count_as_ready() {
    assert!(!progress(json!({}), json!({"ready": 2, "succeeded": 1})).is_ready);
    let uncounted = json!({"succeeded": ["a"]});
    assert!(progress(json!({}), json!({"ready": 2, "succeeded": 1, "uncountedTerminatedPods": uncounted})).is_ready);
}

#[test]
fn an_index_that_has_failed_for_good_is_not_waited_for() {
    let indexed = |completions: u32| json!({"completionMode": "Indexed", "completions": completions});
    assert!(progress(indexed(4), json!({"ready": 2, "failedIndexes": "0,3"})).is_ready);
    assert!(!progress(indexed(4), json!({"ready": 1, "failedIndexes": "0,3"})).is_ready);
    assert!(!progress(indexed(9), json!({"ready": 2, "failedIndexes": "0,3"})).is_ready);
}

#[test]
fn a_work_queue_that_is_draining_waits_only_for_the_pods_that_it_has() {
    let is_ready = |status| progress(json!({"completions": null}), status).is_ready;
    assert!(is_ready(json!({"ready": 2, "active": 2, "succeeded": 1, "failed": 1})));
    assert!(!is_ready(json!({"ready": 1, "active": 2, "succeeded": 1, "failed": 1})));
    assert!(!is_ready(json!({"ready": 3, "active": 3, "failed": 1})));
}

#[test]
fn a_job_whose_end_is_decided_waits_for_no_pod() {
    let is_ready = |type_| progress(json!({}), json!({"conditions": [{"type": type_, "status": "True"}]})).is_ready;
    assert_eq!(["FailureTarget", "SuccessCriteriaMet", "Suspended"].map(is_ready), [true, true, false]);
}

#[test]
fn only_a_final_condition_ends_a_job() {
    let outcome = |kind| progress(json!({}), json!({"conditions": [{"type": kind, "status": "True"}]})).outcome;
    let succeeded = ["Complete", "Failed", "FailureTarget"].map(|kind| outcome(kind).map(|end| end.succeeded));
    assert_eq!(succeeded, [Some(true), Some(false), None]);
}

#[test]
fn quota_is_reclaimed_once_fewer_completions_are_left_than_pods() {
    assert_eq!(progress(json!({"completions": 10}), json!({"succeeded": 6})).reclaimable, [0]);
    assert_eq!(progress(json!({"completions": 10}), json!({"succeeded": 9})).reclaimable, [3]);
}

#[test]
fn parallelism_beyond_the_completions_is_not_reclaimed() {
    assert_eq!(progress(json!({"parallelism": 10}), json!({"succeeded": 1})).reclaimable, [1]);
}

#[test]
fn failed_indexes_are_reclaimed_and_those_cut_off_are_not() {
    let status = json!({"completedIndexes": "0,3-7", "failedIndexes": "1"});
    assert_eq!(progress(json!({"completionMode": "Indexed"}), status).reclaimable, [3]);
}

#[test]
fn a_job_admitted_in_part_reclaims_from_its_full_size() {
    let full = job(annotated(MIN_PARALLELISM, "2"));
    let shrunk = patched(&full, json!({"spec": {"parallelism": 2}, "status": {"succeeded": 3}}));
    assert_eq!(json!(digest(&shrunk).reclaimable_pods(&spec(&full))), json!([{"name": "main", "count": 3}]));
}
