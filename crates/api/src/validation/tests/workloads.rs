use super::*;

const CONTAINER: &str = "spec.podSets[0].template.spec.containers[0]";

fn pod_sets(count: i32, container: Value) -> Value {
    let container = patched(&json!({"name": "c", "resources": {"requests": {"cpu": "1"}}}), container);
    json!({"podSets": [{"name": "main", "count": count, "template": {"spec": {"containers": [container]}}}]})
}

fn pending(container: Value) -> Value {
    object("Workload", pod_sets(4, container))
}

fn admission(assignment: Value) -> Value {
    let assignment = patched(&json!({"name": "main", "count": 4, "resourceUsage": {"cpu": "4"}}), assignment);
    json!({"status": {"admission": {"clusterQueue": "lab", "podSetAssignments": [assignment]}}})
}

fn reserved() -> Value {
    let condition = json!({
        "type": "QuotaReserved", "status": "True", "reason": "Fits", "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    });
    patched(&patched(&pending(json!({})), admission(json!({}))), json!({"status": {"conditions": [condition]}}))
}

fn reclaim(count: i32) -> Value {
    json!({"status": {"reclaimablePods": [{"name": "main", "count": count}]}})
}

fn in_process(workload: Value) -> Vec<String> {
    paths(&validate_workload(&serde_json::from_value(workload).unwrap(), None, ValidationRules::default()))
}

#[test]
fn a_pod_template_is_checked_against_its_schema() {
    let container = json!({"name": null, "args": "run", "resources": {"requests": {"cpu": "1e9.5", "memory": -1}}});
    let expected = ["args", "resources.requests[cpu]", "name", "resources.requests[memory]"];
    assert_eq!(create(&pending(container)), expected.map(|field| format!("{CONTAINER}.{field}")));
}

#[test]
fn a_typo_in_a_pod_template_is_refused_but_a_newer_field_is_not() {
    assert_eq!(create(&pending(json!({"Image": "a", "somethingNewer": {}}))), [format!("{CONTAINER}.Image")]);
}

#[test]
fn a_template_taken_from_a_job_may_hold_what_a_job_may() {
    assert_eq!(in_process(pending(json!({"images": [], "resources": {"requests": {"cpu": 0.5}}}))), NOTHING);
}

#[test]
fn a_reference_without_a_name_is_allowed_as_it_is_in_a_pod() {
    assert_eq!(create(&pending(json!({"envFrom": [{"secretRef": {}}]}))), NOTHING);
}

#[test]
fn bounds_hold_for_a_workload_made_in_process() {
    let sets: Vec<_> = (0..19).map(|index| json!({"name": format!("set-{index}")})).collect();
    assert_eq!(in_process(object("Workload", json!({"podSets": sets}))), ["spec.podSets"]);
    assert_eq!(in_process(object("Workload", pod_sets(-1, json!({})))), ["spec.podSets[0].count"]);
}

#[test]
fn min_count_is_dropped_without_partial_admission() {
    let mut workload = object("Workload", json!({"podSets": [{"count": 2, "minCount": 1}]}));
    apply_defaults(
        "Workload",
        &mut workload,
        ValidationRules { partial_admission: false, ..ValidationRules::default() },
    );
    assert_eq!(workload["spec"]["podSets"], json!([{"count": 2}]));
}

#[test]
fn pod_sets_can_only_shrink_while_quota_is_reserved() {
    assert_eq!(update(&reserved(), json!({"spec": pod_sets(3, json!({}))})), NOTHING);
    let grown = json!({"spec": pod_sets(5, json!({"image": "other"}))});
    assert_eq!(update(&reserved(), grown.clone()), ["spec.podSets[0].count", "spec.podSets[0].template"]);
    assert_eq!(update(&pending(json!({})), grown), NOTHING);
}

#[test]
fn a_round_trip_through_a_typed_client_is_no_change() {
    let respelt = json!({"env": [], "tty": false, "securityContext": {}, "resources": {"requests": {"cpu": "1000m"}}});
    assert_eq!(update(&reserved(), json!({"spec": pod_sets(4, respelt)})), NOTHING);
    assert_eq!(update(&reserved(), admission(json!({"resourceUsage": {"cpu": 4000e-3}}))), NOTHING);
}

#[test]
fn only_a_workload_priority_class_can_be_swapped_while_quota_is_reserved() {
    let with = |group, kind| {
        let class = json!({"group": group, "kind": kind, "name": "low"});
        patched(&reserved(), json!({"spec": {"priority": 1, "priorityClassRef": class}}))
    };
    let swap = || json!({"spec": {"priorityClassRef": {"name": "high"}}});
    assert_eq!(update(&with("kueue.x-k8s.io", "WorkloadPriorityClass"), swap()), NOTHING);
    assert_eq!(update(&with("scheduling.k8s.io", "PriorityClass"), swap()), ["spec.priorityClassRef"]);
}

#[test]
fn an_admission_can_be_placed_or_cleared_but_not_changed() {
    let slice = json!({"domainCount": 1, "valuesPerLevel": [{"universal": "a"}], "podCounts": {"universal": 4}});
    let placed = admission(json!({"topologyAssignment": {"levels": ["rack"], "slices": [slice]}}));
    assert_eq!(update(&reserved(), placed), NOTHING);
    assert_eq!(update(&reserved(), json!({"status": null})), NOTHING);
    assert_eq!(update(&reserved(), json!({"status": {"admission": null}})), ["status.admission"]);
    assert_eq!(update(&reserved(), admission(json!({"flavors": {"cpu": "spot"}}))), ["status.admission"]);
}

#[test]
fn usage_must_divide_among_the_pods() {
    let uneven = patched(&reserved(), admission(json!({"resourceUsage": {"cpu": "1", "example.com/gpu": "1"}})));
    assert_eq!(create(&uneven), ["status.admission.podSetAssignments[0].resourceUsage[example.com/gpu]"]);
}

#[test]
fn reclaimable_pods_only_grow_and_only_up_to_the_count() {
    let two = patched(&reserved(), reclaim(2));
    assert_eq!(update(&two, reclaim(4)), NOTHING);
    assert_eq!(update(&two, reclaim(5)), ["status.reclaimablePods[0].count"]);
    assert_eq!(update(&two, reclaim(1)), ["status.reclaimablePods[0].count"]);
}

#[test]
fn an_elastic_job_may_shrink_below_what_it_has_reclaimed() {
    let elastic = json!({"metadata": {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}}});
    let (inelastic, shrink) = (patched(&reserved(), reclaim(3)), json!({"spec": pod_sets(2, json!({}))}));
    assert_eq!(update(&inelastic, shrink.clone()), ["status.reclaimablePods[0].count"]);
    let elastic = patched(&inelastic, elastic);
    assert_eq!(update(&elastic, shrink.clone()), NOTHING);
    assert_eq!(update(&patched(&elastic, shrink), reclaim(1)), NOTHING);
}

#[test]
fn gates_can_be_removed_but_not_added() {
    let gates = |list| json!({"metadata": {"annotations": {"kueue.x-k8s.io/admission-gated-by": list}}});
    let gated = patched(&pending(json!({})), gates("a.example/one, a.example/two"));
    assert_eq!(create(&gated), NOTHING);
    assert_eq!(update(&gated, gates("a.example/two")), NOTHING);
    assert_eq!(update(&gated, gates("a.example/three")), ["metadata.annotations[kueue.x-k8s.io/admission-gated-by]"]);
}

#[test]
fn the_cluster_must_have_been_nominated() {
    let nominated = patched(&reserved(), json!({"status": {"nominatedClusterNames": ["west"]}}));
    let choose = |name| json!({"status": {"nominatedClusterNames": null, "clusterName": name}});
    assert_eq!(update(&nominated, choose("west")), NOTHING);
    assert_eq!(update(&nominated, choose("east")), ["status.clusterName"]);
}
