//! What kubectl's command line allows and clap's does not: flags before their subcommand, and `--switch=false`.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Moves the subcommands to the front, and spells switches as clap does. The first word is the program.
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
        } else {
            // First, so that clap's complaint is about it.
            rest.insert(0, word);
            break;
        }
    }
    let is_switch = |flag| find(command, flag).is_some_and(|flag| !flag.get_action().takes_values());
    rest.extend(words);
    front.extend(rest.iter().filter_map(|word| match word.to_str().and_then(|word| word.split_once('=')) {
        Some((flag, "true")) if is_switch(flag) => Some(flag.into()),
        Some((flag, "false")) if is_switch(flag) => None,
        _ => Some(word.clone()),
    }));
    front
}

/// In the command or any below it.
fn find<'a>(command: &'a Command, flag: &str) -> Option<&'a Arg> {
    let is_meant = |own: &&Arg| match flag.strip_prefix("--") {
        Some(long) => own.get_long() == Some(long),
        None => own.get_short().is_some_and(|short| flag == format!("-{short}")),
    };
    command.get_arguments().find(is_meant).or_else(|| command.get_subcommands().find_map(|below| find(below, flag)))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn flags_may_come_first_and_switches_may_have_a_value() {
        for (given, meant) in [
            ("berth -n queue --as=ada -A share -o json", "berth share -n queue --as=ada -A -o json"),
            ("berth --kubeconfig k controller", "berth controller --kubeconfig k"),
            ("berth queue -A=true --watch=false --as=true", "berth queue -A --as=true"),
            ("berth -n nlp nonsense", "berth nonsense -n nlp"),
            ("berth -n lq patch -p {} --local lq a", "berth patch lq -n lq -p {} --local a"),
            ("berth -nx list -A lq", "berth list lq -nx -A"),
            ("berth -n", "berth -n"),
        ] {
            let words = super::arrange(&crate::Arguments::command(), given.split(' ').map(Into::into));
            assert_eq!(words.join(" ".as_ref()), meant);
        }
    }
}
