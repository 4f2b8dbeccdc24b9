use berth_api::config::Settings;
use serde_json::{Value, json};

use super::MigratedConfig;
use crate::manifests::CONFIG_FILE;
use crate::openshift::settings::{ServedResources, apply};

const HEAD: &str = "apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\n";

fn of_file(file: &str) -> Result<MigratedConfig, String> {
    MigratedConfig::of(&json!({"data": {CONFIG_FILE: file}}))
}

fn convert(keys: &str) -> (Value, Vec<String>) {
    let migrated = of_file(&format!("{HEAD}{keys}")).unwrap();
    (migrated.kueue()["spec"].take(), migrated.losses)
}

#[test]
fn policies_mean_afterwards_what_they_meant_before() {
    let keys = "
manageJobsWithoutQueueName: true
waitForPodsReady: {enable: true, timeout: 7m, requeuingStrategy: {timestamp: Creation, backoffLimitCount: 5}}
fairSharing: {enable: true}
admissionFairSharing: {usageHalfLifeTime: 24h, usageSamplingInterval: 1m, resourceWeights: {memory: 9.31e-10}}
";
    let (spec, losses) = convert(keys);
    let before = berth_model::config::from_yaml(&format!("{HEAD}{keys}")).unwrap().settings;
    let after = apply(&Settings::default(), &spec, &ServedResources::new()).unwrap().settings;
    let policies = |settings: Settings| {
        (
            settings.manage_jobs_without_queue_name,
            settings.wait_for_pods_ready,
            settings.fair_sharing,
            settings.admission_fair_sharing,
        )
    };
    assert_eq!((policies(after), losses), (policies(before), vec![]));
}

#[test]
fn a_queue_that_did_not_wait_for_pods_does_not_start_to() {
    assert_eq!(convert("").0["config"]["gangScheduling"], json!({"policy": "None"}));
}

#[test]
fn frameworks_join_the_default_ones() {
    let keys = "integrations: {frameworks: [kubeflow.org/jaxjob], externalFrameworks: [AppWrapper.v1beta2.workload.codeflare.dev]}";
    let frameworks = convert(keys).0["config"]["integrations"]["frameworks"].take();
    for name in ["AppWrapper", "BatchJob", "JaxJob", "StatefulSet"] {
        assert!(frameworks.as_array().unwrap().contains(&name.into()), "{name} is not in {frameworks}");
    }
}

#[test]
fn each_loss_is_named() {
    for (keys, named) in [
        ("integrations: {frameworks: [kubeflow.org/mxjob]}", "kubeflow.org/mxjob"),
        ("integrations: {labelKeysToCopy: [Team]}", "Team"),
        ("waitForPodsReady: {enable: true, timeout: 10s, recoveryTimeout: 1m}", "30s is the nearest"),
        ("waitForPodsReady: {enable: true, timeout: soon}", "soon"),
        ("resources: {excludeResourcePrefixes: [example.com]}", "resources.excludeResourcePrefixes"),
        ("managedJobsNamespaceSelector: {}", "kueue.openshift.io/managed"),
        ("webhook: {port: 1}", "webhook"),
    ] {
        let losses = convert(keys).1;
        assert!(matches!(&losses[..], [only] if only.contains(named)), "{keys}: {losses:?}");
    }
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let saved = format!("\u{feff}# ours\n---\n{HEAD}fairSharing: {{enable: yes}}\n---\n").replace('\n', "\r\n");
    assert_eq!(of_file(&saved).unwrap().kueue()["spec"], convert("fairSharing: {enable: true}").0);
    assert!(of_file("a: [").is_err_and(|why| why.contains(CONFIG_FILE)));
}
