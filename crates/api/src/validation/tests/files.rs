use super::*;
use crate::resources::{ProvisioningRequestConfig, QueueingStrategy, RESOURCES, WorkloadPriorityClass};

fn problems_of<T: Resource>(object: Value) -> Problems {
    read::<T>(object, ValidationRules::default()).unwrap_err()
}

#[test]
fn every_kind_has_a_schema_in_both_versions() {
    for resource in &RESOURCES {
        for version in [OLD_VERSION, VERSION] {
            let problems = Schema::of(resource.kind, version).check(&json!({"spek": {}}), Origin::File);
            assert_eq!(paths(&problems)[0], "spek", "{} {version}", resource.kind);
        }
    }
}

#[test]
fn empty_keys_count_as_absent_and_get_their_defaults() {
    let spec = json!({"resourceGroups": null, "preemption": null, "fairSharing": {"weight": null}});
    let queue: ClusterQueue = read(object("ClusterQueue", spec), ValidationRules::default()).unwrap();
    assert_eq!(queue.spec.queueing_strategy, QueueingStrategy::BestEffortFIFO);
    assert_eq!(queue.spec.fair_sharing.unwrap().weight.as_str(), "1");
    assert_eq!(queue.metadata.finalizers.unwrap(), [RESOURCE_IN_USE_FINALIZER]);
}

#[test]
fn the_defaults_of_the_types_are_those_of_the_schemas() {
    fn check<T: Resource>(mut object: Value) {
        let decoded = T::deserialize(&object).unwrap();
        Schema::of(T::KIND, VERSION).fill_defaults(&mut object);
        assert_eq!(T::deserialize(&object).unwrap(), decoded);
    }
    check::<ClusterQueue>(json!({"spec": {"fairSharing": {}}}));
    check::<LocalQueue>(json!({"spec": {}}));
    check::<ProvisioningRequestConfig>(json!({"spec": {}}));
    check::<Workload>(json!({"spec": {"podSets": [{}]}, "status": {"admission": {"podSetAssignments": [{}]}}}));
}

#[test]
fn problems_of_every_sort_are_reported_together() {
    let spec = json!({
        "cohortNmae": "lab",
        "queueingStrategy": "FIFO",
        "resourceGroups": cpu_quota(json!({"nominalQuota": "4 cores"})),
        "fairSharing": {"weight": -1},
    });
    let lines: Vec<_> =
        problems_of::<ClusterQueue>(object("ClusterQueue", spec)).iter().map(ToString::to_string).collect();
    insta::assert_snapshot!(lines.join("\n"), @r#"
    spec.cohortNmae: is not a field; did you mean cohortName?
    spec.queueingStrategy: "FIFO" is not one of StrictFIFO, BestEffortFIFO
    spec.resourceGroups[0].flavors[0].resources[0].nominalQuota: "4 cores" is not a quantity; write a number with an optional suffix, such as 4, 500m or 16Gi
    spec.fairSharing.weight: "-1" must not be negative
    "#);
}

#[test]
fn an_old_object_is_read_by_the_old_names() {
    let old = |spec| patched(&object("ClusterQueue", spec), json!({"apiVersion": OLD_API_VERSION}));
    let queue: ClusterQueue = read(old(json!({"cohort": "lab"})), ValidationRules::default()).unwrap();
    assert_eq!(queue.spec.cohort_name.as_deref(), Some("lab"));
    assert_eq!(paths(&problems_of::<ClusterQueue>(old(json!({"cohortName": "lab"})))), ["spec.cohortName"]);
}

#[test]
fn required_fields_and_bounds_hold_without_an_api_server() {
    let class = json!({"apiVersion": API_VERSION, "kind": "WorkloadPriorityClass", "description": "d".repeat(2049)});
    assert_eq!(paths(&problems_of::<WorkloadPriorityClass>(class)), ["description", "value", "metadata.name"]);
}

#[test]
fn a_count_past_32_bits_does_not_wrap_round() {
    let workload = object("Workload", json!({"podSets": [{"template": {}, "count": 1_u64 << 32}]}));
    assert_eq!(paths(&problems_of::<Workload>(workload)), ["spec.podSets[0].count"]);
}

#[test]
fn a_misplaced_key_in_a_pod_template_is_refused() {
    let template = json!({"spec": {"containers": [{"name": "c", "requests": {"cpu": 1}}]}});
    let problems = problems_of::<Workload>(object("Workload", json!({"podSets": [{"template": template}]})));
    assert_eq!(paths(&problems), ["spec.podSets[0].template.spec.containers[0].requests"]);
}

#[test]
fn a_value_of_another_kind_is_refused() {
    assert!(problems_of::<Cohort>(json!([1])).to_string().starts_with("[1] must be a set of keys and values"));
    assert_eq!(paths(&problems_of::<Cohort>(object("Topology", json!({})))), ["kind"]);
}

#[test]
fn control_characters_in_a_key_are_escaped() {
    let message = problems_of::<Cohort>(object("Cohort", json!({"\u{1b}[2J\n": 1}))).to_string();
    assert!(!message.contains(char::is_control), "{message}");
}
