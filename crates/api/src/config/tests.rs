use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const V1BETA1: &str = "apiVersion: config.kueue.x-k8s.io/v1beta1\n";

const fn framework(name: &'static str, group: &'static str, kind: &'static str, gate: Option<Gate>) -> Framework {
    Framework { name, group, version: "v1", kind, gate }
}

const SUPPORTED: [Framework; 3] = [
    framework("batch/job", "batch", "Job", None),
    framework("pod", "", "Pod", None),
    framework("sparkoperator.k8s.io/sparkapplication", "spark", "Spark", Some(Gate::SparkApplicationIntegration)),
];

fn from_yaml(text: &str, gate_flag: Option<&str>) -> Result<LoadedConfig, ConfigError> {
    Settings::from_yaml_in(None, text, gate_flag, &SUPPORTED)
}

fn settings(text: &str) -> Settings {
    from_yaml(text, None).unwrap().settings
}

fn warnings(text: &str) -> Vec<String> {
    from_yaml(text, None).unwrap().warnings
}

fn error_of(text: &str) -> String {
    from_yaml(text, None).unwrap_err().to_string()
}

fn refused_paths(text: &str) -> Vec<String> {
    let Err(ConfigError::Invalid(problems)) = from_yaml(text, None) else { panic!("not invalid: {text}") };
    problems.iter().map(|(_, problem)| problem.path.to_string()).collect()
}

fn gates(flag: &str) -> Result<FeatureGates, String> {
    from_yaml("", Some(flag)).map(|loaded| loaded.settings.gates).map_err(|error| error.to_string())
}

#[test]
fn an_empty_file_gives_the_defaults_without_warnings() {
    let LoadedConfig { settings, warnings } = from_yaml("# nothing\n", None).unwrap();
    assert_eq!((&settings, warnings), (&Settings::default(), vec![]));
    assert_eq!(settings.webhook.address.to_string(), ":9443");
    assert_eq!(settings.health.address.unwrap().port, 8081);
    assert_eq!(settings.rate_limit, Some(RateLimit { qps: 300.0, burst: 500 }));
    assert!(settings.integrations.frameworks.is_empty());
    assert_eq!(settings.leader_election.unwrap().lease_name, "c1f6bfd2.kueue.x-k8s.io");
    assert_eq!(settings.fair_sharing, None);
}

#[test]
fn every_problem_is_reported_with_its_line() {
    let text = "kind: Configuration\nwebhook:\n  prot: 1\n  port: 70000\nwaitForPodsReady:\n  timeout: -5m\n  blockAdmission: maybe\n";
    let expected = [
        "line 3: webhook.prot: is not a known key; did you mean port?",
        "line 4: webhook.port: 70000 is not a port; write a number from 1 to 65535",
        "line 6: waitForPodsReady.timeout: \"-5m\" is negative; write a duration of 0s or more",
        "line 7: waitForPodsReady.blockAdmission: \"maybe\" must be true or false",
    ];
    assert_eq!(error_of(text), expected.join("\n"));
}

#[test]
fn a_file_that_is_not_one_configuration_gets_one_message() {
    assert_eq!(refused_paths("apiVersion: v1\nkind: ConfigMap\ndata: {}"), ["kind"]);
    assert_eq!(refused_paths("apiVersion: config.kueue.x-k8s.io/v1"), ["apiVersion"]);
    assert_eq!(error_of("- a"), "line 1: [\"a\"] must be a map of keys and values");
    assert!(error_of("namespace: a\n---\nnamespace: b").starts_with("line 3, column 1: a second document"));
    assert!(error_of(&"#".repeat(MAX_BYTES + 1)).contains("limit of 4 MiB"));
}

#[test]
fn servers_and_limits_can_be_switched_off_quietly() {
    let text = "metrics: {bindAddress: '0'}\nhealth: {healthProbeBindAddress: '0'}\nclientConnection: {qps: -1, burst: 0}\n\
        leaderElection: {leaderElect: false, leaseDuration: 1s}\ninternalCertManagement: {enable: false}\n\
        featureGates: {VisibilityOnDemand: false}\npprofBindAddress: '0'";
    let off = settings(text);
    assert_eq!((off.metrics, off.health.address, off.visibility), (None, None, None));
    assert_eq!((off.rate_limit, off.leader_election, off.internal_cert_management), (None, None, None));
    assert_eq!(warnings(text), [""; 0]);
}

