//! A position in a path or an expression that is being parsed.

use crate::text::quote_text;

/// An error is a message that includes the position.
pub type ParseResult<T> = Result<T, String>;

pub(crate) struct Cursor<'a> {
    text: &'a str,
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub(crate) fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    pub(crate) fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub(crate) fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !predicate(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    pub(crate) fn skip_whitespace(&mut self) {
        self.rest = self.rest.trim_start();
    }

    pub(crate) fn fail<T>(&self, message: impl std::fmt::Display) -> ParseResult<T> {
        let consumed_chars = self.text[..self.text.len() - self.rest.len()].chars().count();
        Err(match self.rest {
            "" => format!("{message}, at the end"),
            rest => format!("{message}, at character {}: {}", consumed_chars + 1, quote_text(rest)),
        })
    }
}
