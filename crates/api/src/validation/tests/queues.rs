use super::*;

const QUOTA: &str = "spec.resourceGroups[0].flavors[0].resources[0]";

#[test]
fn limits_need_a_cohort() {
    let groups = cpu_quota(json!({"borrowingLimit": 1}));
    assert_eq!(create(&object("ClusterQueue", json!({"resourceGroups": groups}))), [format!("{QUOTA}.borrowingLimit")]);
    let member = object("ClusterQueue", json!({"resourceGroups": groups, "cohortName": "lab"}));
    assert_eq!(create(&member), NOTHING);
    assert_eq!(update(&member, json!({"spec": {"cohortName": null}})), [format!("{QUOTA}.borrowingLimit")]);
}

#[test]
fn only_a_cohort_may_lend_more_than_it_owns() {
    let groups = cpu_quota(json!({"lendingLimit": "8001m"}));
    assert_eq!(create(&object("Cohort", json!({"resourceGroups": groups, "parentName": "all"}))), NOTHING);
    let queue = object("ClusterQueue", json!({"resourceGroups": groups, "cohortName": "all"}));
    assert_eq!(create(&queue), [format!("{QUOTA}.lendingLimit")]);
}

#[test]
fn a_resource_or_a_flavor_is_in_one_group_only() {
    let group = &cpu_quota(json!({}))[0];
    let expected = ["spec.resourceGroups[1].coveredResources[0]", "spec.resourceGroups[1].flavors[0].name"];
    assert_eq!(create(&object("Cohort", json!({"resourceGroups": [group, group]}))), expected);
}

#[test]
fn quotas_follow_the_covered_resources() {
    let queue = object("ClusterQueue", json!({"resourceGroups": cpu_quota(json!({"name": "memory"}))}));
    assert_eq!(create(&queue), [format!("{QUOTA}.name")]);
}

#[test]
fn policies_that_contradict_each_other_are_refused() {
    let spec = json!({
        "preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}},
        "flavorFungibility": {"preference": "BorrowingOverPreemption"},
    });
    let expected = ["spec.preemption.borrowWithinCohort.policy", "spec.flavorFungibility.preference"];
    assert_eq!(create(&object("ClusterQueue", spec)), expected);
}

#[test]
fn concurrent_admission_is_checked_only_behind_its_gate() {
    let policy = json!({"migration": {"mode": "TryPreferredFlavors"}});
    let queue = object("ClusterQueue", json!({"concurrentAdmissionPolicy": policy, "queueingStrategy": "StrictFIFO"}));
    assert_eq!(create(&queue), NOTHING);
    let problems = validate(
        "ClusterQueue",
        &queue,
        None,
        ValidationRules { concurrent_admission: true, ..ValidationRules::default() },
    );
    assert_eq!(paths(&problems), ["spec.resourceGroups", "spec.queueingStrategy"]);
}

#[test]
fn a_bad_queue_can_lose_its_finalizer_but_not_get_worse() {
    let spec = json!({"resourceGroups": cpu_quota(json!({"nominalQuota": "-1"})), "stopPolicy": 7});
    let bad = patched(&object("ClusterQueue", spec), json!({"metadata": {"finalizers": [RESOURCE_IN_USE_FINALIZER]}}));
    assert_eq!(create(&bad).len(), 2);
    assert_eq!(update(&bad, json!({"metadata": {"finalizers": null}})), NOTHING);
    let worse = json!({"spec": {"resourceGroups": cpu_quota(json!({"nominalQuota": "-2"}))}});
    assert_eq!(update(&bad, worse), [format!("{QUOTA}.nominalQuota")]);
}

#[test]
fn defaults_keep_unknown_fields_and_can_be_applied_twice() {
    let mut queue = object("ClusterQueue", json!({"future": 1, "fairSharing": {"weight": 0.5}}));
    for _ in 0..2 {
        apply_defaults("ClusterQueue", &mut queue, ValidationRules::default());
    }
    assert_eq!(queue["spec"], json!({"future": 1, "fairSharing": {"weight": "0.5"}}));
    assert_eq!(queue["metadata"]["finalizers"], json!([RESOURCE_IN_USE_FINALIZER]));
}

#[test]
fn a_local_queue_gets_its_cluster_queue_once() {
    let point = |name| json!({"spec": {"clusterQueue": name}});
    let unset = object("LocalQueue", json!({}));
    assert_eq!(update(&unset, point("a")), NOTHING);
    assert_eq!(update(&patched(&unset, point("a")), point("b")), ["spec.clusterQueue"]);
}

#[test]
fn a_topology_fixes_the_labels_of_a_flavor_but_not_its_taints() {
    let flavor = object("ResourceFlavor", json!({"nodeLabels": {"pool": "a"}, "topologyName": "racks"}));
    assert_eq!(update(&flavor, json!({"spec": {"nodeLabels": {"pool": "b"}}})), ["spec.nodeLabels"]);
    assert_eq!(update(&flavor, json!({"spec": {"nodeTaints": [{"key": "gpu", "effect": "NoSchedule"}]}})), NOTHING);
}

#[test]
fn a_toleration_must_be_consistent() {
    let tolerations = json!([{"operator": "Exists"}, {"value": "a"}, {"key": "gpu", "tolerationSeconds": 5}]);
    let expected = ["spec.tolerations[1].key", "spec.tolerations[2].tolerationSeconds"];
    assert_eq!(create(&object("ResourceFlavor", json!({"tolerations": tolerations}))), expected);
}

#[test]
fn the_host_is_the_last_level_of_a_topology() {
    let levels = json!([{"nodeLabel": "kubernetes.io/hostname"}, {"nodeLabel": "rack"}]);
    assert_eq!(create(&object("Topology", json!({"levels": levels}))), ["spec.levels[0].nodeLabel"]);
}
