//! The flags of a command that fetches one report and prints it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::reports::ReportClient;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ReportOptions {
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

impl ReportOptions {
    /// Fetches the report `name`, and prints it as JSON or through `tables`.
    pub(crate) fn print<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        tables: impl FnOnce(&mut Vec<u8>, &T) -> std::io::Result<()>,
    ) -> anyhow::Result<()> {
        Ok(output::print(self.output, &self.reports.fetch(name)?, tables)?)
    }
}
