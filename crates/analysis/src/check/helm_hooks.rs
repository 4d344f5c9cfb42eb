//! Helm hooks, which `helm template` prints among the other manifests.

use serde_json::Value;

/// When an object or its pods exist, relative to the apply of the other manifests.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HookLifetime {
    Permanent,
    /// Temporarily, before the apply.
    BeforeApply,
    /// Temporarily, after the apply.
    AfterApply,
    /// Neither an install nor an upgrade creates the object.
    Never,
}

/// Returns the lifetime of `object`, and the lifetime of its pods.
pub(super) fn get_lifetimes(object: &Value) -> (HookLifetime, HookLifetime) {
    let annotations = &object["metadata"]["annotations"];
    let has_any_value = |annotation: &str, values: &[&str]| {
        let mut listed = annotations[annotation].as_str().unwrap_or_default().split(',');
        listed.any(|it| values.iter().any(|value| it.trim().eq_ignore_ascii_case(value)))
    };
    let hook_lifetime = match "helm.sh/hook" {
        hook if annotations[hook].is_null() => {
            return (HookLifetime::Permanent, HookLifetime::Permanent);
        }
        hook if has_any_value(hook, &["post-install", "post-upgrade"]) => HookLifetime::AfterApply,
        hook if has_any_value(hook, &["pre-install", "pre-upgrade"]) => HookLifetime::BeforeApply,
        _ => return (HookLifetime::Never, HookLifetime::Never),
    };
    // Helm waits for a hook Job or Pod to finish before it continues.
    match object["kind"].as_str().unwrap_or_default() {
        _ if has_any_value("helm.sh/hook-delete-policy", &["hook-succeeded"]) => {
            (hook_lifetime, hook_lifetime)
        }
        "Pod" => (hook_lifetime, hook_lifetime),
        "Job" => (HookLifetime::Permanent, hook_lifetime),
        _ => (HookLifetime::Permanent, HookLifetime::Permanent),
    }
}
