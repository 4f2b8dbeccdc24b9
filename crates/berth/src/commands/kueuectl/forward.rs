//! The commands that are forwarded to kubectl.

use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command as Process, ExitStatus, Stdio};

use anyhow::Context;
use serde_json::{Value, json};

use super::kubectl_args::with_workloads;
use crate::cli::names::WORKLOAD_ALIASES;
use crate::cluster::resource::{ApiResource, CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE, WORKLOAD, qualified};
use crate::output::{self, terminal};

pub(super) const NO_KUBECTL: &str = "this needs kubectl on PATH, and cannot run it";

/// kubectl has failed and has printed its own error.
#[derive(Debug, thiserror::Error)]
#[error("kubectl failed ({0})")]
pub(crate) struct KubectlFailed(pub(crate) ExitStatus);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// For Workloads, by their names or their jobs
    #[command(visible_aliases = WORKLOAD_ALIASES, after_help = "Example:\n  berth describe workload job/train")]
    Workload(KubectlArgs),
    /// For ClusterQueues
    #[command(name = "clusterqueue", visible_alias = "cq", after_help = "Example:\n  berth edit cq research")]
    ClusterQueue(KubectlArgs),
    /// For LocalQueues
    #[command(name = "localqueue", visible_alias = "lq", after_help = "Example:\n  berth get lq train -n nlp -o yaml")]
    LocalQueue(KubectlArgs),
    /// For ResourceFlavors
    #[command(name = "resourceflavor", visible_alias = "rf", after_help = "Example:\n  berth get rf --watch")]
    Flavor(KubectlArgs),
}

#[derive(clap::Args)]
pub(crate) struct KubectlArgs {
    /// Names, and any of kubectl's flags
    #[arg(value_name = "ARGUMENT", allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// If the arguments select this output format, returns them without that selection.
fn without_format(words: &[OsString], format: &str) -> Option<Vec<OsString>> {
    let joined = ["-o", "-o=", "--output="].map(|flag| vec![format!("{flag}{format}")]);
    let apart = ["-o", "--output"].map(|flag| vec![flag.to_owned(), format.to_owned()]);
    joined.into_iter().chain(apart).find_map(|form| {
        let start = words.windows(form.len()).position(|found| found.iter().eq(form.iter().map(String::as_str)))?;
        Some([&words[..start], &words[start + form.len()..]].concat())
    })
}

fn kubectl(verb: &str, resource: ApiResource, words: &[OsString]) -> Process {
    let mut kubectl = Process::new("kubectl");
    kubectl.args([verb, &qualified(resource.plural, resource.api_version)]).args(words);
    kubectl
}

/// Runs kubectl, which does not escape control characters. Its standard error is escaped here, and its standard output
/// is passed to `show`.
fn relay(kubectl: &mut Process, show: impl FnOnce(&mut dyn Read) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut child = kubectl.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context(NO_KUBECTL)?;
    let (mut out, mut errors) = child.stdout.take().zip(child.stderr.take()).context(NO_KUBECTL)?;
    let errors = std::thread::spawn(move || std::io::copy(&mut errors, &mut terminal::stderr()));
    let shown = show(&mut out);
    if shown.is_err() {
        drop(child.kill());
    }
    let status = child.wait()?;
    drop(errors.join());
    shown?;
    if status.success() { Ok(()) } else { Err(KubectlFailed(status).into()) }
}

/// Copies the output as it arrives, since it may be a prompt or a watch.
fn show_text(from: &mut dyn Read) -> anyhow::Result<()> {
    let (mut out, mut piece) = (terminal::stdout(), [0; 8192]);
    loop {
        match from.read(&mut piece) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            length => out.write_all(&piece[..length?]).and_then(|()| out.flush())?,
        }
    }
}

/// kubectl leaves bidirectional control characters in unquoted scalars, where escaping them would change the value.
/// Such a document is written again with double quotes.
fn show_yaml(from: &mut dyn Read) -> anyhow::Result<()> {
    let mut text = std::io::read_to_string(from)?;
    if text.contains(terminal::is_escaped) {
        let documents = serde_saphyr::from_multiple::<Value>(&text)?;
        text = documents.iter().map(berth_install::manifests::document).collect();
    }
    Ok(terminal::stdout().write_all(text.as_bytes())?)
}

/// `verb` is `get`, `describe`, `edit` or `patch`.
pub(super) fn run(verb: &str, command: &Command) -> anyhow::Result<()> {
    let (resource, words) = match command {
        Command::Workload(rest) => (WORKLOAD, with_workloads(&rest.words)?),
        Command::ClusterQueue(rest) => (CLUSTER_QUEUE, rest.words.clone()),
        Command::LocalQueue(rest) => (LOCAL_QUEUE, rest.words.clone()),
        Command::Flavor(rest) => (FLAVOR, rest.words.clone()),
    };
    let is_watch = words.iter().any(|word| word == "-w" || word.as_encoded_bytes().starts_with(b"--watch"));
    match verb {
        // The editor needs direct access to the terminal.
        "edit" => Err(kubectl(verb, resource, &words).exec()).context(NO_KUBECTL),
        // `kubectl describe` has no JSON output, so the object itself is printed.
        "describe" if without_format(&words, "json").is_some() => {
            relay(&mut kubectl("get", resource, &words), show_text)
        }
        _ if without_format(&words, "yaml").is_some() && !is_watch => {
            relay(&mut kubectl(verb, resource, &words), show_yaml)
        }
        _ => relay(&mut kubectl(verb, resource, &words), show_text),
    }
}

/// `kubectl delete` has no JSON output, so for `-o json` a list is built from the names that it prints.
pub(super) fn delete(resource: ApiResource, KubectlArgs { words }: &KubectlArgs) -> anyhow::Result<()> {
    let Some(words) = without_format(words, "json") else {
        return relay(&mut kubectl("delete", resource, words), show_text);
    };
    relay(&mut kubectl("delete", resource, &[vec!["--output=name".into()], words].concat()), |from| {
        let lines = std::io::read_to_string(from)?;
        let names = lines.lines().filter_map(|line| line.split_once('/')?.1.split(' ').next());
        let items = names
            .map(|name| json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}}));
        Ok(output::json(&mut terminal::stdout(), &mixed_list(items.collect()))?)
    })
}

pub(super) fn mixed_list(items: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items})
}
