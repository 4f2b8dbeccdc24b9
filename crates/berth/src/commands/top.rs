//! `berth top`

use std::io::{Result, Write};

use berth_model::amounts::{several, short_name};
use berth_report::answers::{Pool, Team, Top, UnavailableNodes};

use crate::cluster::reports::ReportClient;
use crate::output::{self, Format, number, or_dash};

/// Show who uses how much of each pool
#[derive(clap::Args)]
#[command(after_help = "\
Use is quota that is held, in CPUs, GiB or devices. Teams are shown by each pool's GPUs or, without any, its CPUs.

Examples:
  berth top
  berth top -n nlp -o json")]
pub(crate) struct Options {
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

pub(crate) fn run(Options { output, reports }: &Options) -> anyhow::Result<()> {
    Ok(output::print(*output, &reports.fetch("top")?, tables)?)
}

/// The pools that represent each flavor: its accelerators or, if it has none, its CPUs, or else its other resources.
pub(crate) fn main_pools(top: &Top) -> Vec<&Pool> {
    let is_nominal = |pool: &Pool| pool.used == 0.0 && (pool.quota == 0.0 || (pool.capacity == 0.0 && pool.nodes > 0));
    let rank = |pool: &Pool| (is_nominal(pool), !pool.is_accelerator, &*pool.resource != "cpu");
    let is_main = |pool: &&Pool| top.pools.iter().all(|other| other.flavor != pool.flavor || rank(other) >= rank(pool));
    top.pools.iter().filter(is_main).collect()
}

/// Describes a pool's unavailable nodes, such as `16 on 2 nodes: cordoned`.
pub(crate) fn describe_unavailable(UnavailableNodes { nodes, capacity, cause }: &UnavailableNodes) -> String {
    format!("{} on {}: {cause}", number(*capacity), several(nodes, "node"))
}

fn tables(out: &mut impl Write, top: &Top) -> Result<()> {
    if top.pools.is_empty() && top.teams.is_empty() {
        return writeln!(out, "There are no queues.");
    }
    let has_closed_nodes = top.pools.iter().any(|pool| pool.closed.is_some());
    let pool = |Pool { flavor, resource, nodes, capacity, closed, quota, used, .. }: &Pool| {
        let share = (*quota > 0.0).then(|| format!("{:.0}%", 100.0 * used / quota));
        let amounts = [*capacity, *quota, *used].map(number);
        let closed = has_closed_nodes.then(|| or_dash(closed.as_ref().map(describe_unavailable)));
        let names = [flavor.to_string(), resource.to_string(), nodes.to_string()];
        names.into_iter().chain(amounts).chain([or_dash(share)]).chain(closed)
    };
    let mut header = vec!["POOL", "RESOURCE", "NODES", "CAPACITY", "QUOTA", "USED", "OF QUOTA"];
    header.extend(has_closed_nodes.then_some("CLOSED"));
    output::table(out, &header, top.pools.iter().map(pool), usize::MAX)?;
    let (pools, mut teams) = (main_pools(top), Vec::from_iter(&top.teams));
    let weight = |team: &Team| {
        [true, false].map(|gpus| {
            pools.iter().filter(|pool| pool.is_accelerator == gpus).map(|pool| team.amount_in(pool)).sum::<f64>()
        })
    };
    teams.sort_by(|a, b| weight(b).partial_cmp(&weight(a)).unwrap_or(std::cmp::Ordering::Equal));
    let team = |team: &Team| {
        let held = pools.iter().filter(|pool| team.amount_in(pool) > 0.0);
        let uses =
            Vec::from_iter(held.map(|pool| {
                format!("{} {} of {}", number(team.amount_in(pool)), short_name(&pool.resource), pool.flavor)
            }));
        let [running, waiting] = [team.running, team.waiting].map(|count| count.to_string());
        [
            format!("{}/{}", team.namespace, team.local_queue),
            team.cluster_queue.clone(),
            running,
            waiting,
            or_dash(Some(uses.join(", "))),
        ]
    };
    output::table(out, &["TEAM", "CLUSTERQUEUE", "RUNNING", "WAITING", "USES"], teams.into_iter().map(team), usize::MAX)
}
