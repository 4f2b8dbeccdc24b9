//! The `berth` command.

// `output` comes first, since its printing macros apply only to the modules after it.
#[macro_use]
mod output;

mod cli;
mod cluster;
mod commands;
mod files;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::cli::arguments;
use crate::cli::program::Program;
use crate::commands::Arguments;

/// Documents are parsed on one thread and freed on another. glibc's allocator would take a lock for each such free.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let program = Program::invoked();
    let parser = program.with_name(Arguments::command());
    let words = arguments::arrange(&parser, program.words(&parser));
    match parser.try_get_matches_from(words).and_then(|found| Arguments::from_arg_matches(&found)) {
        Ok(arguments) => commands::run(arguments, program),
        Err(error) => program.usage_error(&error),
    }
}
