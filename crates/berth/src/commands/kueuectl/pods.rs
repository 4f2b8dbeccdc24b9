//! `berth list pods`

use anyhow::Context;

use serde_json::Value;

use super::job_reference::JobReference;
use super::list::{ListFlags, Scope, Table};
use super::page_size;
use super::print::{self, PrintFormat};
use crate::cluster::fields::JsonFields;
use crate::cluster::job_pods::{PodSelector, pod_selector};
use crate::cluster::resource::POD;

const AS_TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

/// List the pods of a job
#[derive(clap::Args)]
#[command(after_help = "\
For a pod, it lists the pod's group.

Examples:
  berth list pods --for job/train -o wide
  berth list pods --for pytorchjob.kubeflow.org/bert")]
pub(crate) struct Options {
    /// The job
    #[arg(long = "for", value_name = "TYPE[.GROUP]/NAME", value_parser = JobReference::parse)]
    job: JobReference,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    list_flags: ListFlags,
}

pub(super) fn run(Options { job, scope, list_flags }: &Options) -> anyhow::Result<()> {
    let client = list_flags.connection.open()?;
    let (is_table, mut columns, mut pods) = (list_flags.print_flags.is_plain(), Vec::new(), Vec::new());
    for job in job.jobs(&client, scope.of(&client))? {
        let unknown = || format!("cannot tell which pods belong to {}; use kubectl get pods -l", print::name(&job));
        let pod_selector = pod_selector(&job).with_context(unknown)?;
        let query = match &pod_selector {
            PodSelector::Labelled(labels) => list_flags.query(labels, ""),
            PodSelector::Annotated(_) => list_flags.query("", ""),
            PodSelector::Itself => list_flags.query("", &format!("metadata.name={}", job.name())),
            PodSelector::NoneYet => continue,
        };

        let (path, query) =
            (POD.collection_path(Some(job.namespace())), query.each_ref().map(|(key, value)| (*key, &**value)));
        client.pages((&path, if is_table { AS_TABLE } else { "application/json" }), &query, page_size()?, |part| {
            let rows = part.items_at("/rows").iter().map(|row| (&row["object"], row.items_at("/cells")));
            let all = rows.chain(part.items_at("/items").iter().map(|pod| (pod, &[][..])));
            pods.extend(
                all.filter(|(pod, _)| pod_selector.accepts(pod)).map(|(pod, cells)| (pod.clone(), cells.to_vec())),
            );
            if columns.is_empty() {
                columns = part.items_at("/columnDefinitions").to_vec();
            }
        })?;
    }
    let (pods, rows): (Vec<_>, Vec<_>) = pods.into_iter().unzip();
    let is_wide = list_flags.print_flags.format() == PrintFormat::Wide;
    let shown = |cells: &[Value]| {
        let cells = cells.iter().zip(&columns).filter(|(_, column)| is_wide || column["priority"] == 0);
        Vec::from_iter(cells.map(|(cell, _)| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned)))
    };
    list_flags.show((POD, scope.of(&client)), pods, |_| Table {
        header: shown(&Vec::from_iter(columns.iter().map(|column| column.text_at("/name").to_uppercase().into()))),
        rows: rows.iter().map(|cells| shown(cells)).collect(),
    })
}
