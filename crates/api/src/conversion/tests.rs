use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn up(kind: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (OLD_API_VERSION.into(), kind.into());
    convert(body, API_VERSION).unwrap()
}

fn down(kind: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (API_VERSION.into(), kind.into());
    convert(body, OLD_API_VERSION).unwrap()
}

fn placed(assignment: Value) -> Value {
    json!({"status": {"admission": {"podSetAssignments": [{"name": "main", "topologyAssignment": assignment}]}}})
}

fn placement(workload: &Value) -> &Value {
    &workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"]
}

#[test]
fn an_old_cluster_queue_gets_the_new_names() {
    let old = json!({"spec": {
        "cohort": "lab",
        "admissionChecks": ["budget"],
        "flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"},
    }});
    let new = json!({
        "cohortName": "lab",
        "admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]},
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "MayStopSearch"},
    });
    assert_eq!(up("ClusterQueue", old)["spec"], new);
}

#[test]
fn a_priority_class_needs_its_source() {
    let class = |source| up("Workload", json!({"spec": {"priorityClassName": "high", "priorityClassSource": source}}));
    let reference = json!({"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"});
    assert_eq!(class(POD_PRIORITY_SOURCE)["spec"], json!({"priorityClassRef": reference}));
    assert_eq!(class("")["spec"], json!({}));
}

#[test]
fn a_cluster_source_is_lifted_into_the_spec_and_back() {
    let spec = json!({"clusterSource": {"clusterProfileRef": {"name": "west"}}});
    let old = down("MultiKueueCluster", json!({"spec": spec}));
    assert_eq!(old["spec"], json!({"clusterProfileRef": {"name": "west"}}));
    assert_eq!(up("MultiKueueCluster", old)["spec"], spec);
}

#[test]
fn what_domains_share_is_written_once() {
    let domains = json!([{"values": ["r1", "gpu-1.lab"], "count": 2}, {"values": ["r1", "gpu-22.lab"], "count": 2}]);
    let slice = json!({
        "domainCount": 2,
        "valuesPerLevel": [
            {"universal": "r1"},
            {"individual": {"prefix": "gpu-", "suffix": ".lab", "roots": ["1", "22"]}},
        ],
        "podCounts": {"universal": 2},
    });
    assert_eq!(placement(&up("Workload", placed(json!({"domains": domains})))), &json!({"slices": [slice]}));
}

#[test]
fn billions_of_identical_domains_are_left_packed() {
    let slice = json!({"domainCount": i32::MAX, "valuesPerLevel": [{"universal": "a"}], "podCounts": {"universal": 1}});
    let packed = json!({"slices": [slice]});
    assert_eq!(placement(&down("Workload", placed(packed.clone()))), &packed);
}

#[test]
fn a_version_that_is_not_served_is_named() {
    let object = json!({"apiVersion": "kueue.x-k8s.io/v1alpha1", "kind": "Cohort"});
    assert_eq!(convert(object, API_VERSION), Err(UnknownVersion("kueue.x-k8s.io/v1alpha1".into())));
}

/// Arbitrary JSON under the keys that conversion reads.
fn arbitrary_json() -> impl Strategy<Value = Value> {
    let keys = "cohort admissionChecks flavorFungibility whenCanBorrow clusterSource kubeConfig priorityClassRef \
                priorityClassSource name domains values count slices domainCount valuesPerLevel individual podCounts";
    let leaf = prop_oneof![Just(Value::Null), any::<i32>().prop_map(Value::from), "[aé]{0,2}".prop_map(Value::from)];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let fields = btree_map(select(keys.split(' ').map(String::from).collect::<Vec<_>>()), inner.clone(), 0..4);
        prop_oneof![vec(inner, 0..3).prop_map(Value::from), fields.prop_map(Value::from_iter)]
    })
}

proptest! {
    #[test]
    fn domains_survive_packing(domains in vec((vec("[aéè]{0,4}", 2..4), 1..3), 0..6)) {
        let domains: Vec<_> = domains.iter().map(|(values, count)| json!({"values": values, "count": count})).collect();
        let listed = json!({"levels": ["rack", "host"], "domains": domains});
        let back = down("Workload", up("Workload", placed(listed.clone())));
        prop_assert_eq!(placement(&back), &listed);
    }

    #[test]
    fn a_stored_workload_survives_a_round_trip(
        group in select(vec![GROUP, "scheduling.k8s.io"]),
        kind in select(vec!["WorkloadPriorityClass", "PriorityClass"]),
        seconds: i32,
        template in arbitrary_json(),
    ) {
        let stored = json!({
            "apiVersion": API_VERSION,
            "kind": "Workload",
            "spec": {
                "priorityClassRef": {"group": group, "kind": kind, "name": "high"},
                "preemptionGates": [{"name": "gate"}],
                "podSets": [{"template": template}],
            },
            "status": {"accumulatedPastExecutionTimeSeconds": seconds},
        });
        prop_assert_eq!(up("Workload", down("Workload", stored.clone())), stored);
    }

    #[test]
    fn malformed_objects_are_still_converted(
        kind in select(CONVERTED_KINDS.to_vec()), spec in arbitrary_json(), assignment in arbitrary_json(),
    ) {
        let mut object = placed(assignment);
        object["spec"] = spec;
        prop_assert_eq!(&up(kind, object.clone())["apiVersion"], API_VERSION);
        prop_assert_eq!(&down(kind, object)["apiVersion"], OLD_API_VERSION);
    }
}
