//! Splits a file at its `---` lines before any parsing, as kubectl does.

use std::sync::Arc;

use super::builder::{FileLimits, ParsedDocument};
use super::{ParseError, Reader, json, objects, yaml};

pub(super) fn read_documents(source: &Arc<str>, bytes: &[u8], reader: &mut Reader) {
    // `decode` honors a byte-order mark, so the UTF-16 that PowerShell writes is read too.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut limits = FileLimits::for_file(text.len());
    for part in split_parts(&text) {
        reader.is_helm_output = part.as_ref().is_ok_and(|(_, text)| text.starts_with("# Source: "));
        match part.and_then(|(line, text)| parse_part(text, line, &mut limits)) {
            Ok(documents) => {
                for document in documents {
                    reader.document_count += 1;
                    objects::read_objects(source, document, reader);
                }
            }
            Err(error) => reader.report_error(source, error),
        }
        if reader.has_reached_error_limit() || limits.is_exhausted() {
            break;
        }
    }
    reader.flush_batch(source);
}

/// The text between separators, with the number of its first line.
fn split_parts(text: &str) -> impl Iterator<Item = Result<(u32, &str), ParseError>> {
    let mut lines = text.split_inclusive('\n').zip(1..).peekable();
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, first_line) = (offset, lines.peek()?.1);
        let mut end = start;
        for (line, number) in lines.by_ref() {
            offset += line.len();
            match line.strip_prefix("---").map(str::trim) {
                None => end = offset,
                // With bare carriage returns, a "comment" would swallow the rest of the file.
                Some(rest) if rest.contains('\r') => {
                    return Some(Err(ParseError::new(number, yaml::BARE_CARRIAGE_RETURN_MESSAGE)));
                }
                Some(rest) if rest.is_empty() || rest.starts_with('#') => break,
                Some(_) => {
                    let cause = "only a comment may follow the separator \"---\" on its line";
                    return Some(Err(ParseError::new(number, cause)));
                }
            }
        }
        Some(Ok((first_line, text.get(start..end)?)))
    })
}

fn parse_part(
    text: &str,
    line: u32,
    limits: &mut FileLimits,
) -> Result<Vec<ParsedDocument>, ParseError> {
    let Some(after_brace) = text.trim_start().strip_prefix('{') else {
        return yaml::parse(text, line, limits);
    };
    // YAML's flow style starts like JSON. If both parsers fail, a quoted first key selects the JSON
    // error.
    let initial_limits = *limits;
    json::parse(text, line, limits).or_else(|json_error| {
        *limits = initial_limits;
        let is_json = after_brace.trim_start().starts_with('"');
        yaml::parse(text, line, limits).map_err(|error| if is_json { json_error } else { error })
    })
}
