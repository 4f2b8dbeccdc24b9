//! The flags and the output that `create`, `stop`, `resume` and `delete` share.

use std::io::Write;

use serde_json::Value;

use super::print::{self, PrintFlags};
use crate::cluster::connection::Connection;
use crate::output::terminal;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct WriteFlags {
    /// Change nothing: with client the change is not sent, and with server the API server only validates it
    #[arg(long, value_name = "WHERE", default_value = "none")]
    pub(super) dry_run: DryRun,
    #[command(flatten)]
    pub(super) print_flags: PrintFlags,
    #[command(flatten)]
    pub(super) connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum DryRun {
    None,
    Client,
    Server,
}

impl WriteFlags {
    /// Prints a line such as `jobs.batch/train deleted (server dry run)`.
    pub(super) fn line(&self, name: &str, verb: &str) -> std::io::Result<()> {
        let note = match self.dry_run {
            DryRun::None => "",
            DryRun::Client => " (client dry run)",
            DryRun::Server => " (server dry run)",
        };
        writeln!(terminal::stdout(), "{}{note}", format!("{name} {verb}").trim_end())
    }

    pub(super) fn report(&self, object: Value, verb: &str) -> anyhow::Result<()> {
        if self.print_flags.is_plain() {
            Ok(self.line(&print::name(&object), verb)?)
        } else {
            self.print_flags.document(object)
        }
    }
}
