//! Lays the `Kueue` resource over the Configuration file.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::config::{Gate, LoadedConfig, Settings};
use berth_api::json::{items, text};
use berth_api::names;
use berth_api::problem::{FieldPath, Problems};
use berth_model::catalog::DEVICE_API;
use berth_model::jobs::{JOB_KINDS, JobKind};
use serde_json::{Value, json};

/// Under the policy `None`, readiness is still followed, so that another policy can take over at any time.
const YEAR: &str = "8760h";
/// OpenShift has an operator of its own for each of these, so listing one without it is a mistake.
const WITH_OPERATOR: [&str; 2] = ["JobSet", "LeaderWorkerSet"];

/// For each API version that the cluster serves, the kind of each of its resources.
pub type ServedResources = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedSettings {
    pub settings: Settings,
    pub is_verbose: bool,
    /// What is asked for and has no effect.
    pub unsupported: Vec<String>,
}

/// Its name under `spec.config.integrations.frameworks`.
pub(crate) fn framework_name(kind: &JobKind) -> &'static str {
    match kind.kind {
        "Job" => "BatchJob",
        "JAXJob" => "JaxJob",
        name => name,
    }
}

/// What the settings rely on: an API version, a resource, and what to call that.
fn dependencies(spec: &Value) -> impl Iterator<Item = (String, &str, String)> {
    let config = &spec["config"];
    let listed = listed_kinds(config).flatten().filter(|kind| WITH_OPERATOR.contains(&kind.kind));
    let listed = listed.map(|kind| (kind.api_version(), kind.plural, kind.kind.to_owned()));
    let external = external_frameworks(config).map(|(api, resource)| (api, resource, resource.to_owned()));
    let devices = config["resources"]["deviceClassMappings"].is_array();
    let devices = devices.then(|| (DEVICE_API.to_owned(), "deviceclasses", "deviceClassMappings".to_owned()));
    listed.chain(external).chain(devices)
}

/// The API versions that [`apply`] and [`missing`] must know about.
pub fn api_versions(spec: &Value) -> BTreeSet<String> {
    dependencies(spec).map(|(api, ..)| api).collect()
}

pub fn missing(spec: &Value, served: &ServedResources) -> Vec<String> {
    let lacking = dependencies(spec).filter(|(api, resource, _)| kind_of(served, api, resource).is_none());
    let told = |(api, resource, name)| {
        format!("{name} is listed, but the cluster does not serve {resource} in {api}; install that, or take it out")
    };
    lacking.map(told).collect()
}

fn kind_of<'a>(served: &'a ServedResources, api: &str, resource: &str) -> Option<&'a String> {
    served.get(api)?.get(resource)
}

fn listed_kinds(config: &Value) -> impl Iterator<Item = Result<&'static JobKind, &Value>> {
    items(&config["integrations"]["frameworks"])
        .map(|name| JOB_KINDS.iter().copied().find(|kind| name == framework_name(kind)).ok_or(name))
}

/// The API version and the resource of each. They become parts of a path.
fn external_frameworks(config: &Value) -> impl Iterator<Item = (String, &str)> {
    items(&config["integrations"]["externalFrameworks"]).filter_map(|own| {
        let part = |field: &str| text(&own[field]).filter(|part| names::dns_subdomain(part).is_ok());
        Some((format!("{}/{}", part("group")?, part("version")?), part("resource")?))
    })
}

/// `base` supplies all that the resource has no field for.
pub fn apply(base: &Settings, spec: &Value, served: &ServedResources) -> Result<ResolvedSettings, Problems> {
    let (config, mut problems) = (&spec["config"], Problems::default());
    for unknown in listed_kinds(config).filter_map(Result::err) {
        problems.invalid(FieldPath::new("integrations.frameworks"), unknown, "is not a known framework; remove it");
    }
    let LoadedConfig { settings: own, warnings: mut unsupported } =
        match Settings::from_value(rendered(config, served), None) {
            Ok(loaded) => problems.or(loaded)?,
            Err(found) => return Err(problems.with(found)),
        };
    unsupported.extend(config["multiKueue"].is_object().then(|| "multiKueue is not supported yet".to_owned()));
    let mut settings = Settings {
        integrations: own.integrations,
        manage_jobs_without_queue_name: own.manage_jobs_without_queue_name,
        wait_for_pods_ready: own.wait_for_pods_ready,
        fair_sharing: own.fair_sharing,
        admission_fair_sharing: own.admission_fair_sharing,
        ..base.clone()
    };
    settings.resources.device_class_mappings = own.resources.device_class_mappings;
    let needed = listed_kinds(config).flatten().filter_map(|kind| kind.gate);
    let of_devices = (!settings.resources.device_class_mappings.is_empty()).then_some(Gate::KueueDRAIntegration);
    let of_sharing = settings.admission_fair_sharing.as_ref().map(|_| Gate::AdmissionFairSharing);
    needed.chain(of_devices).chain(of_sharing).for_each(|gate| settings.gates.enable(gate));
    let is_verbose =
        ["logLevel", "operatorLogLevel"].iter().any(|key| text(&spec[key]).is_some_and(|own| own != "Normal"));
    Ok(ResolvedSettings { settings, is_verbose, unsupported })
}

/// As a Configuration, in which null stands for a default.
fn rendered(config: &Value, served: &ServedResources) -> Value {
    let kinds = Vec::from_iter(listed_kinds(config).flatten());
    let external = external_frameworks(config).filter_map(|(api, resource)| {
        let (group, version) = api.split_once('/')?;
        Some(format!("{}.{version}.{group}", kind_of(served, &api, resource)?))
    });
    let strategies = json!({"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]});
    json!({
        "featureGates": Value::from_iter(kinds.iter().filter_map(|kind| Some((format!("{:?}", kind.gate?), true)))),
        "integrations": {
            "frameworks": Value::from_iter(kinds.iter().map(|kind| kind.framework)),
            "externalFrameworks": Value::from_iter(external),
            "labelKeysToCopy": Value::from_iter(items(&config["integrations"]["labelKeysToCopy"]).map(|own| own["key"].clone())),
        },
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
    let (own, strategy) = (&gang["byWorkload"], &gang["byWorkload"]["requeuingStrategy"]);
    match gang["policy"].as_str() {
        Some("None") => json!({"timeout": YEAR}),
        Some("ByWorkload") => json!({
            "blockAdmission": own["admission"] == "Sequential",
            "timeout": seconds(&own["timeoutSeconds"]),
            "recoveryTimeout": seconds(&own["recoveryTimeoutSeconds"]),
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
    let weights = items(&custom["resourceWeights"]).map(|own| {
        // What is no finite number stays as it is, to be named in the refusal.
        let number = text(&own["weight"]).and_then(|weight| weight.parse::<f64>().ok()).filter(|own| own.is_finite());
        (own["name"].as_str().unwrap_or_default(), number.map_or_else(|| own["weight"].clone(), Value::from))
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

fn mapping(own: &Value) -> Value {
    let sources = items(&own["sources"]).map(|source| {
        let counter = &source["counter"];
        let selector = json!({"cel": counter["deviceSelector"]["cel"]});
        json!({"counter": {"name": counter["name"], "driver": counter["driver"], "deviceSelector": selector}})
    });
    json!({"name": own["name"], "deviceClassNames": own["deviceClassNames"], "sources": Value::from_iter(sources)})
}
