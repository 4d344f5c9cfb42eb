//! kubectl's dialect of JSONPath, and the field selectors that are built on it.

mod parse;

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::Value;

use super::cost_limit::{CostLimit, EvaluationError};
use super::sum::Sum;

/// A parsed path, such as `.spec.containers[*].cpu`.
#[derive(Debug)]
pub struct JsonPath(Vec<Segment>);

#[derive(Debug)]
enum Segment {
    Fields(Vec<String>),
    /// `.*`
    Children,
    /// `..`
    Descendants,
    Indices(Vec<i64>),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        stride: usize,
    },
    /// With no comparison, the filter keeps the items that have the field.
    Filter(JsonPath, Option<(&'static [Ordering], Value)>),
}

#[derive(Default)]
struct PathMatches<'a> {
    values: Vec<&'a Value>,
    /// Whether a field was missing in any item, or the path matched nothing.
    has_missing_field: bool,
}

impl JsonPath {
    pub fn reads_only_metadata(&self) -> bool {
        matches!(self.0.first(), Some(Segment::Fields(names)) if names == &["metadata"])
    }

    /// Adds up the quantities at this path in `object`.
    pub fn evaluate_sum(
        &self,
        object: &Value,
        cost_limit: &mut CostLimit,
    ) -> Result<Sum, EvaluationError> {
        let PathMatches { values, has_missing_field } = self.select(object, cost_limit)?;
        let mut sum = Sum { has_missing_field, ..Sum::default() };
        values.into_iter().try_for_each(|value| sum.add_json(value, cost_limit))?;
        Ok(sum)
    }

    fn select<'a>(
        &self,
        root: &'a Value,
        cost_limit: &mut CostLimit,
    ) -> Result<PathMatches<'a>, EvaluationError> {
        let (mut values, mut has_missing_field, mut is_recursive_descent) =
            (vec![root], false, false);
        for segment in &self.0 {
            let mut next = PathMatches::default();
            for value in values {
                match segment.apply(value, &mut next, cost_limit) {
                    // A recursive descent visits values of every type.
                    Err(EvaluationError::NotAList) if is_recursive_descent => {}
                    result => result?,
                }
            }
            has_missing_field |= next.has_missing_field && !is_recursive_descent;
            is_recursive_descent = matches!(segment, Segment::Descendants);
            values = next.values;
        }
        Ok(PathMatches { has_missing_field: has_missing_field || values.is_empty(), values })
    }
}

fn list_children(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|object| object.values());
    value.as_array().into_iter().flatten().chain(fields)
}

/// A negative `position` counts from the end.
fn resolve_index(position: i64, length: usize) -> Option<usize> {
    let distance = usize::try_from(position.unsigned_abs()).ok()?;
    if position < 0 { length.checked_sub(distance) } else { Some(distance) }
}

impl<'a> PathMatches<'a> {
    fn push(
        &mut self,
        value: Option<&'a Value>,
        cost_limit: &mut CostLimit,
    ) -> Result<(), EvaluationError> {
        match value {
            None | Some(Value::Null) => self.has_missing_field = true,
            Some(value) => self.values.push(value),
        }
        cost_limit.charge(1)
    }
}

impl Segment {
    fn apply<'a>(
        &self,
        parent: &'a Value,
        matches: &mut PathMatches<'a>,
        cost_limit: &mut CostLimit,
    ) -> Result<(), EvaluationError> {
        cost_limit.charge(1)?;
        let get_list = || parent.as_array().ok_or(EvaluationError::NotAList);
        match self {
            Self::Fields(names) => {
                names.iter().try_for_each(|name| matches.push(parent.get(name), cost_limit))
            }
            Self::Children => {
                list_children(parent).try_for_each(|child| matches.push(Some(child), cost_limit))
            }
            Self::Descendants => {
                let mut pending = vec![parent];
                while let Some(value) = pending.pop() {
                    matches.values.push(value);
                    let previous_count = pending.len();
                    pending.extend(list_children(value).rev());
                    cost_limit.charge(pending.len() - previous_count)?;
                }
                Ok(())
            }
            Self::Indices(positions) => {
                let list = get_list()?;
                let get_item = |position| {
                    resolve_index(position, list.len()).and_then(|index| list.get(index))
                };
                positions
                    .iter()
                    .try_for_each(|position| matches.push(get_item(*position), cost_limit))
            }
            Self::Slice { start, end, stride } => {
                let list = get_list()?;
                let clamp =
                    |position| resolve_index(position, list.len()).unwrap_or(0).min(list.len());
                let items = list.get(start.map_or(0, clamp)..end.map_or(list.len(), clamp));
                let mut items = items.unwrap_or_default().iter().step_by(*stride);
                items.try_for_each(|item| matches.push(Some(item), cost_limit))
            }
            Self::Filter(path, comparison) => get_list()?.iter().try_for_each(|item| {
                cost_limit.charge(1)?;
                let passes = match (path.select(item, cost_limit)?.values.first(), comparison) {
                    (Some(actual), Some((allowed, expected))) => {
                        allowed.contains(&compare_values(actual, expected, cost_limit)?)
                    }
                    (actual, _) => actual.is_some(),
                };
                matches.values.extend(passes.then_some(item));
                Ok(())
            }),
        }
    }
}

fn compare_values(
    left: &Value,
    right: &Value,
    cost_limit: &mut CostLimit,
) -> Result<Ordering, EvaluationError> {
    if let (Some(left), Some(right)) = (left.as_i64(), right.as_i64()) {
        return Ok(left.cmp(&right));
    }
    Ok(match left.as_f64().zip(right.as_f64()).and_then(|(left, right)| left.partial_cmp(&right)) {
        Some(order) => order,
        None => convert_to_text(left, cost_limit)?.cmp(&convert_to_text(right, cost_limit)?),
    })
}

fn convert_to_text<'a>(
    value: &'a Value,
    cost_limit: &mut CostLimit,
) -> Result<Cow<'a, str>, EvaluationError> {
    match value.as_str() {
        Some(text) => cost_limit.charge_bytes(text.len()).map(|()| text.into()),
        None => {
            let text = value.to_string();
            cost_limit.charge(1 + text.len() / 4).map(|()| text.into())
        }
    }
}

/// A test of the text at a path, such as `.status.phase!=Failed`.
#[derive(Debug)]
pub struct FieldSelector {
    pub path: JsonPath,
    test: FieldTest,
}

#[derive(Debug)]
enum FieldTest {
    Equals(String),
    NotEquals(String),
    IsSet,
}

impl FieldSelector {
    pub fn matches(
        &self,
        object: &Value,
        cost_limit: &mut CostLimit,
    ) -> Result<bool, EvaluationError> {
        let actual = self.path.select(object, cost_limit)?.values;
        let texts: Vec<_> = actual
            .into_iter()
            .map(|it| convert_to_text(it, cost_limit))
            .collect::<Result<_, _>>()?;
        let joined = texts.join(" ");
        let actual = joined.trim();
        Ok(match &self.test {
            FieldTest::Equals(expected) => actual == expected,
            FieldTest::NotEquals(rejected) => actual != rejected,
            FieldTest::IsSet => {
                !["", "0", "false"].iter().any(|it| it.eq_ignore_ascii_case(actual))
            }
        })
    }
}
