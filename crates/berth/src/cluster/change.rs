//! Changes to a cluster that are listed for the user and checked with a dry run before they are made.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use berth_api::duration;
use kube::api::DeleteParams;

use crate::cluster::client::{ApiClient, ApiErrorExt};
use crate::cluster::connection::Connection;
use crate::cluster::mutation::Mutation;
use crate::output::{escape, terminal};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ChangeFlags {
    /// Show what would be done, and change nothing
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client", "server", "none"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// How long to wait for each step that another component carries out
    #[arg(long, value_name = "DURATION", default_value = "45s", value_parser = duration::parse_annotation)]
    timeout: Duration,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

impl ChangeFlags {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|place| place != "none")
    }

    /// Polls `obstacle` until it returns None, or fails at `--timeout`. `obstacle` describes what is still awaited.
    pub(crate) fn wait(&self, mut obstacle: impl FnMut() -> anyhow::Result<Option<String>>) -> anyhow::Result<()> {
        let start = Instant::now();
        while let Some(why) = obstacle()? {
            if start.elapsed() >= self.timeout {
                bail!("after {}, {}", duration::format(self.timeout), escape(&why));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

pub(crate) struct Change {
    pub(crate) title: String,
    path: String,
    pub(crate) mutation: Mutation,
    allows_dry_run: bool,
}

impl Change {
    pub(crate) fn new(title: impl Into<String>, path: impl Into<String>, mutation: Mutation) -> Self {
        Self { title: title.into(), path: path.into(), mutation, allows_dry_run: true }
    }

    /// Skips the dry run, for a change that the API server may reject until earlier changes are made.
    pub(crate) fn without_dry_run(self) -> Self {
        Self { allows_dry_run: false, ..self }
    }

    pub(crate) fn delete(title: impl Into<String>, path: String) -> Self {
        Self::new(title, path, Mutation::Delete(DeleteParams::background()))
    }

    fn send(&self, client: &ApiClient, is_dry_run: bool) -> anyhow::Result<()> {
        match client.write(&self.path, &self.mutation, is_dry_run) {
            Err(error) if matches!(self.mutation, Mutation::Delete(_)) && error.is_not_found() => Ok(()),
            sent => sent.map(drop).with_context(|| format!("cannot take the step \"{}\"", escape(&self.title))),
        }
    }

    /// Has the API server validate the change and the user's permission, without storing anything.
    pub(crate) fn dry_run(&self, client: &ApiClient) -> anyhow::Result<()> {
        if self.allows_dry_run { self.send(client, true) } else { Ok(()) }
    }

    pub(crate) fn make_quietly(&self, client: &ApiClient) -> anyhow::Result<()> {
        self.send(client, false)
    }

    pub(crate) fn make(&self, client: &ApiClient) -> anyhow::Result<()> {
        self.make_quietly(client)?;
        Ok(print_progress(&format!("done: {}", self.title))?)
    }
}

/// Prints a line of progress. A closed pipe is ignored, since it must not stop the changes halfway.
pub(crate) fn print_progress(line: &str) -> std::io::Result<()> {
    let written = writeln!(terminal::stdout(), "{}", escape(line));
    written.or_else(|error| if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
