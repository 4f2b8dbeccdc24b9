use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use serde_json::{Value, json};

use crate::openshift::defaults::{NodeTotals, labels};
use crate::openshift::{KueueComponent, LEGACY_LABEL};

fn component(kueue: &Value) -> KueueComponent {
    KueueComponent::of(&json!({"spec": {"components": {"kueue": kueue}}}))
}

#[test]
fn queues_are_created_unless_that_is_declined() {
    let creates = |kueue| component(&kueue).creates_queues();
    assert!(creates(json!({"managementState": "Unmanaged"})));
    assert!(!creates(json!({"managementState": "Unmanaged", "autoCreateQueues": false})));
    assert!(!creates(json!({"managementState": "Managed"})) && !creates(Value::Null));
}

#[test]
fn either_label_adds_the_other_unless_the_namespace_opted_out() {
    let given = |existing: Value, state: &str| {
        labels(&json!({"metadata": {"labels": existing}}), Some(&component(&json!({"managementState": state}))))
    };
    assert_eq!(given(json!({LEGACY_LABEL: "true"}), "Unmanaged"), Some(json!({OPENSHIFT_MANAGED_LABEL: "true"})));
    assert_eq!(given(json!({OPENSHIFT_MANAGED_LABEL: "true"}), "Unmanaged"), Some(json!({LEGACY_LABEL: "true"})));
    assert_eq!(given(json!({LEGACY_LABEL: "true", OPENSHIFT_MANAGED_LABEL: "false"}), "Unmanaged"), None);
    assert_eq!(given(json!({LEGACY_LABEL: "true"}), "Removed"), None);
}

#[test]
fn the_quota_is_what_the_nodes_have() {
    let mut hardware = NodeTotals::default();
    for allocatable in
        [json!({"cpu": "3500m", "memory": "1Gi"}), json!({"cpu": "4", "memory": "?", "amd.com/gpu": "2"})]
    {
        hardware.add(&json!({"status": {"allocatable": allocatable}}));
    }
    let queue = hardware.cluster_queue("all");
    let flavors =
        Vec::from_iter(queue["spec"]["resourceGroups"].as_array().unwrap().iter().map(|group| &group["flavors"][0]));
    let quota = |name, amount| json!({"name": name, "nominalQuota": amount});
    let expected = [
        json!({"name": "default-flavor", "resources": [quota("cpu", "7500m"), quota("memory", "1Gi")]}),
        json!({"name": "amd-gpu-flavor", "resources": [quota("amd.com/gpu", "2")]}),
    ];
    assert_eq!(flavors, expected.each_ref());
}
