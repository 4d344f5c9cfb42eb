//! User-supplied regular expressions, with bounded compile time and memory.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{self, Ast, Flag};

use crate::text::{quote_text, truncate_text};

const MAX_PATTERN_BYTES: usize = 512;
const MAX_PROGRAM_BYTES: usize = 256 << 10;
const MAX_NESTING: u32 = 24;

/// A compiled regular expression that matches bytes, not Unicode characters.
#[derive(Clone, Debug)]
pub struct UserRegex(Regex);

impl PartialEq for UserRegex {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl UserRegex {
    /// Whether the expression matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    /// The ranges of the successive matches in `text`. An empty match inside a UTF-8 sequence is
    /// skipped.
    pub(crate) fn find_ranges(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let ranges = self.0.find_iter(text.as_bytes()).map(|matched| matched.range());
        ranges.filter(|range| !range.is_empty() || text.is_char_boundary(range.start))
    }

    /// Returns None if `text` is empty.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if text.is_empty() {
            return Ok(None);
        }
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!(
                "the pattern is longer than {MAX_PATTERN_BYTES} bytes; shorten it"
            ));
        }
        Self::compile(text, MAX_PROGRAM_BYTES).map(Some).map_err(|reason| {
            format!(
                "{} is not a regular expression: {reason}; write one such as ^(kube|openshift)-",
                quote_text(text)
            )
        })
    }

    /// `max_bytes` bounds the compiled program, and the DFA cache of each thread that runs it.
    pub(crate) fn compile(text: &str, max_bytes: usize) -> Result<Self, String> {
        let syntax_tree = ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(text);
        ast::visit(&syntax_tree.map_err(|error| error.kind().to_string())?, UnicodeFlagCheck)?;
        let mut builder = RegexBuilder::new(text);
        builder.unicode(false).size_limit(max_bytes).dfa_size_limit(max_bytes);
        builder.build().map(Self).map_err(|error| {
            // The lines before the last repeat the pattern.
            let error = error.to_string();
            truncate_text(
                error.lines().last().unwrap_or_default().trim_start_matches("error: "),
                100,
            )
        })
    }
}

/// Rejects the flag `u`. Case folding of one Unicode class takes milliseconds, and the regex crate
/// checks the program size only after it has folded all classes.
struct UnicodeFlagCheck;

impl ast::Visitor for UnicodeFlagCheck {
    type Output = ();
    type Err = &'static str;

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        let flags = match node {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        match flags.and_then(|flags| flags.flag_state(Flag::Unicode)) {
            Some(true) => Err("text is matched byte by byte, so there is no flag u"),
            _ => Ok(()),
        }
    }

    fn finish(self) -> Result<(), Self::Err> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unicode_flag_is_rejected() {
        for text in [r"(?iu)\p{Any}", r"a(?u:\w)", "(?x)( ?u)a"] {
            let message = UserRegex::parse(text).unwrap_err();
            assert!(message.contains("there is no flag u"), "{message}");
        }
        let pattern = UserRegex::parse("(?i-u)^(a?u)é").unwrap().unwrap();
        assert!(pattern.is_match("Ué") && !pattern.is_match("UÉ"));
    }
}
