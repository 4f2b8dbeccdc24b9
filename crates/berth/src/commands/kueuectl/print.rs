//! The formats of `-o`.

use std::fmt::Display;
use std::io::{BufWriter, Seek, Write};
use std::process::Command;

use anyhow::{Context, bail};
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::forward::NO_KUBECTL;
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::{ApiResource, qualified};
use crate::output::{self, escape, terminal};

const BY_KUBECTL: [&str; 8] = [
    "kyaml",
    "jsonpath",
    "jsonpath-file",
    "jsonpath-as-json",
    "go-template",
    "go-template-file",
    "template",
    "templatefile",
];

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct PrintFlags {
    /// json, yaml, name or wide; with kubectl on PATH, also kyaml, jsonpath=TEMPLATE and go-template=TEMPLATE
    #[arg(short, long, value_name = "FORMAT", value_parser = format)]
    output: Option<PrintFormat>,
    /// The template, or its file, if -o has none
    #[arg(long, hide_short_help = true, value_parser = needs_kubectl)]
    template: Option<String>,
    /// Whether a template may name a field that is absent [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, hide_short_help = true)]
    allow_missing_template_keys: Option<bool>,
    /// Keep metadata.managedFields in JSON and YAML
    #[arg(long, hide_short_help = true)]
    show_managed_fields: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum PrintFormat {
    /// A table, or a line about what was done.
    Plain,
    Wide,
    Name,
    Json,
    Yaml,
    ByKubectl(String),
}

/// A listed object as its name or as JSON text, whichever the format prints. A parsed object takes ten times the memory.
pub(super) struct Packed(Box<str>);

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'a str,
    items: &'a [Packed],
    kind: String,
    metadata: Map<String, Value>,
}

fn format(text: &str) -> Result<PrintFormat, &'static str> {
    match &*text.to_lowercase() {
        "" | "table" => Ok(PrintFormat::Plain),
        "wide" => Ok(PrintFormat::Wide),
        "name" => Ok(PrintFormat::Name),
        "json" => Ok(PrintFormat::Json),
        "yaml" => Ok(PrintFormat::Yaml),
        _ if BY_KUBECTL.contains(&text.split_once('=').map_or(text, |(name, _)| name)) => {
            needs_kubectl(text).map(PrintFormat::ByKubectl)
        }
        _ => Err("is not supported; use json, yaml, kyaml, name, wide, jsonpath=TEMPLATE or go-template=TEMPLATE"),
    }
}

/// Checks for kubectl while the flags are parsed, so that the command fails before it changes anything.
fn needs_kubectl(text: &str) -> Result<String, &'static str> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join("kubectl").is_file());
    found.then(|| text.to_owned()).ok_or("needs kubectl, which is not on PATH; install it, or use -o json")
}

impl PrintFlags {
    pub(super) fn format(&self) -> PrintFormat {
        let implied = || self.template.as_ref().map(|_| PrintFormat::ByKubectl("go-template".to_owned()));
        self.output.clone().or_else(implied).unwrap_or(PrintFormat::Plain)
    }

    pub(super) fn is_plain(&self) -> bool {
        matches!(self.format(), PrintFormat::Plain | PrintFormat::Wide)
    }

    /// Prints an object or a list. `Plain` and `Wide` print only the names.
    pub(super) fn document(&self, mut document: Value) -> anyhow::Result<()> {
        let objects = match document.get_mut("items").and_then(Value::as_array_mut) {
            Some(items) => items.as_mut_slice(),
            None => std::slice::from_mut(&mut document),
        };
        objects.iter_mut().for_each(|object| self.trim(object));
        let names = Vec::from_iter(objects.iter().map(name));
        self.print(&document, names.iter())
    }

    fn trim(&self, object: &mut Value) {
        let is_trimmed = matches!(self.format(), PrintFormat::Json | PrintFormat::Yaml) && !self.show_managed_fields;
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| is_trimmed) {
            metadata.remove("managedFields");
        }
    }

    /// Keeps what will be printed of a listed object.
    pub(super) fn pack(&self, resource: ApiResource, mut object: Value) -> Packed {
        resource.set_type(&mut object);
        self.trim(&mut object);
        let text =
            if self.is_plain() || self.format() == PrintFormat::Name { name(&object) } else { object.to_string() };
        Packed(text.into())
    }

    pub(super) fn list(&self, resource: ApiResource, items: &[Packed]) -> anyhow::Result<()> {
        let list = List {
            api_version: resource.api_version,
            items,
            kind: format!("{}List", resource.kind),
            metadata: Map::new(),
        };
        self.print(&list, items.iter().map(|Packed(name)| name))
    }

    fn print(&self, document: &impl Serialize, mut names: impl Iterator<Item = impl Display>) -> anyhow::Result<()> {
        let mut out = BufWriter::new(terminal::stdout());
        match self.format() {
            PrintFormat::Json => output::json(&mut out, document)?,
            PrintFormat::Yaml => out.write_all(output::yaml(document)?.as_bytes())?,
            PrintFormat::ByKubectl(format) => out.write_all(&self.by_kubectl(&format, document)?)?,
            _ => names.try_for_each(|name| writeln!(out, "{name}"))?,
        }
        Ok(out.flush()?)
    }

    /// Has kubectl format the document, without contacting a server. The document is passed as a local patch, since
    /// kubectl would split a list that it reads as input into its items.
    fn by_kubectl(&self, format: &str, document: &impl Serialize) -> anyhow::Result<Vec<u8>> {
        let (mut blank, mut patch) = (tempfile::tempfile()?, tempfile::NamedTempFile::new()?);
        blank.write_all(br#"{"apiVersion": "v1", "kind": "Blank"}"#).and_then(|()| blank.rewind())?;
        patch.write_all(&serde_json::to_vec(document)?)?;
        let output = Command::new("kubectl")
            .args(["patch", "--local", "--filename=-", "--type=merge", &format!("--output={format}"), "--patch-file"])
            .arg(patch.path())
            .args(self.template.as_ref().map(|template| format!("--template={template}")))
            .args(self.allow_missing_template_keys.map(|may| format!("--allow-missing-template-keys={may}")))
            .args(self.show_managed_fields.then_some("--show-managed-fields"))
            // kubectl 1.34 supports `-o kyaml` only with this variable.
            .env("KUBECTL_KYAML", "true")
            .stdin(blank)
            .output()
            .context(NO_KUBECTL)?;
        if !output.status.success() {
            let error = String::from_utf8_lossy(&output.stderr);
            let error = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            bail!(
                "kubectl cannot print -o {}: {}",
                escape(format),
                escape(error.split(" Printing more").next().unwrap_or(error))
            );
        }
        Ok(output.stdout)
    }
}

/// An object's name as kubectl prints it, such as `localqueue.kueue.x-k8s.io/train`.
pub(super) fn name(object: &Value) -> String {
    escape(&format!("{}/{}", qualified(object.text_at("/kind"), object.text_at("/apiVersion")), object.name()))
}
