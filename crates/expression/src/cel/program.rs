//! Compiles an expression, checks its result type and evaluates it.

use serde_json::Value as Json;

use super::ast::{Expr, Macro};
use super::interpreter::Interpreter;
use super::library::RegexFunction;
use super::literal::Literal;
use super::{ResultType, parse};
use crate::cost_limit::{CostLimit, EvaluationError};
use crate::cursor::ParseResult;
use crate::sum::Sum;

/// A compiled expression, whose variable `object` is the object that it is evaluated on.
#[derive(Debug)]
pub struct Program(Expr);

impl Program {
    /// `remaining_patterns` is the number of regular expressions that may still be compiled, and is
    /// decremented for each.
    pub fn compile(
        text: &str,
        expected: ResultType,
        remaining_patterns: &mut usize,
    ) -> ParseResult<Self> {
        let expr = parse::parse_program(text, remaining_patterns)?;
        match expected {
            _ if expr.may_evaluate_to(expected) => Ok(Self(expr)),
            ResultType::Bool => Err("must give true or false, as a comparison does".into()),
            _ => Err(
                "must give a number, a quantity or a list of those; a test belongs in selectors"
                    .into(),
            ),
        }
    }

    pub fn evaluate_bool(
        &self,
        object: &Json,
        cost_limit: &mut CostLimit,
    ) -> Result<bool, EvaluationError> {
        Interpreter::new(object, cost_limit).eval(&self.0)?.get_bool()
    }

    pub fn evaluate_sum(
        &self,
        object: &Json,
        cost_limit: &mut CostLimit,
    ) -> Result<Sum, EvaluationError> {
        let (mut interpreter, mut sum) = (Interpreter::new(object, cost_limit), Sum::default());
        let value = interpreter.eval(&self.0)?;
        sum.has_missing_field = interpreter.has_missing_field;
        value.add_to(&mut sum, cost_limit)?;
        Ok(sum)
    }
}

impl Expr {
    fn may_evaluate_to(&self, expected: ResultType) -> bool {
        let actual = match self {
            Self::Literal(Literal::Bool(_))
            | Self::Has(_)
            | Self::IsNull(_)
            | Self::Logical { .. }
            | Self::Regex(RegexFunction::Matches, ..) => ResultType::Bool,
            Self::Literal(Literal::String(text))
                if Sum::parse_term(&text.as_str().into()).is_none() =>
            {
                return false;
            }
            Self::Literal(Literal::Bytes(_) | Literal::Type(_)) | Self::Object | Self::Map(_) => {
                ResultType::Other
            }
            Self::List(items)
                if !items.iter().all(|it| it.content.may_evaluate_to(ResultType::Amount)) =>
            {
                return false;
            }
            Self::Literal(_) | Self::List(_) | Self::Regex(..) => ResultType::Amount,
            Self::Variable(_) | Self::Index { .. } | Self::Fallback { .. } => ResultType::Unknown,
            Self::Comprehension(comprehension) => match (comprehension.kind, &comprehension.result)
            {
                (Macro::All | Macro::Exists | Macro::ExistsOne, _) => ResultType::Bool,
                (Macro::TransformList, Some(result))
                    if !result.may_evaluate_to(ResultType::Amount) =>
                {
                    return false;
                }
                (Macro::Filter | Macro::TransformList | Macro::SortBy, _) => ResultType::Amount,
                (Macro::TransformMap | Macro::TransformMapEntry, _) => ResultType::Other,
                (Macro::OptMap | Macro::OptFlatMap, _) => ResultType::Unknown,
            },
            Self::Binary(operator, _) => operator.result_type(),
            Self::Conditional(parts) => {
                return parts[1..].iter().all(|part| part.may_evaluate_to(expected));
            }
            Self::Call(function, _) => function.result_type,
        };
        actual == expected || actual == ResultType::Unknown
    }
}
