//! Validates the classes and node selectors of the objects in a Tenant's namespaces.

use super::workload::ClassLookup;
use super::{ClassKind, Denial, Tenant, Workload, WorkloadKind};
use crate::common::text::quote_text;

pub(crate) struct WorkloadDenial<'w> {
    pub denial: Denial,
    /// The kind and name of the class that caused the denial, if a class did.
    pub denied_class: Option<(ClassKind, &'w str)>,
}

impl Tenant {
    /// Validates the classes and node selector of `new`. An update is denied only for a class that
    /// it adds.
    pub fn validate_workload(
        &self,
        kind: WorkloadKind,
        old: Option<&Workload>,
        new: &Workload,
        find_class: ClassLookup<'_>,
    ) -> Result<(), Denial> {
        self.check_workload(kind, old, new, find_class).map_err(|error| error.denial)
    }

    /// As [`Self::validate_workload`], with the class that caused a denial.
    pub(crate) fn check_workload<'w>(
        &self,
        kind: WorkloadKind,
        old: Option<&Workload>,
        new: &'w Workload,
        find_class: ClassLookup<'_>,
    ) -> Result<(), WorkloadDenial<'w>> {
        let priority_classes = new.list_class_names(ClassKind::Priority);
        if kind == WorkloadKind::Pod
            && old.is_none()
            && let Some(name) = self
                .get_denied_priority_classes()
                .find_map(|denied| priority_classes.iter().copied().find(|name| *name == denied))
        {
            let denial = self.deny_unless_audit(&format!(
                "does not allow PriorityClass \"{name}\"; use another, or ask an administrator to list it in spec.priorityClasses.allowed"
            ));
            return Err(WorkloadDenial { denial, denied_class: Some((ClassKind::Priority, name)) });
        }
        for &class in kind.class_kinds() {
            let Some(rule) = &self.classes[class as usize] else { continue };
            let (names, old_names) =
                (new.list_class_names(class), old.map(|old| old.list_class_names(class)));
            let has_no_class = names.is_empty() || new.annotated_storage_class() == Some("");
            if class == ClassKind::Storage && old.is_none() && has_no_class {
                let denial = self.deny_unless_audit(&format!(
                    "needs a StorageClass on every volume claim; {}",
                    rule.suggest_allowed_classes()
                ));
                return Err(WorkloadDenial { denial, denied_class: None });
            }
            for name in
                names.into_iter().filter(|name| !old_names.iter().flatten().any(|it| it == name))
            {
                let existing_class = find_class(class, name);
                // The cluster's default class is indistinguishable from an omitted one, which is
                // allowed.
                let is_omitted = class == ClassKind::Priority
                    && rule.default.is_none()
                    && existing_class.as_ref().is_some_and(|it| it.is_default);
                let violation = if !is_omitted && !rule.allows(name, existing_class.as_ref()) {
                    "does not allow"
                } else if existing_class.is_none()
                    && matches!(class, ClassKind::Gateway | ClassKind::Device)
                {
                    "finds no"
                } else {
                    continue;
                };
                let denial = self.deny_unless_audit(&format!(
                    "{violation} {} {}; {}",
                    class.kind(),
                    quote_text(name),
                    rule.suggest_allowed_classes()
                ));
                return Err(WorkloadDenial { denial, denied_class: Some((class, name)) });
            }
        }
        let get_selector_value = |key: &str| new.spec.as_ref()?.node_selector.get(key);
        match self.node_selector.iter().find(|(key, value)| get_selector_value(key) != Some(value))
        {
            Some((key, value)) if kind == WorkloadKind::Pod && old.is_none() => {
                let denial = self.deny_unless_audit(&format!(
                "runs its pods on nodes with {key}={value}; remove {key} from the pod's nodeSelector"
            ));
                Err(WorkloadDenial { denial, denied_class: None })
            }
            _ => Ok(()),
        }
    }
}
