//! Accepts a subcommand's flags before its name, as in `plimsoll -n shop usage`.
//!
//! clap's global arguments would also add the flags to commands that have no use for them, and
//! `run` has a `--namespace` with another meaning.

use std::ffi::OsString;

use clap::Command;

/// Moves the subcommand's name to the front of `arguments`, which do not include the program's.
pub(crate) fn move_subcommand_first(program: &Command, arguments: &mut [OsString]) {
    let takes_value = |word: &str| {
        let mut flags = program.get_subcommands().flat_map(Command::get_arguments);
        flags.any(|flag| {
            let is_named = match word.strip_prefix("--") {
                Some(long) => flag.get_long() == Some(long),
                None => flag.get_short().is_some_and(|short| word == format!("-{short}")),
            };
            is_named && flag.get_action().takes_values()
        })
    };
    let mut index = 0;
    while let Some(word) = arguments.get(index).and_then(|word| word.to_str()) {
        if program.find_subcommand(word).is_some() {
            return arguments[..=index].rotate_right(1);
        }
        if !word.starts_with('-') || ["--", "-V", "--version"].contains(&word) {
            return;
        }
        index += 1 + usize::from(takes_value(word));
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn flags_and_their_values_move_behind_the_subcommand() {
        for (line, expected) in [
            ("-n shop usage web", "usage -n shop web"),
            ("--context usage -n check why -o json", "why --context usage -n check -o json"),
            ("--namespace=shop -A -ojson usage", "usage --namespace=shop -A -ojson"),
            ("usage -n why", "usage -n why"),
            ("-n shop misspelt usage", "-n shop misspelt usage"),
            ("-n usage", "-n usage"),
        ] {
            let mut arguments = Vec::from_iter(line.split(' ').map(OsString::from));
            move_subcommand_first(&crate::Command::command(), &mut arguments);
            assert_eq!(arguments.join(" ".as_ref()), *expected);
        }
    }
}
