//! `berth list workload`

use std::collections::{BTreeSet, HashMap};

use berth_api::json::true_condition;
use berth_api::keys;
use serde::Deserialize;
use serde_json::Value;

use super::job_reference::JobReference;
use super::list::{ListFlags, Scope, Table, show_table};
use super::page_size;
use super::print::{Packed, PrintFlags};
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

const HEADER: [&str; 9] =
    ["NAME", "JOB TYPE", "JOB NAME", "LOCALQUEUE", "CLUSTERQUEUE", "STATUS", "POSITION IN QUEUE", "EXEC TIME", "AGE"];

/// What is kept of a Workload until it is printed.
struct Listed {
    namespace: String,
    name: String,
    local_queue: String,
    /// Empty until it is looked up, unless the Workload has reserved quota.
    cluster_queue: String,
    status: WorkloadStatus,
    job: [String; 2],
    run_time: String,
    age: String,
    packed: Packed,
}

impl Listed {
    fn of(workload: Value, print_flags: &PrintFlags) -> Self {
        Self {
            namespace: workload.namespace().to_owned(),
            name: workload.name().to_owned(),
            local_queue: workload.text_at("/spec/queueName").to_owned(),
            cluster_queue: admitting_queue(&workload).to_owned(),
            status: WorkloadStatus::of(&workload),
            job: [owners(&workload, "/kind").to_lowercase(), owners(&workload, "/name")],
            run_time: run_time(&workload),
            age: age(&workload),
            packed: print_flags.pack(WORKLOAD, workload),
        }
    }

    fn local_queue_key(&self) -> (String, String) {
        (self.namespace.clone(), self.local_queue.clone())
    }

    /// Returns the namespace, and a cell for each column of [`HEADER`].
    fn into_row(self, positions: &mut Index) -> (String, Vec<String>) {
        let Self { namespace, name, local_queue, cluster_queue, status, job: [kind, job], run_time, age, .. } = self;
        let position =
            positions.remove(&(namespace.clone(), name.clone())).filter(|_| status == WorkloadStatus::Pending);
        (
            namespace,
            vec![
                name,
                kind,
                job,
                local_queue,
                cluster_queue,
                status.cell(),
                position.unwrap_or_default(),
                run_time,
                age,
            ],
        )
    }
}

pub(super) fn run(options: &Options) -> anyhow::Result<()> {
    let Options { clusterqueue, localqueue, status, scope, list_flags, .. } = options;
    let client = list_flags.connection.open()?;
    let (namespace, is_table, mut workloads) = (scope.of(&client), list_flags.print_flags.is_plain(), Vec::new());
    visit(options, &client, |workload| {
        let has_status = status.is_empty()
            || status.contains(&WorkloadStatus::All)
            || status.contains(&WorkloadStatus::of(&workload));
        if has_status && localqueue.as_ref().is_none_or(|name| name == workload.text_at("/spec/queueName")) {
            workloads.push(Listed::of(workload, &list_flags.print_flags));
        }
    })?;
    let is_needed =
        (clusterqueue.is_some() || is_table) && workloads.iter().any(|listed| listed.cluster_queue.is_empty());
    let targets = match is_needed.then(|| cluster_queues_by_local_queue(&client, namespace)).transpose() {
        // Without the LocalQueues, only the CLUSTERQUEUE column is incomplete.
        Err(error) if clusterqueue.is_none() && error.is_forbidden() => Index::new(),
        targets => targets?.unwrap_or_default(),
    };
    for listed in workloads.iter_mut().filter(|listed| listed.cluster_queue.is_empty()) {
        listed.cluster_queue = targets.get(&listed.local_queue_key()).cloned().unwrap_or_default();
    }
    workloads.retain(|listed| clusterqueue.as_ref().is_none_or(|name| *name == listed.cluster_queue));
    if !is_table {
        return list_flags
            .show_packed((WORKLOAD, namespace), &Vec::from_iter(workloads.into_iter().map(|listed| listed.packed)));
    }
    let mut positions = positions(&client, &workloads);
    let (namespaces, rows): (Vec<_>, _) = workloads.into_iter().map(|listed| listed.into_row(&mut positions)).unzip();
    let table = Table { header: HEADER.map(String::from).into(), rows };
    show_table((WORKLOAD, namespace), table, namespaces.iter().map(String::as_str))
}

fn visit(
    Options { job, scope, list_flags, .. }: &Options,
    client: &ApiClient,
    mut take: impl FnMut(Value),
) -> anyhow::Result<()> {
    let Some(job) = job else {
        return list_flags.visit(client, (&WORKLOAD.collection_path(scope.of(client)), ""), take);
    };
    for job in job.jobs(client, scope.of(client))? {
        let path = WORKLOAD.collection_path(Some(job.namespace()).filter(|name| !name.is_empty()));
        let (uid, mut has_labelled) = (job.text_at("/metadata/uid"), false);
        list_flags.visit(client, (&path, &format!("{}={uid}", keys::JOB_UID)), |workload| {
            has_labelled = true;
            take(workload);
        })?;
        // The Workload of a pod group has no job UID label.
        if !has_labelled {
            list_flags.visit(client, (&path, ""), |workload| {
                if workload.owners().iter().any(|owner| owner["uid"] == uid) {
                    take(workload);
                }
            })?;
        }
    }
    Ok(())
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
fn positions(client: &ApiClient, workloads: &[Listed]) -> Index {
    #[derive(Deserialize)]
    struct Summary {
        items: Option<Vec<Pending>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Pending {
        metadata: Named,
        #[serde(default)]
        position_in_local_queue: i64,
    }
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    let waiting = workloads.iter().filter(|listed| listed.status == WorkloadStatus::Pending);
    let mut positions = Index::new();
    for (namespace, queue) in BTreeSet::from_iter(waiting.map(Listed::local_queue_key)) {
        let Ok(path) = VISIBILITY_LOCAL_QUEUE.object_path(&namespace, &queue) else { continue };
        match client.get::<Summary>(&format!("{path}/pendingworkloads?limit=100000")) {
            Ok(Summary { items }) => positions.extend(items.into_iter().flatten().map(|pending| {
                ((namespace.clone(), pending.metadata.name), pending.position_in_local_queue.to_string())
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
