//! The `multiKueue` section.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::section::{Section, choose, unique};
use super::{ExternalFramework, FeatureGates, Gate};
use crate::names;

const ALL_AT_ONCE: &str = "kueue.x-k8s.io/multikueue-dispatcher-all-at-once";
const INCREMENTAL: &str = "kueue.x-k8s.io/multikueue-dispatcher-incremental";
const EARLIEST_START: &str = "berth.dev/earliest-start";

#[derive(Clone, Debug, PartialEq)]
pub struct MultiKueue {
    pub origin: String,
    pub worker_lost_timeout: Duration,
    pub dispatcher: Dispatcher,
    pub external_frameworks: Vec<ExternalFramework>,
    /// Each provider's name and its `exec` of a kubeconfig. None if ClusterProfiles are switched off.
    pub access_providers: Option<Vec<(String, Value)>>,
    /// Whether a kubeconfig's path must lie in the folder for kubeconfigs.
    pub checks_paths: bool,
    pub automates_quota: bool,
    pub orchestrates_preemption: bool,
    /// Whether a change of a RayService's `serveConfigV2` is sent to its worker.
    pub forwards_serve_config: bool,
}

/// Who chooses the workers that are asked to admit a Workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dispatcher {
    EarliestStart,
    AllAtOnce,
    Incremental { step: u32, is_alphabetical: bool },
    External,
}

pub(super) fn read(section: &mut Section<'_>, gates: &FeatureGates) -> Option<MultiKueue> {
    // Berth deletes what is left over on a worker as soon as it sees it.
    section.duration("gcInterval");
    let mut seen = BTreeSet::new();
    let external = section.sections("externalFrameworks", |framework| {
        framework.required("name", |name| unique(&mut seen, ExternalFramework::parse(&name)?))
    });
    let has_adapters = gates.enabled(Gate::MultiKueueAdaptersForCustomJobs);
    let providers =
        section.only_in_v1beta2("clusterProfile").then(|| section.section("clusterProfile", cluster_profile));
    let origin = section.parsed("origin", |origin: String| names::label_value(&origin).map(|()| origin));
    let settings = MultiKueue {
        origin: origin.filter(|origin| !origin.is_empty()).unwrap_or_else(|| "multikueue".to_owned()),
        worker_lost_timeout: section.duration("workerLostTimeout").unwrap_or(Duration::from_mins(15)),
        dispatcher: dispatcher(section, gates),
        external_frameworks: external.into_iter().flatten().filter(|_| has_adapters).collect(),
        access_providers: gates.enabled(Gate::MultiKueueClusterProfile).then(|| providers.unwrap_or_default()),
        checks_paths: gates.enabled(Gate::MultiKueueKubeConfigPathValidation),
        automates_quota: gates.enabled(Gate::MultiKueueManagerQuotaAutomation),
        orchestrates_preemption: gates.enabled(Gate::MultiKueueOrchestratedPreemption),
        forwards_serve_config: gates.enabled(Gate::MultiKueueRemoteSpecSync),
    };
    gates.enabled(Gate::MultiKueue).then_some(settings)
}

fn dispatcher(section: &mut Section<'_>, gates: &FeatureGates) -> Dispatcher {
    const KEY: &str = "incrementalDispatcherConfig";
    let name = section.text("dispatcherName");
    let tuning =
        section.only_in_v1beta2(KEY).then(|| section.optional(KEY, |config| config.count("stepSize", 1))).flatten();
    if tuning.is_some() && name.as_deref() != Some(INCREMENTAL) {
        section.add(KEY, format_args!("needs dispatcherName: {INCREMENTAL}"));
    }
    match name.as_deref() {
        None | Some(EARLIEST_START) => Dispatcher::EarliestStart,
        Some(ALL_AT_ONCE) => Dispatcher::AllAtOnce,
        Some(INCREMENTAL) => Dispatcher::Incremental {
            step: tuning.flatten().filter(|_| gates.enabled(Gate::MultiKueueIncrementalDispatcherConfig)).unwrap_or(3),
            is_alphabetical: !gates.enabled(Gate::MultiKueueIncrementalDispatcherRespectConfigOrder),
        },
        Some(other) => {
            if other.starts_with("berth.dev/") {
                section.invalid(
                    "dispatcherName",
                    other,
                    format_args!("is no dispatcher of Berth's; write {EARLIEST_START}"),
                );
            }
            Dispatcher::External
        }
    }
}

fn cluster_profile(section: &mut Section<'_>) -> Vec<(String, Value)> {
    let lists = ["accessProviders", "credentialsProviders"].map(|key| section.sections(key, provider));
    if lists.iter().all(|list| !list.is_empty()) {
        section.add("credentialsProviders", "cannot be combined with accessProviders; move its entries there");
    }
    lists.concat()
}

fn provider(section: &mut Section<'_>) -> (String, Value) {
    let name = section.required_text("name").unwrap_or_default();
    let exec = section.section("execConfig", |exec| {
        exec.required("interactiveMode", |mode| choose(&mode, &[("Never", ()), ("IfAvailable", ()), ("Always", ())]));
        exec.text("installHint");
        let variable = |it: &mut Section<'_>| json!({"name": it.required_text("name"), "value": it.text("value").unwrap_or_default()});
        json!({
            "apiVersion": exec.required_text("apiVersion"),
            "command": exec.required_text("command"),
            "args": exec.list::<String>("args"),
            "env": exec.sections("env", variable),
            "provideClusterInfo": exec.get::<bool>("provideClusterInfo").unwrap_or(false),
            "interactiveMode": "Never",
        })
    });
    (name, exec)
}
