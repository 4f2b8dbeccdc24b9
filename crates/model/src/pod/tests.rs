use serde_json::json;

use super::*;

fn template(spec: Value) -> PodTemplate {
    PodTemplate::read(&json!({"spec": spec}), &FieldPath::new("template")).unwrap()
}

fn container(resources: Value) -> Value {
    json!({"name": "main", "resources": resources})
}

fn cpus(amount: &str) -> Value {
    container(json!({"requests": {"cpu": amount}}))
}

fn sidecar(amount: &str) -> Value {
    json!({"name": "sidecar", "restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}})
}

fn alone(resources: Value) -> Value {
    json!({"containers": [container(resources)]})
}

fn shown(amounts: Amounts) -> String {
    amounts.iter().map(|(resource, amount)| format!("{resource}={amount}")).collect::<Vec<_>>().join(" ")
}

fn requests(spec: Value) -> String {
    shown(template(spec).resources.requests(&[], None).unwrap())
}

/// The pod's requests under a LimitRange with one item, or else its violations.
fn under(item: Value, spec: Value) -> String {
    let range = serde_json::from_value(json!({"metadata": {"name": "house"}, "spec": {"limits": [item]}})).unwrap();
    let bounds = LimitRangeDigest::read(&range, &mut Problems::default());
    template(spec).resources.requests(&[&bounds], None).map_or_else(|violations| violations.join("; "), shown)
}

#[test]
fn containers_add_up_and_limits_stand_in_for_missing_requests() {
    let limited = container(json!({"requests": {"cpu": "500m"}, "limits": {"cpu": 4, "memory": "1Gi"}}));
    assert_eq!(requests(json!({"containers": [cpus("1"), limited]})), "cpu=1500m memory=1Gi");
}

#[test]
fn the_largest_init_container_counts_if_it_outweighs_the_rest() {
    assert_eq!(requests(json!({"initContainers": [cpus("3"), cpus("2")], "containers": [cpus("1")]})), "cpu=3");
    assert_eq!(requests(json!({"initContainers": [cpus("3"), cpus("2")], "containers": [cpus("4")]})), "cpu=4");
}

#[test]
fn a_sidecar_adds_to_whatever_starts_after_it() {
    let pod = |init: Value| requests(json!({"initContainers": init, "containers": [cpus("1")]}));
    assert_eq!(pod(json!([sidecar("2"), cpus("4")])), "cpu=6");
    assert_eq!(pod(json!([cpus("4"), sidecar("2")])), "cpu=4");
    assert_eq!(pod(json!([sidecar("2")])), "cpu=3");
}

#[test]
fn a_pod_level_request_replaces_the_containers_for_that_resource_only() {
    let main = container(json!({"requests": {"cpu": 1, "memory": "1Gi"}}));
    assert_eq!(requests(json!({"resources": {"requests": {"cpu": 4}}, "containers": [main]})), "cpu=4 memory=1Gi");
}

#[test]
fn a_pod_level_limit_stands_in_only_where_no_container_requests() {
    let pod = json!({"resources": {"limits": {"cpu": 4, "memory": "2Gi"}}, "containers": [cpus("1")]});
    assert_eq!(requests(pod), "cpu=1 memory=2Gi");
}

#[test]
fn overhead_is_added_once() {
    let class = Amounts::from([("cpu".to_owned(), "250m".parse().unwrap())]);
    let with_class = |spec| shown(template(spec).resources.requests(&[], Some(&class)).unwrap());
    assert_eq!(with_class(json!({"containers": [cpus("1")]})), "cpu=1250m");
    assert_eq!(with_class(json!({"containers": [cpus("1")], "overhead": {"cpu": "250m"}})), "cpu=1250m");
}

#[test]
fn bad_quantities_are_all_named_with_their_places() {
    let pod = json!({"spec": alone(json!({"requests": {"cpu": "4 cores"}, "limits": {"memory": "-1"}}))});
    let problems = PodTemplate::read(&pod, &FieldPath::new("t")).unwrap_err();
    let places: Vec<_> = problems.iter().map(|problem| problem.path.to_string()).collect();
    assert_eq!(
        places,
        ["t.spec.containers[0].resources.requests[cpu]", "t.spec.containers[0].resources.limits[memory]"]
    );
}

#[test]
fn a_containers_own_limit_comes_before_a_default_request() {
    let item = json!({"type": "Container", "defaultRequest": {"cpu": "1", "memory": "1Gi"}});
    assert_eq!(under(item, alone(json!({"limits": {"cpu": 3}}))), "cpu=3 memory=1Gi");
}

#[test]
fn a_maximum_or_else_a_minimum_is_the_default_of_last_resort() {
    let item = json!({"type": "Container", "max": {"cpu": "4"}, "min": {"cpu": "1", "memory": "1Gi"}});
    assert_eq!(under(item, alone(json!({}))), "cpu=4 memory=1Gi");
}

#[test]
fn a_request_above_a_default_limit_names_the_limit_range() {
    assert_eq!(
        under(json!({"type": "Container", "default": {"cpu": "1"}}), json!({"containers": [cpus("2")]})),
        "container main requests 2 cpu, above its limit of 1, the default of LimitRange house"
    );
}

#[test]
fn defaults_for_containers_must_fit_into_the_pod_level_resources() {
    let item = json!({"type": "Container", "default": {"cpu": "4"}, "defaultRequest": {"cpu": "2"}});
    let of = |resources| under(item.clone(), json!({"resources": resources, "containers": [{"name": "main"}]}));
    assert_eq!(of(json!({"requests": {"cpu": 2}, "limits": {"cpu": 4}})), "cpu=2");
    assert!(of(json!({"requests": {"cpu": 1}})).contains("LimitRange house give its containers a request of 2 cpu"));
    assert!(of(json!({"limits": {"cpu": 3}})).contains("a limit of 4 cpu, above the pod's own 3"));
}

#[test]
fn bounds_hold_for_each_container() {
    let item = json!({"type": "Container", "min": {"cpu": "1"}, "max": {"cpu": "2"}});
    let of = |amount| under(item.clone(), json!({"containers": [cpus(amount), cpus("2")]}));
    assert_eq!(of("1"), "cpu=3");
    assert_eq!(of("999m"), "container main requests 999m cpu, below the minimum of 1 in LimitRange house");
    assert_eq!(of("3"), "container main requests 3 cpu, above the maximum of 2 in LimitRange house");
}

#[test]
fn a_pods_maximum_holds_for_the_sum_and_needs_a_limit() {
    let (item, two) = (json!({"type": "Pod", "max": {"cpu": "3"}}), container(json!({"limits": {"cpu": 2}})));
    assert!(under(item.clone(), json!({"containers": [two, two]})).starts_with("the pod requests 4 cpu, above"));
    assert!(under(item, json!({"containers": [cpus("1")]})).starts_with("the pod sets no limit for cpu"));
}

#[test]
fn a_limit_may_be_the_maximum_ratio_times_the_request() {
    let item = json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "1.5"}});
    let of = |limit| under(item.clone(), alone(json!({"requests": {"cpu": 2}, "limits": {"cpu": limit}})));
    assert_eq!(of("3"), "cpu=2");
    assert!(of("3001m").contains("maximum ratio of 1500m"));
}

