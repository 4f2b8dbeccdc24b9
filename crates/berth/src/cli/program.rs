//! The binary's behaviour under each name that it can be linked as: `berth`, `kueuectl`, `manager` and kubectl plugins.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::Command;
use clap::error::ErrorKind;

/// clap's exit status for a wrong command line.
const USAGE_ERROR: u8 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Program {
    /// The command's name as users type it.
    pub(crate) name: &'static str,
    /// Whether the binary runs as kueuectl. Scripts depend on kueuectl's error format and exit statuses.
    pub(crate) is_kueuectl: bool,
    /// Whether the binary runs as Kueue's controller, which has no subcommands.
    pub(crate) is_manager: bool,
}

impl Program {
    pub(crate) fn invoked() -> Self {
        let path = std::env::args_os().next().unwrap_or_default();
        let link = Path::new(&path).file_stem().and_then(|name| name.to_str());
        let (name, is_kueuectl) = match link {
            Some("kueuectl") => ("kueuectl", true),
            Some("kubectl-kueue") => ("kubectl kueue", true),
            Some("kubectl-berth") => ("kubectl berth", false),
            _ => ("berth", false),
        };
        Self { name, is_kueuectl, is_manager: link == Some("manager") }
    }

    pub(crate) fn words(self, parser: &Command) -> Vec<OsString> {
        let words = std::env::args_os().collect();
        if self.is_manager { crate::cli::arguments::for_manager(parser, words) } else { words }
    }

    /// Puts the program's name into the usage lines and the examples of the help.
    pub(crate) fn with_name(self, command: Command) -> Command {
        self.rename_examples(command).bin_name(self.name)
    }

    fn rename_examples(self, command: Command) -> Command {
        let renamed =
            command.get_after_help().map(|text| text.to_string().replace("\n  berth ", &format!("\n  {} ", self.name)));
        renamed.into_iter().fold(command, Command::after_help).mut_subcommands(|below| self.rename_examples(below))
    }

    pub(crate) fn fail(self, error: &anyhow::Error) -> ExitCode {
        eprintln!("{}: {error:#}", if self.is_kueuectl { "Error" } else { "berth" });
        ExitCode::FAILURE
    }

    /// Prints an error from clap and returns the exit status. clap also reports `--help` as an error.
    pub(crate) fn usage_error(self, error: &clap::Error) -> ExitCode {
        if !error.use_stderr() {
            error.exit();
        }
        // The error may quote an argument with control characters, so it is printed through the escaping stream.
        let text = error.to_string();
        if !self.is_kueuectl {
            eprint!("{text}");
            return USAGE_ERROR.into();
        }
        self.fail(&match error.kind() {
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                anyhow::anyhow!("a command is missing\n\n{}", text.trim_end())
            }
            _ => anyhow::anyhow!("{}", text.trim_start_matches("error: ").trim_end()),
        })
    }
}
