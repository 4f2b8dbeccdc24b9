//! `berth completion`

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::cli::program::Program;
use crate::commands::Arguments;
use crate::output::{self, Format, terminal};

/// Print a script that completes commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  berth completion bash > ~/.local/share/bash-completion/completions/berth
  berth completion fish | source")]
pub(crate) struct Options {
    shell: Shell,
    /// json wraps the script in an object
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true, hide_short_help = true)]
    output: Format,
}

pub(super) fn run(Options { shell, output }: &Options, program: Program) -> anyhow::Result<()> {
    // clap_complete panics if a write fails, so it writes to a buffer. Its bash script completes nothing if the
    // program's name has a hyphen, so it gets a name with underscores, which is replaced afterwards.
    let (mut script, mut out, name) = (Vec::new(), terminal::stdout(), program.name.replace(' ', "-"));
    let stand_in = if *shell == Shell::Bash { name.replace('-', "_") } else { name.clone() };
    clap_complete::generate(*shell, &mut program.with_name(Arguments::command()), &stand_in, &mut script);
    let script = String::from_utf8(script)?.replace(&stand_in, &name);
    match output {
        Format::Json => output::json(&mut out, &json!({"shell": shell.to_string(), "script": script}))?,
        Format::Table => out.write_all(script.as_bytes())?,
    }
    Ok(())
}
