//! `berth create`

use anyhow::Context;
use berth_api::names;
use serde_json::{Value, json};

use super::quotas::Quotas;
use super::reservations;
use super::write::{DryRun, WriteFlags};
use crate::cli::names::parse_name;
use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(name = "clusterqueue", visible_alias = "cq")]
    ClusterQueue(ClusterQueue),
    #[command(name = "localqueue", visible_alias = "lq")]
    LocalQueue(LocalQueue),
    #[command(name = "resourceflavor", visible_alias = "rf")]
    Flavor(Flavor),
    #[command(visible_alias = "resv")]
    Reservation(reservations::Options),
}

/// Create a ClusterQueue
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  berth create cq research --nominal-quota 'h100:cpu=64;nvidia.com/gpu=8,a100:cpu=32;nvidia.com/gpu=4'
  berth create cq guests --cohort lab --borrowing-limit h100:nvidia.com/gpu=2 --dry-run=client -o yaml")]
pub(crate) struct ClusterQueue {
    #[arg(value_parser = parse_name)]
    name: String,
    /// The cohort that it borrows from and lends to
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    cohort: Option<String>,
    /// Whether a Workload that does not fit blocks the Workloads behind it
    #[arg(long, alias = "queueing-strategy", value_name = "STRATEGY", default_value = "BestEffortFIFO")]
    #[arg(value_parser = ["BestEffortFIFO", "StrictFIFO"])]
    queuing_strategy: String,
    /// Only namespaces with these labels may use it [default: all may]
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = label)]
    namespace_selector: Vec<(String, String)>,
    /// Which borrowers it preempts to get its own quota back
    #[arg(long, value_name = "POLICY", default_value = "Never", value_parser = ["Never", "LowerPriority", "Any"])]
    reclaim_within_cohort: String,
    /// Which of its own Workloads it preempts
    #[arg(long, value_name = "POLICY", default_value = "Never")]
    #[arg(value_parser = ["Never", "LowerPriority", "LowerOrNewerEqualPriority"])]
    preemption_within_cluster_queue: String,
    #[command(flatten)]
    quotas: Quotas,
    #[command(flatten)]
    write_flags: WriteFlags,
}

/// Create a LocalQueue
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth create lq train -n nlp -c research")]
pub(crate) struct LocalQueue {
    #[arg(value_parser = parse_name)]
    name: String,
    /// The ClusterQueue that it submits to
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    clusterqueue: String,
    /// Do not check that the ClusterQueue exists
    #[arg(short, long)]
    ignore_unknown_cq: bool,
    #[command(flatten)]
    write_flags: WriteFlags,
}

/// Create a ResourceFlavor
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  berth create rf h100 --node-labels accelerator=h100 --tolerations nvidia.com/gpu:NoSchedule")]
pub(crate) struct Flavor {
    #[arg(value_parser = parse_name)]
    name: String,
    /// The labels of its nodes
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = label)]
    node_labels: Vec<(String, String)>,
    /// Taints that a job must tolerate to get it
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT,...", value_delimiter = ',', value_parser = taint)]
    node_taints: Vec<Value>,
    /// Tolerations that it gives to pods
    #[arg(long, value_name = "[KEY][=VALUE][:EFFECT],...", value_delimiter = ',', value_parser = toleration)]
    tolerations: Vec<Value>,
    #[command(flatten)]
    write_flags: WriteFlags,
}

pub(super) fn run(command: &Command) -> anyhow::Result<()> {
    let labels = |pairs: &[(String, String)]| Value::from_iter(pairs.iter().cloned());
    match command {
        Command::ClusterQueue(options) => {
            let spec = without_empty_fields(json!({
                "cohortName": options.cohort,
                "queueingStrategy": options.queuing_strategy,
                "preemption": {
                    "reclaimWithinCohort": options.reclaim_within_cohort,
                    "withinClusterQueue": options.preemption_within_cluster_queue,
                },
                "resourceGroups": options.quotas.resource_groups()?,
            }));
            let mut queue = object(CLUSTER_QUEUE, &options.name, spec);
            // An empty selector matches all namespaces, whereas an absent selector matches none.
            queue["spec"]["namespaceSelector"] =
                without_empty_fields(json!({"matchLabels": labels(&options.namespace_selector)}));
            create(CLUSTER_QUEUE, queue, &options.write_flags, None)
        }
        Command::LocalQueue(LocalQueue { name, clusterqueue, ignore_unknown_cq, write_flags }) => {
            let client = write_flags.connection.open()?;
            if !ignore_unknown_cq {
                check_exists(&client, clusterqueue)?;
            }
            let mut queue = object(LOCAL_QUEUE, name, json!({"clusterQueue": clusterqueue}));
            queue["metadata"]["namespace"] = client.namespace().into();
            create(LOCAL_QUEUE, queue, write_flags, Some(client))
        }
        Command::Reservation(options) => reservations::run_create(options),
        Command::Flavor(Flavor { name, node_labels, node_taints, tolerations, write_flags }) => {
            let spec =
                json!({"nodeLabels": labels(node_labels), "nodeTaints": node_taints, "tolerations": tolerations});
            create(FLAVOR, object(FLAVOR, name, without_empty_fields(spec)), write_flags, None)
        }
    }
}

