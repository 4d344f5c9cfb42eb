//! Scans plain, quoted and block scalars into their text.

use std::borrow::Cow;

use super::cursor::Cursor;
use crate::read::ParseError;

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

impl<'a> Cursor<'a> {
    pub(super) fn is_at_plain_scalar(&self) -> bool {
        match self.peek() {
            indicator @ (b'-' | b'?' | b':') => !self.is_at_indicator(indicator),
            byte => !b",[]{}#&*!|>'\"%@`\t\0".contains(&byte),
        }
    }

    /// `indent` is the column of the enclosing block, past which a continuation line must start.
    pub(super) fn scan_plain_scalar(&mut self, indent: isize) -> Result<Cow<'a, str>, ParseError> {
        let mut text = Cow::Borrowed(self.scan_plain_line());
        self.allows_block = false;
        while self.measure_break(0) > 0 {
            let folded = self.fold_breaks(indent, false)?;
            self.allows_block = true;
            if (self.flow_depth == 0 && self.get_column() <= indent) || self.is_at_document_end() {
                break;
            }
            let line = self.scan_plain_line();
            if line.is_empty() {
                break;
            }
            text.to_mut().extend([&folded, line]);
            self.allows_block = false;
        }
        Ok(text)
    }

    /// Consumes one line's part of a plain scalar, and returns it without trailing blanks.
    fn scan_plain_line(&mut self) -> &'a str {
        let start = self.offset;
        let mut follows_blank = true;
        loop {
            match self.peek() {
                0 | b'\n' | b'\r' => break,
                b'#' if follows_blank => break,
                b':' if self.is_separator_at(1) => break,
                b',' | b'?' | b'[' | b']' | b'{' | b'}' if self.flow_depth > 0 => break,
                0x80.. if self.measure_break(0) > 0 => break,
                byte => follows_blank = is_blank(byte),
            }
            self.offset += 1;
        }
        self.get_text_since(start).trim_end_matches([' ', '\t'])
    }

    /// Consumes line breaks and the blanks after each, and returns the text that they fold into.
    /// No tab may be at or before the column `indent`.
    fn fold_breaks(&mut self, indent: isize, is_escaped: bool) -> Result<Cow<'a, str>, ParseError> {
        let first_break = self.take_break().unwrap_or_default();
        let mut folded =
            String::from(if first_break == "\n" || is_escaped { "" } else { first_break });
        loop {
            self.take_while(|byte| byte == b' ');
            if self.peek() == b'\t' && self.get_column() <= indent {
                return Err(self.create_error("unexpected tab"));
            }
            self.take_while(is_blank);
            match self.take_break() {
                Some(line_break) => folded.push_str(line_break),
                None if folded.is_empty() && !is_escaped => return Ok(" ".into()),
                None => return Ok(folded.into()),
            }
        }
    }

    pub(super) fn scan_quoted_scalar(&mut self) -> Result<Cow<'a, str>, ParseError> {
        let (opening, quote) = (*self, self.peek());
        let mut text = String::new();
        self.offset += 1;
        loop {
            if self.is_at_document_end() {
                return Err(opening.create_error("the quote is not closed"));
            }
            let start = self.offset;
            let is_escape = |byte| byte == b'\\' && quote == b'"';
            while ![quote, 0].contains(&self.peek())
                && !is_escape(self.peek())
                && self.measure_break(0) == 0
            {
                self.offset += 1;
            }
            let run = self.get_text_since(start);
            if self.peek() == b'\'' && self.peek_at(1) == b'\'' {
                text.extend([run, "'"]);
                self.offset += 2;
            } else if self.peek() == quote {
                self.offset += 1;
                self.allows_block = false;
                return Ok(if text.is_empty() { run.into() } else { (text + run).into() });
            } else if is_escape(self.peek()) {
                text.push_str(run);
                self.offset += 1;
                match self.measure_break(0) {
                    0 => text.push(self.scan_escape()?),
                    _ => text.push_str(&self.fold_breaks(-1, true)?),
                }
            } else {
                text.extend([run.trim_end_matches([' ', '\t']), &self.fold_breaks(-1, false)?]);
            }
        }
    }

    /// Scans what follows a backslash. Unlike the YAML standard, kubectl has `\'` and lacks `\/`.
    fn scan_escape(&mut self) -> Result<char, ParseError> {
        let (start, letter) = (*self, self.peek());
        self.offset += 1;
        let digit_count = match letter {
            b'x' => 2,
            b'u' => 4,
            b'U' => 8,
            b' ' | b'\t' | b'"' | b'\'' | b'\\' => return Ok(letter.into()),
            _ => {
                let characters = "\0\x07\x08\t\n\x0B\x0C\r\x1B\u{85}\u{A0}\u{2028}\u{2029}".chars();
                let escape = "0abtnvfreN_LP".bytes().zip(characters).find(|it| it.0 == letter);
                return escape.map(|(_, character)| character).ok_or_else(|| {
                    let sequence: String = start.get_rest().chars().take(1).collect();
                    start.create_error(&format!(
                        "unknown escape \\{sequence}. Write the backslash twice, or use single quotes"
                    ))
                });
            }
        };
        let digits = self.get_rest().get(..digit_count).filter(|digits| !digits.starts_with('+'));
        self.offset += digit_count;
        let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        code.and_then(char::from_u32).ok_or_else(|| {
            start.create_error(&format!(
                "\\{} takes the {digit_count} hexadecimal digits of a Unicode character",
                char::from(letter)
            ))
        })
    }

    /// Scans a scalar that starts with `|` or `>`, in the block at the column `indent`.
    pub(super) fn scan_block_scalar(&mut self, indent: isize) -> Result<Cow<'a, str>, ParseError> {
        let is_folded = self.peek() == b'>';
        self.offset += 1;
        let (mut chomping, mut column) = (None, None);
        loop {
            match self.peek() {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                digit @ b'1'..=b'9' if column.is_none() => {
                    column = Some(indent.max(0) + isize::from(digit - b'0'));
                }
                _ => break,
            }
            self.offset += 1;
        }
        self.take_while(is_blank);
        if self.peek() == b'#' {
            self.take_rest_of_line();
        }
        if self.take_break().is_none() {
            return Err(self.create_error("only a comment may follow \"|\" or \">\" on its line"));
        }

        let (mut text, mut empty_lines) = (String::new(), String::new());
        let widest_column = self.scan_empty_lines(column, &mut empty_lines)?;
        let column = column.unwrap_or(widest_column.max(indent + 1).max(1));
        let (mut last_break, mut was_indented) = ("", false);
        while self.get_column() == column && self.peek() != 0 {
            let is_indented = is_blank(self.peek());
            if !is_folded || is_indented || was_indented || last_break != "\n" {
                text.push_str(last_break);
            } else if empty_lines.is_empty() {
                text.push(' ');
            }
            text.extend([&empty_lines, self.take_rest_of_line()]);
            (last_break, was_indented) = (self.take_break().unwrap_or_default(), is_indented);
            empty_lines.clear();
            self.scan_empty_lines(Some(column), &mut empty_lines)?;
        }
        match chomping {
            None => text.push_str(last_break),
            Some(b'+') => text.extend([last_break, &empty_lines]),
            Some(_) => {}
        }
        self.allows_block = true;
        Ok(text.into())
    }

    /// Consumes empty lines into `breaks`, and then indentation up to `column`. Returns the widest
    /// indentation among them.
    fn scan_empty_lines(
        &mut self,
        column: Option<isize>,
        breaks: &mut String,
    ) -> Result<isize, ParseError> {
        let (column, mut widest_column) = (column.unwrap_or(isize::MAX), 0);
        loop {
            while self.get_column() < column && self.peek() == b' ' {
                self.offset += 1;
            }
            if self.get_column() < column && self.peek() == b'\t' {
                return Err(self.create_error("unexpected tab"));
            }
            widest_column = widest_column.max(self.get_column());
            match self.take_break() {
                Some(line_break) => breaks.push_str(line_break),
                None => return Ok(widest_column),
            }
        }
    }
}
