//! Label selectors, compiled to one set of allowed values per label.

mod algebra;
mod index;
mod list;
mod value_set;

use std::collections::BTreeMap;

use compact_str::CompactString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::names::{NAME_SYNTAX, is_label_value, is_qualified_name};
use super::text::quote_text;
use crate::{FieldError, Labels};

pub(crate) use algebra::merge_selectors;
pub use index::LabelIndex;
#[cfg(test)]
pub(crate) use list::MAX_SELECTORS;
pub(crate) use list::{compile_selectors, list_selector_warnings};
pub(crate) use value_set::ValueSet;

/// The maximum number of terms in one selector, `matchLabels` and `matchExpressions` together.
pub(crate) const MAX_TERMS: usize = 32;
/// The maximum number of values in one term.
pub(crate) const MAX_VALUES: usize = 5_000;

/// A valid label selector. The default matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector {
    /// Never contains `ValueSet::ANY`, so equivalent selectors compare equal.
    allowed: BTreeMap<CompactString, ValueSet>,
}

impl Selector {
    /// Compiles the selector at the field path `path`, or returns all its errors.
    pub fn compile(source: &LabelSelector, path: &str) -> Result<Self, Vec<FieldError>> {
        let labels = source.match_labels.iter().flatten();
        let expressions = source.match_expressions.as_deref().unwrap_or_default();
        if labels.clone().count() + expressions.len() > MAX_TERMS {
            let message = format!(
                "a selector may have at most {MAX_TERMS} terms; give the namespaces a label in common"
            );
            return Err(vec![FieldError::new(path, message)]);
        }

        let mut selector = Self::default();
        let mut errors = Vec::new();
        for (key, value) in labels {
            let messages = check_label_key(key).into_iter().chain(check_label_value(value));
            errors.extend(
                messages.map(|message| FieldError::new(format!("{path}.matchLabels"), message)),
            );
            selector.require(key, &ValueSet::one_of(std::slice::from_ref(value)));
        }
        for (index, term) in expressions.iter().enumerate() {
            let mut record_error = |field: &str, message: String| {
                errors.push(FieldError::new(
                    format!("{path}.matchExpressions[{index}].{field}"),
                    message,
                ));
            };
            let values = term.values.as_deref().unwrap_or_default();
            if let Some(message) = check_label_key(&term.key) {
                record_error("key", message);
            }
            if values.len() > MAX_VALUES {
                record_error(
                    "values",
                    format!(
                        "a term may have at most {MAX_VALUES} values; give the namespaces a label in common"
                    ),
                );
                continue;
            }
            for (index, value) in values.iter().enumerate() {
                if let Some(message) = check_label_value(value) {
                    record_error(&format!("values[{index}]"), message);
                }
            }
            match ValueSet::parse(&term.operator, values) {
                Ok(set) => selector.require(&term.key, &set),
                Err((field, message)) => record_error(field, message),
            }
        }
        if errors.is_empty() { Ok(selector) } else { Err(errors) }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms().all(|(key, set)| set.contains(labels.get(key)))
    }

    /// False when terms on one label contradict each other.
    pub(crate) fn can_match(&self) -> bool {
        self.allowed.values().all(|set| *set != ValueSet::NONE)
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = (&str, &ValueSet)> {
        self.allowed.iter().map(|(key, set)| (key.as_str(), set))
    }

    /// Returns each term's key, and the term in the syntax of `kubectl --selector`. Keys and values
    /// are validated, so none contains that syntax.
    pub(crate) fn format_terms(&self) -> impl Iterator<Item = (&str, String)> {
        self.terms().flat_map(|(key, set)| {
            set.to_requirements().map(move |(operator, values)| {
                let text = match (operator, &values.unwrap_or_default()[..]) {
                    ("Exists", _) => key.to_owned(),
                    ("DoesNotExist", _) => format!("!{key}"),
                    ("In", [value]) => format!("{key}={value}"),
                    (_, values) => {
                        format!("{key} {} ({})", operator.to_lowercase(), values.join(","))
                    }
                };
                (key, text)
            })
        })
    }

    /// Adds a term.
    pub(crate) fn require(&mut self, key: &str, set: &ValueSet) {
        let narrowed = self.remove_term(key).intersection(set);
        self.set_term(key, narrowed);
    }

    /// Converts to Kubernetes' type. [`Self::can_match`] must be true.
    pub(crate) fn to_label_selector(&self) -> LabelSelector {
        let terms: Vec<_> = self
            .terms()
            .flat_map(|(key, set)| {
                set.to_requirements().map(|(operator, values)| LabelSelectorRequirement {
                    key: key.to_owned(),
                    operator: operator.to_owned(),
                    values,
                })
            })
            .collect();
        LabelSelector {
            match_expressions: (!terms.is_empty()).then_some(terms),
            match_labels: None,
        }
    }

    fn remove_term(&mut self, key: &str) -> ValueSet {
        self.allowed.remove(key).unwrap_or(ValueSet::ANY)
    }

    fn set_term(&mut self, key: &str, set: ValueSet) {
        if set != ValueSet::ANY {
            self.allowed.insert(key.into(), set);
        }
    }
}

pub(crate) fn check_label_key(key: &str) -> Option<String> {
    (!is_qualified_name(key)).then(|| {
        format!(
            "{} is not a label key; use an optional domain and '/', then {NAME_SYNTAX}",
            quote_text(key)
        )
    })
}

pub(crate) fn check_label_value(value: &str) -> Option<String> {
    (!is_label_value(value))
        .then(|| format!("{} is not a label value; use {NAME_SYNTAX}", quote_text(value)))
}
