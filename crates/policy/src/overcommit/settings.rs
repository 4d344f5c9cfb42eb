//! The overcommit settings of the PlimsollConfiguration, compiled.

use compact_str::CompactString;
use plimsoll_api::{FailurePolicy, Mode, OvercommitSettings, PlimsollConfigurationSpec};

use crate::common::field_error::list_added_errors;
use crate::common::selector::{Selector, check_label_key};
use crate::{FieldError, Labels};

const PATH: &str = "spec.overcommit";

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub(crate) label: CompactString,
    pub(crate) mode: Mode,
    pub(super) failure_policy: FailurePolicy,
    pub(crate) restrictions: Vec<Restriction>,
    pub(super) errors: Vec<FieldError>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Restriction {
    pub(crate) selector: Selector,
    pub(super) classes: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::compile(&PlimsollConfigurationSpec::default())
    }
}

impl Settings {
    /// An invalid `classLabel` falls back to the default, and an invalid restriction is omitted.
    pub fn compile(spec: &PlimsollConfigurationSpec) -> Self {
        let OvercommitSettings { mut class_label, failure_policy, restrictions } =
            spec.overcommit.clone().unwrap_or_default();
        let mut errors = Vec::new();
        if let Some(message) = check_label_key(&class_label) {
            errors.push(FieldError::new(format!("{PATH}.classLabel"), message));
            class_label = OvercommitSettings::default().class_label;
        }
        let valid = restrictions.into_iter().enumerate().filter_map(|(index, restriction)| {
            let path = format!("{PATH}.restrictions[{index}].namespaceSelector");
            let selector = Selector::compile(&restriction.namespace_selector, &path);
            let selector =
                selector.map_err(|selector_errors| errors.extend(selector_errors)).ok()?;
            let classes = restriction.allowed_classes;
            selector.can_match().then_some(Restriction { selector, classes })
        });
        let restrictions = valid.collect();
        Self { label: class_label.into(), mode: spec.mode, failure_policy, restrictions, errors }
    }

    /// Returns the errors that these settings have and `old` did not.
    pub fn list_added_errors(&self, old: Option<&Self>) -> Vec<FieldError> {
        list_added_errors(old.map_or(&[], |old| &old.errors), &self.errors)
    }

    /// Returns the classes that a namespace with `labels` may use, or `None` if it is unrestricted.
    pub(super) fn find_allowed_classes(&self, labels: &Labels) -> Option<&[String]> {
        self.restrictions.iter().find(|it| it.selector.matches(labels)).map(|it| &it.classes[..])
    }
}
