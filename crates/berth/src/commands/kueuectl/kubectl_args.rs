//! Parses a command line for kubectl just far enough to replace job names with the names of their Workloads.

use std::ffi::OsString;

use clap::{Args, FromArgMatches};

use super::target::Target;
use crate::cluster::connection::Connection;

/// The flags of kubectl's `get`, `describe`, `edit` and `patch` that take a value, other than [`Connection`]'s.
const WITH_VALUE: [&str; 21] = [
    "-o",
    "--output",
    "-l",
    "--selector",
    "--field-selector",
    "-L",
    "--label-columns",
    "--sort-by",
    "--template",
    "--chunk-size",
    "--subresource",
    "--raw",
    "-p",
    "--patch",
    "--patch-file",
    "--type",
    "--field-manager",
    "-f",
    "--filename",
    "-k",
    "--kustomize",
];

/// The arguments that Berth needs to understand.
#[derive(Debug, Default, PartialEq)]
struct ParsedArgs<'a> {
    /// The flags that say which cluster is meant, with their values.
    connection: Vec<&'a OsString>,
    /// The names of jobs or Workloads, each with its index in the arguments.
    names: Vec<(usize, Target)>,
}

fn parser() -> clap::Command {
    Connection::augment_args(clap::Command::default()).args_override_self(true)
}

fn parse(words: &[OsString]) -> ParsedArgs<'_> {
    let (parser, mut parsed, mut words) = (parser(), ParsedArgs::default(), words.iter().enumerate());
    while let Some((place, word)) = words.next() {
        let text = word.to_str().unwrap_or_default();
        let known = parser.get_arguments().find(|flag| match text.strip_prefix("--") {
            Some(long) => flag.get_long() == long.split('=').next(),
            None => flag.get_short().is_some_and(|short| text.starts_with(&format!("-{short}"))),
        });
        if let Some(flag) = known {
            let is_alone = if text.starts_with("--") { !text.contains('=') } else { text.len() == 2 };
            let value = words.by_ref().take((is_alone && flag.get_action().takes_values()).into());
            parsed.connection.extend([word].into_iter().chain(value.map(|(_, value)| value)));
        } else if WITH_VALUE.contains(&text) {
            words.next();
        } else if !text.starts_with('-') {
            parsed.names.extend(Target::parse(text).ok().map(|target| (place, target)));
        }
    }
    parsed
}

/// Replaces each job in the arguments with the names of its Workloads. If no client can be built, names without a kind
/// are passed to kubectl unchanged.
pub(super) fn with_workloads(words: &[OsString]) -> anyhow::Result<Vec<OsString>> {
    let (ParsedArgs { connection, names }, mut words) = (parse(words), words.to_vec());
    let open = || {
        let words = ["berth".into()].into_iter().chain(connection.iter().copied().cloned());
        let connection = crate::cli::arguments::arrange(&parser(), words);
        Connection::from_arg_matches(&parser().try_get_matches_from(connection)?)?.open()
    };
    let client = match (!names.is_empty()).then(open) {
        Some(Ok(client)) => client,
        Some(Err(error)) if names.iter().any(|(_, target)| target.has_kind()) => return Err(error),
        _ => return Ok(words),
    };
    for (place, target) in names.iter().rev() {
        words.splice(place..=place, target.workloads(&client)?.into_iter().map(OsString::from));
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_of_flags_are_not_taken_for_names() {
        let words = "-o wide job/a -nnlp --as ada --watch b --type merge --context=c --insecure-skip-tls-verify d";
        let words = Vec::from_iter(words.split(' ').map(OsString::from));
        let ParsedArgs { connection, names } = parse(&words);
        assert_eq!(connection, ["-nnlp", "--as", "ada", "--context=c", "--insecure-skip-tls-verify"]);
        assert_eq!(Vec::from_iter(names.iter().map(|(place, _)| &words[*place])), ["job/a", "b", "d"]);
    }
}
