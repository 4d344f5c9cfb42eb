//! Adds up the values of a path or an expression.

use plimsoll_quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use super::cost_limit::{CostLimit, EvaluationError};

/// The sum of the non-negative quantities that a path or an expression produced.
#[derive(Debug, Default)]
pub struct Sum {
    pub amount: Quantity,
    /// Whether there was any term, valid or not.
    pub has_term: bool,
    /// Whether a required field was missing.
    pub has_missing_field: bool,
    /// The error of the first term that was skipped.
    pub error: Option<EvaluationError>,
}

impl Sum {
    pub(super) fn parse_term(value: &Value) -> Option<Quantity> {
        Quantity::deserialize(value).ok()
    }

    /// `term` is None for a value that is not a quantity.
    pub(crate) fn add(&mut self, term: Option<Quantity>) {
        self.has_term = true;
        match term {
            Some(term) if term.is_negative() => {
                self.error = self.error.or(Some(EvaluationError::Negative))
            }
            Some(term) => self.amount = (self.amount + term).clamped(),
            None => self.error = self.error.or(Some(EvaluationError::NotAQuantity)),
        }
    }

    pub(crate) fn add_json(
        &mut self,
        value: &Value,
        cost_limit: &mut CostLimit,
    ) -> Result<(), EvaluationError> {
        cost_limit.charge_bytes(value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => {
                return items.iter().try_for_each(|it| self.add_json(it, cost_limit));
            }
            Value::Null => self.has_missing_field = true,
            term => self.add(Self::parse_term(term)),
        }
        Ok(())
    }
}
