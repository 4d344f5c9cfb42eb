//! Quotas, pools and claims.

use std::collections::HashSet;

use plimsoll_api::{GROUP, Mode};
use serde_json::Value;

use super::field::Field;
use super::{CAPSULE, Schema, Settings, labels, list_items_mut};
use crate::Manifest;

/// Converts a `spec` whose list `key` holds namespace selectors.
fn convert_spec_with_selectors(spec: &Field, schema: Schema, key: &str) -> Value {
    for selector in spec.get(key).items() {
        if !selector.get("matchLabels").exists() && !selector.get("matchExpressions").exists() {
            selector
                .report_note("left out: it selects nothing in Capsule, but would select all here");
            selector.report_unused();
        } else {
            labels::report_capsule_dependency(&selector);
        }
    }
    let mut result = schema.copy_fields(spec);
    for selector in list_items_mut(&mut result, &format!("/{key}")) {
        labels::rename_in_selector(selector, &labels::NAMESPACE_LABEL_RENAMES);
    }
    result
}

pub(super) fn convert_global_quota(root: &Field, schema: Schema, _: &Settings) -> Option<Value> {
    Some(convert_spec_with_selectors(&root.get("spec"), schema, "namespaceSelectors"))
}

pub(super) fn convert_pool(root: &Field, schema: Schema, _: &Settings) -> Option<Value> {
    let spec = root.get("spec");
    let field = spec.get("config").get("defaultsZero");
    let defaults_zero = field.read_bool().unwrap_or(false);
    if !defaults_zero {
        field.report_note(
            "false, as in Capsule: a namespace is not limited in what it has not claimed",
        );
    }
    let mut result = convert_spec_with_selectors(&spec, schema, "selectors");
    result["config"]["defaultsZero"] = defaults_zero.into();
    Some(result)
}

pub(super) fn convert_claim(root: &Field, schema: Schema, _: &Settings) -> Option<Value> {
    Some(schema.copy_fields(&root.get("spec")))
}

pub(super) fn convert_custom_quota(root: &Field, schema: Schema, _: &Settings) -> Option<Value> {
    let spec = root.get("spec");
    labels::report_capsule_dependency(&spec.get("scopeSelectors"));
    for source in spec.get("sources").items() {
        labels::report_capsule_dependency(&source);
        if has_multi_value_path(source.peek()) {
            source.get("path").report_loss(
                "is kept, but an object with no such field at all costs nothing, where Capsule \
                 refuses it. whenMissing: Refuse would also refuse one that lacks it in one item",
            );
        }
    }
    let mut result = if schema.get("namespaceSelectors").exists() {
        // In Capsule an empty list selects every namespace. In Plimsoll only an absent list does.
        spec.get("namespaceSelectors").skip_if_blank();
        convert_spec_with_selectors(&spec, schema, "namespaceSelectors")
    } else {
        schema.copy_fields(&spec)
    };
    for source in list_items_mut(&mut result, "/sources") {
        if source["op"] != "count" && !has_multi_value_path(source) {
            source["whenMissing"] = "Refuse".into();
        }
    }
    Some(result)
}

fn has_multi_value_path(source: &Value) -> bool {
    let path = source["path"].as_str().unwrap_or_default();
    ["*", "[?", ":", ".."].iter().any(|operator| path.contains(operator))
}

/// Claims are granted in creation order, and converted claims are all created at about the same
/// time. So a claim that is queued in Capsule could take the capacity of a granted claim, unless
/// the granted claim is migrated first.
pub(super) struct ClaimQueues<'a> {
    pools_with_unmigrated_grants: HashSet<&'a str>,
}

impl<'a> ClaimQueues<'a> {
    pub(super) fn from_manifests(manifests: &'a [Manifest]) -> Self {
        let claims = |group| {
            manifests
                .iter()
                .filter(move |it| it.group() == group && it.kind() == "ResourcePoolClaim")
        };
        let migrated: HashSet<_> = claims(GROUP).map(|it| (it.namespace(), it.name())).collect();
        let unmigrated = claims(CAPSULE)
            .filter(|it| !is_queued(it) && !migrated.contains(&(it.namespace(), it.name())));
        Self { pools_with_unmigrated_grants: unmigrated.filter_map(get_pool_name).collect() }
    }

    pub(super) fn defer_if_queued(&self, manifest: &Manifest, root: &Field, mode: Mode) -> bool {
        const DEFERRED_MESSAGE: &str = "left out for now: it is queued, and could take the capacity of a claim \
                             with a grant. Apply these objects, then import from the cluster again";
        let is_unsafe = manifest.kind() == "ResourcePoolClaim"
            && is_queued(manifest)
            && get_pool_name(manifest)
                .is_some_and(|it| self.pools_with_unmigrated_grants.contains(it));
        match mode {
            Mode::Enforce if is_unsafe => root.drop_as_loss(DEFERRED_MESSAGE),
            Mode::Audit if is_unsafe => root.drop_with_note(DEFERRED_MESSAGE),
            _ => {}
        }
        is_unsafe
    }
}

fn get_pool_name(claim: &Manifest) -> Option<&str> {
    claim.object["status"]["pool"]["name"].as_str()
}

fn is_queued(claim: &Manifest) -> bool {
    let mut conditions = claim.object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Exhausted" && condition["status"] == "True")
}
