//! Construction, iteration and indexing of lists and maps.

use std::rc::Rc;

use super::comparison::{charge_sort, compare_keys};
use super::value::{EvalResult, Text, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

impl<'a> Value<'a> {
    /// Of the entries with equal keys, the last one is kept.
    pub(super) fn create_map(
        mut entries: Vec<(Self, Self)>,
        cost_limit: &mut CostLimit,
    ) -> EvalResult<'a> {
        for (key, _) in &mut entries {
            *key = match key.unwrap_optional() {
                key if key.is_missing() => Self::from_string(""),
                key @ (Self::Bool(_) | Self::Int(_) | Self::Uint(_)) => key.clone(),
                key @ (Self::Double(_) | Self::Text(_)) => key.clone(),
                _ => return Err(EvaluationError::WrongType),
            };
        }
        charge_sort(entries.iter().map(|(key, _)| key), cost_limit)?;
        entries.reverse();
        entries.sort_by(|left, right| compare_keys(&left.0, &right.0));
        entries.dedup_by(|left, right| compare_keys(&left.0, &right.0).is_eq());
        Ok(Self::Map(entries.into()))
    }

    pub(super) fn len(&self) -> Result<usize, EvaluationError> {
        Ok(match self {
            Self::Array(items) => items.len(),
            Self::List(items) => items.len(),
            Self::Object(fields) => fields.len(),
            Self::Map(entries) => entries.len(),
            Self::Bytes(bytes) => bytes.len(),
            other => other.get_text()?.chars().count(),
        })
    }

    /// The items of a list, or the keys of a map.
    pub(super) fn get_items(
        &self,
        cost_limit: &mut CostLimit,
    ) -> Result<Rc<[Self]>, EvaluationError> {
        cost_limit.charge(self.len()?)?;
        Ok(match self {
            Self::Array(items) => items.iter().map(Self::from).collect(),
            Self::List(items) => items.clone(),
            Self::Object(fields) => {
                fields.keys().map(|it| Self::Text(Text::Borrowed(it))).collect()
            }
            Self::Map(entries) => entries.iter().map(|(key, _)| key.clone()).collect(),
            Self::Missing { .. } | Self::Null => Rc::default(),
            _ => return Err(EvaluationError::WrongType),
        })
    }

    /// The keys and values of a map, or the indices and items of a list.
    pub(super) fn get_entries(
        &self,
        cost_limit: &mut CostLimit,
    ) -> Result<Rc<[(Self, Self)]>, EvaluationError> {
        let items = self.get_items(cost_limit)?;
        let items = items.iter().cloned();
        Ok(match self {
            Self::Object(fields) => items.zip(fields.values().map(Self::from)).collect(),
            Self::Map(entries) => entries.clone(),
            _ => (0..).map(Self::Int).zip(items).collect(),
        })
    }

    pub(super) fn get(
        &self,
        key: &Self,
        cost_limit: &mut CostLimit,
    ) -> Result<Option<Self>, EvaluationError> {
        cost_limit.charge_bytes(key.byte_len())?;
        let get_index = || match key {
            Self::Double(number) if number.fract() == 0.0 => Ok(*number as i128),
            other => other.get_integer(),
        };
        let get_index = || get_index().map(|index| usize::try_from(index).unwrap_or(usize::MAX));
        Ok(match (self, key) {
            _ if self.is_missing() || key.is_missing() => None,
            (Self::Array(items), _) => items.get(get_index()?).map(Self::from),
            (Self::List(items), _) => items.get(get_index()?).cloned(),
            (Self::Object(fields), Self::Text(name)) => fields.get(&**name).map(Self::from),
            (Self::Map(entries), _) => {
                let index = entries.binary_search_by(|(other, _)| compare_keys(other, key));
                index.ok().map(|index| entries[index].1.clone())
            }
            _ => return Err(EvaluationError::WrongType),
        })
    }
}
