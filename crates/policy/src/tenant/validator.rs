//! Validates individual fields of a spec and collects their errors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::Subject;
use plimsoll_expression::UserRegex;

use super::subjects::validate_subject_name;
use crate::common::selector::{Selector, check_label_key, check_label_value};
use crate::common::text::quote_text;
use crate::{FieldError, Labels};

/// The maximum length of any list or map in a spec.
pub(super) const MAX_ENTRIES: usize = 1_000;
/// The API server's limit for the annotations of one object.
const MAX_METADATA_BYTES: usize = 256 << 10;

/// Accumulates field errors. Each method omits invalid values from its result.
#[derive(Default)]
pub(super) struct Validator {
    pub errors: Vec<FieldError>,
}

/// A regular expression field. An invalid one allows nothing and forbids everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum RegexField {
    #[default]
    Unset,
    Valid(UserRegex),
    Invalid,
}

impl RegexField {
    pub(super) fn allows(&self, text: &str) -> bool {
        matches!(self, Self::Valid(pattern) if pattern.is_match(text))
    }

    pub(super) fn forbids(&self, text: &str) -> bool {
        *self == Self::Invalid || self.allows(text)
    }
}

impl Validator {
    pub(super) fn reject_if_some(&mut self, path: &str, message: Option<String>) -> Option<()> {
        let Some(message) = message else { return Some(()) };
        self.errors.push(FieldError::new(path, message));
        None
    }

    fn check_entry_count(&mut self, path: &str, entry_count: usize) {
        let message = || format!("at most {MAX_ENTRIES} entries are allowed; use fewer");
        self.reject_if_some(path, (entry_count > MAX_ENTRIES).then(message));
    }

    pub(super) fn compile_each<Item, Compiled>(
        &mut self,
        path: &str,
        items: &[Item],
        mut compile: impl FnMut(&mut Self, &str, &Item) -> Option<Compiled>,
    ) -> Vec<Compiled> {
        self.check_entry_count(path, items.len());
        let items = items.iter().take(MAX_ENTRIES).enumerate();
        items.filter_map(|(index, item)| compile(self, &format!("{path}[{index}]"), item)).collect()
    }

    pub(super) fn compile_selector(
        &mut self,
        path: &str,
        source: &LabelSelector,
    ) -> Option<Selector> {
        Selector::compile(source, path).map_err(|errors| self.errors.extend(errors)).ok()
    }

    pub(super) fn compile_regex(&mut self, path: &str, text: &str) -> RegexField {
        match UserRegex::parse(text) {
            Ok(pattern) => pattern.map_or(RegexField::Unset, RegexField::Valid),
            Err(message) => {
                self.reject_if_some(path, Some(message));
                RegexField::Invalid
            }
        }
    }

    pub(super) fn validate_subject(&mut self, path: &str, subject: &Subject) -> Option<Subject> {
        self.reject_if_some(&format!("{path}.name"), validate_subject_name(subject))
            .map(|()| subject.clone())
    }

    pub(super) fn validate_role(&mut self, path: &str, name: &str) -> Option<String> {
        let is_valid = !matches!(name, "" | "." | "..")
            && name.len() <= 200
            && !name
                .contains(|c: char| matches!(c, '/' | '%') || c.is_whitespace() || c.is_control());
        let message =
            || format!("{} is not the name of a ClusterRole, such as admin", quote_text(name));
        self.reject_if_some(path, (!is_valid).then(message)).map(|()| name.into())
    }

    pub(super) fn validate_roles(
        &mut self,
        path: &str,
        names: Option<&[String]>,
        default_roles: &[&str],
    ) -> Vec<String> {
        match names {
            Some(names) => self.compile_each(path, names, |validator, path, name| {
                validator.validate_role(path, name)
            }),
            None => default_roles.iter().map(|&name| name.into()).collect(),
        }
    }

    /// Returns the entries of `map` for which `validate_entry` returns no error.
    pub(super) fn filter_valid_entries(
        &mut self,
        path: &str,
        map: &BTreeMap<String, String>,
        validate_entry: impl Fn(&str, &str) -> Option<String>,
    ) -> Labels {
        self.check_entry_count(path, map.len());
        let byte_count: usize = map.iter().map(|(key, value)| key.len() + value.len()).sum();
        if byte_count > MAX_METADATA_BYTES {
            let message =
                format!("keys and values may total at most {} KiB", MAX_METADATA_BYTES >> 10);
            self.reject_if_some(path, Some(message));
            return Labels::default();
        }
        let entries = map.iter().take(MAX_ENTRIES);
        let valid_entries = entries
            .filter(|(key, value)| self.reject_if_some(path, validate_entry(key, value)).is_some());
        valid_entries.collect()
    }

    pub(super) fn validate_labels(&mut self, path: &str, map: &BTreeMap<String, String>) -> Labels {
        self.filter_valid_entries(path, map, |key, value| {
            check_label_key(key).or_else(|| check_label_value(value))
        })
    }
}
