//! Validates the create or update of a GlobalResourceQuota.

use plimsoll_api::{GlobalResourceQuotaSpec, Mode};
use plimsoll_quantity::{Quantity, ResourceList, Unit};

use super::{HARD_PATH, Quota, QuotaKey};
use crate::FieldError;
use crate::common::field_error::list_added_errors;
use crate::common::limit::{build_key_path, parse_limit};
use crate::common::selector::list_selector_warnings;
use crate::quota::SELECTORS_PATH;

/// Returns the errors that an update adds. `committed` is the sum of usage and holds, by key.
///
/// An error that `old` also has is allowed, so that an invalid quota can be fixed incrementally.
pub fn validate_update(
    name: &str,
    old: Option<&GlobalResourceQuotaSpec>,
    new: &GlobalResourceQuotaSpec,
    committed: &ResourceList,
) -> Vec<FieldError> {
    let (after, errors) = Quota::compile(name, new);
    let Some(old) = old else { return errors };
    let (before, old_errors) = Quota::compile(name, old);
    let mut errors = list_added_errors(&old_errors, &errors);
    if old.mode == Mode::Audit && new.mode == Mode::Audit {
        return errors;
    }

    let changes_selection = before.selectors != after.selectors || before.scopes != after.scopes;
    for key in &before.keys {
        let lowered_to = match new.quota.hard.get(&key.name).map(|value| parse_limit(value, false))
        {
            None => None,
            Some(Ok(hard)) if hard < key.hard => Some(hard),
            Some(_) => continue,
        };
        let committed = committed.get(&key.name).copied().unwrap_or_default();
        if let Some(message) = check_limit_reduction(key, lowered_to, committed, changes_selection)
        {
            errors.push(FieldError::new(build_key_path(HARD_PATH, &key.name), message));
        }
    }
    errors
}

/// Returns why the limit of `key` may not be lowered to `lowered_to`, or removed if that is None.
fn check_limit_reduction(
    key: &QuotaKey,
    lowered_to: Option<Quantity>,
    committed: Quantity,
    changes_selection: bool,
) -> Option<String> {
    let [before, after, committed_text] =
        Unit::format_all([key.hard, lowered_to.unwrap_or_default(), committed]);
    let change = match lowered_to {
        Some(_) => format!("lowered from {before} to {after}"),
        None => "removed".to_owned(),
    };
    if changes_selection {
        // The usage of the new namespaces is not known until they have been counted.
        return Some(format!(
            "cannot be {change} in the edit that changes namespaceSelectors or scopes; \
             change the selectors first, and the limit once the quota is Ready again"
        ));
    }
    (committed > lowered_to.unwrap_or_default()).then(|| {
        format!(
            "cannot be {change} while {committed_text} is used or held; free some first, or set mode: Audit in an earlier edit"
        )
    })
}

/// Returns warnings for settings that are valid but probably unintended.
pub fn list_warnings(spec: &GlobalResourceQuotaSpec) -> Vec<String> {
    list_selector_warnings("quota", SELECTORS_PATH, &spec.namespace_selectors)
}
