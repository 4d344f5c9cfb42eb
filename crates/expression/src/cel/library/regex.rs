//! The functions that take a regular expression, which is compiled with the expression.

use super::function::convert_limit;
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::CostLimit;
use crate::user_regex::UserRegex;

/// A pattern may have to follow many states at each byte.
const STEPS_PER_SEARCHED_BYTE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::cel) enum RegexFunction {
    Matches,
    Find,
    FindAll,
}

impl RegexFunction {
    pub(in crate::cel) fn from_name(name: &str) -> Option<Self> {
        match name {
            "matches" => Some(Self::Matches),
            "find" => Some(Self::Find),
            "findAll" => Some(Self::FindAll),
            _ => None,
        }
    }

    /// `args` has the string, and for `findAll` may have a limit.
    pub(in crate::cel) fn call<'a>(
        self,
        pattern: &UserRegex,
        args: &[Value<'a>],
        cost_limit: &mut CostLimit,
    ) -> EvalResult<'a> {
        let text = args[0].get_text()?;
        // Each search may read to the end of the text, however early its match is.
        let mut charge_search = |start: usize| {
            cost_limit.charge((1 + text.len() - start).saturating_mul(STEPS_PER_SEARCHED_BYTE))
        };
        charge_search(0)?;
        if self == Self::Matches {
            return Ok(Value::Bool(pattern.is_match(text)));
        }
        let limit = if self == Self::Find { 1 } else { convert_limit(args.get(1))? };
        let mut matches = Vec::new();
        for range in pattern.find_ranges(text).take(limit) {
            if matches.len() + 1 < limit {
                charge_search(range.end)?;
            }
            matches.push(Value::from_string(String::from_utf8_lossy(&text.as_bytes()[range])));
        }
        Ok(match self {
            Self::Find => matches.pop().unwrap_or_else(|| Value::from_string("")),
            _ => Value::List(matches.into()),
        })
    }
}
