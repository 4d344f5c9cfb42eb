//! Annotations that copy a Tenant's constraints to its namespaces, for when the Tenant cannot be
//! read: in the static admission policies, and after the Tenant's deletion.

use plimsoll_api::{ENFORCE_LABEL, Mode, TENANT_LABEL};

use super::keys::{
    BUDGET_TERMS_ANNOTATION, DENIED_PRIORITY_CLASSES_ANNOTATION, OPTIONAL_LEVELS_ANNOTATION,
};
use super::pod_security_level::Level;
use super::{Namespace, RETAINED_SPEC_ANNOTATION, Tenant, TenantRegistry};
use crate::Labels;
use crate::common::selector::ValueSet;

/// Encodes an absent label in a term. It is not a valid label value.
pub(crate) const ABSENT_VALUE: &str = "/";
/// A term with more values is narrowed to the label's current value, to bound the annotation's
/// size.
const MAX_TERM_VALUES: usize = 64;

fn format_term(key: &str, values: &ValueSet, labels: &Labels) -> String {
    if values.listed().count() > MAX_TERM_VALUES {
        return format!("{key}={}", labels.get(key).unwrap_or(ABSENT_VALUE));
    }
    let is_exclusion = values.contains(Some(ABSENT_VALUE));
    let absent = (values.contains(None) != is_exclusion).then_some(ABSENT_VALUE);
    let value_list = Vec::from_iter(values.listed().chain(absent)).join(",");
    format!("{key}{}={value_list}", if is_exclusion { "!" } else { "" })
}

impl Namespace {
    fn set_constraint_annotations(&mut self, values: [String; 4]) {
        let keys = [
            DENIED_PRIORITY_CLASSES_ANNOTATION,
            OPTIONAL_LEVELS_ANNOTATION,
            BUDGET_TERMS_ANNOTATION,
            RETAINED_SPEC_ANNOTATION,
        ];
        for (key, value) in keys.into_iter().zip(values) {
            self.meta.annotations.set(key, Some(value.as_str()).filter(|it| !it.is_empty()));
        }
    }

    pub(super) fn remove_constraints(&mut self) {
        self.remove_default_label();
        self.set_constraint_annotations(Default::default());
    }
}

impl TenantRegistry {
    /// Whether the budgets of `tenant` deny requests instead of warning.
    pub(super) fn enforces_budgets(&self, tenant: &Tenant) -> bool {
        self.settings.cluster.is_enforced(tenant.mode)
    }

    /// Returns `namespace` with the constraints of `tenant`. The Pod Security label is unchanged
    /// while the default level is unknown.
    pub fn add_constraints(&self, tenant: &Tenant, namespace: Namespace) -> Namespace {
        self.add_constraints_at(self.default_level.get_level(), tenant, namespace)
    }

    fn add_constraints_at(
        &self,
        default_level: Option<Level>,
        tenant: &Tenant,
        mut namespace: Namespace,
    ) -> Namespace {
        if let Some(level) = default_level {
            namespace.set_default_label(tenant.mode, level);
        }
        let labels = &namespace.meta.labels;
        let selectors = tenant.budget_selectors.iter();
        let terms = selectors
            .filter(|selector| self.enforces_budgets(tenant) && selector.matches(labels))
            .flat_map(|selector| selector.terms().filter(|(key, _)| *key != TENANT_LABEL));
        let terms = Vec::from_iter(terms.map(|(key, values)| format_term(key, values, labels)));
        let denied = tenant.get_denied_priority_classes().filter(|_| tenant.mode == Mode::Enforce);
        let optional_levels = tenant.get_optional_levels().into_iter().map(Level::name);
        namespace.set_constraint_annotations([
            Vec::from_iter(denied).join(","),
            Vec::from_iter(optional_levels).join(","),
            terms.join(";"),
            tenant.retained_spec.clone(),
        ]);
        namespace
    }

    /// Returns the default Pod Security level, or `restricted` if it is not yet known.
    pub(super) fn get_safe_level(&self) -> Level {
        self.default_level.get_level().unwrap_or(Level::Restricted)
    }

    /// Returns `namespace` with the metadata that it must have when created in `tenant`.
    pub fn prepare_namespace(&self, tenant: &Tenant, namespace: &Namespace) -> Namespace {
        self.prepare_namespace_at(self.get_safe_level(), tenant, namespace)
    }

    pub(super) fn prepare_namespace_at(
        &self,
        default_level: Level,
        tenant: &Tenant,
        namespace: &Namespace,
    ) -> Namespace {
        let mut namespace = namespace.clone();
        // Drop an explicit label that equals the default level, so that the namespace follows the
        // default if that becomes stricter.
        if tenant.mode == Mode::Enforce
            && default_level == Level::Baseline
            && namespace.meta.label(ENFORCE_LABEL) == Some(default_level.name())
        {
            namespace.meta.labels.set(ENFORCE_LABEL, None);
        }
        self.add_constraints_at(
            Some(default_level),
            tenant,
            namespace.build_initial_metadata(tenant),
        )
    }

    /// Whether `self` and `other` have the same default Pod Security level and cluster mode, which
    /// determine the constraint annotations.
    pub fn has_same_defaults(&self, other: &Self) -> bool {
        self.default_level == other.default_level
            && self.settings.cluster.mode == other.settings.cluster.mode
    }
}
