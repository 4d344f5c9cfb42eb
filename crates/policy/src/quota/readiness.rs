//! The parts of the `Ready` condition that standard and custom quotas share.

use crate::FieldError;
use crate::common::condition::{NotReadyReason, Readiness, describe_invalid_spec};
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::format_list;

/// Returns the reason and message if a quota of any kind is not Ready for a cause that does not
/// depend on its keys or sources.
pub(super) fn check_ready(
    not_ready_reason: Option<&NotReadyReason>,
    errors: &[FieldError],
) -> Result<(), (&'static str, String)> {
    Err(match (not_ready_reason, describe_invalid_spec(errors)) {
        (None | Some(NotReadyReason::Reconciling(_)), Some(invalid)) => invalid,
        (Some(not_ready_reason), _) => not_ready_reason.to_reason_and_message("Not enforced"),
        (None, None) => return Ok(()),
    })
}

/// The `Ready` message of an active quota, or an error if it selects only exempt namespaces.
pub(super) fn describe_enforcement(
    is_audit: bool,
    covers_any: bool,
    exempt_selected: &[String],
    details: impl IntoIterator<Item = String>,
) -> Readiness {
    let mut exempt: Vec<_> = exempt_selected.iter().map(String::as_str).collect();
    exempt.sort_unstable();
    let exempt = format_list(exempt, MAX_NAMES_IN_MESSAGE);
    if !covers_any && !exempt.is_empty() {
        return Err(("OnlyExemptNamespaces", format!("Selects only exempt namespaces: {exempt}")));
    }
    let mut parts =
        vec![if is_audit { "Auditing, refuses nothing" } else { "Enforced" }.to_owned()];
    parts.extend((!covers_any).then(|| "selects no namespace".into()));
    parts.extend(details);
    parts.extend((!exempt.is_empty()).then(|| format!("skips exempt {exempt}")));
    Ok(parts.join("; "))
}
