//! `berth multikueue`

mod join;

use std::io::Write;

use berth_api::keys;
use serde_json::json;

use crate::cli::names::parse_name;
use crate::cluster::connection::Connection;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, kueue};
use crate::output::terminal;

const CLUSTER: ApiResource = kueue("MultiKueueCluster", "multikueueclusters", false);

/// Add worker clusters to this manager, and take them out of use
#[derive(clap::Args)]
#[command(after_help = "\
berth top lists the workers, and berth doctor checks them.

Examples:
  berth multikueue join east --context manager --worker-context east
  berth multikueue drain east")]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Join(join::Options),
    /// Send no more jobs to a worker; those that run there go on
    Cordon(Worker),
    /// Cordon a worker, and queue its running jobs again
    Drain(Worker),
    /// Send jobs to a worker again
    Uncordon(Worker),
}

#[derive(clap::Args)]
struct Worker {
    /// The MultiKueueCluster
    #[arg(value_parser = parse_name)]
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(Options { command }: &Options) -> anyhow::Result<()> {
    let (Worker { name, connection }, state, outcome) = match command {
        Command::Join(options) => return join::run(options),
        Command::Cordon(worker) => (worker, Some("Cordoned"), "cordoned"),
        Command::Drain(worker) => (worker, Some("Draining"), "is being drained"),
        Command::Uncordon(worker) => (worker, None, "uncordoned"),
    };
    let patch = json!({"metadata": {"annotations": {keys::CLUSTER_STATE: state}}});
    connection.open()?.write(&CLUSTER.object_path("", name)?, &Mutation::Merge(patch), false)?;
    Ok(writeln!(terminal::stdout(), "multikueuecluster/{name} {outcome}")?)
}