fn check_exists(client: &ApiClient, queue: &str) -> anyhow::Result<()> {
    match client.find::<Value>(&CLUSTER_QUEUE.object_path("", queue)?) {
        Err(error) if error.is_forbidden() => {
            Err(error.context(format!("cannot check ClusterQueue {queue}, which -i would skip")))
        }
        found => {
            found?.map(drop).with_context(|| format!("ClusterQueue {queue} not found; create it first, or pass -i"))
        }
    }
}

pub(super) fn object(resource: ApiResource, name: &str, spec: Value) -> Value {
    json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}, "spec": spec})
}

/// Creates the object and prints it. With `--dry-run=client` it needs no cluster.
pub(super) fn create(
    resource: ApiResource,
    mut object: Value,
    write_flags: &WriteFlags,
    client: Option<ApiClient>,
) -> anyhow::Result<()> {
    if write_flags.dry_run != DryRun::Client {
        let client = client.map_or_else(|| write_flags.connection.open(), Ok)?;
        let path = resource.collection_path(Some(client.namespace()));
        object = client.write(&path, &Mutation::Create(object), write_flags.dry_run == DryRun::Server)?;
    }
    write_flags.report(object, "created")
}

/// Without its empty fields.
pub(super) fn without_empty_fields(mut object: Value) -> Value {
    let empty = [Value::Null, json!(""), json!([]), json!({})];
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !empty.contains(value)));
    object
}

pub(super) fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("must be a key and a value, such as team=nlp")?;
    check_label(key, value).map(|()| (key.to_owned(), value.to_owned()))
}

fn check_label(key: &str, value: &str) -> Result<(), String> {
    names::qualified_name(key).map_err(|rule| format!("the key {key:?} {rule}"))?;
    names::label_value(value).map_err(|rule| format!("the value {value:?} {rule}"))
}

/// Splits `[KEY][=VALUE][:EFFECT]`.
fn parts(text: &str) -> Result<[&str; 3], String> {
    let (label, effect) = text.split_once(':').unwrap_or((text, ""));
    let (key, value) = label.split_once('=').unwrap_or((label, ""));
    if !effect.is_empty() && !EFFECTS.contains(&effect) {
        return Err(format!("the effect {effect:?} must be one of {}", EFFECTS.join(", ")));
    }
    if !label.is_empty() || effect.is_empty() {
        check_label(key, value)?;
    }
    Ok([key, value, effect])
}

fn taint(text: &str) -> Result<Value, String> {
    match parts(text)? {
        ["", ..] | [.., ""] => Err("must have a key and an effect, such as spot=true:NoSchedule".to_owned()),
        [key, value, effect] => Ok(without_empty_fields(json!({"key": key, "value": value, "effect": effect}))),
    }
}

fn toleration(text: &str) -> Result<Value, String> {
    let [key, value, effect] = parts(text)?;
    let operator = if value.is_empty() { "Exists" } else { "Equal" };
    Ok(without_empty_fields(json!({"key": key, "operator": operator, "value": value, "effect": effect})))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toleration_may_lack_what_a_taint_needs() {
        assert_eq!(taint("a=b:NoExecute").unwrap(), json!({"key": "a", "value": "b", "effect": "NoExecute"}));
        assert_eq!(toleration("a=b").unwrap(), json!({"key": "a", "operator": "Equal", "value": "b"}));
        assert_eq!(toleration(":NoSchedule").unwrap(), json!({"operator": "Exists", "effect": "NoSchedule"}));
        assert!(["a=b", ":NoSchedule"].iter().all(|text| taint(text).is_err()));
        assert!(["", ":", "=b", "a:Never", "a=b=c", "a:NoSchedule:x"].iter().all(|text| toleration(text).is_err()));
    }
}
