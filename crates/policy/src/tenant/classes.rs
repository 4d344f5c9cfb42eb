//! Which classes a Tenant may use. Admission and status share these rules.

use plimsoll_api::ClassDefaults;

use super::{Class, ClassKind, Tenant};
use crate::Labels;

/// Pods of these classes preempt the cluster's own components, or Plimsoll.
const RESERVED_PRIORITY_CLASSES: [&str; 3] =
    ["plimsoll", "system-cluster-critical", "system-node-critical"];

impl Tenant {
    /// Returns the reserved PriorityClasses that the Tenant does not allow by name or regex. A
    /// label selector could match them by accident, so selectors are ignored.
    pub(super) fn get_denied_priority_classes(&self) -> impl Iterator<Item = &'static str> {
        let rule = self.classes[ClassKind::Priority as usize].as_deref();
        let classes = RESERVED_PRIORITY_CLASSES.into_iter();
        classes.filter(move |name| !rule.is_some_and(|rule| rule.allows(name, None)))
    }

    /// Whether the Tenant's list for `kind` allows the class. False if the Tenant has no such list.
    pub fn allows_class(&self, kind: ClassKind, name: &str, class: &Class) -> bool {
        self.classes[kind as usize].as_ref().is_some_and(|rule| rule.allows(name, Some(class)))
            && !(kind == ClassKind::Priority
                && self.get_denied_priority_classes().any(|it| it == name))
    }

    /// Whether the rule for `kind` has a label selector.
    pub fn selects_classes_by_label(&self, kind: ClassKind) -> bool {
        self.classes[kind as usize].as_ref().is_some_and(|rule| rule.selector.is_some())
    }

    pub fn node_selector(&self) -> &Labels {
        &self.node_selector
    }

    /// Returns the Tenant's default classes, for cost forecasts.
    pub fn get_class_defaults(&self) -> ClassDefaults {
        let [priority_class, runtime_class, storage_class] =
            [ClassKind::Priority, ClassKind::Runtime, ClassKind::Storage]
                .map(|kind| self.default_class(kind).unwrap_or_default().into());
        ClassDefaults { priority_class, runtime_class, storage_class, ..ClassDefaults::default() }
    }

    pub(super) fn default_class(&self, kind: ClassKind) -> Option<&str> {
        self.classes[kind as usize].as_ref()?.default.as_deref()
    }
}
