//! The macros, which bind variables and evaluate their operands once for each item.

use super::ast::{Comprehension, Expr, Macro};
use super::comparison::sort_by_keys;
use super::interpreter::{Interpreter, short_circuit};
use super::value::{EvalResult, Value};
use crate::cost_limit::EvaluationError;

/// The values of the first variable and of the second, if there is one.
type Bindings<'a> = (Value<'a>, Option<Value<'a>>);

impl<'a> Interpreter<'a, '_> {
    pub(super) fn eval_comprehension(
        &mut self,
        comprehension: &'a Comprehension,
    ) -> EvalResult<'a> {
        let Comprehension { kind, has_two_variables, range, filter, result } = comprehension;
        let (range, filter, result) = (self.eval(range)?, filter.as_ref(), result.as_ref());
        if matches!(kind, Macro::OptMap | Macro::OptFlatMap) {
            let Some(content) = range.get_optional_content() else { return Ok(Value::NONE) };
            let value = self.eval_with(&(content.clone(), None), result)?;
            return Ok(if *kind == Macro::OptMap { Value::Optional(value.into()) } else { value });
        }
        let range = range.unwrap_optional();
        let iterations: Vec<Bindings<'a>> = if *has_two_variables {
            let entries = range.get_entries(self.cost_limit)?;
            entries.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect()
        } else {
            range.get_items(self.cost_limit)?.iter().map(|item| (item.clone(), None)).collect()
        };
        if matches!(kind, Macro::All | Macro::Exists) {
            let terms = iterations.iter().map(|it| self.eval_with(it, filter)?.get_bool());
            return short_circuit(*kind == Macro::Exists, terms);
        }
        // The first variable and the result of each iteration that passes the filter.
        let mut pairs = Vec::new();
        for bindings in iterations {
            if filter.is_none() || self.eval_with(&bindings, filter)?.get_bool()? {
                let value = self.eval_with(&bindings, result)?;
                pairs.push((bindings.0, value));
            }
        }
        match kind {
            Macro::ExistsOne => Ok(Value::Bool(pairs.len() == 1)),
            Macro::TransformMap => Value::create_map(pairs, self.cost_limit),
            Macro::TransformMapEntry => self.merge_maps(pairs.iter().map(|(_, map)| map)),
            Macro::SortBy => sort_by_keys(pairs, self.cost_limit),
            _ => Ok(Value::List(pairs.into_iter().map(|(_, value)| value).collect())),
        }
    }

    /// Without a `body`, the result is the first variable.
    fn eval_with(
        &mut self,
        (first, second): &Bindings<'a>,
        body: Option<&'a Expr>,
    ) -> EvalResult<'a> {
        let Some(body) = body else { return Ok(first.clone()) };
        let outer_count = self.variables.len();
        self.variables.push(first.clone());
        self.variables.extend(second.clone());
        let value = self.eval(body);
        self.variables.truncate(outer_count);
        value
    }

    /// Fails if two of `maps` have a key in common.
    fn merge_maps<'m>(&mut self, maps: impl Iterator<Item = &'m Value<'a>>) -> EvalResult<'a>
    where
        'a: 'm,
    {
        let mut entries = Vec::new();
        for map in maps {
            if map.is_list() {
                return Err(EvaluationError::WrongType);
            }
            entries.extend_from_slice(&map.get_entries(self.cost_limit)?);
        }
        let entry_count = entries.len();
        let merged = Value::create_map(entries, self.cost_limit)?;
        if merged.len()? == entry_count {
            Ok(merged)
        } else {
            Err(EvaluationError::InvalidArgument)
        }
    }
}
