//! `berth openshift enable`

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use berth_api::json::name_of;
use berth_api::spelling::suggestion;
use berth_install::openshift::{DASHBOARD_CONFIG, KueueComponent, MANAGED_CONFLICT, ManagementState, OptIn};
use serde_json::json;

use super::change::{self, OutputFlags, is_system_namespace, print};
use super::platform::PlatformState;
use crate::cluster::change::{Change, print_progress};
use crate::output::escape;

const WAIT: &str = "Wait until each of these projects has a LocalQueue with quota";

/// Turn on queueing for projects, and then in the OpenShift AI dashboard once the projects have quota
#[derive(clap::Args)]
#[command(after_help = "\
Jobs that are already running in these projects are not affected.

Examples:
  berth openshift enable nlp vision
  berth openshift enable nlp -o yaml > queueing.yaml")]
pub(super) struct Options {
    #[arg(value_name = "NAMESPACE", required = true, value_delimiter = ',')]
    projects: Vec<String>,
    #[command(flatten)]
    output_flags: OutputFlags,
}

pub(super) fn run(
    Options { projects, output_flags: OutputFlags { output, change_flags } }: &Options,
) -> anyhow::Result<()> {
    let (client, projects) =
        (change_flags.connection.open()?, BTreeSet::from_iter(projects.iter().map(String::as_str)));
    let platform = PlatformState::read(&client, None)?;
    // Printed manifests must hold the whole desired state, including what the cluster has already.
    let prints_manifests = output.is_some();
    let labels = labels(&platform, &projects, prints_manifests)?;
    let switch =
        platform.dashboard.as_ref().filter(|_| prints_manifests || platform.disables_kueue() == Some(true)).map(
            |dashboard| {
                let spec = json!({"dashboardConfig": {"disableKueue": false}});
                change::spec_patch("Set disableKueue: false in the dashboard", (DASHBOARD_CONFIG, dashboard), &spec)
            },
        );
    let lines = labels.iter().map(|change| (&*change.title, Some(change))).chain([(WAIT, None)]);
    let lines = lines.chain(switch.iter().map(|change| (&*change.title, Some(change))));
    if let Some(format) = *output {
        return Ok(print(format, lines)?);
    }
    labels.iter().chain(&switch).try_for_each(|change| change.dry_run(&client))?;
    if change_flags.is_dry_run() {
        return Ok(lines.map(|(line, _)| line).try_for_each(|line| print_progress(&format!("would: {line}")))?);
    }
    labels.iter().try_for_each(|change| change.make(&client))?;
    let creates_queues = platform.component.as_ref().is_some_and(KueueComponent::creates_queues);
    let waited = change_flags.wait(|| {
        let platform = PlatformState::read(&client, None)?;
        let mut named = platform.namespaces.iter().filter(|namespace| projects.contains(name_of(namespace)));
        named.try_fold(None, |first, namespace| {
            let (name, queues) = (name_of(namespace), platform.queues_in(name_of(namespace)));
            if queues.is_empty() && !creates_queues {
                bail!("namespace {name} has no LocalQueue; create one");
            }
            let obstacles = Option::<Vec<_>>::from_iter(queues.iter().map(|queue| platform.obstacle(queue, namespace)));
            let why = obstacles.map(|all| all.into_iter().next().unwrap_or("Berth has made no LocalQueue".to_owned()));
            Ok(first.or(why.map(|why| format!("namespace {name} has no quota yet: {why}"))))
        })
    });
    waited.context("the projects have opted in, but the dashboard is left as it was until you run this again")?;
    switch.iter().try_for_each(|change| change.make(&client))?;
    let without = if platform.dashboard.is_none() { "; no OdhDashboardConfig was found to switch on" } else { "" };
    Ok(print_progress(&format!("Jobs are queued in {}{without}", Vec::from_iter(projects).join(", ")))?)
}

fn labels(platform: &PlatformState, projects: &BTreeSet<&str>, prints_manifests: bool) -> anyhow::Result<Vec<Change>> {
    if platform.component.as_ref().is_some_and(|component| component.management_state == ManagementState::Managed) {
        bail!(MANAGED_CONFLICT.join("; "));
    }
    let mut changes = Vec::new();
    for name in projects {
        let Some(namespace) = platform.namespaces.iter().find(|namespace| name_of(namespace) == *name) else {
            bail!(
                "there is no namespace {}; {}",
                escape(name),
                suggestion(name, platform.namespaces.iter().map(name_of))
            );
        };
        if is_system_namespace(name) {
            bail!("namespace {name} belongs to the cluster itself, whose pods must not wait in a queue; leave it out");
        }
        changes.extend((prints_manifests || OptIn::of(namespace) != OptIn::Managed).then(|| change::opt_in(name)));
    }
    Ok(changes)
}