fn charge(rules: Value, requests: Value) -> String {
    let settings = crate::config::from_value(json!({"resources": rules})).unwrap().settings;
    let requests = template(alone(json!({"requests": requests}))).resources.requests(&[], None).unwrap();
    let charged = charged(requests, &settings.resources);
    charged.iter().map(|(resource, amount)| format!("{resource}={amount}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_excluded_resource_is_not_charged_itself_but_is_transformed() {
    let rule = json!({"input": "a.io/disk", "outputs": {"credits": "1"}});
    let rules = json!({"excludeResourcePrefixes": ["a.io/"], "transformations": [rule]});
    assert_eq!(charge(rules, json!({"cpu": 1, "a.io/disk": 2})), "cpu=1000 credits=2");
}

#[test]
fn an_excluded_resource_still_multiplies() {
    let rule = json!({"input": "b.io/mem", "strategy": "Replace", "multiplyBy": "a.io/gpu", "outputs": {"total": "1"}});
    let rules = json!({"excludeResourcePrefixes": ["a.io/"], "transformations": [rule]});
    assert_eq!(charge(rules, json!({"b.io/mem": 10, "a.io/gpu": 3})), "total=30");
}

#[test]
fn transformations_keep_or_replace_their_input_and_add_up() {
    let rules = json!({"transformations": [
        {"input": "cpu", "outputs": {"credits": "2"}},
        {"input": "a.io/slice", "strategy": "Replace", "outputs": {"credits": "10"}},
    ]});
    assert_eq!(charge(rules, json!({"cpu": "1.5", "a.io/slice": 2})), "cpu=1500 credits=23");
}

#[test]
fn a_transformation_may_multiply_by_another_request() {
    let rule = json!({"input": "a.io/mem", "multiplyBy": "a.io/gpu", "outputs": {"total": "1"}});
    let charged = charge(json!({"transformations": [rule]}), json!({"a.io/mem": 16, "a.io/gpu": 2}));
    assert_eq!(charged, "a.io/gpu=2 a.io/mem=16 total=32");
}

fn same(a: Value, b: Value) -> bool {
    template(json!({"containers": [a]})).containers == template(json!({"containers": [b]})).containers
}

#[test]
fn containers_are_the_same_however_they_are_spelt() {
    assert!(same(cpus("0.5"), cpus("500m")));
    assert!(same(
        json!({"ports": [{"containerPort": 80}]}),
        json!({"ports": [{"containerPort": 80, "protocol": "TCP"}]})
    ));
    assert!(same(json!({"name": "a"}), json!({"name": "a", "resources": {}, "args": [], "workingDir": ""})));
}

#[test]
fn containers_differ_in_amounts_images_and_the_order_of_arguments() {
    assert!(!same(cpus("1"), cpus("2")));
    assert!(!same(cpus("0"), container(json!({}))));
    assert!(!same(json!({"image": "a"}), json!({"image": "b"})));
    assert!(!same(json!({"args": ["a", "b"]}), json!({"args": ["b", "a"]})));
}

#[test]
fn a_repeated_variable_keeps_its_first_place_and_its_last_value() {
    let repeated = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}]});
    let mut pod = json!({"spec": {"containers": [repeated]}});
    without_repeated_variables(&mut pod);
    let cleaned = pod["spec"]["containers"][0].take();
    assert_eq!(cleaned, json!({"env": [{"name": "A", "value": "2"}, {"name": "B"}]}));
    assert!(same(cleaned, repeated));
}

