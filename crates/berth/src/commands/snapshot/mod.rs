//! `berth snapshot`

mod nodes;
mod scrub;
mod workloads;

use std::io::Write;

use berth_api::config::DEFAULT_NAMESPACE;
use berth_api::resources::Reservation;
use berth_api::{documents, keys, names};
use berth_install::manifests::{CONFIG_FILE, CONFIG_MAP, DEFAULT_CONFIG_MAP, document};
use berth_model::catalog::StoredReservation;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind, PAGE_SIZE};
use crate::cluster::connection::Connection;
use crate::cluster::resource::{
    ApiResource, CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE, RESERVATION, cluster_scoped, kueue, namespaced,
};
use crate::output::{self, terminal};

/// A snapshot fails if it cannot read these.
const REQUIRED: [ApiResource; 4] = [FLAVOR, CLUSTER_QUEUE, LOCAL_QUEUE, kueue("Cohort", "cohorts", false)];
const OPTIONAL: [ApiResource; 10] = [
    kueue("Topology", "topologies", false),
    kueue("AdmissionCheck", "admissionchecks", false),
    kueue("ProvisioningRequestConfig", "provisioningrequestconfigs", false),
    kueue("WorkloadPriorityClass", "workloadpriorityclasses", false),
    cluster_scoped("v1", "Namespace", "namespaces"),
    namespaced("v1", "LimitRange", "limitranges"),
    cluster_scoped("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    cluster_scoped("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    cluster_scoped("resource.k8s.io/v1", "DeviceClass", "deviceclasses"),
    namespaced("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates"),
];

#[derive(Clone, Copy, clap::ValueEnum)]
enum SnapshotFormat {
    Yaml,
    Json,
}

/// Write the whole cluster's queues, nodes and Workloads as input for berth simulate
#[derive(clap::Args)]
#[command(after_help = "\
The snapshot has only the fields that affect admission: no images, commands, environments, volumes or secrets. \
Names and labels stay.
It reads with your own permissions, and works on a cluster that runs Kueue too.

Examples:
  berth snapshot > now.yaml
  berth simulate now.yaml --compare new-quotas.yaml")]
pub(crate) struct Options {
    /// The namespace of the controller's Configuration
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE,
        value_parser = |name: &str| names::dns_label(name).map(|()| name.to_owned()))]
    controller_namespace: String,
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml", ignore_case = true)]
    output: SnapshotFormat,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(Options { controller_namespace, output, connection }: &Options) -> anyhow::Result<()> {
    let (client, mut objects) = (connection.open()?, Vec::new());
    let read = |resource| list(&client, resource, &[], |object| Some(scrub::setup(&object, resource)));
    for resource in REQUIRED {
        objects.extend(read(resource)?);
    }
    for resource in OPTIONAL {
        objects.extend(optional(resource.plural, read(resource))?);
    }
    for held in objects.iter().filter(|object| object["spec"]["stopPolicy"] == "Hold") {
        let [kind, name] = [&held["kind"], &held["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
        eprintln!(
            "berth: warning: {kind} {name} is stopped, so a simulation admits none of its Workloads, even those that run"
        );
    }
    let now = Timestamp::now();
    objects.extend(optional(RESERVATION.plural, list(&client, RESERVATION, &[], |object| reservation(&object, now)))?);
    let workloads = workloads::read(&client, &objects, now)?;
    objects.extend(optional("the Configuration", configuration(&client, controller_namespace))?);
    objects.extend(optional("nodes", nodes::read(&client))?);
    objects.extend(workloads);
    let mut out = std::io::BufWriter::new(terminal::stdout());
    match output {
        SnapshotFormat::Json => output::json(&mut out, &json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
        SnapshotFormat::Yaml => objects.iter().try_for_each(|object| out.write_all(document(object).as_bytes()))?,
    }
    Ok(out.flush()?)
}

/// Lists a resource in all namespaces and keeps only what `convert` returns, so that one page at most is in memory.
fn list<T>(
    client: &ApiClient,
    resource: ApiResource,
    query: &[(&str, &str)],
    mut convert: impl FnMut(Value) -> Option<T>,
) -> anyhow::Result<Vec<T>> {
    let mut kept = Vec::new();
    client.pages((&resource.collection_path(None), "application/json"), query, PAGE_SIZE, |mut page| {
        let items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
        kept.extend(items.into_iter().flatten().filter_map(&mut convert));
    })?;
    Ok(kept)
}

/// A Reservation with its start as a time from now, and what is left of its duration. None if it has ended.
fn reservation(object: &Value, now: Timestamp) -> Option<Value> {
    let now = now.as_second();
    let [start, end] = StoredReservation::new(Reservation::deserialize(object).ok()?, 0).span.map(|time| time / 1000);
    let mut kept = scrub::setup(object, RESERVATION);
    kept["metadata"]["annotations"][keys::SIMULATE_AT] = json!(format!("{}s", (start - now).max(0)));
    if !object["spec"]["duration"].is_null() {
        kept["spec"]["duration"] = json!(format!("{}s", end - start.max(now)));
    }
    (end > now).then_some(kept)
}

fn optional<T>(what: &str, found: anyhow::Result<Vec<T>>) -> anyhow::Result<Vec<T>> {
    match found.as_ref().err().and_then(ApiErrorExt::api_kind) {
        Some(ApiErrorKind::Forbidden) => eprintln!("berth: warning: the snapshot lacks {what}, which you may not read"),
        Some(ApiErrorKind::NotFound) => {
            eprintln!("berth: warning: the snapshot lacks {what}; see --controller-namespace")
        }
        Some(ApiErrorKind::NotServed) => {}
        _ => return found,
    }
    Ok(Vec::new())
}

fn configuration(client: &ApiClient, namespace: &str) -> anyhow::Result<Vec<Value>> {
    let path = |name| crate::cluster::resource::CONFIG_MAP.object_path(namespace, name);
    let map: Value = match client.find(&path(CONFIG_MAP)?)? {
        Some(map) => map,
        None => client.get(&path(DEFAULT_CONFIG_MAP)?)?,
    };
    let written = documents::read(map["data"][CONFIG_FILE].as_str().unwrap_or_default())?;
    Ok(written.iter().map(|document| scrub::configuration(&document.value)).collect())
}
