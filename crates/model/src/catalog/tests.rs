use berth_api::resources::{PriorityClassRef, StopPolicy};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::digest::SpecDigest;
use crate::pending::{DeviceError, PendingReason};

pub(super) fn parsed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn groups(quota: &str) -> Value {
    let flavor = |name| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": quota}]});
    json!([{"coveredResources": ["cpu"], "flavors": [flavor("east"), flavor("west")]}])
}

/// LocalQueue `team/main` leads to ClusterQueue `lab`, whose spec has these changes.
fn catalog(changes: Value) -> Catalog {
    let mut catalog = Catalog::default();
    let mut spec = json!({"namespaceSelector": {}, "resourceGroups": groups("1.5")});
    json_patch::merge(&mut spec, &changes);
    let queue = parsed(json!({"metadata": {"name": "lab"}, "spec": spec}));
    catalog.cluster_queues.insert("lab".into(), Stored::cluster_queue(&queue, catalog.settings.rules()));
    catalog.flavors = parsed(json!({"east": {}, "west": {}}));
    catalog.namespaces = parsed(json!({"team": {"tier": "gold"}}));
    set_in(
        &mut catalog.local_queues,
        ("team", "main"),
        Some(parsed::<LocalQueueSpec>(json!({"clusterQueue": "lab"})).into()),
    );
    catalog.resolve();
    catalog
}

fn with_checks(rules: Value) -> Catalog {
    catalog(json!({"admissionChecksStrategy": {"admissionChecks": rules}}))
}

fn inactive_reason(catalog: &mut Catalog) -> Option<&'static str> {
    catalog.resolve();
    catalog.why_inactive("lab").map(InactiveReason::code)
}

#[test]
fn a_workload_is_routed_through_its_local_queue() {
    let catalog = catalog(json!({}));
    assert_eq!(catalog.route("team", "main"), Ok("lab".into()));
    assert_eq!(catalog.route("team", ""), Err(PendingReason::NoQueueNamed));
    assert!(matches!(catalog.route("other", "main"), Err(PendingReason::NoLocalQueue { .. })));
}

#[test]
fn the_first_broken_link_is_the_reason_to_wait() {
    let mut catalog = catalog(json!({"stopPolicy": "Hold"}));
    assert!(matches!(
        catalog.route("team", "main"),
        Err(PendingReason::ClusterQueueInactive { why: InactiveReason::Stopped, .. })
    ));
    catalog.cluster_queues.clear();
    assert!(matches!(catalog.route("team", "main"), Err(PendingReason::NoClusterQueue { .. })));
    catalog.local_queues.get_mut("team").unwrap().get_mut("main").unwrap().spec.stop_policy = StopPolicy::Hold;
    assert_eq!(catalog.route("team", "main"), Err(PendingReason::LocalQueueStopped("main".into())));
}

#[test]
fn a_queue_serves_the_namespaces_it_selects_and_none_without_a_selector() {
    let serves = |selector: Value| catalog(json!({"namespaceSelector": selector})).route("team", "main").is_ok();
    assert!(serves(json!({"matchLabels": {"tier": "gold"}})));
    assert!(!serves(json!({"matchLabels": {"tier": "tin"}})));
    assert!(!serves(Value::Null));
}

#[test]
fn a_queue_needs_its_flavors_and_active_checks() {
    let mut catalog = with_checks(json!([{"name": "budget"}]));
    assert_eq!(inactive_reason(&mut catalog), Some("AdmissionCheckNotFound"));
    catalog.checks.insert("budget".into(), false);
    assert_eq!(inactive_reason(&mut catalog), Some("AdmissionCheckInactive"));
    catalog.checks.insert("budget".into(), true);
    assert_eq!(inactive_reason(&mut catalog), None);
    catalog.flavors.remove("west");
    assert_eq!(inactive_reason(&mut catalog), Some("FlavorNotFound"));
}

#[test]
fn a_cycle_of_cohorts_is_spelt_out() {
    let mut catalog = catalog(json!({"cohortName": "a"}));
    for (name, parent) in [("a", "b"), ("b", "a")] {
        catalog.cohorts.insert(name.into(), parsed::<CohortSpec>(json!({"parentName": parent})).into());
    }
    catalog.resolve();
    assert!(catalog.why_inactive("lab").unwrap().to_string().contains("a → b → a"));
}

