//! Parses the paths, expressions and selector lists of a spec within their size limits.

use plimsoll_expression::ParseResult;
use plimsoll_expression::cel::{Program, ResultType};

use crate::FieldError;

/// The maximum number of scope selectors, and of the selectors of one source.
const MAX_SELECTORS: usize = 64;
pub(super) const MAX_PATH_CHARS: usize = 1024;
const MAX_CEL_CHARS: usize = 4096;

/// The remainder of the limits that all sources of a quota share.
pub(super) struct CompileLimits {
    pub remaining_patterns: usize,
}

/// Compiles each item of a list of selectors, and returns the valid ones.
pub(super) fn compile_selector_list<W, T>(
    field_path: &str,
    spec: &[W],
    errors: &mut Vec<FieldError>,
    mut compile: impl FnMut(&str, &W, &mut Vec<FieldError>) -> Option<T>,
) -> Vec<T> {
    if spec.len() > MAX_SELECTORS {
        errors
            .push(FieldError::new(field_path, format!("may have at most {MAX_SELECTORS} entries")));
    }
    let items = spec.iter().take(MAX_SELECTORS).enumerate();
    items
        .filter_map(|(index, item)| compile(&format!("{field_path}[{index}]"), item, errors))
        .collect()
}

pub(super) fn record_error<T>(
    field_path: &str,
    parsed: ParseResult<T>,
    errors: &mut Vec<FieldError>,
) -> Option<T> {
    parsed.map_err(|message| errors.push(FieldError::new(field_path, message))).ok()
}

pub(super) fn check_length(text: &str, max_chars: usize) -> ParseResult<&str> {
    match text.chars().count() {
        count if count > max_chars => {
            Err(format!("may have {max_chars} characters, and has {count}"))
        }
        _ => Ok(text),
    }
}

pub(super) fn compile_cel(
    text: &str,
    expected: ResultType,
    compile_limits: &mut CompileLimits,
) -> ParseResult<Program> {
    Program::compile(
        check_length(text, MAX_CEL_CHARS)?,
        expected,
        &mut compile_limits.remaining_patterns,
    )
}
