//! `berth openshift status`

use std::io::{Result, Write};

use berth_api::finding::Finding;
use berth_api::json::{items, label, name_of, text};
use berth_install::openshift::{DASHBOARD_CONFIG, DATA_SCIENCE_CLUSTER, KUEUE, KueueComponent, OptIn, OptionalKind};
use serde::Serialize;
use serde_json::Value;

use super::checks;
use super::platform::PlatformState;
use crate::cluster::connection::Connection;
use crate::output::{self, Format, escape, or_dash};

/// This label is `"true"` on the namespaces that OpenShift AI's dashboard shows.
const PROJECT_LABEL: &str = "opendatahub.io/dashboard";
const MAX_PROJECTS: usize = 200;

/// Show the DataScienceCluster, the Kueue resource, the dashboard's disableKueue setting, and each project's queues and
/// profiles
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  berth openshift status
  berth openshift status -n nlp -o json")]
pub(super) struct Options {
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    data_science_cluster: Option<KueueComponent>,
    kueue: Option<Kueue>,
    disable_kueue: Option<bool>,
    projects: Vec<Project>,
    findings: Vec<Finding>,
    forbidden: Vec<&'static str>,
}

#[derive(Serialize)]
struct Kueue {
    frameworks: Vec<String>,
    conditions: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Project {
    name: String,
    label: OptIn,
    queues: Vec<Queue>,
    default_queue: Option<String>,
    profiles: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Queue {
    name: String,
    cluster_queue: String,
    /// Why the LocalQueue can admit nothing, if that is so.
    obstacle: Option<String>,
}

pub(super) fn run(Options { output, connection }: &Options) -> anyhow::Result<()> {
    let platform = PlatformState::read(&connection.open()?, connection.namespace.as_deref())?;
    let is_shown = |(namespace, project): &(&Value, Project)| {
        connection.namespace.is_some()
            || project.label != OptIn::None
            || !project.queues.is_empty()
            || label(namespace, PROJECT_LABEL) == Some("true")
    };
    let projects =
        platform.namespaces.iter().map(|namespace| (namespace, project(&platform, namespace))).filter(is_shown);
    let kueue = platform.kueue.as_ref().map(|kueue| Kueue {
        frameworks: items(&kueue["spec"]["config"]["integrations"]["frameworks"])
            .filter_map(text)
            .map(Into::into)
            .collect(),
        conditions: items(&kueue["status"]["conditions"]).cloned().collect(),
    });
    let status = Status {
        data_science_cluster: platform.component.clone(),
        kueue,
        disable_kueue: platform.disables_kueue(),
        projects: projects.map(|(_, project)| project).collect(),
        findings: checks::check_setup(&platform),
        forbidden: platform.forbidden.clone(),
    };
    Ok(output::print(*output, &status, write)?)
}

fn project(platform: &PlatformState, namespace: &Value) -> Project {
    let name = name_of(namespace);
    let queue = |queue: &Value| Queue {
        name: name_of(queue).to_owned(),
        cluster_queue: queue["spec"]["clusterQueue"].as_str().unwrap_or_default().to_owned(),
        obstacle: platform.obstacle(queue, namespace),
    };
    Project {
        name: name.to_owned(),
        label: OptIn::of(namespace),
        queues: platform.queues_in(name).iter().map(queue).collect(),
        default_queue: platform.default_queue_in(name),
        profiles: platform.offered_in(namespace),
    }
}

fn write(out: &mut impl Write, status: &Status) -> Result<()> {
    let cluster = status.data_science_cluster.as_ref().map(|component| {
        let (local, cluster) = (&component.default_local_queue_name, &component.default_cluster_queue_name);
        let defaults =
            component.creates_queues().then(|| format!("; creates LocalQueue {local} → ClusterQueue {cluster}"));
        format!("{}: kueue is {:?}{}", component.name, component.management_state, defaults.unwrap_or_default())
    });
    let kueue = status.kueue.as_ref().map(|kueue| {
        let holding = kueue.conditions.iter().filter(|condition| condition["status"] == "True");
        let holding = holding.filter_map(|condition| text(&condition["type"]));
        let state = Some(Vec::from_iter(holding).join(", ")).filter(|state| !state.is_empty());
        format!("cluster: {}; queues {}", state.as_deref().unwrap_or("not available"), kueue.frameworks.join(", "))
    });
    let dashboard = status.disable_kueue.map(|is_disabled| format!("disableKueue: {is_disabled}"));
    for (OptionalKind { name, .. }, told) in
        [(DATA_SCIENCE_CLUSTER, cluster), (KUEUE, kueue), (DASHBOARD_CONFIG, dashboard)]
    {
        let otherwise = if status.forbidden.contains(&name) { "unknown" } else { "none" };
        writeln!(out, "{name:19} {}", escape(told.as_deref().unwrap_or(otherwise)))?;
    }
    writeln!(out)?;
    let rows = status.projects.iter().map(|project| {
        let queues = project.queues.iter().map(|Queue { name, cluster_queue, obstacle }| {
            format!("{name} → {cluster_queue}{}", if obstacle.is_some() { " (not ready)" } else { "" })
        });
        [
            project.name.clone(),
            format!("{:?}", project.label).to_lowercase(),
            or_dash(Some(Vec::from_iter(queues).join(", "))),
            or_dash(project.default_queue.clone()),
            or_dash(Some(project.profiles.join(", "))),
        ]
    });
    output::table(out, &["PROJECT", "LABEL", "QUEUES", "DEFAULT", "PROFILES OFFERED"], rows, MAX_PROJECTS)?;
    for Finding { text, fix, .. } in &status.findings {
        writeln!(out, "{}\n  Fix: {}", escape(text), escape(fix))?;
    }
    if !status.forbidden.is_empty() {
        writeln!(out, "You may not read these kinds, so they are left out: {}", status.forbidden.join(", "))?;
    }
    Ok(())
}
