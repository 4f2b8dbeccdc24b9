//! Turns an embedded Kueue's Configuration into a `Kueue` resource, and lists the settings that are lost.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use berth_api::config::{ExternalFramework, RequeuingTimestamp, Settings};
use berth_api::json::{items, put, put_item};
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_api::{documents, duration, names};
use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use crate::manifests::CONFIG_FILE;
use crate::openshift::defaults;
use crate::openshift::settings::framework_name;

/// Keys that configure the controller's process. Berth's own installation decides these.
const PROCESS_KEYS: [&str; 11] = [
    "apiVersion",
    "kind",
    "namespace",
    "health",
    "metrics",
    "webhook",
    "leaderElection",
    "controller",
    "clientConnection",
    "internalCertManagement",
    "pprofBindAddress",
];

pub struct MigratedConfig {
    /// The `spec.config` of the `Kueue` resource.
    config: Value,
    /// One sentence for each setting that is not carried over as it is.
    pub losses: Vec<String>,
}

impl MigratedConfig {
    pub fn of(config_map: &Value) -> Result<Self, String> {
        let file = config_map["data"][CONFIG_FILE].as_str().ok_or(format!("it has no key {CONFIG_FILE}"))?;
        let documents = documents::read(file).map_err(|error| format!("{CONFIG_FILE}: {error}"))?;
        let old = match &documents[..] {
            [] => &json!({}),
            [only] if only.value.is_object() => &only.value,
            _ => return Err(format!("{CONFIG_FILE} must hold one Configuration")),
        };
        let mut migrated = Self { config: json!({}), losses: Vec::new() };
        migrated.migrate_integrations(&old["integrations"]);
        migrated.migrate_policies(old);
        migrated.note_other_keys(old);
        Ok(migrated)
    }

    pub fn kueue(&self) -> Value {
        defaults::kueue(Some(self.config.clone()))
    }

    fn note_loss(&mut self, what: impl std::fmt::Display, why: impl std::fmt::Display) {
        self.losses.push(format!("{what} is not carried over: {why}"));
    }

    fn migrate_integrations(&mut self, old: &Value) {
        let (mut frameworks, mut external) = (BTreeSet::from(defaults::FRAMEWORKS), Vec::<Value>::new());
        for name in items(&old["frameworks"]) {
            match JOB_KINDS.iter().find(|kind| name == kind.framework) {
                Some(kind) => drop(frameworks.insert(framework_name(kind))),
                None => self.note_loss(format_args!("The framework {name}"), "Berth does not know that kind"),
            }
        }
        for name in items(&old["externalFrameworks"]) {
            let what = format!("The external framework {name}");
            let Some(Ok(ExternalFramework { group, version, kind })) = name.as_str().map(ExternalFramework::parse)
            else {
                self.note_loss(what, "it is not Kind.version.group");
                continue;
            };
            if let Some(known) = JOB_KINDS.iter().find(|known| known.kind == kind && known.group == group) {
                frameworks.insert(framework_name(known));
            } else if external.iter().any(|listed| listed["group"] == group) {
                self.note_loss(what, "the Kueue resource takes one kind of each group");
            } else {
                let resource = format!("{}s", kind.to_lowercase());
                self.losses.push(format!("{what} is taken to be the resource {resource}; correct that if it is not"));
                external.push(json!({"group": group, "version": version, "resource": resource}));
            }
        }
        let is_allowed = |key: &str| names::qualified_name(key).is_ok() && key == key.to_lowercase();
        let (keys, refused): (Vec<_>, Vec<_>) =
            items(&old["labelKeysToCopy"]).partition(|key| key.as_str().is_some_and(is_allowed));
        refused
            .iter()
            .for_each(|key| self.note_loss(format_args!("The label {key} to copy"), "it is no key in lower case"));
        let keys = Vec::from_iter(keys.iter().map(|key| json!({"key": key})));
        put(&mut self.config, "/integrations/frameworks", Value::from_iter(frameworks));
        for (field, list) in [("externalFrameworks", external), ("labelKeysToCopy", keys)] {
            if !list.is_empty() {
                self.config["integrations"][field] = list.into();
            }
        }
    }

    /// Each section is parsed separately, so that an invalid section does not lose the others.
    fn read(&mut self, old: &Value, key: &str, section: &Value) -> Option<Settings> {
        let read = berth_model::config::from_value(json!({"apiVersion": old["apiVersion"], key: section}));
        read.map_err(|problems| self.note_loss(key, problems)).ok().map(|loaded| loaded.settings)
    }

    fn migrate_policies(&mut self, old: &Value) {
        let mut read = |key: &str| self.read(old, key, &old[key]);
        let [labels, gang, preemption, sharing] =
            ["manageJobsWithoutQueueName", "waitForPodsReady", "fairSharing", "admissionFairSharing"].map(&mut read);
        if labels.is_some_and(|settings| settings.manage_jobs_without_queue_name) {
            put(&mut self.config, "/workloadManagement/labelPolicy", "None");
        }
        gang.inspect(|settings| self.migrate_gang_scheduling(settings));
        if let Some(fair) = preemption.and_then(|settings| settings.fair_sharing) {
            put(&mut self.config, "/preemption/preemptionPolicy", "FairSharing");
            if let [only] = fair.preemption_strategies[..] {
                self.note_loss(
                    format_args!("fairSharing.preemptionStrategies: [{only:?}]"),
                    "both strategies are used",
                );
            }
        }
        sharing.inspect(|settings| self.migrate_sharing(settings));
        let mappings = json!({"deviceClassMappings": old["resources"]["deviceClassMappings"]});
        let mappings = self.read(old, "resources", &mappings).map(|settings| settings.resources.device_class_mappings);
        for mapping in mappings.into_iter().flatten() {
            let mut entry = json!({"name": mapping.name, "deviceClassNames": mapping.device_class_names});
            match &mapping.sources[..] {
                [] => {}
                [source] if source.is_counter => {
                    let selector = json!({"type": "CEL", "cel": {"expression": source.selector}});
                    let counter = json!({"name": source.name, "driver": source.driver, "deviceSelector": selector});
                    entry["sources"] = json!([{"type": "Counter", "counter": counter}]);
                }
                _ => {
                    self.note_loss(
                        format_args!("The mapping {}", mapping.name),
                        "the Kueue resource takes one counter as its source",
                    );
                    continue;
                }
            }
            put_item(&mut self.config, "/resources/deviceClassMappings", entry);
        }
    }

