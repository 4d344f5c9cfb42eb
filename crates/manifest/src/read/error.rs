//! The errors of reading manifests.

use std::fmt;

use crate::SourceLocation;

/// Reading stops after this many errors.
pub(super) const MAX_ERRORS: usize = 20;

/// Why some input cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadError {
    pub location: SourceLocation,
    pub cause: String,
}

/// At least one error. Displays as one line for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadErrors(pub Vec<ReadError>);

/// An error with a line but no file, which the caller adds.
pub(super) struct ParseError {
    pub line: u32,
    pub cause: String,
}

impl ParseError {
    pub(super) fn new(line: u32, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.cause)
    }
}

impl fmt::Display for ReadErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(ReadError::to_string).collect();
        f.write_str(&lines.join("\n"))?;
        if lines.len() >= MAX_ERRORS {
            write!(f, "\nstopped after {MAX_ERRORS} errors")?;
        }
        Ok(())
    }
}

impl std::error::Error for ReadErrors {}
