//! The Configuration inside a ConfigMap.

use serde_json::json;

use super::{QUEUES, job, read, refusal, simulate};
use crate::{Extras, File, Scenario};

const IGNORES_CPU: &str =
    "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nresources: {excludeResourcePrefixes: [cpu]}\n";
const PLAIN: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";
const KEY: &str = "controller_manager_config.yaml";

fn config_map(name: &str, key: &str, text: &str) -> String {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: text}});
    format!("---\n{map}\n")
}

/// Whether a job that is over the quota runs.
fn ignores_cpu(setup: String) -> bool {
    simulate(&[job("wide", "9", ("0s", "1m"), ""), setup]).summary.finished == 1
}

#[test]
fn a_configuration_is_found_in_a_config_map_of_any_name() {
    assert!(ignores_cpu(config_map("kueue-manager-config", KEY, IGNORES_CPU)));
    assert!(ignores_cpu(config_map("kueue-manager-config", KEY, "resources: {excludeResourcePrefixes: [cpu]}")));
    assert!(ignores_cpu(config_map("my-release-config", "settings", IGNORES_CPU)));
    assert!(!ignores_cpu(config_map("jobset-manager-config", KEY, &IGNORES_CPU.replace("kueue", "jobset"))));
    assert!(!ignores_cpu(config_map("scripts", "install.sh", &format!("cat <<END\n{IGNORES_CPU}END\n"))));
}

#[test]
fn berths_defaults_count_only_without_another() {
    let defaults = config_map("berth-default-config", KEY, IGNORES_CPU);
    assert!(ignores_cpu(defaults.clone()));
    assert!(!ignores_cpu(config_map("kueue-manager-config", KEY, PLAIN) + &defaults));
}

#[test]
fn an_invalid_or_a_second_configuration_is_refused() {
    let message = refusal(&config_map("kueue-manager-config", KEY, &format!("{PLAIN}fairSharng: {{}}\n")));
    let place = format!("work.yaml:2: ConfigMap kueue-manager-config: data[{KEY}]: line 3: fairSharng");
    assert!(message.starts_with(&place), "{message}");
    let both = format!("{PLAIN}{}", config_map("kueue-manager-config", KEY, PLAIN));
    assert!(refusal(&both).contains("a Configuration is also at work.yaml:1"));
}

#[test]
fn a_compared_configuration_replaces_one_in_a_config_map() {
    let work = job("wide", "9", ("0s", "1m"), "") + &config_map("kueue-manager-config", KEY, PLAIN);
    let files = [File::new("other.yaml", IGNORES_CPU), File::new("queues.yaml", QUEUES), File::new("work.yaml", work)];
    let scenario = Scenario::read(&files, &Extras { overriding_files: 1, ..Extras::default() }, &mut |_, _| {});
    assert_eq!(crate::run(scenario.unwrap(), &mut |_, _| {}).unwrap().summary.finished, 1);
}

#[test]
fn openshifts_settings_are_warned_of() {
    let warnings =
        read("{apiVersion: kueue.openshift.io/v1, kind: Kueue, metadata: {name: cluster}}").unwrap().warnings;
    assert!(warnings[0].contains("OpenShift's Kueue resource are not simulated"), "{warnings:?}");
}
