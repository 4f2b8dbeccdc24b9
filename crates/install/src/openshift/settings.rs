//! Overlays the `Kueue` resource on the settings from the Configuration file.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::config::{Gate, LoadedConfig, Settings};
use berth_api::json::{items, text};
use berth_api::names;
use berth_api::problem::{FieldPath, Problems};
use berth_model::devices::DEVICE_API;
use berth_model::jobs::{JOB_KINDS, JobKind};
use serde_json::{Value, json};

/// The timeout under the gang scheduling policy `None`. Readiness is still tracked, so that another policy can take
/// over at any time.
const YEAR: &str = "8760h";
/// OpenShift has a separate operator for each of these kinds, so listing a kind without its operator is a mistake.
const WITH_OPERATOR: [&str; 2] = ["JobSet", "LeaderWorkerSet"];

/// For each API version that the cluster serves, the kind of each of its resources.
pub type ServedResources = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedSettings {
    pub settings: Settings,
    pub is_verbose: bool,
    /// One warning for each setting that has no effect.
    pub unsupported: Vec<String>,
}

/// The kind's name under `spec.config.integrations.frameworks`.
pub(crate) fn framework_name(kind: &JobKind) -> &'static str {
    match kind.kind {
        "Job" => "BatchJob",
        "JAXJob" => "JaxJob",
        name => name,
    }
}

/// The APIs that the spec needs: for each, the API version, the resource, and the name that a message gives it.
fn dependencies(spec: &Value) -> impl Iterator<Item = (String, &str, String)> {
    let config = &spec["config"];
    let listed = listed_kinds(config).flatten().filter(|kind| WITH_OPERATOR.contains(&kind.kind));
    let listed = listed.map(|kind| (kind.api_version(), kind.plural, kind.kind.to_owned()));
    let external = ["integrations", "multiKueue"]
        .into_iter()
        .flat_map(|section| external_frameworks(&config[section]))
        .map(|(api, resource)| (api, resource, resource.to_owned()));
    let devices = config["resources"]["deviceClassMappings"].is_array();
    let devices = devices.then(|| (DEVICE_API.to_owned(), "deviceclasses", "deviceClassMappings".to_owned()));
    listed.chain(external).chain(devices)
}

/// The API versions that [`apply`] and [`missing`] must know about.
pub fn api_versions(spec: &Value) -> BTreeSet<String> {
    dependencies(spec).map(|(api, ..)| api).collect()
}

/// One message for each API that the spec needs and that the cluster does not serve.
pub fn missing(spec: &Value, served: &ServedResources) -> Vec<String> {
    let lacking = dependencies(spec).filter(|(api, resource, _)| kind_of(served, api, resource).is_none());
    let message = |(api, resource, name)| {
        format!("{name} is listed, but the cluster does not serve {resource} in {api}; install that, or take it out")
    };
    lacking.map(message).collect()
}

fn kind_of<'a>(served: &'a ServedResources, api: &str, resource: &str) -> Option<&'a String> {
    served.get(api)?.get(resource)
}

fn listed_kinds(config: &Value) -> impl Iterator<Item = Result<&'static JobKind, &Value>> {
    items(&config["integrations"]["frameworks"])
        .map(|name| JOB_KINDS.iter().copied().find(|kind| name == framework_name(kind)).ok_or(name))
}

/// The API version and the resource of each external framework. Invalid names are skipped, because they become parts of
/// a URL path.
fn external_frameworks(section: &Value) -> impl Iterator<Item = (String, &str)> {
    items(&section["externalFrameworks"]).filter_map(|framework| {
        let part = |field: &str| text(&framework[field]).filter(|part| names::dns_subdomain(part).is_ok());
        Some((format!("{}/{}", part("group")?, part("version")?), part("resource")?))
    })
}

/// `base` supplies every setting for which the `Kueue` resource has no field.
pub fn apply(base: &Settings, spec: &Value, served: &ServedResources) -> Result<ResolvedSettings, Problems> {
    let (config, mut problems) = (&spec["config"], Problems::default());
    for unknown in listed_kinds(config).filter_map(Result::err) {
        problems.invalid(FieldPath::new("integrations.frameworks"), unknown, "is not a known framework; remove it");
    }
    let LoadedConfig { settings: overlay, warnings: unsupported } =
        match berth_model::config::from_value(to_configuration(config, served)) {
            Ok(loaded) => problems.or(loaded)?,
            Err(found) => return Err(problems.with(found)),
        };

    let mut settings = Settings {
        integrations: overlay.integrations,
        manage_jobs_without_queue_name: overlay.manage_jobs_without_queue_name,
        wait_for_pods_ready: overlay.wait_for_pods_ready,
        fair_sharing: overlay.fair_sharing,
        admission_fair_sharing: overlay.admission_fair_sharing,
        ..base.clone()
    };
    settings.resources.device_class_mappings = overlay.resources.device_class_mappings;
    if let Some((own, listed)) =
        settings.multikueue.as_mut().zip(overlay.multikueue).filter(|_| config["multiKueue"].is_object())
    {
        own.external_frameworks = listed.external_frameworks;
    }
    let needed = listed_kinds(config).flatten().filter_map(|kind| kind.gate);
    let for_devices = (!settings.resources.device_class_mappings.is_empty()).then_some(Gate::KueueDRAIntegration);
    let for_sharing = settings.admission_fair_sharing.as_ref().map(|_| Gate::AdmissionFairSharing);
    needed.chain(for_devices).chain(for_sharing).for_each(|gate| settings.gates.enable(gate));
    let is_verbose =
        ["logLevel", "operatorLogLevel"].iter().any(|key| text(&spec[key]).is_some_and(|level| level != "Normal"));
    Ok(ResolvedSettings { settings, is_verbose, unsupported })
}

