//! Turns an embedded Kueue's Configuration into a `Kueue` resource, and names what is lost.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use berth_api::config::{ExternalFramework, RequeuingTimestamp, Settings};
use berth_api::json::{items, put, put_item};
use berth_api::{documents, duration, names};
use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::settings::framework_name;
use super::{MANAGED_LABEL, defaults};
use crate::manifests::CONFIG_FILE;

/// Berth's own installation has its say on these.
const OF_THE_PROCESS: [&str; 11] = [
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
    /// For `spec.config`.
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
        let mut conversion = Self { config: json!({}), losses: Vec::new() };
        conversion.carry_integrations(&old["integrations"]);
        conversion.carry_policies(old);
        conversion.name_the_rest(old);
        Ok(conversion)
    }

    pub fn kueue(&self) -> Value {
        defaults::kueue(Some(self.config.clone()))
    }

    fn lose(&mut self, what: impl std::fmt::Display, why: impl std::fmt::Display) {
        self.losses.push(format!("{what} is not carried over: {why}"));
    }

    fn carry_integrations(&mut self, old: &Value) {
        let (mut frameworks, mut external) = (BTreeSet::from(defaults::FRAMEWORKS), Vec::<Value>::new());
        for name in items(&old["frameworks"]) {
            match JOB_KINDS.iter().find(|kind| name == kind.framework) {
                Some(kind) => drop(frameworks.insert(framework_name(kind))),
                None => self.lose(format_args!("The framework {name}"), "Berth does not know that kind"),
            }
        }
        for name in items(&old["externalFrameworks"]) {
            let what = format!("The external framework {name}");
            let Some(Ok(ExternalFramework { group, version, kind })) = name.as_str().map(ExternalFramework::parse)
            else {
                self.lose(what, "it is not Kind.version.group");
                continue;
            };
            if let Some(known) = JOB_KINDS.iter().find(|known| known.kind == kind && known.group == group) {
                frameworks.insert(framework_name(known));
            } else if external.iter().any(|own| own["group"] == group) {
                self.lose(what, "the Kueue resource takes one kind of each group");
            } else {
                let resource = format!("{}s", kind.to_lowercase());
                self.losses.push(format!("{what} is taken to be the resource {resource}; correct that if it is not"));
                external.push(json!({"group": group, "version": version, "resource": resource}));
            }
        }
        let is_allowed = |key: &str| names::qualified_name(key).is_ok() && key == key.to_lowercase();
        let (keys, refused): (Vec<_>, Vec<_>) =
            items(&old["labelKeysToCopy"]).partition(|key| key.as_str().is_some_and(is_allowed));
        refused.iter().for_each(|key| self.lose(format_args!("The label {key} to copy"), "it is no key in lower case"));
        let keys = Vec::from_iter(keys.iter().map(|key| json!({"key": key})));
        put(&mut self.config, "/integrations/frameworks", Value::from_iter(frameworks));
        for (field, list) in [("externalFrameworks", external), ("labelKeysToCopy", keys)] {
            if !list.is_empty() {
                self.config["integrations"][field] = list.into();
            }
        }
    }

    /// Each section is read alone, so that a bad one costs no other.
    fn read(&mut self, old: &Value, key: &str, section: &Value) -> Option<Settings> {
        let read = Settings::from_value(json!({"apiVersion": old["apiVersion"], key: section}), None);
        read.map_err(|problems| self.lose(key, problems)).ok().map(|loaded| loaded.settings)
    }

    fn carry_policies(&mut self, old: &Value) {
        let mut read = |key: &str| self.read(old, key, &old[key]);
        let [labels, gang, preemption, sharing] =
            ["manageJobsWithoutQueueName", "waitForPodsReady", "fairSharing", "admissionFairSharing"].map(&mut read);
        if labels.is_some_and(|own| own.manage_jobs_without_queue_name) {
            put(&mut self.config, "/workloadManagement/labelPolicy", "None");
        }
        gang.inspect(|own| self.carry_gang_scheduling(own));
        if let Some(fair) = preemption.and_then(|own| own.fair_sharing) {
            put(&mut self.config, "/preemption/preemptionPolicy", "FairSharing");
            if let [only] = fair.preemption_strategies[..] {
                self.lose(format_args!("fairSharing.preemptionStrategies: [{only:?}]"), "both strategies are used");
            }
        }
        sharing.inspect(|own| self.carry_sharing(own));
        let mappings = json!({"deviceClassMappings": old["resources"]["deviceClassMappings"]});
        let mappings = self.read(old, "resources", &mappings).map(|own| own.resources.device_class_mappings);
        for mapping in mappings.into_iter().flatten() {
            if mapping.has_sources {
                self.lose(format_args!("The mapping {}", mapping.name), "partitioned devices are not supported yet");
                continue;
            }
            let own = json!({"name": mapping.name, "deviceClassNames": mapping.device_class_names});
            put_item(&mut self.config, "/resources/deviceClassMappings", own);
        }
    }

    /// One that is out of range gives way to the nearest that is allowed.
    fn carry_seconds(&mut self, (from, to): (&str, &str), length: Duration, allowed: RangeInclusive<u64>) {
        let seconds = length.as_secs().clamp(*allowed.start(), *allowed.end());
        if Duration::from_secs(seconds) != length {
            self.lose(
                format_args!("{from}: {}", duration::format(length)),
                format_args!("{seconds}s is the nearest allowed"),
            );
        }
        put(&mut self.config, to, seconds);
    }

    fn carry_gang_scheduling(&mut self, old: &Settings) {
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
            let places = (format!("waitForPodsReady.{from}"), format!("/gangScheduling/byWorkload/{to}"));
            self.carry_seconds((&places.0, &places.1), length, allowed);
        }
        if let Some(count) = rules.backoff_limit_count {
            let limit = count.clamp(1, 200);
            if limit != count {
                let what = format!("waitForPodsReady.requeuingStrategy.backoffLimitCount: {count}");
                self.lose(what, format_args!("{limit} is the nearest allowed"));
            }
            put(&mut self.config, "/gangScheduling/byWorkload/requeuingStrategy/retryLimit", limit);
        }
    }

    fn carry_sharing(&mut self, old: &Settings) {
        let Some(sharing) = &old.admission_fair_sharing else { return };
        put(&mut self.config, "/admissionFairSharing/configuration", "Custom");
        for (field, length, most) in [
            ("usageHalfLifeTime", sharing.usage_half_life, 31_536_000),
            ("usageSamplingInterval", sharing.usage_sampling_interval, 3600),
        ] {
            let places =
                (format!("admissionFairSharing.{field}"), format!("/admissionFairSharing/custom/{field}Seconds"));
            self.carry_seconds((&places.0, &places.1), length, 1..=most);
        }
        for (name, weight) in &sharing.resource_weights {
            let own = json!({"name": name, "weight": Value::from(*weight).to_string()});
            put_item(&mut self.config, "/admissionFairSharing/custom/resourceWeights", own);
        }
    }

    fn name_the_rest(&mut self, old: &Value) {
        const CARRIED: [&str; 10] = [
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
        let (of_process, rest): (Vec<_>, Vec<_>) = all
            .concat()
            .into_iter()
            .filter(|key| !CARRIED.contains(&&**key))
            .partition(|key| OF_THE_PROCESS.contains(&&**key));
        for key in rest {
            if key == "managedJobsNamespaceSelector" || key == "integrations.podOptions" {
                self.lose(key, format_args!("the namespaces with the label {MANAGED_LABEL}=true are queued"));
            } else {
                self.lose(key, "the Kueue resource has no such field; put it in Berth's Configuration file");
            }
        }
        let of_process = Vec::from_iter(of_process.into_iter().filter(|key| key != "apiVersion" && key != "kind"));
        if !of_process.is_empty() {
            self.lose(format_args!("What it says of its process ({})", of_process.join(", ")), "Berth has its own");
        }
    }
}
