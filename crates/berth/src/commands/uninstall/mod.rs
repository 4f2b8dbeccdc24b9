//! `berth uninstall`. The plan is derived from the cluster's state, so a second run resumes the first.

mod dashboard;
mod leftovers;
mod removal;
mod to_kueue;

use std::path::PathBuf;

use anyhow::{Context, bail};
use berth_install::manifests::olm;

use self::leftovers::{GatedJobsAction, Leftovers};
use crate::cluster::change::{Change, ChangeFlags, print_progress};
use crate::cluster::client::ApiClient;
use crate::cluster::installed::deployments;
use crate::cluster::resource::DEPLOYMENT;
use crate::output::prompt::confirms;

const RESUME: &str = "it is not complete; run the same command again to continue";

/// Remove Berth and leave every job running, or hand the cluster back to Kueue
#[derive(clap::Args)]
#[command(after_help = "\
It shows its plan and asks for confirmation. If it is interrupted, run it again.

Examples:
  berth uninstall --dry-run
  berth uninstall --to-kueue
  berth uninstall --to-kueue -f kueue-manifests.yaml")]
pub(crate) struct Options {
    /// Hand the queues and the jobs over to Kueue, unchanged
    #[arg(long)]
    to_kueue: bool,
    /// Kueue's manifests, which are needed if Berth's were applied over them
    #[arg(short, long, value_name = "FILE", requires = "to_kueue")]
    filename: Vec<PathBuf>,
    /// Kueue's image, if only the image was swapped [default: the last in the Deployment's history]
    #[arg(long, requires = "to_kueue", conflicts_with = "filename")]
    image: Option<String>,
    /// Also delete the CRDs with every queue and Workload, the Configuration and the record of usage
    #[arg(long, conflicts_with = "to_kueue")]
    purge: bool,
    /// What to do with running jobs whose new pods would stay gated forever
    #[arg(long, value_name = "ACTION", conflicts_with = "to_kueue", ignore_case = true)]
    gated_jobs: Option<GatedJobsAction>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change_flags: ChangeFlags,
}

/// Changes that the plan shows as one line.
struct UninstallStep {
    title: String,
    changes: Vec<Change>,
}

impl From<Change> for UninstallStep {
    fn from(change: Change) -> Self {
        Self { title: change.title.clone(), changes: vec![change] }
    }
}

#[derive(Default)]
struct UninstallPlan {
    steps: Vec<UninstallStep>,
    /// Released after `steps`, when no controller is left to undo that.
    leftovers: Leftovers,
    last_steps: Vec<UninstallStep>,
    notes: Vec<String>,
}

impl UninstallPlan {
    fn titles(&self) -> Vec<String> {
        let titles = |steps: &[UninstallStep]| Vec::from_iter(steps.iter().map(|step| step.title.clone()));
        [titles(&self.steps), self.leftovers.titles(), titles(&self.last_steps)].concat()
    }
}

/// Makes a change, or returns why it should be retried. The API server keeps calling a webhook for a moment after its
/// configuration is deleted.
fn attempt(change: &Change, client: &ApiClient) -> anyhow::Result<Option<String>> {
    match change.make_quietly(client) {
        Err(error) if error.root_cause().to_string().contains("failed calling webhook") => {
            Ok(Some(format!("{error:#}")))
        }
        outcome => outcome.map(|()| None),
    }
}

/// Fails while OLM's installer exists, since it would apply Berth's manifests again at its next start.
fn refuse_beside_installer(client: &ApiClient) -> anyhow::Result<()> {
    if !deployments(client)?.iter().any(olm::was_installed) {
        return Ok(());
    }
    let installers = removal::labelled(client, DEPLOYMENT, &format!("app.kubernetes.io/name={}", olm::INSTALLER))?;
    let Some(installer) = installers.first() else { return Ok(()) };
    bail!(
        "{} would install Berth again, so nothing was changed; delete its Subscription and its ClusterServiceVersion first",
        DEPLOYMENT.title(installer)
    )
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let file = crate::files::only("--filename", &options.filename, "put the files in one folder")?;
    let (change_flags, client) = (&options.change_flags, options.change_flags.connection.open()?);
    refuse_beside_installer(&client)?;
    let plan = if options.to_kueue {
        to_kueue::plan(&client, file.map(PathBuf::as_path), options.image.as_deref())?
    } else {
        removal::plan(&client, options.purge, options.gated_jobs)?
    };
    let titles = plan.titles();
    titles.iter().zip(1..).try_for_each(|(title, number)| print_progress(&format!("{number:2}. {title}")))?;
    plan.notes.iter().try_for_each(|note| print_progress(&format!("Note: {note}")))?;
    let changes = plan.steps.iter().chain(&plan.last_steps).flat_map(|step| &step.changes);
    changes.into_iter().try_for_each(|change| change.dry_run(&client))?;
    if change_flags.is_dry_run() || titles.is_empty() {
        return Ok(print_progress("Nothing was changed.")?);
    }
    plan.leftovers.require_gated_jobs_action()?;
    if !options.yes && !confirms() {
        bail!("nothing was changed; --yes continues without asking");
    }
    let take = |step: &UninstallStep| {
        step.changes.iter().try_for_each(|change| change_flags.wait(|| attempt(change, &client))).context(RESUME)?;
        anyhow::Ok(print_progress(&format!("done: {}", step.title))?)
    };
    plan.steps.iter().try_for_each(take)?;
    if !options.to_kueue {
        leftovers::clear(&client, change_flags, options.gated_jobs).context(RESUME)?;
        plan.leftovers.titles().iter().try_for_each(|title| print_progress(&format!("done: {title}")))?;
    }
    plan.last_steps.iter().try_for_each(take)
}