#[test]
fn an_address_has_a_port_and_may_have_a_host() {
    let address = settings("health: {healthProbeBindAddress: '[::1]:80'}").health.address;
    assert_eq!(address, Some(Address { host: "::1".into(), port: 80 }));
    assert!(error_of("health: {healthProbeBindAddress: localhost}").contains("is not an address"));
}

#[test]
fn the_pods_namespace_is_the_default_and_keeps_the_lease() {
    let in_pod = |text| Settings::from_yaml_in(Some("queues"), text, None, &[]).unwrap().settings;
    let exempt = in_pod("").managed_jobs_namespace_selector.match_expressions.unwrap().remove(0).values.unwrap();
    assert_eq!(exempt, ["kube-system", "queues"]);
    assert_eq!(in_pod("namespace: other").leader_election.unwrap().lease_namespace, "queues");
    assert_eq!(settings("namespace: other").leader_election.unwrap().lease_namespace, "other");
}

#[test]
fn on_openshift_the_lease_has_the_platforms_durations_unless_one_is_given() {
    let seconds = |text: &str| {
        let lease = settings(text).on_platform(Platform::OpenShift).leader_election.unwrap();
        [lease.lease_duration, lease.renew_deadline, lease.retry_period].map(|duration| duration.as_secs())
    };
    assert_eq!(seconds("leaderElection: {leaderElect: true}"), [137, 107, 26]);
    assert_eq!(seconds("leaderElection: {leaseDuration: 15s}"), [15, 10, 2]);
}

#[test]
fn a_lease_must_outlast_its_renewal() {
    assert!(
        error_of("leaderElection: {leaseDuration: 10s}").ends_with("\"10s\" must be shorter than leaseDuration (10s)")
    );
    assert!(error_of("leaderElection: {retryPeriod: 9s}").ends_with("must be over 1.2 times retryPeriod (9s)"));
}

#[test]
fn a_rate_limit_that_lets_nothing_through_is_refused() {
    assert_eq!(
        refused_paths("clientConnection:\n  qps: 0\n  burst: 0"),
        ["clientConnection.qps", "clientConnection.burst"]
    );
}

#[test]
fn v1beta2_waits_for_pods_unless_a_gate_says_otherwise() {
    let wait = Settings::default().wait_for_pods_ready.unwrap();
    let half_an_hour = Duration::from_mins(30);
    assert_eq!((wait.timeout, wait.recovery_timeout, wait.block_admission), (half_an_hour, Some(half_an_hour), false));
    assert_eq!(settings("waitForPodsReady: {recoveryTimeout: 0s}").wait_for_pods_ready.unwrap().recovery_timeout, None);
    assert_eq!(settings("featureGates: {DisableWaitForPodsReady: true}").wait_for_pods_ready, None);
}

#[test]
fn v1beta1_needs_enable_and_has_its_own_defaults() {
    let off = settings(&format!("{V1BETA1}waitForPodsReady: {{timeout: 1m}}\nfairSharing: {{enable: false}}"));
    assert_eq!((off.wait_for_pods_ready, off.fair_sharing), (None, None));
    let on = settings(&format!("{V1BETA1}waitForPodsReady: {{enable: true}}\nfairSharing: {{enable: true}}"));
    let wait = on.wait_for_pods_ready.unwrap();
    assert_eq!((wait.timeout, wait.block_admission), (Duration::from_mins(5), true));
    assert_eq!(on.fair_sharing.unwrap().preemption_strategies.len(), 2);
}

#[test]
fn a_key_of_the_other_version_is_named_as_such() {
    assert!(error_of("waitForPodsReady: {enable: true}").contains("enable: exists only in v1beta1; remove it"));
    assert!(error_of(&format!("{V1BETA1}visibilityServer: {{}}")).contains("exists only in v1beta2"));
}

#[test]
fn fair_sharing_needs_its_strategies_in_order() {
    let only = settings("fairSharing: {preemptionStrategies: [LessThanInitialShare]}").fair_sharing.unwrap();
    assert_eq!(only.preemption_strategies, [PreemptionStrategy::LessThanInitialShare]);
    assert!(error_of("fairSharing: {}").contains("is required"));
    let reversed = "fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}";
    assert!(error_of(reversed).ends_with("in that order"));
}

