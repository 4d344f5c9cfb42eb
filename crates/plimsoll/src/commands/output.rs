//! `-o json` and `-o yaml`.

use anyhow::Result;
use serde::Serialize;

use super::serialization::{to_json, to_yaml};
use crate::terminal::text_writer::TextWriter;
use crate::terminal::{escape_multiline, write_stdout};

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct OutputFlags {
    /// Print in a machine-readable format [default: text].
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

impl OutputFlags {
    /// Prints `value` in the selected format, or as text with `write_text`.
    pub(crate) fn print_report<T: Serialize>(
        self,
        value: &T,
        write_text: impl Fn(&T, &mut TextWriter),
    ) -> Result<()> {
        self.print_with_writer(TextWriter::for_stdout(), value, write_text).map(drop)
    }

    /// On a terminal, clears the screen first. Returns false if standard output is a closed pipe.
    pub(crate) fn reprint_report<T: Serialize>(
        self,
        value: &T,
        write_text: impl Fn(&T, &mut TextWriter),
    ) -> Result<bool> {
        let mut writer = TextWriter::for_stdout();
        writer.clear_screen();
        self.print_with_writer(writer, value, write_text)
    }

    fn print_with_writer<T: Serialize>(
        self,
        mut writer: TextWriter,
        value: &T,
        write_text: impl Fn(&T, &mut TextWriter),
    ) -> Result<bool> {
        if let Some(format) = self.format {
            return write_stdout(&escape_multiline(&format.render(value)?));
        }
        write_text(value, &mut writer);
        writer.print()
    }
}

impl Format {
    pub(crate) fn render(self, value: &impl Serialize) -> Result<String> {
        match self {
            Self::Yaml => to_yaml(&[value]),
            Self::Json => to_json(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::is_unsafe;

    #[test]
    fn control_codes_are_escaped_and_read_back() {
        for text in ["a\u{1b}[2J", "a\u{9b}b", "a\u{7f}", "a\rb", "a\nb\u{1b}\n"] {
            let [json, yaml] = [Format::Json, Format::Yaml].map(|it| it.render(&[text]).unwrap());
            assert!(!(json.clone() + &yaml).contains(|it| is_unsafe(it) && it != '\n'), "{yaml:?}");
            assert_eq!(serde_json::from_str::<[String; 1]>(&json).unwrap(), [text]);
            assert_eq!(serde_saphyr::from_str::<[String; 1]>(&yaml).unwrap(), [text]);
        }
    }
}
