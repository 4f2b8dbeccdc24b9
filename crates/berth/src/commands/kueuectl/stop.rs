//! `berth stop` and `berth resume`

use std::io::{IsTerminal, stdin};

use serde_json::{Value, json};

use super::forward::mixed_list;
use super::list::Table;
use super::page_size;
use super::table;
use super::target::Target;
use super::workloads::{WorkloadStatus, admitting_queue, owners, run_time};
use super::write::{DryRun, WriteFlags};
use crate::cli::names::{WORKLOAD_ALIASES, parse_name};
use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::fields::JsonFields;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD};
use crate::output::prompt;
use crate::output::terminal::stderr;

#[derive(clap::Subcommand)]
pub(crate) enum Stop {
    /// Stop a ClusterQueue from admitting, and evict its admitted Workloads
    #[command(name = "clusterqueue", visible_alias = "cq")]
    #[command(after_help = "\
Examples:
  berth stop cq research --dry-run=client
  berth stop cq research --keep-already-running")]
    ClusterQueue(Drain),
    /// Stop a LocalQueue from admitting, and evict its admitted Workloads
    #[command(name = "localqueue", visible_alias = "lq", after_help = "Example:\n  berth stop lq train -n nlp --yes")]
    LocalQueue(Drain),
    /// Evict a Workload, and keep it out of its queue until it is resumed
    #[command(visible_aliases = WORKLOAD_ALIASES, after_help = "Examples:\n  berth stop workload job-train-1a2b3\n  berth stop job/train")]
    Workload(Workloads),
}

#[derive(clap::Subcommand)]
pub(crate) enum Resume {
    /// Let a ClusterQueue admit Workloads again
    #[command(name = "clusterqueue", visible_alias = "cq", after_help = "Example:\n  berth resume cq research")]
    ClusterQueue(Queue),
    /// Let a LocalQueue admit Workloads again
    #[command(name = "localqueue", visible_alias = "lq", after_help = "Example:\n  berth resume lq train -n nlp")]
    LocalQueue(Queue),
    /// Put a Workload back in its queue
    #[command(visible_aliases = WORKLOAD_ALIASES, after_help = "Examples:\n  berth resume workload job-train-1a2b3\n  berth resume job/train")]
    Workload(Workloads),
}

#[derive(clap::Args)]
pub(crate) struct Queue {
    #[arg(value_parser = parse_name)]
    name: String,
    #[command(flatten)]
    write_flags: WriteFlags,
}

#[derive(clap::Args)]
pub(crate) struct Workloads {
    /// A Workload, or a job for all its Workloads
    #[arg(value_name = "[KIND/]NAME", value_parser = Target::parse)]
    target: Target,
    #[command(flatten)]
    write_flags: WriteFlags,
}

#[derive(clap::Args)]
pub(crate) struct Drain {
    /// Let admitted Workloads run to their end
    #[arg(long)]
    keep_already_running: bool,
    /// Do not ask before evicting; without a terminal, nothing is asked anyway
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    target: Queue,
}

pub(super) fn stop(command: &Stop) -> anyhow::Result<()> {
    match command {
        Stop::ClusterQueue(drain) => drain.run(CLUSTER_QUEUE),
        Stop::LocalQueue(drain) => drain.run(LOCAL_QUEUE),
        Stop::Workload(workloads) => workloads.set_active(false, "stopped"),
    }
}

pub(super) fn resume(command: &Resume) -> anyhow::Result<()> {
    match command {
        Resume::ClusterQueue(target) => target.set_stop_policy(&target.open()?, CLUSTER_QUEUE, "None"),
        Resume::LocalQueue(target) => target.set_stop_policy(&target.open()?, LOCAL_QUEUE, "None"),
        Resume::Workload(workloads) => workloads.set_active(true, "resumed"),
    }
}

/// Patches an object's spec, and returns the result. A dry run returns what the result would be.
fn patched(client: &ApiClient, write_flags: &WriteFlags, path: String, spec: Value) -> anyhow::Result<Value> {
    let patch = json!({"spec": spec});
    if write_flags.dry_run != DryRun::Client {
        return client.write(&path, &Mutation::Merge(patch), write_flags.dry_run == DryRun::Server);
    }
    let mut object = client.get(&path)?;
    json_patch::merge(&mut object, &patch);
    Ok(object)
}

