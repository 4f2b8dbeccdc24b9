//! `berth openshift migrate`. The plan is derived from the cluster's state, so a second run resumes the first.

pub(super) mod admission_policy;
mod embedded;
mod plan;

use std::io::IsTerminal;

use anyhow::{Context, bail};
use berth_api::json::condition;
use berth_install::openshift::KUEUE;
use berth_install::openshift::status::{AVAILABLE, CONFLICT_REASON, DEGRADED};

use self::embedded::Embedded;
use self::plan::{INSTALL, MigrationPlan, MigrationStep};
use super::change::{OutputFlags, print};
use super::platform::{all, is_served};
use crate::cluster::change::print_progress;
use crate::cluster::client::ApiClient;
use crate::cluster::probe;
use crate::output::prompt::confirms;

const RESUME: &str = "the migration is not complete, and new jobs may be refused until it is; run berth openshift \
 migrate again to continue";
const LATER: &str = "These steps come later. Run this command again after each, to get the next manifests:";

/// Move from OpenShift AI's embedded Kueue to Berth, while jobs keep running
#[derive(clap::Args)]
#[command(after_help = "\
It checks first, and shows its plan. If it is interrupted, run it again.

Examples:
  berth openshift migrate --dry-run
  berth openshift migrate --timeout 10m
  berth openshift migrate -o yaml")]
pub(super) struct Options {
    /// Do not ask before the first change
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output_flags: OutputFlags,
}

pub(super) fn run(Options { yes, output_flags: OutputFlags { output, change_flags } }: &Options) -> anyhow::Result<()> {
    let client = change_flags.connection.open()?;
    let MigrationPlan { steps, notes, embedded } = MigrationPlan::new(&client)?;
    let titles = Vec::from_iter(steps.iter().map(MigrationStep::title));
    if let Some(format) = *output {
        // Only the steps before the first unfinished wait are printed as manifests. The others must be applied later.
        let mut due = 0;
        while let Some(step) = steps.get(due)
            && !is_pending(step, &client, &embedded)?
        {
            due += 1;
        }
        let now = titles.iter().zip(&steps).take(due).map(|(title, step)| (&**title, step.change()));
        let later = (due < steps.len()).then_some(LATER).into_iter().chain(titles[due..].iter().map(String::as_str));
        let lines = notes.iter().map(|note| (&**note, None)).chain(now).chain(later.map(|line| (line, None)));
        return Ok(print(format, lines)?);
    }
    let has_kueue_crd = is_served(&client, KUEUE)?;
    let checkable = steps.iter().filter(|step| has_kueue_crd || !matches!(step, MigrationStep::CreateKueueResource(_)));
    checkable.filter_map(MigrationStep::change).try_for_each(|change| change.dry_run(&client))?;
    titles.iter().zip(1..).try_for_each(|(title, number)| print_progress(&format!("{number:2}. {title}")))?;
    notes.iter().try_for_each(|note| print_progress(&format!("Note: {note}")))?;
    if change_flags.is_dry_run() || steps.is_empty() {
        return Ok(print_progress("Nothing was changed.")?);
    }
    if !yes && std::io::stdin().is_terminal() && !confirms() {
        bail!("nothing was changed");
    }
    for step in &steps {
        let outcome = match step {
            MigrationStep::Make(change) | MigrationStep::Delete(change) => change.make(&client),
            MigrationStep::AwaitPolicy { namespace } => {
                change_flags.wait(|| Ok(admission_policy::not_yet_in_force(&client, namespace)))
            }
            MigrationStep::CreateKueueResource(change) => {
                let unserved = || Ok((!is_served(&client, KUEUE)?).then(|| "its CRD is not served".to_owned()));
                change_flags.wait(unserved).and_then(|()| change.make(&client))
            }
            MigrationStep::AwaitRemoval { .. } => {
                print_progress("waiting until the embedded Kueue is gone")?;
                change_flags.wait(|| embedded.remnant(&client))
            }
            MigrationStep::DeleteCrd(old) => old.delete(&client),
            MigrationStep::AwaitBerth => {
                print_progress(&format!("waiting for Berth; if it is not installed yet, run now: {INSTALL}"))?;
                change_flags.wait(|| unavailability(&client))
            }
        };
        outcome.context(RESUME)?;
    }
    Ok(print_progress("Berth has taken over. berth openshift status shows the projects.")?)
}

/// Whether the step has no manifest and is not done yet.
fn is_pending(step: &MigrationStep, client: &ApiClient, embedded: &Embedded) -> anyhow::Result<bool> {
    Ok(match step {
        MigrationStep::Make(_) | MigrationStep::CreateKueueResource(_) | MigrationStep::AwaitPolicy { .. } => false,
        MigrationStep::AwaitRemoval { was_managed } => *was_managed || embedded.remnant(client)?.is_some(),
        MigrationStep::DeleteCrd(_) | MigrationStep::Delete(_) => true,
        MigrationStep::AwaitBerth => unavailability(client)?.is_some(),
    })
}

fn unavailability(client: &ApiClient) -> anyhow::Result<Option<String>> {
    let kueue = all(client, KUEUE, "")?.pop().unwrap_or_default();
    let degraded = condition(&kueue, DEGRADED);
    let is_ready = condition(&kueue, AVAILABLE)["status"] == "True" && degraded["reason"] != CONFLICT_REASON;
    let message = degraded["message"].as_str().filter(|_| degraded["status"] == "True");
    let why = message.map_or("Berth has not made the Kueue resource Available".to_owned(), str::to_owned);
    // The status may be left over from a controller that has stopped, so the webhooks are probed too.
    Ok(if is_ready { probe::webhooks(client)?.map(|finding| finding.text) } else { Some(why) })
}
