//! The `berth` command.

// First, since its macros are for all the modules after it.
#[macro_use]
mod terminal;

mod arguments;
mod change;
mod clock;
mod cluster;
mod connection;
mod controller;
mod dashboard;
mod discovery;
mod doctor;
mod files;
mod installed;
mod kueuectl;
mod logging;
mod manifests;
mod noun;
mod olm;
mod openshift;
mod output;
mod plan;
mod policy;
mod program;
mod prompt;
mod queue;
mod sandbox;
mod session;
mod share;
mod simulate;
mod snapshot;
mod top;
mod uninstall;
mod usage;
mod why;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

use crate::program::Program;

/// Documents are parsed on one thread and freed on another, which takes glibc's allocator a lock each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Job queueing for shared Kubernetes clusters, in place of Kueue.
#[derive(Parser)]
#[command(name = "berth", version, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Why(why::Options),
    Queue(queue::Options),
    Plan(plan::Options),
    Top(top::Options),
    Share(share::Options),
    Usage(usage::Options),
    Dashboard(dashboard::Options),
    Doctor(doctor::Options),
    Snapshot(snapshot::Options),
    Simulate(simulate::Options),
    Sandbox(sandbox::Options),
    Openshift(openshift::Options),
    Manifests(manifests::Options),
    Uninstall(uninstall::Options),
    Controller(controller::Options),
    #[command(hide = true)]
    Olm(olm::Options),
    #[command(flatten)]
    Kueuectl(Box<kueuectl::Command>),
}

fn main() -> ExitCode {
    let program = Program::invoked();
    let grammar = program.command();
    let words = arguments::arrange(&grammar, program.words(&grammar));
    let command = match grammar.try_get_matches_from(words).and_then(|found| Arguments::from_arg_matches(&found)) {
        Ok(arguments) => arguments.command,
        Err(error) => return program.refuse(&error),
    };
    let outcome = match command {
        Command::Controller(options) => controller::run(&options, program.is_manager),
        Command::Manifests(options) => manifests::run(options),
        Command::Olm(options) => olm::run(&options),
        Command::Uninstall(options) => uninstall::run(&options),
        Command::Openshift(options) => openshift::run(&options),
        Command::Simulate(options) => simulate::run(&options),
        Command::Sandbox(options) => sandbox::run(&options),
        Command::Queue(options) => queue::run(&options),
        Command::Share(options) => share::run(&options),
        Command::Usage(options) => usage::run(&options),
        Command::Why(options) => why::run(&options),
        Command::Plan(options) => plan::run(&options),
        Command::Top(options) => top::run(&options),
        Command::Dashboard(options) => dashboard::run(options),
        Command::Doctor(options) => return doctor::run(&options).unwrap_or_else(|error| program.fail(&error)),
        Command::Snapshot(options) => snapshot::run(&options),
        Command::Kueuectl(command) => kueuectl::run(&command, program),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read the output has read enough.
        Err(error)
            if error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => match error.downcast_ref() {
            Some(kueuectl::KubectlFailed(status)) => {
                status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
            }
            None => program.fail(&error),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    #[test]
    fn no_two_flags_collide() {
        super::Arguments::command().debug_assert();
    }

    const REFERENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");

    fn flags(command: &clap::Command) -> Vec<String> {
        let own = command.get_arguments().filter_map(|own| Some(format!("--{}", own.get_long()?)));
        own.chain(command.get_subcommands().flat_map(flags)).collect()
    }

    #[test]
    fn the_reference_has_every_flag_and_no_other() {
        let (page, flags) = (std::fs::read_to_string(REFERENCE).unwrap(), flags(&super::Arguments::command()));
        let named = page.split(['`', ' ']).filter(|word| word.starts_with("--") && *word != "--help");
        let (named, flags) = (BTreeSet::from_iter(named), BTreeSet::from_iter(flags.iter().map(String::as_str)));
        assert_eq!(Vec::from_iter(named.symmetric_difference(&flags)), [&""; 0]);
    }

    #[test]
    fn the_reference_has_every_annotation() {
        let page = std::fs::read_to_string(REFERENCE).unwrap();
        let keys = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../api/src/keys.rs")).unwrap();
        let own = Vec::from_iter(keys.split('"').filter(|key| key.starts_with("berth.dev/")));
        assert!(own.len() > 10);
        own.iter().for_each(|key| assert!(page.contains(&format!("`{key}`")), "{key}"));
    }
}
