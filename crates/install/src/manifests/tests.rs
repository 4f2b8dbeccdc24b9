use std::collections::{BTreeMap, BTreeSet};

use berth_api::config::Settings;
use berth_api::{documents, selector};
use proptest::prelude::*;

use super::*;

fn named(name: &str) -> Value {
    objects(&Options::default()).into_iter().rfind(|object| object["metadata"]["name"] == name).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn read(text: &str) -> Vec<Value> {
    documents::read(text).unwrap().into_iter().map(|document| document.value).collect()
}

/// The failure policy of each webhook that is called for a new Job.
fn calls(configuration: &Value, namespace: &str, queue: Option<&str>) -> Vec<String> {
    let selects = |selector: &Value, key: &str, value: Option<&str>| {
        let labels: BTreeMap<_, _> = value.map(|value| (key.to_owned(), value.to_owned())).into_iter().collect();
        selector::matches(&serde_json::from_value(selector.clone()).unwrap(), &labels)
    };
    list(&configuration["webhooks"])
        .iter()
        .filter(|webhook| webhook["rules"][0]["resources"][0] == "jobs")
        .filter(|webhook| webhook["rules"][0]["operations"][0] == "CREATE")
        .filter(|webhook| selects(&webhook["namespaceSelector"], "kubernetes.io/metadata.name", Some(namespace)))
        .filter(|webhook| selects(&webhook["objectSelector"], "kueue.x-k8s.io/queue-name", queue))
        .map(|webhook| webhook["failurePolicy"].as_str().unwrap().to_owned())
        .collect()
}

fn team() -> BTreeSet<String> {
    BTreeSet::from(["team".into()])
}

#[test]
fn the_stream_reads_back_as_the_objects() {
    let options = Options { namespace: "no".into(), image: "1e3".into(), ..Options::default() };
    assert_eq!(read(&yaml(&objects(&options))), objects(&options));
}

#[test]
fn text_that_yaml_1_1_would_misread_is_quoted() {
    for text in ["yes", "True", "N", "null", "1e3", "010", "1:30", "2024-01-02", "=", "<<", "~", ""] {
        let quoted = format!("\"{text}\"");
        assert_eq!(yaml::document(&json!({text: text})).replace('\'', "\""), format!("---\n{quoted}: {quoted}\n"));
    }
}

#[test]
fn a_character_that_reorders_text_is_escaped() {
    let value = json!({"a\u{202e}": ["b\u{2066}\u{1f600}"]});
    let written = yaml::document(&value);
    assert!(written.is_ascii(), "{written}");
    assert_eq!(read(&written), [value]);
}

#[test]
fn another_namespace_leaves_no_trace_of_the_default() {
    let text = yaml(&objects(&Options { namespace: "queues".into(), ..Options::default() }));
    assert!(text.contains("system:serviceaccount:queues:kueue-controller-manager") && !text.contains("kueue-system"));
}

#[test]
fn options_are_checked() {
    assert_eq!(Options::default().validate(), Ok(()));
    let problems =
        Options { namespace: "My Queues".into(), image: String::new(), ..Options::default() }.validate().unwrap_err();
    assert_eq!(problems.iter().count(), 2);
}

#[test]
fn the_default_configuration_only_adds_frameworks_and_has_no_warning() {
    let map = named(DEFAULT_CONFIG_MAP);
    let loaded =
        berth_model::config::from_yaml(map["data"]["controller_manager_config.yaml"].as_str().unwrap()).unwrap();
    let integrations = loaded.settings.integrations.clone();
    assert!(integrations.frameworks.contains(&"ray.io/rayjob"));
    assert_eq!((loaded.settings, loaded.warnings), (Settings { integrations, ..Settings::default() }, vec![]));
}

#[test]
fn the_administrators_configuration_is_written_only_when_it_is_given() {
    let with = |text: Option<&str>| Options { configuration: text.map(Into::into), ..Options::default() };
    let file = |options| objects(&options).into_iter().find(|object| object["metadata"]["name"] == CONFIG_MAP);
    assert_eq!(file(with(None)), None);
    assert_eq!(file(with(Some("# mine\n"))).unwrap()["data"][CONFIG_FILE], "# mine\n");
    let error = with(Some("namespace: elsewhere")).validate().unwrap_err().to_string();
    assert!(error.contains("config.namespace"), "{error}");
}

#[test]
fn a_shadow_may_only_read_and_no_service_of_kueues_selects_it() {
    let objects = shadow(&Options::default());
    let verbs = objects.iter().flat_map(|object| list(&object["rules"])).flat_map(|rule| list(&rule["verbs"]));
    assert_eq!(BTreeSet::from_iter(verbs.filter_map(Value::as_str)), rbac::READ.iter().copied().collect());
    assert!(!yaml(&objects).contains("control-plane"));
}

#[test]
fn batch_users_may_change_jobs_and_nothing_else() {
    let objects = objects(&Options::default());
    let roles = objects.iter().filter(|role| role["metadata"]["labels"]["rbac.kueue.x-k8s.io/batch-user"] == "true");
    let writes = |rule: &&Value| list(&rule["verbs"]).iter().any(|verb| !rbac::READ.contains(&verb.as_str().unwrap()));
    // A plan is created, but never stored.
    let rules = roles.flat_map(|role| list(&role["rules"])).filter(|rule| rule["resources"] != json!(["plans"]));
    let changed: Vec<_> = rules.filter(writes).map(|r| &r["resources"]).collect();
    let is_job =
        |resources: &&Value| berth_model::jobs::JOB_KINDS.iter().any(|kind| **resources == json!([kind.plural]));
    assert!(changed.contains(&&json!(["jobs"])) && changed.iter().all(is_job), "{changed:?}");
}

#[test]
fn the_controller_may_change_only_the_definitions_of_kueues_api() {
    let objects = objects(&Options::default());
    let is_kueues =
        |object: &&Value| object["kind"] == "CustomResourceDefinition" && object["spec"]["group"] == "kueue.x-k8s.io";
    let definitions = objects.iter().filter(is_kueues);
    let role = named("kueue-manager-role");
    let writes = |rule: &&Value| {
        rule["resources"][0] == "customresourcedefinitions" && rule["verbs"] != json!(["list", "watch"])
    };
    let [rule] = Vec::from_iter(list(&role["rules"]).iter().filter(writes)).try_into().unwrap();
    assert_eq!(rule["resourceNames"], Value::from_iter(definitions.map(|crd| crd["metadata"]["name"].clone())));
}

#[test]
fn workloads_and_their_status_are_validated_or_refused() {
    let configuration = named(VALIDATING_CONFIGURATION);
    let webhook = list(&configuration["webhooks"]).iter().find(|webhook| webhook["name"] == "vworkload.kb.io").unwrap();
    assert_eq!(webhook["rules"][0]["resources"], json!(["workloads", "workloads/status"]));
    assert_eq!(webhook["clientConfig"]["service"]["path"], "/validate-kueue-x-k8s-io-v1beta2-workload");
    assert_eq!(webhook["failurePolicy"], "Fail");
}

#[test]
fn at_first_only_labelled_jobs_fail_closed() {
    for configuration in [MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION].map(named) {
        assert_eq!(calls(&configuration, "team", Some("q")), ["Fail"]);
        assert_eq!(calls(&configuration, "team", None), ["Ignore"]);
        assert_eq!(calls(&configuration, "kube-system", Some("q")), [""; 0]);
    }
}

#[test]
fn unlabelled_jobs_fail_closed_in_a_guarded_namespace() {
    let mut configuration = named(MUTATING_CONFIGURATION);
    assert!(set_guarded_namespaces(&mut configuration, &GuardedNamespaces::Only(team()), &controller::default_kinds()));
    assert_eq!(calls(&configuration, "team", None), ["Fail"]);
    assert_eq!(calls(&configuration, "other", None), ["Ignore"]);
}

#[test]
fn guarding_all_but_some_covers_new_namespaces_and_exempts_system_namespaces() {
    let mut configuration = named(VALIDATING_CONFIGURATION);
    assert!(set_guarded_namespaces(
        &mut configuration,
        &GuardedNamespaces::AllBut(team()),
        &controller::default_kinds()
    ));
    assert_eq!(calls(&configuration, "team", None), ["Ignore"]);
    assert_eq!(calls(&configuration, "new", None), ["Fail"]);
    assert_eq!(calls(&configuration, "kueue-system", None), [""; 0]);
}

#[test]
fn guarding_changes_nothing_twice_and_can_be_undone() {
    let mut configuration = named(MUTATING_CONFIGURATION);
    assert!(set_guarded_namespaces(
        &mut configuration,
        &GuardedNamespaces::AllBut(team()),
        &controller::default_kinds()
    ));
    assert!(!set_guarded_namespaces(
        &mut configuration,
        &GuardedNamespaces::AllBut(team()),
        &controller::default_kinds()
    ));
    assert!(set_guarded_namespaces(
        &mut configuration,
        &GuardedNamespaces::Only(BTreeSet::new()),
        &controller::default_kinds()
    ));
    assert_eq!(configuration, named(MUTATING_CONFIGURATION));
}

#[test]
fn a_configuration_without_the_label_is_left_alone() {
    let mut configuration = named(MUTATING_CONFIGURATION);
    configuration["metadata"]["labels"] = Value::Null;
    let before = configuration.clone();
    assert!(!set_guarded_namespaces(
        &mut configuration,
        &GuardedNamespaces::Only(team()),
        &controller::default_kinds()
    ));
    assert_eq!(configuration, before);
}

proptest! {
    #[test]
    fn any_text_survives_being_written(key in "(?s).{0,8}", text in "(?s).{0,12}|[a-z#:\n -]{0,12}\n") {
        let value = json!({"a": [{key: text}, [text, []], {}]});
        prop_assert_eq!(read(&yaml::document(&value)), [value]);
    }
}

#[test]
fn on_openshift_pods_fit_the_restricted_constraint_and_jobs_are_guarded_where_that_is_asked_for() {
    let objects = objects(&Options { platform: Platform::OpenShift, ..Options::default() });
    let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    // The platform assigns these.
    assert!(["runAsUser", "runAsGroup", "fsGroup", "hostPath"].iter().all(|field| !pod.to_string().contains(field)));
    assert_eq!(pod["containers"][0]["securityContext"]["capabilities"], json!({"drop": ["ALL"]}));
    for configuration in objects.iter().filter(|object| object["webhooks"].is_array()) {
        assert!(calls(configuration, "team", Some("main")).is_empty());
    }
}

#[test]
fn cert_manager_signs_for_every_service_and_injects_into_every_caller() {
    let options = Options { uses_cert_manager: true, ..Options::default() };
    let objects = objects(&options);
    let hosts = &objects.last().unwrap()["spec"]["dnsNames"];
    assert!(list(hosts).contains(&"kueue-webhook-service.kueue-system.svc".into()), "{hosts}");
    for caller in objects.iter().filter(|object| object.to_string().contains("clientConfig")) {
        assert!(caller["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].is_string(), "{caller}");
    }
    let file = objects.iter().find_map(|object| object["data"][CONFIG_FILE].as_str()).unwrap();
    assert_eq!(berth_model::config::from_yaml(file).unwrap().settings.internal_cert_management, None);
}

#[test]
fn a_webhook_that_fails_open_gives_up_soon() {
    let objects = objects(&Options { platform: Platform::OpenShift, ..Options::default() });
    let webhooks = objects.iter().filter_map(|object| object["webhooks"].as_array()).flatten();
    let timeouts =
        webhooks.filter(|webhook| webhook["failurePolicy"] == "Ignore").map(|webhook| &webhook["timeoutSeconds"]);
    assert_eq!(Value::from_iter(timeouts.cloned()), json!([3, 5, 1, 5, 5]));
}

#[test]
fn on_openshift_berth_is_critical_and_may_lift_the_gate_of_any_pod_but_create_none() {
    let objects = objects(&Options { platform: Platform::OpenShift, ..Options::default() });
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    assert_eq!(deployment["spec"]["template"]["spec"]["priorityClassName"], "system-cluster-critical");
    let roles = ["kueue-manager-role", "kueue-openshift-role"];
    let roles = objects.iter().filter(|object| roles.iter().any(|name| object["metadata"]["name"] == *name));
    let rules = Vec::from_iter(roles.flat_map(|role| list(&role["rules"])));
    let may = |verb: &str, resource: &str| {
        rules.iter().any(|rule| {
            list(&rule["verbs"]).contains(&verb.into()) && list(&rule["resources"]).contains(&resource.into())
        })
    };
    assert!(may("use", "securitycontextconstraints") && !may("create", "pods"));
}

#[test]
fn back_under_kueue_only_the_updates_of_pod_parents_are_mutated() {
    let [mut mutating, _] = webhooks::configurations("kueue-system");
    let updated = |configuration: &Value| {
        let rules = list(&configuration["webhooks"]).iter().map(|webhook| &webhook["rules"][0]);
        let updated = rules.filter(|rule| list(&rule["operations"]).contains(&"UPDATE".into()));
        BTreeSet::from_iter(updated.map(|rule| rule["resources"][0].as_str().unwrap().to_owned()))
    };
    assert!(updated(&mutating).contains("rayjobs"));
    assert!(hand_webhooks_to_kueue(&mut mutating));
    assert_eq!(Vec::from_iter(updated(&mutating)), ["deployments", "leaderworkersets", "statefulsets"]);
}
