//! The subcommands, one module each. `kueuectl` holds the commands that Kueue's command line has too.

mod cancel;
mod controller;
mod dashboard;
mod doctor;
mod drain;
mod history;
mod import;
mod kueuectl;
mod logs;
mod manifests;
mod multikueue;
mod olm;
mod openshift;
mod plan;
mod queue;
mod sandbox;
mod share;
mod simulate;
mod snapshot;
mod submit;
#[cfg(test)]
mod tests;
mod top;
mod uninstall;
mod usage;
mod why;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::cli::program::Program;

/// Job queueing for shared Kubernetes clusters, in place of Kueue.
#[derive(Parser)]
#[command(name = "berth", version, args_override_self = true)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Submit(submit::Options),
    Logs(logs::Options),
    Cancel(cancel::Options),
    Why(why::Options),
    Queue(queue::Options),
    History(history::Options),
    Plan(plan::Options),
    Drain(drain::Options),
    Import(import::Options),
    Multikueue(multikueue::Options),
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

pub(crate) fn run(Arguments { command }: Arguments, program: Program) -> ExitCode {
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
        Command::Submit(options) => submit::run(&options),
        Command::Logs(options) => logs::run(&options),
        Command::Cancel(options) => cancel::run(&options),
        Command::History(options) => history::run(&options),
        Command::Plan(options) => plan::run(&options),
        Command::Drain(options) => drain::run(&options),
        Command::Import(options) => import::run(&options),
        Command::Multikueue(options) => multikueue::run(&options),
        Command::Top(options) => top::run(&options),
        Command::Dashboard(options) => dashboard::run(options),
        Command::Doctor(options) => return doctor::run(&options).unwrap_or_else(|error| program.fail(&error)),
        Command::Snapshot(options) => snapshot::run(&options),
        Command::Kueuectl(command) => kueuectl::run(&command, program),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has closed the pipe, as `head` does.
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
