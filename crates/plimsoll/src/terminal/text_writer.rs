//! Writes paragraphs and tables for a terminal or a pipe.

use std::fmt::Write;
use std::io::{IsTerminal, stdout};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::{escape_characters, is_unsafe, write_stdout};

const INDENT: usize = 2;
const COLUMN_GAP: usize = 2;
/// Prose is hard to read in longer lines.
const MAX_LINE_WIDTH: usize = 110;
const BAR_WIDTHS: std::ops::RangeInclusive<usize> = 5..=30;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum TextStyle {
    #[default]
    Plain,
    Bold,
    Dim,
    Success,
    Warning,
    Error,
}

impl TextStyle {
    fn to_ansi_style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Bold => Style::new().bold(),
            Self::Dim => Style::new().dimmed(),
            Self::Success => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Error => AnsiColor::Red.on_default(),
        }
    }
}

pub(crate) enum Cell {
    Left(TextStyle, String),
    Right(TextStyle, String),
    /// A stacked bar of two fractions. It takes the width that the other columns leave.
    Bar(TextStyle, f64, f64),
}

impl Cell {
    pub(crate) fn left(text: impl ToString) -> Self {
        Self::Left(TextStyle::Plain, text.to_string())
    }

    pub(crate) fn right(text: impl ToString) -> Self {
        Self::Right(TextStyle::Plain, text.to_string())
    }

    fn width(&self) -> usize {
        match self {
            Self::Left(_, text) | Self::Right(_, text) => {
                escape_characters(text, is_unsafe).width()
            }
            Self::Bar(..) => 0,
        }
    }
}

#[derive(Default)]
pub(crate) struct TextWriter {
    text: String,
    /// `None` for a pipe, which gets ASCII bars and unwrapped lines.
    width: Option<usize>,
    has_color: bool,
}

impl TextWriter {
    pub(crate) fn for_stdout() -> Self {
        let size = terminal_size::terminal_size_of(stdout());
        let width = stdout().is_terminal().then(|| size.map_or(80, |(width, _)| width.0.into()));
        let has_color = AutoStream::choice(&stdout()) != ColorChoice::Never;
        Self { text: String::new(), width, has_color }
    }

    /// Returns the text that `write_text` writes, without color.
    #[cfg(test)]
    pub(crate) fn render_to_string(
        width: Option<usize>,
        write_text: impl FnOnce(&mut Self),
    ) -> String {
        let mut writer = Self { width, ..Self::default() };
        write_text(&mut writer);
        writer.text
    }

    /// Returns false if standard output is a closed pipe.
    pub(crate) fn print(&self) -> Result<bool> {
        write_stdout(&self.text)
    }

    /// On a terminal, clears the screen before the text.
    pub(crate) fn clear_screen(&mut self) {
        self.text.push_str(if self.width.is_some() { "\x1b[H\x1b[2J" } else { "\n" });
    }

    fn write_styled(&mut self, style: TextStyle, text: &str) {
        let ansi_style =
            if self.has_color && !text.is_empty() { style.to_ansi_style() } else { Style::new() };
        let _ =
            write!(self.text, "{ansi_style}{}{ansi_style:#}", escape_characters(text, is_unsafe));
    }

    fn write_spaces(&mut self, count: usize) {
        self.text.extend(std::iter::repeat_n(' ', count));
    }

    fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// Writes a blank line, unless the text is empty or already ends with one.
    pub(crate) fn write_blank_line(&mut self) {
        if self.text.ends_with('\n') && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Writes `parts` separated by spaces, wrapped to the width of the terminal.
    pub(crate) fn write_paragraph(&mut self, depth: usize, parts: &[(TextStyle, &str)]) {
        let width = self.width.map_or(usize::MAX, |width| width.min(MAX_LINE_WIDTH));
        let (mut column, mut is_first) = (depth * INDENT, true);
        self.write_spaces(column);
        for &(style, text) in parts {
            for word in
                escape_characters(text, is_unsafe).split(' ').filter(|word| !word.is_empty())
            {
                let length = word.width();
                if !is_first && column + 1 + length > width {
                    self.end_line();
                    column = (depth + 1) * INDENT;
                    self.write_spaces(column);
                } else if !is_first {
                    self.write_spaces(1);
                    column += 1;
                }
                self.write_styled(style, word);
                (column, is_first) = (column + length, false);
            }
        }
        self.end_line();
    }

    /// Writes a table, indented by one level.
    pub(crate) fn write_indented_table(&mut self, header: &[&str], rows: &[Vec<Cell>]) {
        self.write_table(1, header, rows);
    }

    /// Shrinks and then omits the bars to fit the terminal. Never truncates a text cell.
    pub(crate) fn write_table(&mut self, depth: usize, header: &[&str], rows: &[Vec<Cell>]) {
        let create_title_cell = |(title, cell): (&&str, &Cell)| match cell {
            Cell::Right(..) => Cell::Right(TextStyle::Dim, (*title).into()),
            _ => Cell::Left(TextStyle::Dim, (*title).into()),
        };
        let header: Vec<_> =
            header.iter().zip(rows.iter().flatten()).map(create_title_cell).collect();
        let all_rows = || [&header].into_iter().filter(|it| !it.is_empty()).chain(rows);
        let mut widths = vec![0; all_rows().map(Vec::len).max().unwrap_or_default()];
        for (column, cell) in all_rows().flat_map(|row| row.iter().enumerate()) {
            widths[column] = cell.width().max(widths[column]);
        }
        let used_width: usize =
            widths.iter().filter(|it| **it > 0).map(|width| width + COLUMN_GAP).sum();
        let available_width =
            self.width.map_or(20, |width| width.saturating_sub(depth * INDENT + used_width));
        let bar_columns =
            rows.iter().flat_map(|row| row.iter().position(|it| matches!(it, Cell::Bar(..))));
        if let Some(column) = bar_columns.min().filter(|_| available_width >= *BAR_WIDTHS.start()) {
            widths[column] = available_width.min(*BAR_WIDTHS.end());
        }
        for row in all_rows() {
            self.write_spaces(depth * INDENT);
            for (cell, &width) in row.iter().zip(&widths).filter(|(_, width)| **width > 0) {
                self.write_cell(cell, width);
                self.write_spaces(COLUMN_GAP);
            }
            self.end_line();
        }
    }

    fn write_cell(&mut self, cell: &Cell, width: usize) {
        match cell {
            Cell::Left(style, text) => {
                self.write_styled(*style, text);
                self.write_spaces(width - cell.width());
            }
            Cell::Right(style, text) => {
                self.write_spaces(width - cell.width());
                self.write_styled(*style, text);
            }
            Cell::Bar(style, first, second) => {
                let glyphs =
                    if self.width.is_some() { ["█", "▒", "·"] } else { ["#", "+", "."] };
                let [first, both] =
                    [*first, first + second].map(|fraction| compute_filled_width(fraction, width));
                self.write_styled(*style, &glyphs[0].repeat(first));
                self.write_styled(*style, &glyphs[1].repeat(both.saturating_sub(first)));
                self.write_styled(TextStyle::Dim, &glyphs[2].repeat(width - both.max(first)));
            }
        }
    }
}

/// Returns 0 only for a `fraction` of 0, and `width` only for a `fraction` of at least 1.
fn compute_filled_width(fraction: f64, width: usize) -> usize {
    match fraction {
        1.0.. => width,
        _ if fraction > 0.0 => ((fraction * width as f64).round() as usize).clamp(1, width - 1),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_table_drops_bars_and_keeps_numbers() {
        let rows =
            [vec![Cell::left("pods"), Cell::Bar(TextStyle::Success, 0.5, 0.2), Cell::right(50)]];
        let render_at_width = |width| {
            TextWriter::render_to_string(width, |writer| {
                writer.write_indented_table(&["KEY", "", "USED"], &rows)
            })
        };
        assert_eq!(
            render_at_width(Some(24)),
            "  KEY               USED\n  pods  █████▒▒···    50\n"
        );
        assert_eq!(render_at_width(Some(15)), "  KEY   USED\n  pods    50\n");
        assert!(render_at_width(None).ends_with("  pods  ##########++++......    50\n"));
    }

    #[test]
    fn control_characters_and_newlines_are_escaped() {
        let text = TextWriter::render_to_string(Some(24), |writer| {
            writer.write_paragraph(
                0,
                &[(TextStyle::Error, "error:"), (TextStyle::Plain, "a\u{1b}[2J and then\nmore")],
            );
            writer.write_indented_table(&[], &[vec![Cell::left("\u{7}"), Cell::left("x")]]);
        });
        assert_eq!(text, "error: a\\u001b[2J and\n  then\\u000amore\n  \\u0007  x\n");
    }

    #[test]
    fn wide_and_combining_characters_are_measured_in_columns() {
        let rows = ["名前", "e\u{301}", "abc"].map(|text| vec![Cell::left(text), Cell::left("|")]);
        let table = TextWriter::render_to_string(None, |writer| writer.write_table(0, &[], &rows));
        assert_eq!(table, "名前  |\ne\u{301}     |\nabc   |\n");
        let paragraph = TextWriter::render_to_string(Some(8), |writer| {
            writer.write_paragraph(0, &[(TextStyle::Plain, "名前 名前")]);
        });
        assert_eq!(paragraph, "名前\n  名前\n");
    }
}