#[test]
fn only_what_the_scheduler_filters_on_makes_a_pod_unmodelled() {
    let is_modelled =
        |spec: Value| template(spec).pod_constraints.is_none_or(|pod_constraints| !pod_constraints.has_unmodelled);
    let rule = |kind: &str, key: &str| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key}]}}});
    let spread = |policy: &str| json!({"topologySpreadConstraints": [{"whenUnsatisfiable": policy}]});
    let volume = |kind: &str| json!({"volumes": [{"name": "data", kind: {}}]});
    let host = "kubernetes.io/hostname";
    let modelled = [volume("emptyDir"), spread("ScheduleAnyway"), rule("podAntiAffinity", host)];
    assert!(modelled.into_iter().all(is_modelled));
    let others = [
        volume("persistentVolumeClaim"),
        spread("DoNotSchedule"),
        rule("podAntiAffinity", "zone"),
        rule("podAffinity", host),
    ];
    assert!(!others.into_iter().any(is_modelled));
}

#[test]
fn a_pod_holds_the_larger_of_its_old_and_new_size_until_it_has_finished() {
    let read = |wanted: &str, held: &str, phase: &str| {
        let status = json!({"phase": phase, "containerStatuses": [cpus(held)]});
        let pod = json!({"spec": {"nodeName": "n", "containers": [cpus(wanted)]}, "status": status});
        serde_json::from_str::<PartialPod>(&pod.to_string()).unwrap().digest().map(|digest| digest.footprint)
    };
    let large = read("4", "4", "Running");
    assert_eq!([read("1", "4", "Running"), read("4", "1", "Running")], [large.clone(), large.clone()]);
    assert_ne!(read("1", "1", "Running"), large);
    assert_eq!(read("4", "4", "Succeeded"), None);
}
