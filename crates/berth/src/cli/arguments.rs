//! Rewrites command lines that kubectl and Kueue accept into the form that clap accepts.

use std::ffi::OsString;
use std::iter::Peekable;

use clap::{Arg, Command};

use crate::cli::names::is_job_kind;

const WORKLOAD: &str = "workload";

/// Whether this command accepts a job, such as `job/train`, instead of `workload NAME`.
fn takes_jobs(command: &Command) -> bool {
    command.get_name() != "list"
}

/// Reads a job as `KIND/NAME` or as `KIND NAME`, and returns it as `KIND/NAME`.
fn job_named(word: &OsString, words: &mut Peekable<impl Iterator<Item = OsString>>) -> Option<OsString> {
    let text = word.to_str()?;
    if let Some((kind, _)) = text.split_once('/') {
        return is_job_kind(kind).then(|| word.clone());
    }
    let name = words.next_if(|next| is_job_kind(text) && !next.as_encoded_bytes().starts_with(b"-"))?;
    Some(format!("{text}/{}", name.to_string_lossy()).into())
}

/// Moves the subcommands before the flags, and rewrites `--switch=true|false`. The first word is the program.
pub(crate) fn arrange(root: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut command, mut words) = (root, words.into_iter().peekable());
    let (mut front, mut rest) = (Vec::from_iter(words.next()), Vec::new());
    while command.has_subcommands()
        && let Some(word) = words.next()
    {
        if let Some(subcommand) = command.find_subcommand(&word) {
            command = subcommand;
            front.push(word);
        } else if let Some(flag) = word.to_str().filter(|word| word.starts_with('-') && *word != "--") {
            // An unknown flag may be meant for kubectl.
            let is_value =
                |next: &OsString| command.find_subcommand(next).is_none() && !next.as_encoded_bytes().starts_with(b"-");
            let has_value = match find(command, flag).or_else(|| find(root, flag)) {
                Some(known) => known.get_action().takes_values(),
                None => {
                    !flag.contains('=')
                        && flag.starts_with("--") == (flag.len() > 2)
                        && words.peek().is_some_and(is_value)
                }
            };
            rest.push(word);
            rest.extend(words.by_ref().take(has_value.into()));
        } else if let Some(workload) = command.find_subcommand(WORKLOAD).filter(|_| takes_jobs(command))
            && let Some(job) = job_named(&word, &mut words)
        {
            command = workload;
            front.push(WORKLOAD.into());
            rest.push(job);
        } else {
            // The unknown word goes first, so that clap's error names it.
            rest.insert(0, word);
            break;
        }
    }
    let is_switch = |flag| find(command, flag).is_some_and(|flag| !flag.get_action().takes_values());
    rest.extend(words);
    // What follows `--` belongs to another program.
    let passed_on = rest.split_off(rest.iter().position(|word| word == "--").unwrap_or(rest.len()));
    front.extend(rest.iter().filter_map(|word| match word.to_str().and_then(|word| word.split_once('=')) {
        Some((flag, "true")) if is_switch(flag) => Some(flag.into()),
        Some((flag, "false")) if is_switch(flag) => None,
        _ => Some(word.clone()),
    }));
    front.extend(passed_on);
    front
}

/// Rewrites the arguments of Kueue's controller, which has no subcommand and also accepts long flags with one dash. The
/// first word is the program.
pub(crate) fn for_manager(root: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    const CONTROLLER: &str = "controller";
    if words.get(1).is_none_or(|first| root.find_subcommand(first).is_none()) {
        words.insert(words.len().min(1), CONTROLLER.into());
    }
    let is_long = |word: &&str| {
        let name = word.split('=').next().unwrap_or_default();
        root.find_subcommand(CONTROLLER).and_then(|controller| find(controller, &format!("-{name}"))).is_some()
    };
    let lengthened = |word: &OsString| word.to_str().filter(is_long).map(|word| format!("-{word}").into());
    words.into_iter().map(|word| lengthened(&word).unwrap_or(word)).collect()
}

/// Looks a flag up in a command and in all its subcommands.
fn find<'a>(command: &'a Command, flag: &str) -> Option<&'a Arg> {
    let is_match = |argument: &&Arg| match flag.strip_prefix("--") {
        Some(long) => argument.get_long() == Some(long),
        None => argument.get_short().is_some_and(|short| flag == format!("-{short}")),
    };
    command.get_arguments().find(is_match).or_else(|| command.get_subcommands().find_map(|below| find(below, flag)))
}
