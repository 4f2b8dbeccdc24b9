use std::time::Duration;

use berth_api::config::{RequeuingTimestamp, Settings};
use berth_api::json::condition;
use berth_model::jobs::JOB_KINDS;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::openshift::settings::{ServedResources, apply, framework_name, missing};
use crate::openshift::status::{AVAILABLE, DEGRADED, OperatorStatus};

fn spec(mut config: Value) -> Value {
    if config["integrations"].is_null() {
        config["integrations"] = json!({"frameworks": ["BatchJob"]});
    }
    json!({"config": config})
}

fn applied(config: Value) -> Settings {
    apply(&Settings::default(), &spec(config), &ServedResources::new()).unwrap().settings
}

#[test]
fn a_minimal_resource_means_the_defaults() {
    let only_jobs = berth_model::config::from_yaml("integrations: {frameworks: [batch/job]}").unwrap().settings;
    assert_eq!(applied(json!({})), only_jobs);
}

#[test]
fn each_framework_switches_its_kind_on() {
    for kind in JOB_KINDS {
        let settings = applied(json!({"integrations": {"frameworks": [framework_name(kind)]}}));
        assert!(kind.is_enabled(&settings), "{}", kind.kind);
    }
}

#[test]
fn the_file_supplies_only_what_the_resource_has_no_field_for() {
    let file = json!({"manageJobsWithoutQueueName": true, "resources": {"excludeResourcePrefixes": ["example.com/"]}});
    let base = berth_model::config::from_value(file).unwrap().settings;
    let settings = apply(&base, &spec(json!({})), &ServedResources::new()).unwrap().settings;
    assert_eq!((settings.manage_jobs_without_queue_name, settings.resources), (false, base.resources));
}

#[test]
fn gang_scheduling_is_on_unless_the_policy_is_none() {
    let rules = |gang: Value| applied(json!({"gangScheduling": gang})).wait_for_pods_ready.unwrap();
    assert_eq!(rules(json!({"policy": ""})).timeout, Duration::from_mins(30));
    assert_eq!(rules(json!({"policy": "None"})).timeout, Duration::from_hours(365 * 24));
    let custom = rules(json!({"policy": "ByWorkload", "byWorkload": {
        "admission": "Sequential",
        "timeoutSeconds": 60,
        "recoveryTimeoutSeconds": 0,
        "requeuingStrategy": {"timeReference": "Creation", "retryLimit": 3},
    }}));
    assert_eq!((custom.block_admission, custom.timeout, custom.recovery_timeout), (true, Duration::from_mins(1), None));
    assert_eq!((custom.requeuing_timestamp, custom.backoff_limit_count), (RequeuingTimestamp::Creation, Some(3)));
}

fn weighted(weight: &str) -> Value {
    let custom = json!({"usageHalfLifeTimeSeconds": 60, "resourceWeights": [{"name": "memory", "weight": weight}]});
    json!({"admissionFairSharing": {"configuration": "Custom", "custom": custom}})
}

#[test]
fn fair_sharing_has_defaults_and_takes_weights_as_text() {
    let plain = applied(json!({"admissionFairSharing": {"configuration": "Default"}})).admission_fair_sharing.unwrap();
    assert_eq!(plain.usage_half_life, Duration::from_mins(30));
    assert_eq!(plain.usage_sampling_interval, Duration::from_mins(5));
    for (text, number) in [(".5", 0.5), ("+1", 1.0), ("9.31e-10", 9.31e-10)] {
        let weights = applied(weighted(text)).admission_fair_sharing.unwrap().resource_weights;
        assert_eq!(Vec::from_iter(weights.into_values()), [number]);
    }
}

#[test]
fn what_cannot_be_applied_is_named() {
    let error_of =
        |config| apply(&Settings::default(), &spec(config), &ServedResources::new()).unwrap_err().to_string();
    assert!(error_of(weighted("1e999")).contains("1e999"));
    assert!(error_of(json!({"integrations": {"frameworks": ["Flink"]}})).contains("Flink"));
}

#[test]
fn an_external_framework_waits_for_its_kind_and_so_does_a_job_set() {
    let external = json!([{"group": "example.com", "version": "v1", "resource": "geese"}]);
    let spec = spec(json!({"integrations": {"frameworks": ["JobSet", "RayJob"], "externalFrameworks": external}}));
    let lacking = missing(&spec, &ServedResources::new());
    assert!(
        matches!(&lacking[..], [set, external] if set.starts_with("JobSet") && external.starts_with("geese")),
        "{lacking:?}"
    );

    let served = ServedResources::from([("example.com/v1".into(), [("geese".into(), "Goose".into())].into())]);
    let settings = apply(&Settings::default(), &spec, &served).unwrap().settings;
    assert!(settings.integrations.is_external("example.com/v1", "Goose"));
    assert_eq!(missing(&spec, &served).len(), 1);
}

#[test]
fn a_condition_keeps_its_time_until_its_status_changes() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let mut operator = OperatorStatus { is_adopted: true, ..OperatorStatus::default() };
    let first = json!({"status": operator.status(&Value::Null, at(0))});
    operator.missing.push("JobSet is missing".into());
    let second = json!({"status": operator.status(&first, at(60))});
    assert_eq!(condition(&second, AVAILABLE), condition(&first, AVAILABLE));
    assert_eq!(condition(&second, DEGRADED)["reason"], "MissingDependencies");
    assert_eq!(condition(&second, DEGRADED)["lastTransitionTime"], "1970-01-01T00:01:00Z");
}
