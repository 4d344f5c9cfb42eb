//! Evaluates a parsed expression on one object.

use serde_json::Value as Json;
use smallvec::SmallVec;

use super::ast::{Element, Expr};
use super::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

pub(super) struct Interpreter<'a, 's> {
    object: &'a Json,
    pub variables: Vec<Value<'a>>,
    pub cost_limit: &'s mut CostLimit,
    /// Whether a field that is not optional was missing.
    pub has_missing_field: bool,
}

impl<'a, 's> Interpreter<'a, 's> {
    pub(super) fn new(object: &'a Json, cost_limit: &'s mut CostLimit) -> Self {
        Self { object, variables: Vec::new(), cost_limit, has_missing_field: false }
    }

    pub(super) fn eval(&mut self, expr: &'a Expr) -> EvalResult<'a> {
        self.cost_limit.charge(1)?;
        match expr {
            Expr::Literal(literal) => literal.to_value(self.cost_limit),
            Expr::Object => Ok(self.object.into()),
            Expr::Variable(index) => {
                self.variables.get(*index).cloned().ok_or(EvaluationError::WrongType)
            }
            Expr::Index { container, key, is_optional } => {
                self.eval_index(container, key, *is_optional)
            }
            Expr::Has(field) => Ok(Value::Bool(!self.eval_allowing_missing(field)?.is_missing())),
            Expr::IsNull(operand) => {
                Ok(Value::Bool(self.eval_allowing_missing(operand)?.unwrap_optional().is_missing()))
            }
            Expr::List(items) => self.build_list(items),
            Expr::Map(entries) => self.build_map(entries),
            Expr::Binary(operator, operands) => operator.apply(
                &self.eval(&operands[0])?,
                &self.eval(&operands[1])?,
                self.cost_limit,
            ),
            Expr::Logical { short_circuit_value, operands } => short_circuit(
                *short_circuit_value,
                operands.iter().map(|operand| self.eval(operand)?.get_bool()),
            ),
            Expr::Conditional(parts) => {
                let branch_index = if self.eval(&parts[0])?.get_bool()? { 1 } else { 2 };
                self.eval(&parts[branch_index])
            }
            Expr::Fallback { unwraps, operands } => match self.eval(&operands[0])? {
                first if first.is_missing() => self.eval(&operands[1]),
                Value::Optional(content) if *unwraps => Ok((*content).clone()),
                first => Ok(first),
            },
            Expr::Call(function, arguments) => {
                let values = self.eval_arguments(arguments, function.takes_optionals)?;
                (function.body)(&values, self.cost_limit)
            }
            Expr::Regex(function, pattern, arguments) => {
                function.call(pattern, &self.eval_arguments(arguments, false)?, self.cost_limit)
            }
            Expr::Comprehension(comprehension) => self.eval_comprehension(comprehension),
        }
    }

    fn eval_allowing_missing(&mut self, expr: &'a Expr) -> EvalResult<'a> {
        let had_missing_field = self.has_missing_field;
        let value = self.eval(expr);
        self.has_missing_field = had_missing_field;
        value
    }

    /// Charges for one pass over each argument that is a string or bytes.
    fn eval_arguments(
        &mut self,
        arguments: &'a [Expr],
        keeps_optionals: bool,
    ) -> Result<SmallVec<Value<'a>, 3>, EvaluationError> {
        let mut values = SmallVec::new();
        for argument in arguments {
            values.push(match self.eval(argument)? {
                value @ Value::Optional(_) if !keeps_optionals => value.unwrap_optional().clone(),
                value => value,
            });
        }
        self.cost_limit.charge_bytes(values.iter().map(Value::byte_len).sum())?;
        Ok(values)
    }

    /// The value of an element of a list or map literal, or None if the element is an empty
    /// optional.
    fn eval_element(
        &mut self,
        expr: &'a Expr,
        is_optional: bool,
    ) -> Result<Option<Value<'a>>, EvaluationError> {
        let value = self.eval(expr)?;
        Ok(if is_optional { value.get_optional_content().cloned() } else { Some(value) })
    }

    fn build_list(&mut self, items: &'a [Element<Expr>]) -> EvalResult<'a> {
        let values = items.iter().map(|it| self.eval_element(&it.content, it.is_optional));
        values.filter_map(Result::transpose).collect::<Result<_, _>>().map(Value::List)
    }

    fn build_map(&mut self, elements: &'a [Element<[Expr; 2]>]) -> EvalResult<'a> {
        let mut entries = Vec::new();
        for Element { content: [key, value], is_optional } in elements {
            let key = self.eval(key)?;
            entries.extend(self.eval_element(value, *is_optional)?.map(|value| (key, value)));
        }
        Value::create_map(entries, self.cost_limit)
    }

    fn eval_index(
        &mut self,
        container: &'a Expr,
        key: &'a Expr,
        is_optional: bool,
    ) -> EvalResult<'a> {
        let (container, key) = (self.eval(container)?, self.eval(key)?);
        // Once a chain of fields is optional, so is the rest of it.
        let is_optional = is_optional || container.is_optional();
        let member = match container.unwrap_optional() {
            scalar if is_optional && !scalar.is_list() && !scalar.is_map() => None,
            container => container.get(key.unwrap_optional(), self.cost_limit)?,
        };
        Ok(match member {
            None | Some(Value::Missing { is_optional: false }) => {
                self.has_missing_field |= !is_optional;
                Value::Missing { is_optional }
            }
            Some(value) if is_optional => Value::Optional(value.into()),
            Some(value) => value,
        })
    }
}

/// Evaluates `||` or `&&` over `terms`. As in CEL, a term equal to `short_circuit_value` decides
/// the result even if another term is an error.
pub(super) fn short_circuit<'a>(
    short_circuit_value: bool,
    terms: impl Iterator<Item = Result<bool, EvaluationError>>,
) -> EvalResult<'a> {
    let mut result = Ok(Value::Bool(!short_circuit_value));
    for term in terms {
        match term {
            Ok(boolean) if boolean == short_circuit_value => {
                return Ok(Value::Bool(short_circuit_value));
            }
            Ok(_) => {}
            Err(EvaluationError::TooCostly) => return Err(EvaluationError::TooCostly),
            Err(error) => result = result.and(Err(error)),
        }
    }
    result
}
