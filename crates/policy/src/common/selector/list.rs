//! The list of namespace selectors of a policy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::Selector;
use crate::FieldError;

/// The maximum number of entries in `namespaceSelectors`.
pub(crate) const MAX_SELECTORS: usize = 1_000;

/// Compiles the valid selectors that can match, sorted and without duplicates.
pub(crate) fn compile_selectors(
    path: &str,
    sources: &[LabelSelector],
    errors: &mut Vec<FieldError>,
) -> Vec<Selector> {
    if sources.len() > MAX_SELECTORS {
        let message = format!(
            "a quota may have at most {MAX_SELECTORS} selectors; join them with In, or give the namespaces a label in common"
        );
        errors.push(FieldError::new(path, message));
    }
    let mut selectors = Vec::new();
    for (index, source) in sources.iter().take(MAX_SELECTORS).enumerate() {
        match Selector::compile(source, &format!("{path}[{index}]")) {
            Ok(selector) => selectors.extend(Some(selector).filter(Selector::can_match)),
            Err(nested_errors) => errors.extend(nested_errors),
        }
    }
    selectors.sort_unstable();
    selectors.dedup();
    selectors
}

/// Warns about an empty list, and about selectors that cannot match. `policy` names the kind.
pub(crate) fn list_selector_warnings(
    policy: &str,
    path: &str,
    selectors: &[LabelSelector],
) -> Vec<String> {
    const MAX_WARNINGS: usize = 10;
    if selectors.is_empty() {
        return vec![format!(
            "{path} is empty, so the {policy} applies to no namespace; the selector {{}} matches all"
        )];
    }
    let never_matches =
        |source| Selector::compile(source, "").is_ok_and(|selector| !selector.can_match());
    (selectors.iter().enumerate())
        .filter(|(_, source)| never_matches(source))
        .map(|(index, _)| {
            format!("{path}[{index}] matches no namespace, as its terms contradict each other; put alternatives in separate selectors")
        })
        .take(MAX_WARNINGS)
        .collect()
}
