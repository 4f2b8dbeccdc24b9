//! `berth list workload`

use std::collections::{BTreeSet, HashMap};

use berth_api::json::true_condition;
use berth_api::keys;
use serde_json::Value;

use super::job_reference::JobReference;
use super::list::{ListFlags, Scope, Table};
use super::page_size;
use super::table::{age, between};
use crate::cli::names::parse_name;
use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind};
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::{ApiResource, LOCAL_QUEUE, WORKLOAD};

const VISIBILITY_LOCAL_QUEUE: ApiResource =
    ApiResource { api_version: "visibility.kueue.x-k8s.io/v1beta2", ..LOCAL_QUEUE };

/// A table cell for each object, by namespace and name.
type Index = HashMap<(String, String), String>;

/// List Workloads, with their jobs and their queue positions
#[derive(clap::Args)]
#[command(after_help = "\
Positions count from 0, within the LocalQueue.

Examples:
  berth list workload --status pending -q train
  berth list workload --for job/train -o name")]
pub(crate) struct Options {
    /// Only Workloads that are pending in this ClusterQueue or have its quota
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    clusterqueue: Option<String>,
    /// Only Workloads of this LocalQueue
    #[arg(short = 'q', long, value_name = "NAME", value_parser = parse_name)]
    localqueue: Option<String>,
    /// Only Workloads of this job
    #[arg(long = "for", value_name = "TYPE[.GROUP]/NAME", value_parser = JobReference::parse)]
    job: Option<JobReference>,
    /// Only Workloads with this status; may be repeated
    #[arg(long, ignore_case = true, value_delimiter = ',')]
    status: Vec<WorkloadStatus>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    list_flags: ListFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub(super) enum WorkloadStatus {
    All,
    Pending,
    QuotaReserved,
    Admitted,
    Finished,
}

impl WorkloadStatus {
    pub(super) fn of(workload: &Value) -> Self {
        let stages =
            [("Finished", Self::Finished), ("Admitted", Self::Admitted), ("QuotaReserved", Self::QuotaReserved)];
        stages
            .into_iter()
            .find(|(kind, _)| true_condition(workload, kind).is_some())
            .map_or(Self::Pending, |(_, status)| status)
    }

