//! The labels and annotations that tenancy reserves on a namespace.

use plimsoll_api::{CORDONED_LABEL, NAME_LABEL, PROMOTE_LABEL, TENANT_LABEL};

use super::pod_security_level::validate_pod_security_label;
use crate::common::selector::{check_label_key, check_label_value};
use crate::common::well_known::MANAGED_KEYS_ANNOTATION;
use crate::pool::READY_LABEL;

/// On a namespace, the name of the Tenant whose policies have been created in it.
pub const PROVISIONED_LABEL: &str = "plimsoll.dev/provisioned";

/// On a namespace, the [`MetadataTarget`]s whose objects may have managed keys.
pub const MANAGED_KINDS_ANNOTATION: &str = "plimsoll.dev/managed-kinds";

/// On a namespace that an owner created, that owner's user name.
pub(super) const CREATED_BY_ANNOTATION: &str = "plimsoll.dev/created-by";

/// The PriorityClasses that pods may not use, separated by commas.
pub(crate) const DENIED_PRIORITY_CLASSES_ANNOTATION: &str = "plimsoll.dev/denied-priority-classes";

/// The Pod Security levels that an owner may lower the namespace to, separated by commas.
pub(crate) const OPTIONAL_LEVELS_ANNOTATION: &str = "plimsoll.dev/optional-pod-security";

/// The label terms by which budgets select the namespace, as `KEY=A,B;KEY!=C`.
pub(crate) const BUDGET_TERMS_ANNOTATION: &str = "plimsoll.dev/budget-terms";

/// The workload rules that remain enforced after the Tenant is deleted, as a TenantSpec in JSON.
pub const RETAINED_SPEC_ANNOTATION: &str = "plimsoll.dev/retained-spec";

/// On a namespace, the label that Plimsoll has set by default, as `KEY=LEVEL`.
pub const DEFAULT_LEVEL_ANNOTATION: &str = "plimsoll.dev/default-pod-security";

pub(super) const NODE_SELECTOR_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/node-selector";

pub(super) const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The labels (index 0) and annotations (index 1) that only Plimsoll sets on a namespace.
pub(crate) const OPERATOR_KEYS: [&[&str]; 2] = [
    &[PROVISIONED_LABEL],
    &[
        MANAGED_KEYS_ANNOTATION,
        MANAGED_KINDS_ANNOTATION,
        CREATED_BY_ANNOTATION,
        DEFAULT_LEVEL_ANNOTATION,
        OPTIONAL_LEVELS_ANNOTATION,
        DENIED_PRIORITY_CLASSES_ANNOTATION,
        BUDGET_TERMS_ANNOTATION,
        RETAINED_SPEC_ANNOTATION,
    ],
];

const RESERVED_KEYS: [&str; 5] =
    [TENANT_LABEL, PROMOTE_LABEL, CORDONED_LABEL, READY_LABEL, NAME_LABEL];

pub(super) fn validate_managed_label(key: &str, value: &str) -> Option<String> {
    validate_managed_key(key)
        .or_else(|| check_label_value(value))
        .or_else(|| validate_pod_security_label(key, value))
}

pub(super) fn validate_managed_key(key: &str) -> Option<String> {
    let is_reserved =
        OPERATOR_KEYS.iter().any(|keys| keys.contains(&key)) || RESERVED_KEYS.contains(&key);
    let build_message = || format!("{key} is reserved; choose another key");
    check_label_key(key).or_else(|| is_reserved.then(build_message))
}