#[test]
fn the_namespace_selector_must_exclude_system_namespaces() {
    assert_eq!(refused_paths("managedJobsNamespaceSelector: {}").len(), 2);
    let text = "managedJobsNamespaceSelector: {matchLabels: {team: a}}";
    assert_eq!(settings(text).managed_jobs_namespace_selector.match_labels.unwrap()["team"], "a");
    let text = "managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: Is}]}";
    assert_eq!(refused_paths(text), ["managedJobsNamespaceSelector.matchExpressions[0].operator"]);
}

#[test]
fn a_framework_without_its_gate_earns_a_warning() {
    let [warning] =
        warnings("integrations: {frameworks: [pod, sparkoperator.k8s.io/sparkapplication]}").try_into().unwrap();
    assert!(warning.contains("SparkApplicationIntegration"), "{warning}");
    assert!(error_of("integrations: {frameworks: [batch/jobs]}").ends_with("did you mean batch/job?"));
}

#[test]
fn an_external_framework_is_a_kind_not_otherwise_managed() {
    let external =
        settings("integrations: {externalFrameworks: [Run.v1.example.com]}").integrations.external_frameworks;
    assert_eq!(external, [ExternalFramework { group: "example.com".into(), version: "v1".into(), kind: "Run".into() }]);
    let text = "integrations: {frameworks: [batch/job], externalFrameworks: [Job.v1.batch, Run.v1, A.v1.b, A.v1.b]}";
    assert_eq!(refused_paths(text).len(), 3);
}

#[test]
fn another_setting_switches_no_kind_off_but_an_external_framework_takes_its_own() {
    let enabled = |text| {
        let Settings { integrations, gates, .. } = settings(text);
        SUPPORTED.map(|framework| integrations.enables(&framework, &gates))
    };
    assert_eq!(enabled("fairSharing: {preemptionStrategies: [LessThanInitialShare]}"), [true, true, false]);
    assert_eq!(enabled("featureGates: {SparkApplicationIntegration: true}"), [true, true, true]);
    assert_eq!(enabled("integrations: {externalFrameworks: [Job.v1.batch]}"), [false, true, false]);
}

#[test]
fn transformations_hold_exact_amounts_and_distinct_inputs() {
    let text = "resources:\n  transformations:\n  - {input: a, outputs: {credits: 0.5, memory: 1Ki}}";
    let transformation = settings(text).resources.transformations.remove(0);
    assert_eq!(transformation.strategy, TransformationStrategy::Retain);
    assert_eq!((transformation.outputs["credits"].milli(), transformation.outputs["memory"].units()), (500, 1024));
    let paths = refused_paths(&format!("{text}\n  - input: a\n    outputs: {{cpu: 4 cores}}"));
    assert_eq!(paths, ["resources.transformations[1].input", "resources.transformations[1].outputs[cpu]"]);
}

#[test]
fn the_quota_check_strategy_follows_its_gate() {
    let text = "resources: {quotaCheckStrategy: IgnoreUndeclared}";
    assert_eq!(settings(text).resources.quota_check_strategy, QuotaCheckStrategy::IgnoreUndeclared);
    let gated = from_yaml(text, Some("QuotaCheckStrategy=false")).unwrap().settings;
    assert_eq!(gated.resources.quota_check_strategy, QuotaCheckStrategy::BlockUndeclared);
    assert!(
        error_of("resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}")
            .ends_with("keep one")
    );
}

#[test]
fn zero_retention_differs_from_none() {
    let retention = settings("objectRetentionPolicies: {workloads: {afterFinished: 0s}}").retention;
    assert_eq!(retention, Retention { after_finished: Some(Duration::ZERO), after_deactivated: None });
}

