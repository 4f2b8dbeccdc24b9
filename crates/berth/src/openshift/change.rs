//! Changes that are made, only shown, or printed as YAML to be made by other means.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use berth_api::config::DEFAULT_NAMESPACE;
use berth_api::json::{name_of, namespace_of};
use berth_api::openshift::{Kind, MANAGED_LABEL};
use berth_api::{duration, manifests};
use http::Method;
use serde_json::{Value, json};

use super::survey::NAMESPACES;
use crate::connection::Connection;
use crate::output::{self, plain};
use crate::session::Session;

const POLL: Duration = Duration::from_millis(500);
/// Under the manager that made an object, an apply would remove every field that is left out.
const PARTIAL: &str = "Of objects that exist, only the fields that change are here. Merge them into your manifests, or \
                       use: oc apply --server-side --force-conflicts --field-manager=berth-openshift -f FILE";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Manner {
    /// Show what would be done, and change nothing
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client", "server", "none"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// Print the changes as manifests for server-side apply, and change nothing
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub(super) output: Option<Printing>,
    /// How long to wait for each thing that others must do
    #[arg(long, value_name = "DURATION", default_value = "45s", value_parser = duration::parse_annotation)]
    timeout: Duration,
    #[command(flatten)]
    pub(super) connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Printing {
    Yaml,
    Json,
}

impl Manner {
    pub(super) fn is_dry(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|place| place != "none")
    }

    /// `obstacle` says what is still awaited, if anything is.
    pub(super) fn wait(&self, mut obstacle: impl FnMut() -> anyhow::Result<Option<String>>) -> anyhow::Result<()> {
        let start = Instant::now();
        while let Some(why) = obstacle()? {
            if start.elapsed() >= self.timeout {
                bail!("after {}, {}", duration::format(self.timeout), plain(&why));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

pub(super) struct Change {
    pub(super) title: String,
    method: Method,
    path: String,
    /// Whole if it is new, and else what is merged into it.
    manifest: Value,
}

impl Change {
    pub(super) fn create(title: impl Into<String>, collection: &str, manifest: Value) -> Self {
        Self { title: title.into(), method: Method::POST, path: collection.to_owned(), manifest }
    }

    pub(super) fn merge(title: impl Into<String>, path: String, manifest: Value) -> Self {
        Self { title: title.into(), method: Method::PATCH, path, manifest }
    }

    /// In the version in which `object` was read.
    pub(super) fn of_spec(title: impl Into<String>, (kind, object): (Kind, &Value), spec: &Value) -> Self {
        let (api_version, name) = (object["apiVersion"].as_str().unwrap_or_default(), name_of(object));
        let mut manifest =
            json!({"apiVersion": api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
        let scope = Some(namespace_of(object)).filter(|own| !own.is_empty());
        scope.inspect(|own| manifest["metadata"]["namespace"] = (*own).into());
        let scope = scope.map(|own| format!("/namespaces/{own}")).unwrap_or_default();
        Self::merge(title, format!("/apis/{api_version}{scope}/{}/{name}", kind.plural), manifest)
    }

    pub(super) fn opt_in(namespace: &str) -> Self {
        let metadata = json!({"name": namespace, "labels": {MANAGED_LABEL: "true"}});
        Self::merge(
            format!("Label namespace {namespace} with {MANAGED_LABEL}=true"),
            format!("{NAMESPACES}/{namespace}"),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
        )
    }

    fn send(&self, session: &Session, query: &str) -> anyhow::Result<()> {
        let sent = session.send(self.method.clone(), &format!("{}{query}", self.path), &self.manifest);
        sent.map(drop).with_context(|| format!("cannot take the step \"{}\"", plain(&self.title)))
    }

    /// Has the API server check it, and the caller's right to it.
    pub(super) fn rehearse(&self, session: &Session) -> anyhow::Result<()> {
        self.send(session, "?dryRun=All")
    }

    pub(super) fn make(&self, session: &Session) -> anyhow::Result<()> {
        self.send(session, "")?;
        Ok(say(&format!("done: {}", self.title))?)
    }
}

/// Pods there must not wait in a queue.
pub(super) fn is_system_namespace(name: &str) -> bool {
    ["openshift", DEFAULT_NAMESPACE].contains(&name) || ["kube-", "openshift-"].iter().any(|own| name.starts_with(own))
}

pub(super) fn say(line: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", plain(line))
}

/// A line that is no change becomes a comment in YAML. JSON has no comments, so there it goes to standard error.
pub(super) fn print<'a>(
    form: Printing,
    lines: impl Iterator<Item = (&'a str, Option<&'a Change>)>,
) -> std::io::Result<()> {
    let (mut out, mut all) = (std::io::stdout(), Vec::new());
    for (line, change) in [(PARTIAL, None)].into_iter().chain(lines) {
        // YAML 1.1 ends a comment at these, too.
        let line = plain(line).replace(['\u{2028}', '\u{2029}'], " ");
        match (form, change) {
            (Printing::Yaml, None) => writeln!(out, "# {line}")?,
            (Printing::Yaml, Some(own)) => write!(out, "# {line}\n{}", manifests::document(&own.manifest))?,
            (Printing::Json, None) => eprintln!("{line}"),
            (Printing::Json, Some(own)) => all.push(&own.manifest),
        }
    }
    match form {
        Printing::Yaml => Ok(()),
        Printing::Json => output::json(&mut out, &json!({"apiVersion": "v1", "kind": "List", "items": all})),
    }
}
