//! The keys that a Tenant forbids or requires on its namespaces.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::{ForbiddenKeys, NamespaceOptions};

use super::LabelsAndAnnotations;
use super::validator::{RegexField, Validator};
use crate::common::selector::check_label_key;
use crate::common::text::quote_text;

/// In each array, index 0 is for labels and index 1 for annotations.
#[derive(Debug)]
pub(super) struct KeyRules {
    forbidden: [(BTreeSet<String>, RegexField); 2],
    /// Each key with the source text and compiled form of its regex.
    pub required: [BTreeMap<String, (String, RegexField)>; 2],
}

impl KeyRules {
    pub(super) fn compile(validator: &mut Validator, options: &NamespaceOptions) -> Self {
        let forbidden = [
            ("forbiddenLabels", &options.forbidden_labels),
            ("forbiddenAnnotations", &options.forbidden_annotations),
        ];
        let forbidden = forbidden.map(|(field, keys)| {
            let ForbiddenKeys { denied, denied_regex } = keys.clone().unwrap_or_default();
            let path = format!("spec.namespaceOptions.{field}.denied");
            let valid_keys = validator.compile_each(&path, &denied, |validator, path, key| {
                validator.reject_if_some(path, check_label_key(key)).map(|()| key.clone())
            });
            (
                valid_keys.into_iter().collect(),
                validator.compile_regex(&format!("{path}Regex"), &denied_regex),
            )
        });
        let required = options.required_metadata.clone().unwrap_or_default();
        let required = [("labels", required.labels), ("annotations", required.annotations)];
        let required = required.map(|(field, keys)| {
            let path = format!("spec.namespaceOptions.requiredMetadata.{field}");
            let valid_keys =
                validator.filter_valid_entries(&path, &keys, |key, _| check_label_key(key));
            let compiled = valid_keys.iter().map(|(key, text)| {
                let regex = validator.compile_regex(&format!("{path}[{key}]"), text);
                (key.into(), (text.into(), regex))
            });
            compiled.collect()
        });
        Self { forbidden, required }
    }

    pub(super) fn forbids(&self, field_index: usize, key: &str) -> bool {
        let (denied, regex) = &self.forbidden[field_index];
        denied.contains(key) || regex.forbids(key)
    }

    /// Describes the first required key that `new` lacks or has an invalid value for. If `old` is
    /// given, only changed keys are checked.
    pub(super) fn find_unmet_requirement(
        &self,
        old: Option<&LabelsAndAnnotations>,
        new: &LabelsAndAnnotations,
    ) -> Option<String> {
        self.required.iter().enumerate().find_map(|(field_index, required)| {
            required.iter().find_map(|(key, (text, regex))| {
                let (field_name, value) = (
                    LabelsAndAnnotations::FIELD_NAMES[field_index],
                    new.maps()[field_index].get(key.as_str()),
                );
                let regex_clause = match regex {
                    RegexField::Unset => String::new(),
                    _ => format!(" with a value that matches {}", quote_text(text)),
                };
                let is_met = old
                    .is_some_and(|old| old.maps()[field_index].get(key.as_str()) == value)
                    || value.is_some_and(|it| regex_clause.is_empty() || regex.allows(it));
                (!is_met).then(|| format!("requires the {field_name} {key}{regex_clause}; set it"))
            })
        })
    }
}
