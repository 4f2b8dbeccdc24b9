//! `berth cancel`

use std::io::Write;

use anyhow::{anyhow, bail};
use berth_model::jobs::{POD, queue};
use kube::api::{DeleteParams, Preconditions};

use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind};
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::cluster::job::{Job, joined};
use crate::cluster::job_pods::pods_of;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource;
use crate::output::{escape, terminal};

/// End a waiting or running job, with its pods
#[derive(clap::Args)]
#[command(after_help = "\
It deletes the job, and its pods get their grace period. For a pod, it deletes the pod's whole group. The job's runs \
stay in berth history.

Examples:
  berth cancel finetune
  berth cancel rayjob/tune job/prepare -n nlp")]
pub(crate) struct Options {
    /// Jobs of any kind that Berth queues, or their Workloads
    #[arg(value_name = "[KIND/]NAME", required = true)]
    jobs: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

fn delete(client: &ApiClient, path: &str, uid: &str) -> anyhow::Result<()> {
    let same_object = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
    // Without a propagation policy, a Job's pods would be orphaned.
    match client.write(path, &Mutation::Delete(DeleteParams::background().preconditions(same_object)), false) {
        Err(error) if matches!(error.api_kind(), Some(ApiErrorKind::NotFound | ApiErrorKind::Conflict)) => Ok(()),
        answer => answer.map(drop),
    }
}

/// Returns what to tell the user.
fn cancel(client: &ApiClient, name: &str) -> anyhow::Result<String> {
    let job = Job::find(client, name)?;
    if job.kind.is_some() && job.object.name() == name && queue(&job.object).is_none() && job.maker().is_none() {
        bail!("{0} names no queue; to delete it all the same, run: berth cancel {0}", job.title());
    }
    if let Some(maker) = job.maker() {
        bail!("{} belongs to {maker}, which would create it again; end that instead", job.title());
    }
    let group = if job.kind == Some(POD) { pods_of(client, &job.object)? } else { Vec::new() };
    let others = Vec::from_iter(group.iter().filter(|pod| pod.name() != job.object.name()));
    for pod in &others {
        delete(client, &resource::POD.path_of(pod)?, pod.text_at("/metadata/uid"))?;
    }
    delete(client, &job.path, job.uid())?;
    let with_group =
        if others.is_empty() { String::new() } else { format!(", with all {} pods of its group", others.len() + 1) };
    Ok(format!("{} cancelled{with_group}", job.title()))
}

pub(crate) fn run(Options { jobs, connection }: &Options) -> anyhow::Result<()> {
    let (client, mut failures) = (connection.open()?, Vec::new());
    for name in joined(jobs) {
        match cancel(&client, &name) {
            // A closed standard output does not stop the remaining deletions.
            Ok(done) => drop(writeln!(terminal::stdout(), "{}", escape(&done))),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\nberth: "))) }
}
