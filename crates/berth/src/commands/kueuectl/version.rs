//! `berth version`

use std::io::Write;

use berth_api::config::DEFAULT_NAMESPACE;
use berth_install::manifests::CONTROLLER;
use serde_json::{Value, json};

use crate::cli::program::Program;
use crate::cluster::connection::Connection;
use crate::cluster::fields::JsonFields;
use crate::output::{self, Format, escape, terminal};

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// Show this program's version, and the image that the cluster runs
#[derive(clap::Args)]
#[command(after_help = "\
The controller is looked for in the namespace of -n, then in kueue-system.

Example:
  berth version -o json")]
pub(crate) struct Options {
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(super) fn run(Options { output, connection }: &Options, program: Program) -> anyhow::Result<()> {
    // The client's version is printed even without a cluster, or without the permission to read Deployments.
    let image =
        || image(connection).inspect_err(|error| eprintln!("Warning: the image is unknown: {error:#}")).ok().flatten();
    let mut out = terminal::stdout();
    match output {
        Format::Json => output::json(&mut out, &json!({"clientVersion": VERSION, "controllerImage": image()}))?,
        Format::Table => {
            writeln!(out, "Client Version: {VERSION}")?;
            let title = if program.is_kueuectl { "Kueue Controller Manager Image" } else { "Controller Image" };
            image().map_or(Ok(()), |image| writeln!(out, "{title}: {}", escape(&image)))?;
        }
    }
    Ok(())
}

fn image(connection: &Connection) -> anyhow::Result<Option<String>> {
    let path = |namespace| format!("/apis/apps/v1/namespaces/{namespace}/deployments/{CONTROLLER}");
    let client = connection.open()?;
    for namespace in connection.namespace.as_deref().into_iter().chain([DEFAULT_NAMESPACE]) {
        if let Some(deployment) = client.find::<Value>(&path(namespace))? {
            let manager = deployment
                .items_at("/spec/template/spec/containers")
                .iter()
                .find(|container| container["name"] == "manager");
            return Ok(manager.map(|container| container.text_at("/image").to_owned()));
        }
    }
    Ok(None)
}