/// Translates `spec.config` into a Configuration, in which null stands for a default.
fn to_configuration(config: &Value, served: &ServedResources) -> Value {
    let kinds = Vec::from_iter(listed_kinds(config).flatten());
    let external = |section: &str| {
        Vec::from_iter(external_frameworks(&config[section]).filter_map(|(api, resource)| {
            let (group, version) = api.split_once('/')?;
            Some(format!("{}.{version}.{group}", kind_of(served, &api, resource)?))
        }))
    };
    let strategies = json!({"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]});
    // OpenShift's own operator does so too, and the names must be the same after a swap.
    let short_names = items(&config["integrations"]["externalFrameworks"]).next().map(|_| Gate::ShortWorkloadNames);
    let gates = kinds.iter().filter_map(|kind| kind.gate).chain(short_names);
    json!({
        "featureGates": Value::from_iter(gates.map(|gate| (format!("{gate:?}"), true))),
        "integrations": {
            "frameworks": Value::from_iter(kinds.iter().map(|kind| kind.framework)),
            "externalFrameworks": external("integrations"),
            "labelKeysToCopy": Value::from_iter(items(&config["integrations"]["labelKeysToCopy"]).map(|label| label["key"].clone())),
        },
        "multiKueue": {"externalFrameworks": Value::from_iter(external("multiKueue").iter().map(|name| json!({"name": name})))},
        "manageJobsWithoutQueueName": config["workloadManagement"]["labelPolicy"] == "None",
        "waitForPodsReady": wait_for_pods_ready(&config["gangScheduling"]),
        "fairSharing": (config["preemption"]["preemptionPolicy"] == "FairSharing").then_some(strategies),
        "admissionFairSharing": admission_fair_sharing(&config["admissionFairSharing"]),
        "resources": {"deviceClassMappings": Value::from_iter(items(&config["resources"]["deviceClassMappings"]).map(mapping))},
    })
}

fn seconds(count: &Value) -> Option<String> {
    count.as_i64().map(|count| format!("{count}s"))
}

fn wait_for_pods_ready(gang: &Value) -> Value {
    let (by_workload, strategy) = (&gang["byWorkload"], &gang["byWorkload"]["requeuingStrategy"]);
    match gang["policy"].as_str() {
        Some("None") => json!({"timeout": YEAR}),
        Some("ByWorkload") => json!({
              "blockAdmission": by_workload["admission"] == "Sequential",
              "timeout": seconds(&by_workload["timeoutSeconds"]),
              "recoveryTimeout": seconds(&by_workload["recoveryTimeoutSeconds"]),
            "requeuingStrategy": {
                "timestamp": text(&strategy["timeReference"]),
                "backoffLimitCount": strategy["retryLimit"],
                "backoffBaseSeconds": strategy["backoffBaseSeconds"],
                "backoffMaxSeconds": strategy["backoffMaxSeconds"],
            },
        }),
        _ => Value::Null,
    }
}

fn admission_fair_sharing(sharing: &Value) -> Value {
    let custom = &sharing["custom"];
    let weights = items(&custom["resourceWeights"]).map(|entry| {
        // A weight that is not a finite number stays as it is, so that the error message quotes it.
        let number =
            text(&entry["weight"]).and_then(|weight| weight.parse::<f64>().ok()).filter(|weight| weight.is_finite());
        (entry["name"].as_str().unwrap_or_default(), number.map_or_else(|| entry["weight"].clone(), Value::from))
    });
    match sharing["configuration"].as_str() {
        None => Value::Null,
        Some("Custom") => json!({
            "usageHalfLifeTime": seconds(&custom["usageHalfLifeTimeSeconds"]),
            "usageSamplingInterval": seconds(&custom["usageSamplingIntervalSeconds"]),
            "resourceWeights": Value::from_iter(weights),
        }),
        Some(_) => json!({"usageHalfLifeTime": "30m"}),
    }
}

fn mapping(entry: &Value) -> Value {
    let sources = items(&entry["sources"]).map(|source| {
        let counter = &source["counter"];
        let selector = json!({"cel": counter["deviceSelector"]["cel"]});
        json!({"counter": {"name": counter["name"], "driver": counter["driver"], "deviceSelector": selector}})
    });
    json!({"name": entry["name"], "deviceClassNames": entry["deviceClassNames"], "sources": Value::from_iter(sources)})
}
