//! Parses the `console` blocks of the docs, and compares them with real output.

use crate::harness::*;

pub(crate) struct ConsoleSample<'a> {
    pub command: &'a str,
    expected_lines: Vec<&'a str>,
}

pub(crate) fn parse_samples(page: &str) -> Vec<ConsoleSample<'_>> {
    let mut samples = Vec::new();
    for (block, _) in page.split("```console\n").skip(1).filter_map(|it| it.split_once("```")) {
        samples.push(ConsoleSample { command: "", expected_lines: Vec::new() });
        for line in block.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => {
                    samples.push(ConsoleSample { command, expected_lines: Vec::new() })
                }
                None => samples.last_mut().into_iter().for_each(|it| it.expected_lines.push(line)),
            }
        }
    }
    samples.retain(|it| !it.command.is_empty() || !it.expected_lines.is_empty());
    samples
}

/// Removes what depends on the terminal or the clock: spacing, bars and durations.
fn normalize_output(text: &str) -> String {
    let is_bar = |word: &str| word.chars().all(|it| "█▒·#+.".contains(it));
    let is_time = |word: &str| {
        let number = word.trim_end_matches('.').strip_suffix('s');
        number.is_some_and(|it| it.chars().all(|it| it.is_ascii_digit() || ".m".contains(it)))
    };
    let stable_words = text.split_whitespace().filter(|word| !is_bar(word) && !is_time(word));
    stable_words.fold(" ".into(), |normalized, word| normalized + word + " ")
}

impl ConsoleSample<'_> {
    /// Checks that `output` has the expected lines, in which `…` matches any text. The webhook
    /// omits a warning that exceeds its timeout, so a warning may instead be in `earlier_output`.
    pub(crate) fn ensure_printed(&self, output: &str, earlier_output: &str) -> Result<()> {
        ensure!(!self.expected_lines.is_empty(), "no output is shown for {}", self.command);
        let (printed, earlier_output) =
            (normalize_output(output), normalize_output(earlier_output));
        for part in self.expected_lines.iter().flat_map(|line| line.split('…')) {
            let warning =
                part.split_once("Warning:").map(|it| normalize_output(it.1.trim_end_matches('"')));
            ensure!(
                printed.contains(&normalize_output(part))
                    || warning.is_some_and(|it| earlier_output.contains(&it)),
                "`{}` did not print {part:?}, but:\n{output}",
                self.command
            );
        }
        Ok(())
    }
}
