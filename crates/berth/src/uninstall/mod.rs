//! `berth uninstall`. Each step follows from what the cluster is like, so a second run takes up the first.

mod leftovers;
mod removal;
mod to_kueue;

use std::path::PathBuf;

use anyhow::{Context, bail};
use berth_api::manifests::olm;

use self::leftovers::{Leftovers, Pinned};
use crate::change::{Change, Manner, say};
use crate::installed::deployments;
use crate::noun::DEPLOYMENT;
use crate::prompt::confirms;
use crate::session::Session;

const RESUME: &str = "it is not complete; run the same command again to go on from here";

/// Remove Berth and let every job go on without it, or hand the cluster back to Kueue
#[derive(clap::Args)]
#[command(after_help = "\
It shows its plan, and asks. If it is interrupted, run it again.

Examples:
  berth uninstall --dry-run
  berth uninstall --to-kueue
  berth uninstall --to-kueue -f kueue-manifests.yaml")]
pub(crate) struct Options {
    /// Hand the queues and the jobs to Kueue as they are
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
    /// What to do with running jobs whose next pods would be gated for ever
    #[arg(long, value_name = "ACTION", conflicts_with = "to_kueue", ignore_case = true)]
    gated_jobs: Option<Pinned>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    manner: Manner,
}

/// Changes that are shown as one line.
struct Step {
    title: String,
    changes: Vec<Change>,
}

impl From<Change> for Step {
    fn from(change: Change) -> Self {
        Self { title: change.title.clone(), changes: vec![change] }
    }
}

#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    /// They are seen to after the steps, once no controller can undo that.
    leftovers: Leftovers,
    last_steps: Vec<Step>,
    notes: Vec<String>,
}

impl Plan {
    fn titles(&self) -> Vec<String> {
        let titles = |steps: &[Step]| Vec::from_iter(steps.iter().map(|step| step.title.clone()));
        [titles(&self.steps), self.leftovers.titles(), titles(&self.last_steps)].concat()
    }
}

/// The API server calls a webhook for a moment after its configuration is deleted, so that failure is worth a wait.
fn attempt(change: &Change, session: &Session) -> anyhow::Result<Option<String>> {
    match change.make_quietly(session) {
        Err(error) if error.root_cause().to_string().contains("failed calling webhook") => {
            Ok(Some(format!("{error:#}")))
        }
        outcome => outcome.map(|()| None),
    }
}

/// OLM's installer would apply Berth's manifests again at its next start.
fn refuse_beside_installer(session: &Session) -> anyhow::Result<()> {
    if !deployments(session)?.iter().any(olm::was_installed) {
        return Ok(());
    }
    let installers = removal::labelled(session, DEPLOYMENT, &format!("app.kubernetes.io/name={}", olm::INSTALLER))?;
    let Some(installer) = installers.first() else { return Ok(()) };
    bail!(
        "{} would install Berth again, so nothing was changed; delete its Subscription and its ClusterServiceVersion first",
        DEPLOYMENT.title(installer)
    )
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let file = crate::files::only("--filename", &options.filename, "put the files in one folder")?;
    let (manner, session) = (&options.manner, options.manner.connection.open()?);
    refuse_beside_installer(&session)?;
    let plan = if options.to_kueue {
        to_kueue::plan(&session, file.map(PathBuf::as_path), options.image.as_deref())?
    } else {
        removal::plan(&session, options.purge, options.gated_jobs)?
    };
    let titles = plan.titles();
    titles.iter().zip(1..).try_for_each(|(title, number)| say(&format!("{number:2}. {title}")))?;
    plan.notes.iter().try_for_each(|note| say(&format!("Note: {note}")))?;
    let changes = plan.steps.iter().chain(&plan.last_steps).flat_map(|step| &step.changes);
    changes.into_iter().try_for_each(|change| change.rehearse(&session))?;
    if manner.is_dry() || titles.is_empty() {
        return Ok(say("Nothing was changed.")?);
    }
    plan.leftovers.check_choice()?;
    if !options.yes && !confirms() {
        bail!("nothing was changed; --yes goes on without asking");
    }
    let take = |step: &Step| {
        step.changes.iter().try_for_each(|change| manner.wait(|| attempt(change, &session))).context(RESUME)?;
        anyhow::Ok(say(&format!("done: {}", step.title))?)
    };
    plan.steps.iter().try_for_each(take)?;
    if !options.to_kueue {
        leftovers::clear(&session, manner, options.gated_jobs).context(RESUME)?;
        plan.leftovers.titles().iter().try_for_each(|title| say(&format!("done: {title}")))?;
    }
    plan.last_steps.iter().try_for_each(take)
}