    /// Sets the field at the pointer `to`, from the key `from`. A duration that is out of range is clamped, and noted
    /// as a loss.
    fn migrate_seconds(&mut self, from: &str, to: &str, length: Duration, allowed: RangeInclusive<u64>) {
        let seconds = length.as_secs().clamp(*allowed.start(), *allowed.end());
        if Duration::from_secs(seconds) != length {
            self.note_loss(
                format_args!("{from}: {}", duration::format(length)),
                format_args!("{seconds}s is the nearest allowed"),
            );
        }
        put(&mut self.config, to, seconds);
    }

    fn migrate_gang_scheduling(&mut self, old: &Settings) {
        let Some(rules) = old.wait_for_pods_ready else {
            return put(&mut self.config, "/gangScheduling/policy", "None");
        };
        let reference = if rules.requeuing_timestamp == RequeuingTimestamp::Creation { "Creation" } else { "Eviction" };
        self.config["gangScheduling"] = json!({"policy": "ByWorkload", "byWorkload": {
            "admission": if rules.block_admission { "Sequential" } else { "Parallel" },
            "requeuingStrategy": {"timeReference": reference},
        }});
        let longest = rules.backoff_max.clamp(Duration::from_secs(30), Duration::from_secs(3600)).as_secs();
        for (from, to, length, allowed) in [
            ("timeout", "timeoutSeconds", rules.timeout, 30..=86_400),
            ("recoveryTimeout", "recoveryTimeoutSeconds", rules.recovery_timeout.unwrap_or_default(), 0..=86_400),
            (
                "requeuingStrategy.backoffBaseSeconds",
                "requeuingStrategy/backoffBaseSeconds",
                rules.backoff_base,
                30..=longest,
            ),
            (
                "requeuingStrategy.backoffMaxSeconds",
                "requeuingStrategy/backoffMaxSeconds",
                rules.backoff_max,
                30..=7200,
            ),
        ] {
            let (from, to) = (format!("waitForPodsReady.{from}"), format!("/gangScheduling/byWorkload/{to}"));
            self.migrate_seconds(&from, &to, length, allowed);
        }
        if let Some(count) = rules.backoff_limit_count {
            let limit = count.clamp(1, 200);
            if limit != count {
                let what = format!("waitForPodsReady.requeuingStrategy.backoffLimitCount: {count}");
                self.note_loss(what, format_args!("{limit} is the nearest allowed"));
            }
            put(&mut self.config, "/gangScheduling/byWorkload/requeuingStrategy/retryLimit", limit);
        }
    }

    fn migrate_sharing(&mut self, old: &Settings) {
        let Some(sharing) = &old.admission_fair_sharing else { return };
        put(&mut self.config, "/admissionFairSharing/configuration", "Custom");
        for (field, length, max) in [
            ("usageHalfLifeTime", sharing.usage_half_life, 31_536_000),
            ("usageSamplingInterval", sharing.usage_sampling_interval, 3600),
        ] {
            let to = format!("/admissionFairSharing/custom/{field}Seconds");
            self.migrate_seconds(&format!("admissionFairSharing.{field}"), &to, length, 1..=max);
        }
        for (name, weight) in &sharing.resource_weights {
            let entry = json!({"name": name, "weight": Value::from(*weight).to_string()});
            put_item(&mut self.config, "/admissionFairSharing/custom/resourceWeights", entry);
        }
    }

    fn note_other_keys(&mut self, old: &Value) {
        const MIGRATED: [&str; 10] = [
            "manageJobsWithoutQueueName",
            "waitForPodsReady",
            "fairSharing",
            "admissionFairSharing",
            "integrations",
            "integrations.frameworks",
            "integrations.externalFrameworks",
            "integrations.labelKeysToCopy",
            "resources",
            "resources.deviceClassMappings",
        ];
        let keys = |section: &Value, prefix: &str| {
            let written = section.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            Vec::from_iter(written.map(|(key, _)| format!("{prefix}{}", key.escape_debug())))
        };
        let all = [keys(old, ""), keys(&old["integrations"], "integrations."), keys(&old["resources"], "resources.")];
        let (process_keys, rest): (Vec<_>, Vec<_>) = all
            .concat()
            .into_iter()
            .filter(|key| !MIGRATED.contains(&&**key))
            .partition(|key| PROCESS_KEYS.contains(&&**key));
        for key in rest {
            if key == "managedJobsNamespaceSelector" || key == "integrations.podOptions" {
                self.note_loss(
                    key,
                    format_args!("the namespaces with the label {OPENSHIFT_MANAGED_LABEL}=true are queued"),
                );
            } else {
                self.note_loss(key, "the Kueue resource has no such field; put it in Berth's Configuration file");
            }
        }
        let process_keys = Vec::from_iter(process_keys.into_iter().filter(|key| key != "apiVersion" && key != "kind"));
        if !process_keys.is_empty() {
            self.note_loss(format_args!("The process settings ({})", process_keys.join(", ")), "Berth has its own");
        }
    }
}

#[cfg(test)]
mod tests;
