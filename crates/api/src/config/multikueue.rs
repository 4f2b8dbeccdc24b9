//! The `multiKueue` section. Berth uses none of it, but validates it so that Kueue would still accept the file.

use std::collections::BTreeSet;

use super::section::{Section, choose, unique};
use super::{ExternalFramework, FeatureGates, Gate};
use crate::names;

const INCREMENTAL: &str = "kueue.x-k8s.io/multikueue-dispatcher-incremental";

pub(super) fn check(root: &mut Section<'_>, gates: &FeatureGates) {
    root.optional("multiKueue", |section| {
        if gates.enabled(Gate::MultiKueue) {
            section.warn("multiKueue is not supported yet: no Workload is sent to another cluster");
        }
        section.duration("gcInterval");
        section.duration("workerLostTimeout");
        section.parsed("origin", |origin: String| names::label_value(&origin));
        let mut seen = BTreeSet::new();
        section.sections("externalFrameworks", |framework| {
            framework.required("name", |name| unique(&mut seen, ExternalFramework::parse(&name)?))
        });
        dispatcher(section);
        if section.only_in_v1beta2("clusterProfile") {
            section.section("clusterProfile", cluster_profile);
        }
    });
}

fn dispatcher(section: &mut Section<'_>) {
    const KEY: &str = "incrementalDispatcherConfig";
    let is_incremental = section.text("dispatcherName").is_some_and(|name| name == INCREMENTAL);
    let is_tuned =
        section.only_in_v1beta2(KEY) && section.optional(KEY, |config| config.count("stepSize", 1)).is_some();
    if is_tuned && !is_incremental {
        section.add(KEY, format_args!("needs dispatcherName: {INCREMENTAL}"));
    }
}

fn cluster_profile(section: &mut Section<'_>) {
    let lists = ["accessProviders", "credentialsProviders"].map(|key| section.sections(key, provider));
    if lists.iter().all(|list| !list.is_empty()) {
        section.add("credentialsProviders", "cannot be combined with accessProviders; move its entries there");
    }
}

fn provider(section: &mut Section<'_>) {
    section.required_text("name");
    section.section("execConfig", |exec| {
        exec.required_text("apiVersion");
        exec.required_text("command");
        exec.required("interactiveMode", |mode| choose(&mode, &[("Never", ()), ("IfAvailable", ()), ("Always", ())]));
        exec.list::<String>("args");
        exec.sections("env", |variable| (variable.required_text("name"), variable.text("value")));
        exec.text("installHint");
        exec.get::<bool>("provideClusterInfo");
    });
}