    pub(super) fn cell(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

pub(super) fn run(options: &Options) -> anyhow::Result<()> {
    let Options { clusterqueue, localqueue, status, scope, list_flags, .. } = options;
    let client = list_flags.connection.open()?;
    let namespace = scope.of(&client);
    let mut workloads = fetch(options, &client)?;
    workloads.retain(|workload| localqueue.as_ref().is_none_or(|name| name == workload.text_at("/spec/queueName")));
    workloads.retain(|workload| {
        status.is_empty() || status.contains(&WorkloadStatus::All) || status.contains(&WorkloadStatus::of(workload))
    });
    let is_needed = (clusterqueue.is_some() || list_flags.print_flags.is_plain())
        && workloads.iter().any(|workload| admitting_queue(workload).is_empty());
    let targets = match is_needed.then(|| cluster_queues_by_local_queue(&client, namespace)).transpose() {
        // Without the LocalQueues, only the CLUSTERQUEUE column is incomplete.
        Err(error) if clusterqueue.is_none() && error.is_forbidden() => Index::new(),
        targets => targets?.unwrap_or_default(),
    };
    let cluster_queue = |workload: &Value| match admitting_queue(workload) {
        "" => targets.get(&key(workload, "/spec/queueName")).cloned().unwrap_or_default(),
        name => name.to_owned(),
    };
    workloads.retain(|workload| clusterqueue.as_ref().is_none_or(|name| *name == cluster_queue(workload)));
    list_flags.show((WORKLOAD, namespace), workloads, |workloads| {
        let positions = positions(&client, workloads);
        let header = [
            "NAME",
            "JOB TYPE",
            "JOB NAME",
            "LOCALQUEUE",
            "CLUSTERQUEUE",
            "STATUS",
            "POSITION IN QUEUE",
            "EXEC TIME",
            "AGE",
        ];
        Table::of(header, workloads, |workload| {
            let position = positions
                .get(&key(workload, "/metadata/name"))
                .filter(|_| WorkloadStatus::of(workload) == WorkloadStatus::Pending);
            [
                workload.name().into(),
                owners(workload, "/kind").to_lowercase(),
                owners(workload, "/name"),
                workload.text_at("/spec/queueName").into(),
                cluster_queue(workload),
                WorkloadStatus::of(workload).cell(),
                position.cloned().unwrap_or_default(),
                run_time(workload),
                age(workload),
            ]
        })
    })
}

fn fetch(Options { job, scope, list_flags, .. }: &Options, client: &ApiClient) -> anyhow::Result<Vec<Value>> {
    let Some(job) = job else { return list_flags.fetch(client, &WORKLOAD.collection_path(scope.of(client)), "") };
    let mut found = Vec::new();
    for job in job.jobs(client, scope.of(client))? {
        let (path, uid) = (
            WORKLOAD.collection_path(Some(job.namespace()).filter(|name| !name.is_empty())),
            job.text_at("/metadata/uid"),
        );
        let mut owned = list_flags.fetch(client, &path, &format!("{}={uid}", keys::JOB_UID))?;
        // The Workload of a pod group has no job UID label.
        if owned.is_empty() {
            owned = list_flags.fetch(client, &path, "")?;
            owned.retain(|workload| workload.owners().iter().any(|owner| owner["uid"] == uid));
        }
        found.append(&mut owned);
    }
    Ok(found)
}

fn key(object: &Value, name: &str) -> (String, String) {
    (object.namespace().to_owned(), object.text_at(name).to_owned())
}

/// The ClusterQueue in which the Workload has reserved quota, or the empty string.
pub(super) fn admitting_queue(workload: &Value) -> &str {
    workload.text_at("/status/admission/clusterQueue")
}

/// The distinct values of one field of the Workload's owner references, joined by commas.
pub(super) fn owners(workload: &Value, field: &str) -> String {
    Vec::from_iter(BTreeSet::from_iter(workload.owners().iter().map(|owner| owner.text_at(field)))).join(", ")
}

pub(super) fn run_time(workload: &Value) -> String {
    let since = |kind| true_condition(workload, kind).map(|condition| condition.text_at("/lastTransitionTime"));
    since("Admitted").map(|start| between(start, since("Finished"))).unwrap_or_default()
}

/// The ClusterQueue of each LocalQueue.
fn cluster_queues_by_local_queue(client: &ApiClient, namespace: Option<&str>) -> anyhow::Result<Index> {
    let queues = client.list(&LOCAL_QUEUE.collection_path(namespace), &[], page_size()?)?;
    Ok(queues
        .iter()
        .map(|queue| (key(queue, "/metadata/name"), queue.text_at("/spec/clusterQueue").to_owned()))
        .collect())
}

/// The positions of pending Workloads, from the visibility API of their LocalQueues, which batch users may read. Errors
/// are not fatal, since the list is useful without positions.
fn positions(client: &ApiClient, workloads: &[Value]) -> Index {
    let waiting = workloads.iter().filter(|workload| WorkloadStatus::of(workload) == WorkloadStatus::Pending);
    let mut positions = Index::new();
    for (namespace, queue) in BTreeSet::from_iter(waiting.map(|workload| key(workload, "/spec/queueName"))) {
        let Ok(path) = VISIBILITY_LOCAL_QUEUE.object_path(&namespace, &queue) else { continue };
        match client.get::<Value>(&format!("{path}/pendingworkloads?limit=100000")) {
            Ok(line) => positions.extend(line.items_at("/items").iter().map(|workload| {
                (key(workload, "/metadata/name"), workload["positionInLocalQueue"].as_i64().unwrap_or(0).to_string())
            })),
            Err(error) if matches!(error.api_kind(), Some(ApiErrorKind::NotFound | ApiErrorKind::NotServed)) => {}
            Err(error) => {
                eprintln!("Warning: positions are left out: {error:#}");
                break;
            }
        }
    }
    positions
}