impl Queue {
    fn open(&self) -> anyhow::Result<ApiClient> {
        self.write_flags.connection.open()
    }

    fn set_stop_policy(&self, client: &ApiClient, resource: ApiResource, policy: &str) -> anyhow::Result<()> {
        let path = resource.object_path(client.namespace(), &self.name)?;
        self.write_flags.report(patched(client, &self.write_flags, path, json!({"stopPolicy": policy}))?, "")
    }
}

impl Workloads {
    fn set_active(&self, is_active: bool, verb: &str) -> anyhow::Result<()> {
        let (Self { target, write_flags }, mut changed) = (self, Vec::new());
        let client = write_flags.connection.open()?;
        let outcome = target.workloads(&client)?.iter().try_for_each(|name| {
            let path = WORKLOAD.object_path(client.namespace(), name)?;
            patched(&client, write_flags, path, json!({"active": is_active})).map(|workload| changed.push(workload))
        });
        // The Workloads that were changed are printed even if a later patch failed.
        let shown = if changed.len() > 1 && !write_flags.print_flags.is_plain() {
            write_flags.print_flags.document(mixed_list(changed))
        } else {
            changed.into_iter().try_for_each(|workload| write_flags.report(workload, verb))
        };
        outcome.and(shown)
    }
}

impl Drain {
    fn run(&self, resource: ApiResource) -> anyhow::Result<()> {
        let Self { keep_already_running, yes, target } = self;
        let client = target.open()?;
        let asks =
            !yes && target.write_flags.dry_run == DryRun::None && stdin().is_terminal() && stderr().is_terminal();
        if !keep_already_running && self.warn(&client, resource)? && asks && !prompt::confirms() {
            eprintln!("Nothing was stopped.");
            return Ok(());
        }
        let policy = if *keep_already_running { "Hold" } else { "HoldAndDrain" };
        target.set_stop_policy(&client, resource, policy)
    }

    /// Lists the Workloads that draining would evict, and returns whether there may be any.
    fn warn(&self, client: &ApiClient, resource: ApiResource) -> anyhow::Result<bool> {
        let (kind, name) = (resource.kind, &self.target.name);
        let mut victims = match client.list(
            &WORKLOAD.collection_path(resource.is_namespaced.then(|| client.namespace())),
            &[],
            page_size()?,
        ) {
            // A user may be allowed to stop a queue without being allowed to list its Workloads.
            Err(error) if error.is_forbidden() => {
                eprintln!("Warning: cannot show what draining {kind} {name} evicts: {error:#}");
                return Ok(true);
            }
            workloads => workloads?,
        };
        victims.retain(|workload| {
            matches!(WorkloadStatus::of(workload), WorkloadStatus::QuotaReserved | WorkloadStatus::Admitted)
        });
        victims.retain(|workload| {
            name == if resource.is_namespaced { workload.text_at("/spec/queueName") } else { admitting_queue(workload) }
        });
        if !victims.is_empty() {
            eprintln!(
                "Draining {kind} {name} evicts these Workloads; --keep-already-running lets admitted Workloads finish:"
            );
            let header = ["NAMESPACE", "WORKLOAD", "JOB NAME", "STATUS", "EXEC TIME"];
            let Table { header, rows } = Table::of(header, &victims, |workload| {
                [
                    workload.namespace().into(),
                    workload.name().into(),
                    owners(workload, "/name"),
                    WorkloadStatus::of(workload).cell(),
                    run_time(workload),
                ]
            });
            // `main` treats a broken pipe as success. Here it must be a failure, so the error's type is erased.
            let shown = table::write(&mut stderr(), [header].into_iter().chain(rows));
            shown.map_err(|error| anyhow::anyhow!("cannot list the Workloads that would be evicted: {error}"))?;
        }
        Ok(!victims.is_empty())
    }
}
