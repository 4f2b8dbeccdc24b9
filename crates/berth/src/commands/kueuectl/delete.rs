//! `berth delete`

use std::collections::HashSet;
use std::io::Write;

use anyhow::Context;
use kube::api::{DeleteParams, Preconditions};
use serde_json::{Value, json};

use super::forward::{self, KubectlArgs};
use super::list::Scope;
use super::page_size;
use super::target::{NoWorkload, Target};
use super::write::{DryRun, WriteFlags};
use crate::cli::names::WORKLOAD_ALIASES;
use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind};
use crate::cluster::discovery::Discovery;
use crate::cluster::fields::JsonFields;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE, RESERVATION, WORKLOAD, qualified};
use crate::output::{escape, prompt, terminal};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(visible_aliases = WORKLOAD_ALIASES)]
    Workload(Box<Options>),
    /// Delete ClusterQueues, through kubectl
    #[command(name = "clusterqueue", visible_alias = "cq", after_help = "Example:\n  berth delete cq research")]
    ClusterQueue(KubectlArgs),
    /// Delete LocalQueues, through kubectl
    #[command(name = "localqueue", visible_alias = "lq", after_help = "Example:\n  berth delete lq train -n nlp")]
    LocalQueue(KubectlArgs),
    /// Delete ResourceFlavors, through kubectl
    #[command(name = "resourceflavor", visible_alias = "rf", after_help = "Example:\n  berth delete rf h100")]
    Flavor(KubectlArgs),
    /// Delete Reservations, through kubectl
    #[command(visible_alias = "resv", after_help = "Example:\n  berth delete reservation firmware")]
    Reservation(KubectlArgs),
}

/// Delete Workloads, and with them their jobs and pods
#[derive(clap::Args)]
#[command(after_help = "\
This deletes the job too, since a job would get a new Workload. The job's pods are deleted with it.

Examples:
  berth delete workload job-train-1a2b3
  berth delete job/train
  berth delete workload --all -n nlp --yes")]
#[command(mut_arg("all_namespaces", |flag| flag.requires("all")))]
pub(crate) struct Options {
    /// A Workload, or a job for all its Workloads
    #[arg(value_name = "[KIND/]NAME", value_parser = Target::parse_without_children, required_unless_present = "all")]
    #[arg(conflicts_with_all = ["all", "all_namespaces"])]
    names: Vec<Target>,
    /// Every Workload of the namespace
    #[arg(long)]
    all: bool,
    /// Do not ask before deleting jobs
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    write_flags: WriteFlags,
}

/// An object to delete: a Workload's owner, or the Workload itself if it has no owner.
struct Deletion<'a> {
    resource: ApiResource<'a>,
    name: &'a str,
    uid: &'a str,
    workload: &'a Value,
}

pub(super) fn run(command: &Command) -> anyhow::Result<()> {
    match command {
        Command::Workload(options) => delete_workloads(options),
        Command::ClusterQueue(rest) => forward::delete(CLUSTER_QUEUE, rest),
        Command::LocalQueue(rest) => forward::delete(LOCAL_QUEUE, rest),
        Command::Reservation(rest) => forward::delete(RESERVATION, rest),
        Command::Flavor(rest) => forward::delete(FLAVOR, rest),
    }
}

fn delete_workloads(options: &Options) -> anyhow::Result<()> {
    let write_flags = &options.write_flags;
    let client = write_flags.connection.open()?;
    let workloads = selected_workloads(options, &client)?;
    let discovery = Discovery::read(&client)?;
    let mut deletions = deletions(&workloads, &discovery)?;
    if !options.yes && write_flags.dry_run == DryRun::None && !is_confirmed(&deletions) {
        deletions.clear();
        if write_flags.print_flags.is_plain() {
            writeln!(terminal::stdout(), "Deletion is canceled")?;
        }
    }
    let (mut deleted, mut shown) = (Vec::new(), Ok(()));
    for deletion @ Deletion { resource, name, uid, workload } in &deletions {
        if write_flags.dry_run != DryRun::Client && !deletion.delete(&client, write_flags.dry_run)? {
            eprintln!("{} is gone already", deletion.title());
            continue;
        }
        let metadata = json!({"name": name, "namespace": workload.namespace(), "uid": uid});
        deleted.push(json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}));
        // A closed standard output does not stop the remaining deletions.
        if write_flags.print_flags.is_plain() {
            shown = shown.and_then(|()| write_flags.line(&deletion.title(), "deleted"));
        }
    }
    if write_flags.print_flags.is_plain() {
        Ok(shown?)
    } else {
        write_flags.print_flags.document(forward::mixed_list(deleted))
    }
}