#[test]
fn tls_keeps_what_berth_can_serve() {
    let text = "tls:\n  cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_RSA_WITH_RC4_128_SHA]\n  curvePreferences: [25, 23]";
    let expected =
        Tls { min_version: TlsVersion::Tls12, tls12_cipher_suites: BTreeSet::from([0xc02f]), curves: vec![23] };
    assert_eq!((settings(text).tls, warnings(text).len()), (expected, 2));
    assert_eq!(settings("tls: {cipherSuites: [TLS_RSA_WITH_RC4_128_SHA]}").tls.min_version, TlsVersion::Tls13);
    assert_eq!(refused_paths("tls: {minVersion: VersionTLS11, cipherSuites: [x], curvePreferences: [25]}").len(), 3);
    assert_eq!(settings("tls: {minVersion: VersionTLS13}\nfeatureGates: {TLSOptions: false}").tls, Tls::default());
}

#[test]
fn each_section_without_effect_warns_once() {
    let sections = [
        "admissionFairSharing: {resourceWeights: {cpu: 0.5}}",
        "metrics: {bindAddress: ':8443', customLabels: [{name: team}]}",
        "pprofBindAddress: ':8083'",
    ];
    for text in sections {
        let [warning] = warnings(text).try_into().unwrap();
        assert!(warning.starts_with(text.split(':').next().unwrap()), "{warning}");
    }
}

#[test]
fn unsupported_sections_are_still_checked() {
    assert_eq!(
        refused_paths("multiKueue: {incrementalDispatcherConfig: {}}"),
        ["multiKueue.incrementalDispatcherConfig"]
    );
    let text = "metrics: {customLabels: [{name: team, sourceKind: Workload}]}";
    assert_eq!(refused_paths(text), ["metrics.customLabels[0].trackedValues"]);
}

#[test]
fn a_device_class_is_shared_only_between_different_counters() {
    let mapping = |name, counter| {
        let source = format!("{{name: {counter}, driver: d, deviceSelector: {{cel: {{expression: 'true'}}}}}}");
        format!("{{name: {name}, deviceClassNames: [gpu], sources: [{{counter: {source}}}]}}")
    };
    let file =
        |second| format!("resources: {{deviceClassMappings: [{}, {}]}}", mapping("a", "memory"), mapping("b", second));
    assert_eq!(settings(&file("cores")).resources.device_class_mappings.len(), 2);
    assert_eq!(refused_paths(&file("memory")), ["resources.deviceClassMappings[1].deviceClassNames[0]"]);
}

#[test]
fn gates_come_from_the_flag_or_the_file_but_not_both() {
    assert!(FeatureGates::default().enabled(Gate::PartialAdmission));
    assert!(!gates(" PartialAdmission = 0 ,").unwrap().enabled(Gate::PartialAdmission));
    let text = "featureGates: {PartialAdmission: false}";
    assert!(!settings(text).gates.enabled(Gate::PartialAdmission));
    assert!(from_yaml(text, Some("MultiKueue=false")).unwrap_err().to_string().ends_with("in one place"));
}

#[test]
fn a_gate_must_exist_be_unlocked_and_have_what_it_needs() {
    assert!(gates("PartialAdmision=true").unwrap_err().ends_with("did you mean PartialAdmission?"));
    assert!(gates("PartialAdmission").unwrap_err().starts_with("--feature-gates: \"PartialAdmission\" must be"));
    assert!(gates("HierarchicalCohorts=false").unwrap_err().ends_with("locked to true"));
    assert_eq!(gates("HierarchicalCohorts=true"), Ok(FeatureGates::default()));
    assert!(gates("UnadmittedWorkloadsExplicitStatus=true").unwrap_err().contains("needs the gate"));
}

#[test]
fn a_named_gate_overrides_its_group() {
    let gates = gates("AllBeta=false,PartialAdmission=true").unwrap();
    assert!(gates.enabled(Gate::PartialAdmission) && gates.enabled(Gate::HierarchicalCohorts));
    assert!(!gates.enabled(Gate::ReclaimablePods));
}

#[test]
fn only_gate_settings_that_berth_ignores_are_warned_of() {
    assert_eq!(
        warnings("featureGates: {MultiKueue: false, PartialAdmission: false, FinishOrphanedWorkloads: true}"),
        [""; 0]
    );
    let [warning] = warnings("featureGates: {SchedulerLibraryIntegration: true, FinishOrphanedWorkloads: false}")
        .try_into()
        .unwrap();
    assert!(warning.ends_with(": FinishOrphanedWorkloads=false, SchedulerLibraryIntegration=true"), "{warning}");
}
