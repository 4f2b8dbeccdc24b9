//! `berth list`

use std::io::{BufWriter, Write};

use berth_api::json::{items_mut, true_condition};
use serde_json::Value;

use super::page_size;
use super::print::{Packed, PrintFlags};
use super::table::{self, age};
use super::{pods, reservations, workloads};
use crate::cli::names::{WORKLOAD_ALIASES, parse_name};
use crate::cluster::client::ApiClient;
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::{ApiResource, CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE};
use crate::output::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List ClusterQueues
    #[command(name = "clusterqueue", visible_alias = "cq")]
    #[command(after_help = "Examples:\n  berth list cq\n  berth list cq --active=false -o name")]
    ClusterQueue {
        /// Only active ClusterQueues, or only inactive ones
        #[arg(long, value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
        active: Option<bool>,
        #[command(flatten)]
        list_flags: ListFlags,
    },
    /// List LocalQueues
    #[command(name = "localqueue", visible_alias = "lq")]
    #[command(after_help = "Examples:\n  berth list lq -n nlp\n  berth list lq -A -c research")]
    LocalQueue {
        /// Only LocalQueues of this ClusterQueue
        #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
        clusterqueue: Option<String>,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        list_flags: ListFlags,
    },
    /// List ResourceFlavors
    #[command(name = "resourceflavor", visible_alias = "rf", after_help = "Example:\n  berth list rf -l vendor=nvidia")]
    Flavor(ListFlags),
    /// List Reservations
    #[command(visible_aliases = ["reservations", "resv"], after_help = "Example:\n  berth list reservation")]
    Reservation(ListFlags),
    #[command(visible_aliases = WORKLOAD_ALIASES)]
    Workload(workloads::Options),
    #[command(visible_alias = "po")]
    Pods(pods::Options),
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Scope {
    /// In all namespaces [default: the context's]
    #[arg(short = 'A', long)]
    pub(super) all_namespaces: bool,
}

impl Scope {
    pub(super) fn of<'a>(&self, client: &'a ApiClient) -> Option<&'a str> {
        (!self.all_namespaces).then(|| client.namespace())
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ListFlags {
    /// Only objects with these labels, such as team=nlp,tier!=low
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Only objects with these fields, such as metadata.name=train
    #[arg(long, value_name = "FIELDS")]
    field_selector: Option<String>,
    #[command(flatten)]
    pub(super) print_flags: PrintFlags,
    #[command(flatten)]
    pub(super) connection: Connection,
}

pub(super) struct Table {
    pub(super) header: Vec<String>,
    /// One row for each listed object.
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn of<const N: usize>(header: [&str; N], items: &[Value], row: impl Fn(&Value) -> [String; N]) -> Self {
        Self { header: header.map(String::from).into(), rows: items.iter().map(|item| row(item).into()).collect() }
    }
}

impl ListFlags {
    /// The query parameters for the user's selectors combined with `labels` and `fields`.
    pub(super) fn query(&self, labels: &str, fields: &str) -> [(&'static str, String); 2] {
        let both = |given: &Option<String>, more| {
            format!("{},{more}", given.as_deref().unwrap_or_default()).trim_matches(',').to_owned()
        };
        [("labelSelector", both(&self.selector, labels)), ("fieldSelector", both(&self.field_selector, fields))]
    }

    /// Calls `take` for each object, with only one page in memory.
    pub(super) fn visit(
        &self,
        client: &ApiClient,
        (path, labels): (&str, &str),
        mut take: impl FnMut(Value),
    ) -> anyhow::Result<()> {
        let query = self.query(labels, "");
        let of_page = |mut page: Value| items_mut(&mut page, "/items").for_each(|object| take(object.take()));
        client.pages(
            (path, "application/json"),
            &query.each_ref().map(|(key, value)| (*key, &**value)),
            page_size()?,
            of_page,
        )
    }

    pub(super) fn fetch(&self, client: &ApiClient, path: &str) -> anyhow::Result<Vec<Value>> {
        let mut all = Vec::new();
        self.visit(client, (path, ""), |object| all.push(object)).map(|()| all)
    }

    /// Prints the objects. `table` is called only if the output format is a table.
    pub(super) fn show(
        &self,
        (resource, namespace): (ApiResource, Option<&str>),
        items: Vec<Value>,
        table: impl FnOnce(&[Value]) -> Table,
    ) -> anyhow::Result<()> {
        if self.print_flags.is_plain() {
            return show_table((resource, namespace), table(&items), items.iter().map(|item| item.namespace()));
        }
        let packed = Vec::from_iter(items.into_iter().map(|item| self.print_flags.pack(resource, item)));
        self.show_packed((resource, namespace), &packed)
    }

    pub(super) fn show_packed(
        &self,
        (resource, namespace): (ApiResource, Option<&str>),
        items: &[Packed],
    ) -> anyhow::Result<()> {
        if items.is_empty() {
            say_none_found(namespace);
        }
        self.print_flags.list(resource, items)
    }
}

fn say_none_found(namespace: Option<&str>) {
    eprintln!("No resources found{}", namespace.map(|name| format!(" in {name} namespace.")).unwrap_or_default());
}

/// `namespaces` has the namespace of each row.
pub(super) fn show_table<'a>(
    (resource, namespace): (ApiResource, Option<&str>),
    Table { mut header, mut rows }: Table,
    namespaces: impl Iterator<Item = &'a str>,
) -> anyhow::Result<()> {
    if rows.is_empty() {
        say_none_found(namespace);
    }
    if resource.is_namespaced && namespace.is_none() {
        header.insert(0, "NAMESPACE".to_owned());
        rows.iter_mut().zip(namespaces).for_each(|(row, namespace)| row.insert(0, namespace.to_owned()));
    }
    let mut out = BufWriter::new(terminal::stdout());
    table::write(&mut out, (!rows.is_empty()).then_some(header).into_iter().chain(rows))?;
    Ok(out.flush()?)
}