fn selected_workloads(Options { names, all, scope, .. }: &Options, client: &ApiClient) -> anyhow::Result<Vec<Value>> {
    if *all {
        return client.list(&WORKLOAD.collection_path(scope.of(client)), &[], page_size()?);
    }
    let mut workloads = Vec::new();
    for target in names {
        let names = match target.workloads(client) {
            Err(error) if error.is::<NoWorkload>() => {
                eprintln!("{error}");
                continue;
            }
            names => names?,
        };
        for name in names {
            match client.get(&WORKLOAD.object_path(client.namespace(), &name)?) {
                Err(error) if error.is_not_found() => eprintln!("{error}"),
                workload => workloads.push(workload?),
            }
        }
    }
    Ok(workloads)
}

fn deletions<'a>(workloads: &'a [Value], discovery: &'a Discovery) -> anyhow::Result<Vec<Deletion<'a>>> {
    let mut deletions = Vec::new();
    for workload in workloads {
        if workload.owners().is_empty() {
            deletions.push(Deletion {
                resource: WORKLOAD,
                name: workload.name(),
                uid: workload.text_at("/metadata/uid"),
                workload,
            });
        }
        for owner in workload.owners() {
            // A Workload's author chooses its owners, and must not be able to trick an administrator into deleting a
            // Node.
            let resource = discovery.of_owner(owner).filter(|resource| resource.is_namespaced).with_context(|| {
                let (namespace, name, kind) = (workload.namespace(), workload.name(), owner.text_at("/kind"));
                format!(
                    "Workload {namespace}/{name} is owned by a {kind:?}, which is not a namespaced kind; use \
                 kubectl delete"
                )
            })?;
            deletions.push(Deletion { resource, name: owner.text_at("/name"), uid: owner.text_at("/uid"), workload });
        }
    }
    // An elastic job or a LeaderWorkerSet has several Workloads, but is deleted once.
    let mut seen = HashSet::new();
    deletions.retain(|deletion| seen.insert((deletion.workload.namespace(), deletion.uid)));
    Ok(deletions)
}

fn is_confirmed(deletions: &[Deletion]) -> bool {
    let jobs = Vec::from_iter(deletions.iter().filter(|deletion| deletion.is_owner()).map(|deletion| {
        format!("  {} of Workload {}/{}\n", deletion.title(), deletion.workload.namespace(), deletion.workload.name())
    }));
    jobs.is_empty() || {
        eprint!("These objects will be deleted, with their pods:\n{}", jobs.concat());
        prompt::confirms()
    }
}

impl Deletion<'_> {
    fn is_owner(&self) -> bool {
        !self.workload.owners().is_empty()
    }

    /// As kueuectl prints it, which scripts depend on: an owner by its plural, and a Workload by its kind.
    fn title(&self) -> String {
        let word = if self.is_owner() { self.resource.plural } else { self.resource.kind };
        escape(&format!("{}/{}", qualified(word, self.resource.api_version), self.name))
    }

    /// Returns false if the object is gone, or another object now has its name.
    fn delete(&self, client: &ApiClient, dry_run: DryRun) -> anyhow::Result<bool> {
        let same_object = Preconditions { uid: Some(self.uid.to_owned()), resource_version: None };
        // Without a propagation policy, a Job's pods would be orphaned.
        let mutation = Mutation::Delete(DeleteParams::background().preconditions(same_object));
        let path = self.resource.object_path(self.workload.namespace(), self.name)?;
        match client.write(&path, &mutation, dry_run == DryRun::Server) {
            Err(error) if matches!(error.api_kind(), Some(ApiErrorKind::NotFound | ApiErrorKind::Conflict)) => {
                Ok(false)
            }
            answer => answer.map(|_| true),
        }
    }
}
