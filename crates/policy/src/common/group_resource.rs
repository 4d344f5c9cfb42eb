//! Group resources, written as in a `count/` key: `pods`, `deployments.apps`.

/// Splits `group_resource` into its plural and its API group. The core group is empty.
pub fn split_group_resource(group_resource: &str) -> (&str, &str) {
    group_resource.split_once('.').unwrap_or((group_resource, ""))
}

/// Returns the plural of `kind` by the convention of Kubernetes' built-in kinds and of CRD
/// generators.
pub fn pluralize_kind(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if ["s", "x", "ch", "sh"].iter().any(|suffix| kind.ends_with(suffix)) => kind + "es",
        _ => kind + "s",
    }
}
