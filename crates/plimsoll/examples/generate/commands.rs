//! The command reference, from the definitions that `--help` prints.

use clap::{Arg, Command, CommandFactory};

use crate::markdown::{format_code_list, render_table};

pub(crate) fn render_page() -> String {
    let mut program = plimsoll::Command::command().disable_help_subcommand(true);
    program.build();
    let sections: String =
        program.get_subcommands().filter(|it| !it.is_hide_set()).map(render_section).collect();
    format!("# Commands\n\nEvery command takes `--help`.\n{sections}")
}

fn render_section(command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string);
    let about = end_with_period(&about.unwrap_or_default());
    let mut text = format!("\n## plimsoll {}\n\n{about}\n", command.get_name());
    let visible = command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "help");
    let rows: Vec<_> = visible.map(create_row).collect();
    if !rows.is_empty() {
        text += &format!("\n{}", render_table(["Option", "Default", "Meaning"], &rows));
    }
    text
}

fn create_row(argument: &Arg) -> [String; 3] {
    let help = argument.get_long_help().or(argument.get_help()).map(ToString::to_string);
    let help = help.unwrap_or_default();
    // A default that is not a plain value is described at the end of the help.
    let (description, default) = match help.split_once("[default: ") {
        Some((description, default)) => {
            (description, default.trim_end_matches([']', '.']).to_string())
        }
        None if !argument.get_action().takes_values() => (help.as_str(), String::new()),
        None => {
            let values = argument.get_default_values().iter().map(|it| it.to_string_lossy());
            (help.as_str(), format_code_list(values))
        }
    };
    let mut description = end_with_period(description);
    let choices = argument.get_possible_values();
    if !choices.is_empty() {
        description +=
            &format!(" One of {}.", format_code_list(choices.iter().map(|it| it.get_name())));
    }
    if let Some(variable) = argument.get_env() {
        description += &format!(" Also read from `{}`.", variable.to_string_lossy());
    }
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    [format!("{short}`{argument}`"), default, description]
}

/// clap removes the final period of a doc comment.
fn end_with_period(text: &str) -> String {
    format!("{}.", text.trim().trim_end_matches('.'))
}
