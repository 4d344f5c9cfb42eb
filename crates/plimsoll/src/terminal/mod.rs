//! All writes to standard output and standard error. Control characters in the text are escaped.

pub(crate) mod text_writer;

use std::borrow::Cow;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};

/// Whether `character` is a control character, or reorders or breaks a line.
pub(super) fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each character that `is_escaped` selects with a `\u` escape, as in JSON and YAML.
pub(super) fn escape_characters(text: &str, is_escaped: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_escaped) {
        return text.into();
    }
    let escape_character = |character: char| match is_escaped(character) {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.into(),
    };
    text.chars().map(escape_character).collect::<String>().into()
}

pub(super) fn escape_multiline(text: &str) -> Cow<'_, str> {
    escape_characters(text, |character| is_unsafe(character) && !matches!(character, '\n' | '\t'))
}

pub(crate) fn prints_unchanged(text: &str) -> bool {
    matches!(escape_multiline(text), Cow::Borrowed(_))
}

/// Unlike `print!`, this does not panic on a closed pipe.
pub(crate) fn print(text: &str) -> Result<()> {
    write_stdout(&escape_multiline(text)).map(drop)
}

/// Returns false for a closed pipe, which is no error because it must not change the exit code.
pub(super) fn write_stdout(text: &str) -> Result<bool> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}

pub(crate) fn eprint(text: &str) {
    let _ = std::io::stderr().write_all(escape_multiline(text).as_bytes());
}

/// Prints one line on standard error, with the newlines of `text` escaped.
pub(crate) fn print_diagnostic(label: &str, text: &str) {
    eprint(&format!("{label}: {}\n", text.replace('\n', "\\n")));
}

/// Quotes `text` as one word for a POSIX shell.
pub(crate) fn quote_shell_word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./=".contains(it);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Shows a spinner on standard error, if that is a terminal, until the result is dropped.
pub(crate) fn start_spinner(activity: &str) -> ProgressBar {
    let message = escape_characters(activity, is_unsafe).into_owned();
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let spinner = spinner.with_message(message);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_newlines_and_tabs_are_unescaped() {
        assert_eq!(
            escape_multiline("a\u{1b}[2J\r\u{9b}\u{7f}\u{202e}é\n\tb"),
            "a\\u001b[2J\\u000d\\u009b\\u007f\\u202eé\n\tb"
        );
    }
}
