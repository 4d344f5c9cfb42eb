//! A position in YAML text, and the white space and comments between tokens.

use crate::read::ParseError;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    pub offset: usize,
    /// The offset at which the current line starts.
    pub line_offset: usize,
    /// The line in the file, for messages. Only line feeds count, as in an editor.
    pub line: u32,
    /// How many `[` and `{` are open.
    pub flow_depth: usize,
    /// Whether a block map or list may start here: at the start of a line, or after `-` or `?`.
    pub allows_block: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str, line: u32) -> Self {
        Self { text, offset: 0, line_offset: 0, line, flow_depth: 0, allows_block: true }
    }

    /// The byte at `distance` from here, or 0 past the end. The text has no NUL of its own.
    pub(super) fn peek_at(&self, distance: usize) -> u8 {
        self.text.as_bytes().get(self.offset + distance).copied().unwrap_or(0)
    }

    pub(super) fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    pub(super) fn get_rest(&self) -> &'a str {
        self.text.get(self.offset..).unwrap_or_default()
    }

    pub(super) fn get_text_since(&self, start: usize) -> &'a str {
        self.text.get(start..self.offset).unwrap_or_default()
    }

    pub(super) fn get_column(&self) -> isize {
        (self.offset - self.line_offset) as isize
    }

    pub(super) fn take_while(&mut self, predicate: impl Fn(u8) -> bool) -> &'a str {
        let start = self.offset;
        while self.peek() != 0 && predicate(self.peek()) {
            self.offset += 1;
        }
        self.get_text_since(start)
    }

    /// The length in bytes of the line break at `distance`, or 0. YAML 1.1 has NEL, LS and PS too.
    pub(super) fn measure_break(&self, distance: usize) -> usize {
        match self.text.as_bytes().get(self.offset + distance..).unwrap_or_default() {
            [b'\r', b'\n', ..] | [0xC2, 0x85, ..] => 2,
            [b'\n' | b'\r', ..] => 1,
            [0xE2, 0x80, 0xA8 | 0xA9, ..] => 3,
            _ => 0,
        }
    }

    /// Whether white space, a line break or the end is at `distance`.
    pub(super) fn is_separator_at(&self, distance: usize) -> bool {
        matches!(self.peek_at(distance), b' ' | b'\t' | 0) || self.measure_break(distance) > 0
    }

    /// Consumes a line break, and returns the text that it stands for.
    pub(super) fn take_break(&mut self) -> Option<&'a str> {
        let (start, length) = (self.offset, self.measure_break(0));
        if length == 0 {
            return None;
        }
        self.offset += length;
        self.line_offset = self.offset;
        let text = self.get_text_since(start);
        self.line += u32::from(text.ends_with('\n'));
        Some(if length == 3 { text } else { "\n" })
    }

    pub(super) fn take_rest_of_line(&mut self) -> &'a str {
        let start = self.offset;
        while self.peek() != 0 && self.measure_break(0) == 0 {
            self.offset += 1;
        }
        self.get_text_since(start)
    }

    /// Moves to the next token. A tab is not skipped where it would be indentation.
    pub(super) fn skip_to_token(&mut self) {
        loop {
            let skips_tabs = self.flow_depth > 0 || !self.allows_block;
            self.take_while(|byte| byte == b' ' || (byte == b'\t' && skips_tabs));
            if self.peek() == b'#' {
                self.take_rest_of_line();
            }
            if self.take_break().is_none() {
                return;
            }
            self.allows_block = true;
        }
    }

    /// Whether `-`, `?` or `:` is here as an indicator, and not as the start of a scalar.
    pub(super) fn is_at_indicator(&self, indicator: u8) -> bool {
        self.peek() == indicator
            && ((self.flow_depth > 0 && indicator != b'-') || self.is_separator_at(1))
    }

    /// Whether the text ends here, or has `---` or `...` at the start of a line.
    pub(super) fn is_at_document_end(&self) -> bool {
        self.peek() == 0
            || (self.offset == self.line_offset
                && ["---", "..."].iter().any(|marker| self.get_rest().starts_with(marker))
                && self.is_separator_at(3))
    }

    pub(super) fn create_error(&self, cause: &str) -> ParseError {
        let cause = match self.peek() {
            b'\t' => "tabs cannot indent a line. Use spaces",
            _ => cause,
        };
        // Text copied from a web page may have no-break spaces, which look like spaces.
        let hint = match self.text.contains('\u{a0}') {
            true => ". The document has no-break spaces",
            false => "",
        };
        let is_fence = |line: &str| line.trim_start().starts_with("```");
        if is_fence(self.text.get(self.line_offset..).unwrap_or_default()) {
            return ParseError::new(
                self.line,
                "\"```\" is a Markdown code fence, not YAML. Remove the line",
            );
        }
        let is_past_last_line = self.offset == self.text.len();
        let line = self.line - u32::from(is_past_last_line && self.line > 1);
        ParseError::new(line, format!("invalid YAML: {cause}{hint}"))
    }
}
