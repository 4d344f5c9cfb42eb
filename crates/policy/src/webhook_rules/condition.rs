//! CEL that compares `object` with `oldObject` in a match condition.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use crate::common::administrator::quote_cel_string;

/// If the list of keys is longer, every label change is intercepted.
const MAX_KEY_BYTES: usize = 16 << 10;

/// Lets an update of metadata alone skip the webhook.
pub(crate) fn build_spec_change_condition() -> MatchCondition {
    MatchCondition {
        name: "spec-changes".into(),
        expression: "oldObject == null || !has(object.spec) || !has(oldObject.spec) \
                     || object.spec != oldObject.spec"
            .into(),
    }
}

/// Returns CEL that is true if an update changes any of `fields`, each written as `.?spec.?users`.
pub(crate) fn build_change_check<'a>(fields: impl IntoIterator<Item = &'a str>) -> String {
    let comparisons = Vec::from_iter(
        fields.into_iter().map(|field| format!("object{field} != oldObject{field}")),
    );
    format!("({})", comparisons.join(" || "))
}

pub(crate) fn build_label_change_check(keys: &BTreeSet<&str>) -> String {
    let list = keys.iter().map(|key| quote_cel_string(key)).collect::<Vec<_>>().join(", ");
    if list.len() > MAX_KEY_BYTES {
        return "(oldObject == null || object.metadata.?labels != oldObject.metadata.?labels)"
            .into();
    }
    // '/' is not a valid label value, so it represents an absent label.
    let get_value = |object: &str| format!("{object}.metadata.?labels[?key].orValue('/')");
    let (new, old) = (get_value("object"), get_value("oldObject"));
    format!("[{list}].exists(key, {new} != (oldObject == null ? '/' : {old}))")
}
