//! Completions for shells, and for `kubectl plimsoll`.

use std::ffi::OsString;

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::Shell;

use super::global_flags::move_subcommand_first;

pub(crate) fn generate_script(shell: Shell, mut program: Command) -> Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "plimsoll", &mut script);
    Ok(String::from_utf8(script)?)
}

/// kubectl passes a plugin the `words` typed so far, and reads the candidates followed by a
/// directive.
pub(crate) fn complete_for_kubectl(mut program: Command, words: &[OsString]) -> String {
    const FILE_COMPLETION_DIRECTIVE: &str = ":0\n";
    const NO_FILE_COMPLETION_DIRECTIVE: &str = ":4\n";
    program.build();
    let mut words = words.to_vec();
    if let Some((_, complete_words)) = words.split_last_mut() {
        move_subcommand_first(&program, complete_words);
    }
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let (prefix, previous_words) =
        words.split_last().map_or(("", &[][..]), |(last, rest)| (&**last, rest));
    let command = previous_words.first().and_then(|name| program.find_subcommand(&**name));
    let list_flag_names = |flag: &Arg| {
        let long = flag.get_long().map(|long| format!("--{long}"));
        long.into_iter().chain(flag.get_short().map(|short| format!("-{short}")))
    };
    let flags = || command.unwrap_or(&program).get_arguments();
    let pending_flag = flags().find(|flag| {
        flag.get_action().takes_values()
            && list_flag_names(flag).any(|it| previous_words.last().is_some_and(|last| *last == it))
    });
    let candidates: Vec<String> = match (pending_flag, command) {
        (Some(flag), _) if flag.get_possible_values().is_empty() => {
            return FILE_COMPLETION_DIRECTIVE.into();
        }
        (Some(flag), _) => {
            flag.get_possible_values().iter().map(|it| it.get_name().into()).collect()
        }
        (None, None) if !prefix.starts_with('-') => program
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
            .map(|it| it.get_name().into())
            .collect(),
        (None, _) => flags().flat_map(list_flag_names).collect(),
    };
    let matching = candidates.into_iter().filter(|candidate| candidate.starts_with(prefix));
    matching.map(|candidate| candidate + "\n").collect::<String>() + NO_FILE_COMPLETION_DIRECTIVE
}
