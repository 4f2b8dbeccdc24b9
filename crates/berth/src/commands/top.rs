//! `berth top`

use std::io::{Result, Write};

use berth_model::amounts::{is_bytes, several, short_name};
use berth_report::answers::FreeDevices;
use berth_report::answers::{Pool, Team, Top, UnavailableNodes, WorkerSummary};

use crate::cli::report::ReportOptions;
use crate::output::{self, number, or_dash};

/// Show the capacity, quota and usage of each flavor, and what each team uses
#[derive(clap::Args)]
#[command(after_help = "\
USED is the quota that admitted jobs hold. For each team it shows a flavor's GPUs, or its CPUs if it has no GPUs.
STARTING counts the admitted jobs whose pods are not all running.

Examples:
  berth top
  berth top -n nlp -o json")]
pub(crate) struct Options {
    #[command(flatten)]
    report: ReportOptions,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    options.report.print("top", tables)
}

/// Describes a pool's unavailable nodes, such as `16 on 2 nodes: cordoned`.
fn describe_unavailable(UnavailableNodes { nodes, capacity, cause }: &UnavailableNodes) -> String {
    format!("{} on {}: {cause}", number(*capacity), several(nodes, "node"))
}

/// The name of a resource, with its unit if it is counted in GiB.
fn with_unit(resource: &str) -> String {
    if is_bytes(resource) { format!("{resource} (GiB)") } else { resource.to_owned() }
}

/// Such as `8 GPUs` or `16 memory (GiB)`.
pub(crate) fn amount_in_words(amount: f64, resource: &str) -> String {
    match short_name(resource) {
        short if short != resource => several(number(amount), short),
        _ => format!("{} {}", number(amount), with_unit(resource)),
    }
}

/// Such as `4 of 16 GPUs, 8 of 64 CPUs`.
pub(crate) fn quotas_in_words(worker: &WorkerSummary) -> String {
    Vec::from_iter(
        worker.quotas.iter().map(|it| format!("{} of {}", number(it.used), amount_in_words(it.quota, &it.resource))),
    )
    .join(", ")
}

fn tables(out: &mut impl Write, top: &Top) -> Result<()> {
    if top.pools.is_empty() && top.teams.is_empty() {
        return writeln!(out, "There are no queues.");
    }
    let has_unavailable_nodes = top.pools.iter().any(|pool| pool.closed.is_some());
    let pool = |Pool { flavor, resource, nodes, capacity, closed, quota, used, .. }: &Pool| {
        let share = (*quota > 0.0).then(|| format!("{:.0}%", 100.0 * used / quota));
        let amounts = [*capacity, *quota, *used].map(number);
        let closed = has_unavailable_nodes.then(|| or_dash(closed.as_ref().map(describe_unavailable)));
        let names = [flavor.to_string(), with_unit(resource), nodes.to_string()];
        names.into_iter().chain(amounts).chain([or_dash(share)]).chain(closed)
    };
    let mut header = vec!["FLAVOR", "RESOURCE", "NODES", "CAPACITY", "QUOTA", "USED", "% OF QUOTA"];
    header.extend(has_unavailable_nodes.then_some("UNAVAILABLE"));
    output::table(out, &header, top.pools.iter().map(pool), usize::MAX)?;
    if !top.devices.is_empty() {
        let row = |it: &FreeDevices| {
            [it.flavor.to_string(), it.device.to_string(), it.free.to_string(), it.when_empty.to_string()]
        };
        output::table(out, &["FLAVOR", "DEVICE", "FREE", "WHEN EMPTY"], top.devices.iter().map(row), usize::MAX)?;
    }
    let worker = |it: &WorkerSummary| {
        [
            it.name.to_string(),
            it.state.clone(),
            it.running.to_string(),
            it.waiting.to_string(),
            or_dash(Some(quotas_in_words(it))),
        ]
    };
    output::table(
        out,
        &["CLUSTER", "STATE", "RUNNING", "WAITING", "USED"],
        top.clusters.iter().map(worker),
        usize::MAX,
    )?;
    let (pools, mut teams) = (top.main_pools(), Vec::from_iter(&top.teams));
    teams.sort_by(|a, b| b.cmp_usage(a, &pools));
    let team = |team: &Team| {
        let held = pools.iter().filter(|pool| team.amount_in(pool) > 0.0);
        let uses = Vec::from_iter(
            held.map(|pool| format!("{} on {}", amount_in_words(team.amount_in(pool), &pool.resource), pool.flavor)),
        );
        let [running, starting, waiting] = [team.running, team.starting, team.waiting].map(|count| count.to_string());
        [
            format!("{}/{}", team.namespace, team.local_queue),
            team.cluster_queue.clone(),
            running,
            starting,
            waiting,
            or_dash(Some(uses.join(", "))),
        ]
    };
    output::table(
        out,
        &["LOCALQUEUE", "CLUSTERQUEUE", "RUNNING", "STARTING", "WAITING", "USED"],
        teams.into_iter().map(team),
        usize::MAX,
    )
}
