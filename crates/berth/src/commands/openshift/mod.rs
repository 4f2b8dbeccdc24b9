//! `berth openshift`

mod change;
mod checks;
mod enable;
mod migrate;
mod platform;
mod status;

pub(crate) use self::checks::{is_set_up, run_checks};
pub(crate) use self::migrate::admission_policy::removal_if_present as admission_policy_removal;

/// Set up and inspect queueing on OpenShift AI
#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Status(status::Options),
    Enable(enable::Options),
    Migrate(migrate::Options),
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    match &options.command {
        Command::Status(options) => status::run(options),
        Command::Enable(options) => enable::run(options),
        Command::Migrate(options) => migrate::run(options),
    }
}
