use berth_api::resources::Admission;
use serde_json::from_value;

use berth_api::json::{annotation, at};

use super::*;
use crate::pod::InjectError;

fn admission(count: u32) -> Admission {
    let assignment = json!({"name": "main", "count": count, "flavors": {"cpu": "east", "memory": "east"}});
    from_value(json!({"clusterQueue": "lab", "podSetAssignments": [assignment]})).unwrap()
}

fn started(job: &Value, count: u32, checks: Value) -> Result<Value, InjectError> {
    let east = json!({"nodeLabels": {"pool": "east"}, "tolerations": [{"key": "pool", "operator": "Exists"}]});
    let (checks, flavors): (Vec<_>, _) = (from_value(checks).unwrap(), from_value(json!({"east": east})).unwrap());
    let (spec, admission) = (&spec(job), &admission(count));
    let admitted = AdmittedWorkload {
        workload: "job-train",
        first_slice: None,
        spec,
        admission,
        checks: &checks,
        flavors: &flavors,
    };
    let (StartStep::Resume(operations) | StartStep::Inject(operations)) = digest(job).start(&admitted)?;
    let mut running = patched(job, json!({"status": {"startTime": "2020-01-01T00:00:00Z"}}));
    apply(&mut running, operations);
    Ok(running)
}

/// Applies every step of stopping the job, and returns their names.
fn stop(job: &mut Value, workload: Option<&SpecDigest>) -> Vec<&'static str> {
    let step = || {
        let (name, operations) = match digest(job).stop(workload)? {
            StopStep::Suspend(operations) => ("suspend", operations),
            StopStep::StartTime(operations) => ("clear", operations),
            StopStep::Wait => return None,
            StopStep::Restore(operations) => ("restore", operations),
        };
        apply(job, operations);
        Some(name)
    };
    std::iter::from_fn(step).take(10).collect()
}

#[test]
fn a_started_job_is_sent_to_its_flavors_nodes_and_still_matches() {
    let waiting = job(json!({}));
    let running = started(&waiting, 4, json!([])).unwrap();
    let template = &running["spec"]["template"];
    assert_eq!(running["spec"]["suspend"], false);
    assert_eq!(template["spec"]["nodeSelector"], json!({"pool": "east"}));
    assert_eq!(template["spec"]["tolerations"], json!([{"key": "pool", "operator": "Exists"}]));
    assert_eq!(template["metadata"]["labels"][keys::POD_CLUSTER_QUEUE], "lab");
    assert_eq!(template["metadata"]["annotations"][keys::POD_WORKLOAD], "job-train");
    assert!(digest(&running).matches(&spec(&waiting), Some(&admission(4))));
}

#[test]
fn a_check_may_add_to_the_pods_but_not_contradict_the_flavor() {
    let check = |update: Value| json!([{"name": "budget", "state": "Ready", "podSetUpdates": [update]}]);
    let start = |selector| started(&job(json!({})), 4, check(json!({"name": "main", "nodeSelector": selector})));
    let running = start(json!({"rack": "7"})).unwrap();
    assert_eq!(running["spec"]["template"]["spec"]["nodeSelector"], json!({"pool": "east", "rack": "7"}));
    assert!(start(json!({"pool": "west"})).unwrap_err().to_string().starts_with("AdmissionCheck budget sets pool"));
}

#[test]
fn stopping_puts_back_the_users_own_template() {
    let waiting = job(in_pod(json!({"nodeSelector": {"disk": "ssd"}})));
    let mut job = started(&waiting, 4, json!([])).unwrap();
    assert_eq!(stop(&mut job, Some(&spec(&waiting))), ["suspend", "clear", "restore"]);
    assert_eq!(digest(&job).pod_sets[0].template, digest(&waiting).pod_sets[0].template);
    assert_eq!(annotation(&job, keys::STOPPING), None);
}

#[test]
fn stopping_leaves_no_empty_field_where_the_user_had_none() {
    let waiting = job(json!({}));
    let mut job = started(&waiting, 4, json!([])).unwrap();
    stop(&mut job, Some(&spec(&waiting)));
    for field in ["/metadata/annotations", "/spec/nodeSelector", "/spec/tolerations"] {
        assert_eq!(at(&job["spec"]["template"], field), &Value::Null, "{field}");
    }
}

#[test]
fn without_a_workload_a_job_is_only_suspended() {
    let mut running = started(&job(json!({})), 4, json!([])).unwrap();
    assert_eq!(stop(&mut running, None), ["suspend", "clear"]);
}

#[test]
fn partial_admission_shrinks_a_job_until_it_is_stopped() {
    let waiting = job(json!({"metadata": {"annotations": {MIN_PARALLELISM: "2", COMPLETIONS_FOLLOW: "true"}}}));
    let size = |job: &Value| json!([job["spec"]["parallelism"], job["spec"]["completions"]]);
    let mut job = started(&waiting, 3, json!([])).unwrap();
    assert_eq!(size(&job), json!([3, 3]));
    assert!(digest(&job).matches(&spec(&waiting), Some(&admission(3))));
    stop(&mut job, Some(&spec(&waiting)));
    assert_eq!(size(&job), json!([4, 4]));
}

#[test]
fn a_job_readmitted_for_its_last_pods_keeps_its_parallelism() {
    assert_eq!(started(&job(json!({})), 1, json!([])).unwrap()["spec"]["parallelism"], 4);
}

#[test]
fn a_job_that_is_about_to_end_keeps_its_start_time_or_is_given_one() {
    for condition in ["SuccessCriteriaMet", "FailureTarget"] {
        let ending = json!([{"type": condition, "status": "True", "lastTransitionTime": "2030-01-02T03:04:05Z"}]);
        let mut job = job(json!({"status": {"conditions": ending}}));
        let Some(StopStep::StartTime(operations)) = digest(&job).stop(None) else { panic!("{job} cannot end") };
        apply(&mut job, operations);
        assert_eq!(job["status"]["startTime"], "2030-01-02T03:04:05Z");
        assert_eq!(digest(&job).stop(None), Some(StopStep::Wait));
    }
}