pub(super) fn run(command: &Command) -> anyhow::Result<()> {
    let count = |queue: &Value, key: &str| queue["status"][key].as_i64().unwrap_or(0).to_string();
    let (pending, admitted) =
        (|queue: &_| count(queue, "pendingWorkloads"), |queue: &_| count(queue, "admittedWorkloads"));
    match command {
        Command::ClusterQueue { active, list_flags } => {
            let is_active = |queue: &Value| true_condition(queue, "Active").is_some();
            let mut queues = list_flags.fetch(&list_flags.connection.open()?, &CLUSTER_QUEUE.collection_path(None))?;
            queues.retain(|queue| active.is_none_or(|active| active == is_active(queue)));
            let header = ["NAME", "COHORT", "PENDING WORKLOADS", "ADMITTED WORKLOADS", "ACTIVE", "AGE"];
            let row = |queue: &Value| {
                [
                    queue.name().into(),
                    queue.text_at("/spec/cohortName").into(),
                    pending(queue),
                    admitted(queue),
                    is_active(queue).to_string(),
                    age(queue),
                ]
            };
            list_flags.show((CLUSTER_QUEUE, None), queues, |queues| Table::of(header, queues, row))
        }
        Command::LocalQueue { clusterqueue, scope, list_flags } => {
            let client = list_flags.connection.open()?;
            let mut queues = list_flags.fetch(&client, &LOCAL_QUEUE.collection_path(scope.of(&client)))?;
            queues.retain(|queue| clusterqueue.as_ref().is_none_or(|name| name == queue.text_at("/spec/clusterQueue")));
            let header = ["NAME", "CLUSTERQUEUE", "PENDING WORKLOADS", "ADMITTED WORKLOADS", "AGE"];
            let row = |queue: &Value| {
                [
                    queue.name().into(),
                    queue.text_at("/spec/clusterQueue").into(),
                    pending(queue),
                    admitted(queue),
                    age(queue),
                ]
            };
            list_flags.show((LOCAL_QUEUE, scope.of(&client)), queues, |queues| Table::of(header, queues, row))
        }
        Command::Flavor(list_flags) => {
            let flavors = list_flags.fetch(&list_flags.connection.open()?, &FLAVOR.collection_path(None))?;
            let row = |flavor: &Value| {
                let labels = flavor["spec"]["nodeLabels"].as_object().into_iter().flatten();
                let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={}", value.text_at(""))));
                [flavor.name().into(), labels.join(", "), age(flavor)]
            };
            list_flags.show((FLAVOR, None), flavors, |flavors| Table::of(["NAME", "NODE LABELS", "AGE"], flavors, row))
        }
        Command::Reservation(list_flags) => reservations::run_list(list_flags),
        Command::Workload(options) => workloads::run(options),
        Command::Pods(options) => pods::run(options),
    }
}