#[test]
fn a_stored_queue_with_invalid_quota_offers_none() {
    assert_eq!(catalog(json!({})).cluster().queues["lab"].groups[0].flavors[0].quotas[0].nominal, 1500);
    let mut invalid = catalog(json!({"resourceGroups": groups("-1")}));
    assert_eq!(inactive_reason(&mut invalid), Some("Invalid"));
    assert!(invalid.cluster().queues["lab"].groups.is_empty());
}

#[test]
fn a_check_on_some_flavors_is_required_only_once_one_is_assigned() {
    let catalog = with_checks(json!([{"name": "always"}, {"name": "eastern", "onFlavors": ["east"]}]));
    let required = |flavor: Option<&str>| {
        let admission = flavor.map(|flavor| parsed(json!({"podSetAssignments": [{"flavors": {"cpu": flavor}}]})));
        json!(catalog.required_checks("lab", admission.as_ref()))
    };
    assert_eq!(required(None), json!(["always"]));
    assert_eq!(required(Some("west")), json!(["always"]));
    assert_eq!(required(Some("east")), json!(["always", "eastern"]));
}

pub(super) fn four_pods(pod: Value) -> SpecDigest {
    SpecDigest::read(&parsed(
        json!({"podSets": [{"name": "main", "count": 4, "minCount": 3, "template": {"spec": pod}}]}),
    ))
}

#[test]
fn pods_are_charged_their_own_namespaces_defaults_and_their_runtime_class() {
    let (mut catalog, problems) = (catalog(json!({})), &mut Problems::default());
    let range = parsed(json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}}));
    catalog.set_limit_range(("team", "house"), Some(&range), problems);
    let class = parsed(json!({"handler": "kata", "overhead": {"podFixed": {"cpu": "250m"}}}));
    catalog.set_runtime_class("kata", Some(&class), problems);
    let spec = four_pods(json!({"runtimeClassName": "kata", "containers": [{"name": "main"}]}));
    let cpu = |namespace| catalog.pod_sets(namespace, &spec, &[]).unwrap()[0].requests[0].1;
    assert_eq!((cpu("team"), cpu("other")), (2250, 250));
}

#[test]
fn finished_pods_lower_the_count_and_the_minimum() {
    let done = [parsed(json!({"name": "main", "count": 2}))];
    let pods = &catalog(json!({})).pod_sets("team", &four_pods(json!({})), &done).unwrap()[0];
    assert_eq!((pods.count, pods.min_count), (2, 2));
}

#[test]
fn device_claims_are_not_admitted_for_free() {
    let spec = four_pods(json!({"resourceClaims": [{"name": "gpu"}]}));
    assert!(matches!(
        catalog(json!({})).pod_sets("team", &spec, &[]),
        Err(PendingReason::Devices { why: DeviceError::NoMappings, .. })
    ));
}

fn with_classes() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.workload_priorities.insert("urgent".into(), 1000);
    for (name, value, is_default) in [("batch", 1, false), ("common", 20, true), ("usual", 10, true)] {
        catalog.set_priority_class(name, Some(&parsed(json!({"value": value, "globalDefault": is_default}))));
    }
    catalog
}

#[test]
fn a_workload_class_beats_the_pods_class_which_beats_the_lowest_default() {
    let catalog = with_classes();
    let urgent = Priority { class: Some(PriorityClassRef::workload_priority_class("urgent")), value: 1000 };
    assert_eq!(catalog.priority(Some("urgent"), Some("batch")), Ok(urgent));
    assert_eq!(catalog.priority(None, Some("batch")).unwrap().value, 1);
    assert_eq!(catalog.priority(None, None).unwrap().value, 10);
    assert_eq!(Catalog::default().priority(None, None), Ok(Priority::default()));
}

#[test]
fn a_missing_class_is_an_error() {
    let missing = with_classes().priority(Some("urgnet"), Some("batch")).unwrap_err();
    assert!(missing.to_string().contains("WorkloadPriorityClass urgnet"));
}
