use berth_api::config::Settings;
use berth_api::json::{annotation, label};
use berth_api::keys;
use serde_json::json;

use super::*;
use crate::jobs::{JOB_KINDS, JobKind, POD};

#[test]
fn every_kind_with_a_suspend_field_but_spark_is_claimed_and_given_back_to_the_workers_operator() {
    let settings = Settings::default().multikueue.unwrap();
    for kind in JOB_KINDS.iter().filter(|kind| kind.is_suspendable() && kind.kind != "SparkApplication") {
        let (field, own) = kind.managed_by.unwrap();
        for (named, expected) in [(own, "kueue.x-k8s.io/multikueue"), ("example.com/other", "example.com/other")] {
            let mut job = json!({"metadata": {"name": "a", "annotations": {keys::AFTER: "job/b"}}, "spec": {}});
            berth_api::json::put(&mut job, field, named);
            claim_job(kind, &mut job);
            assert_eq!(job.pointer(field).unwrap(), expected);
            let copy = job_for_worker(Some(kind), &job, "its-workload", &settings);
            assert!(copy.pointer(field).is_none() && kind.is_suspended(&copy), "{copy}");
            assert_eq!(label(&copy, keys::ORIGIN), Some("multikueue"));
            assert_eq!(
                [keys::PREBUILT_WORKLOAD, keys::AFTER].map(|key| annotation(&copy, key)),
                [Some("its-workload"), None]
            );
        }
    }
}

#[test]
fn a_second_run_of_a_job_takes_nothing_back_that_the_api_server_protects() {
    let job = json!({"status": {"startTime": "first", "succeeded": 2, "failed": 1}});
    let remote = json!({"status": {"startTime": "second", "succeeded": 3, "active": 1, "conditions": [{"type": "FailureTarget", "status": "True"}]}});
    let status = copied_status(JobKind::named("job"), [&job, &remote]);
    assert_eq!(status, Some(json!({"startTime": "first", "succeeded": 3, "failed": 1, "active": 1})));
}

#[test]
fn a_pod_is_never_shown_as_unschedulable_or_as_failed_by_an_eviction() {
    let scheduled = |reason| json!({"type": "PodScheduled", "status": "False", "reason": reason});
    let [pod, remote] =
        ["SchedulingGated", "Unschedulable"].map(|reason| json!({"status": {"conditions": [scheduled(reason)]}}));
    assert_eq!(copied_status(Some(POD), [&pod, &remote]).as_ref(), Some(&pod["status"]));
    let stopped =
        json!({"status": {"phase": "Failed", "conditions": [{"type": "TerminationTarget", "status": "True"}]}});
    assert_eq!(copied_status(Some(POD), [&pod, &stopped]), None);
}

#[test]
fn clusters_are_named_in_any_case_and_with_any_separator() {
    let choice =
        ClusterChoice::read(|key| Some(if key == keys::CLUSTERS { " East; west,\r\nnorth" } else { "north" })).unwrap();
    assert_eq!(["east", "west", "north", "south"].map(|name| choice.allows(name)), [true, true, false, false]);
    assert_eq!(ClusterChoice::read(|_| Some(" ")), None);
}
