//! The paths of CRDs and of workload kind rules: `.spec.replicas`, or `.spec.groups[*].size`.

use plimsoll_api::PodSetRule;
use serde_json::Value;

use super::join_field_path;
use crate::common::text::quote_text;

const WILDCARD: &str = "[*]";

/// One value that a path selects.
pub(super) struct FieldMatch<'a> {
    /// Null if the object has no such field.
    pub value: &'a Value,
    /// The map that contains `value`.
    pub parent: &'a Value,
    /// In the syntax of a field error, with an index or a key for each `[*]`.
    pub path: String,
}

/// The same checks as the schema of the PlimsollConfiguration.
pub fn check_pod_set_rule(rule: &PodSetRule) -> Result<(), String> {
    let PodSetRule { replicas_path, template_path, resources_path } = rule;
    if template_path.is_some() == resources_path.is_some() {
        return Err("give the path of either the pod template or the resources".into());
    }
    let mut paths = [replicas_path, template_path, resources_path].into_iter().flatten();
    paths.find(|path| !is_valid_path(path)).map_or(Ok(()), |path| {
        Err(format!(
            "{} is not a path such as .spec.size or .spec.groups[*].size",
            quote_text(path)
        ))
    })
}

fn is_valid_path(path: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
    };
    path.strip_prefix('.').is_some_and(|segments| {
        segments
            .split('.')
            .all(|segment| is_name(segment.strip_suffix(WILDCARD).unwrap_or(segment)))
    })
}

pub(super) fn select_all<'a>(object: &'a Value, path: &str) -> Vec<FieldMatch<'a>> {
    let mut matches = vec![FieldMatch { value: object, parent: &Value::Null, path: String::new() }];
    for segment in path.split('.').skip(1) {
        let name = segment.strip_suffix(WILDCARD).unwrap_or(segment);
        for field_match in &mut matches {
            (field_match.parent, field_match.value) = (field_match.value, &field_match.value[name]);
            field_match.path = join_field_path(&field_match.path, name);
        }
        if name.len() < segment.len() {
            matches = matches.iter().flat_map(list_items).collect();
        }
    }
    matches
}

/// The value at a `path` with no wildcard.
pub(super) fn select_field<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').skip(1).fold(object, |parent, name| &parent[name])
}

fn list_items<'a>(collection: &FieldMatch<'a>) -> Vec<FieldMatch<'a>> {
    let FieldMatch { value: parent, path, .. } = collection;
    let items = parent.as_array().into_iter().flatten().enumerate();
    let entries = parent.as_object().into_iter().flatten();
    (items.map(|(index, value)| (format!("{path}[{index}]"), value)))
        .chain(entries.map(|(key, value)| (join_field_path(path, key), value)))
        .map(|(path, value)| FieldMatch { value, parent, path })
        .collect()
}
