//! The changes that `berth openshift` makes, and their output as manifests for users who apply changes themselves.

use std::io::Write;

use berth_api::config::DEFAULT_NAMESPACE;
use berth_api::json::{name_of, namespace_of};
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_api::paths::collection;
use berth_install::manifests;
use berth_install::openshift::OptionalKind;
use berth_install::other_controllers;
use serde_json::{Value, json};

use super::platform::NAMESPACES;
use crate::cluster::change::{Change, ChangeFlags};
use crate::cluster::mutation::Mutation;
use crate::output::{self, escape, terminal};

/// The heading of the printed manifests. It names a separate field manager: under the manager that created an object,
/// an apply would remove every field that is left out.
const PARTIAL: &str = "Of objects that exist, only the fields that change are here. Merge them into your manifests, or \
                       use: oc apply --server-side --force-conflicts --field-manager=berth-openshift -f FILE";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct OutputFlags {
    /// Print the changes as manifests for server-side apply, and change nothing
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub(super) output: Option<ManifestFormat>,
    #[command(flatten)]
    pub(super) change_flags: ChangeFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum ManifestFormat {
    Yaml,
    Json,
}

/// A merge patch of an object's spec, in the API version in which `object` was read.
pub(super) fn spec_patch(title: impl Into<String>, (kind, object): (OptionalKind, &Value), spec: &Value) -> Change {
    let (api_version, name) = (object["apiVersion"].as_str().unwrap_or_default(), name_of(object));
    let mut manifest = json!({"apiVersion": api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
    let namespace = namespace_of(object);
    if !namespace.is_empty() {
        manifest["metadata"]["namespace"] = namespace.into();
    }
    Change::new(title, format!("{}/{name}", collection(api_version, kind.plural, namespace)), Mutation::Merge(manifest))
}

pub(super) fn opt_in(namespace: &str) -> Change {
    let metadata = json!({"name": namespace, "labels": {OPENSHIFT_MANAGED_LABEL: "true"}});
    Change::new(
        format!("Label namespace {namespace} with {OPENSHIFT_MANAGED_LABEL}=true"),
        format!("{NAMESPACES}/{namespace}"),
        Mutation::Merge(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})),
    )
}

/// Whether a namespace belongs to the cluster itself. Its pods must never wait in a queue.
pub(super) fn is_system_namespace(name: &str) -> bool {
    ["openshift", DEFAULT_NAMESPACE].contains(&name) || other_controllers::is_reserved(name)
}

/// Prints the changes as manifests. Other lines become comments in YAML. JSON has no comments, so with JSON they go to
/// standard error.
pub(super) fn print<'a>(
    format: ManifestFormat,
    lines: impl Iterator<Item = (&'a str, Option<&'a Change>)>,
) -> std::io::Result<()> {
    let (mut out, mut all) = (terminal::stdout(), Vec::new());
    for (line, change) in [(PARTIAL, None)].into_iter().chain(lines) {
        // YAML 1.1 also ends a comment at the Unicode line and paragraph separators.
        let line = escape(line).replace(['\u{2028}', '\u{2029}'], " ");
        match (format, change.and_then(|change| change.mutation.manifest())) {
            (ManifestFormat::Yaml, None) => writeln!(out, "# {line}")?,
            (ManifestFormat::Yaml, Some(manifest)) => write!(out, "# {line}\n{}", manifests::document(manifest))?,
            (ManifestFormat::Json, None) => eprintln!("{line}"),
            (ManifestFormat::Json, Some(manifest)) => all.push(manifest),
        }
    }
    match format {
        ManifestFormat::Yaml => Ok(()),
        ManifestFormat::Json => output::json(&mut out, &json!({"apiVersion": "v1", "kind": "List", "items": all})),
    }
}
