//! Validates the create or update of a custom quota.

use plimsoll_api::{GlobalCustomQuotaSpec, Mode};
use plimsoll_quantity::{Quantity, Unit};

use super::{LIMIT_PATH, Quota};
use crate::FieldError;
use crate::common::field_error::list_added_errors;
use crate::common::selector::list_selector_warnings;
use crate::quota::SELECTORS_PATH;

/// A spec, and its result from [`Quota::compile`].
type CompiledSpec<'a> = (&'a GlobalCustomQuotaSpec, &'a (Quota, Vec<FieldError>));

/// Whether the update changes which objects are selected, or how they are evaluated.
pub fn changes_evaluation(old: &GlobalCustomQuotaSpec, new: &GlobalCustomQuotaSpec) -> bool {
    old.namespace_selectors != new.namespace_selectors
        || old.quota.scope_selectors != new.quota.scope_selectors
        || old.quota.sources != new.quota.sources
}

/// Returns the errors that an update adds. `committed` is the sum of usage and holds.
pub fn validate_update(
    old: Option<CompiledSpec<'_>>,
    new: CompiledSpec<'_>,
    committed: Quantity,
) -> Vec<FieldError> {
    let (new, (after, errors)) = new;
    let Some((old, (before, old_errors))) = old else { return errors.clone() };
    let mut added_errors = list_added_errors(old_errors, errors);
    // With other sources the old usage is not comparable, so the limit is unrestricted, as for a
    // new quota.
    let is_comparable =
        !changes_evaluation(old, new) && errors.iter().all(|it| it.path != LIMIT_PATH);
    let is_enforced = [before.mode(), after.mode()].contains(&Mode::Enforce);
    if is_comparable && is_enforced && after.limit() < before.limit().min(committed) {
        let [before, after, committed] =
            Unit::format_all([before.limit(), after.limit(), committed]);
        let message = format!(
            "cannot be lowered from {before} to {after} while {committed} is used or held; free some first, or set mode: Audit in an earlier edit"
        );
        added_errors.push(FieldError::new(LIMIT_PATH, message));
    }
    added_errors
}

/// Returns warnings for settings that are valid but probably unintended.
pub fn list_warnings(spec: &GlobalCustomQuotaSpec) -> Vec<String> {
    list_selector_warnings("quota", SELECTORS_PATH, &spec.namespace_selectors)
}
