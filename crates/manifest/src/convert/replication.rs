//! TenantResource and GlobalTenantResource.

use plimsoll_api::TENANT_LABEL;
use serde_json::{Value, json};

use super::field::{Field, Source, is_blank};
use super::lifecycle::{read_lifecycle, skip_conditional_entry};
use super::{CAPSULE, Conversion, Schema, Settings, labels, list_items_mut, push_item, template};

const ITEM_FIELDS: [&str; 3] = ["namespacedItems", "rawItems", "generators"];

/// Converts a raw item that is a Capsule policy, which may itself be a replication.
type PolicyConverter<'a> = &'a dyn Fn(&Field) -> Option<Value>;

pub(super) fn convert_replication(
    root: &Field,
    schema: Schema,
    settings: &Settings,
    convert_policy: PolicyConverter<'_>,
) -> Option<Value> {
    let spec = root.get("spec");
    let scope =
        schema.get("scope").exists().then(|| spec.peek()["scope"].as_str().unwrap_or("Namespace"));
    let entry_schema = schema.get("resources").item_schema();
    let mut entries = spec.get("resources").items();
    entries.retain(|entry| !skip_conditional_entry(entry));
    let lifecycle = read_lifecycle(&spec, &entries);
    let entries = entries.iter().map(|it| convert_entry(it, entry_schema, scope, convert_policy));
    let entries: Vec<_> =
        entries.filter(|it| ITEM_FIELDS.iter().any(|key| !is_blank(&it[key]))).collect();
    spec.get("resources").report_unused();
    for key in ["resyncPeriod", "triggers", "triggerMinInterval"] {
        spec.get(key).drop_with_note("left out, as Plimsoll watches sources and copies");
    }
    let health_checks = spec.get("healthChecks");
    if health_checks.get("wait").read_bool() == Some(true) {
        health_checks.drop_as_loss("a replication is Ready once its objects are applied, so dependsOn does not wait for their health");
    }
    health_checks.skip();
    spec.get("tenantSelector").skip_if_blank();
    let mut result = schema.copy_fields(&spec);
    if entries.is_empty() {
        root.report_note("left out, as it has no items to carry over");
        root.get("metadata").skip();
        root.get("status").skip();
        return None;
    }

    if lifecycle.requires_ownership {
        spec.get("settings").get("adopt").report_note(
            "turned on, so that the replication takes over the objects that Capsule made. It then \
             also applies its fields to other existing objects, where Capsule fails",
        );
    }
    let account = spec.get("serviceAccount");
    if !account.exists() && !settings.has_default_account(scope.is_some()) {
        account.report_loss(
            "is not set, and the input has no default for it. Plimsoll never writes with its own \
             rights, so name an account here or in the PlimsollConfiguration",
        );
    }
    result["resources"] = entries.into();
    result["pruningOnDelete"] = lifecycle.prunes_on_delete.into();
    result["settings"]["adopt"] = true.into();
    if lifecycle.is_forced {
        result["settings"]["force"] = true.into();
    }
    Some(result)
}

/// `scope` is `None` for a TenantResource.
fn convert_entry(
    entry: &Field,
    schema: Schema,
    scope: Option<&str>,
    convert_policy: PolicyConverter<'_>,
) -> Value {
    let has_namespace = matches!(scope, None | Some("Namespace"));
    if !has_namespace {
        for key in ["namespacedItems", "namespaceSelector"] {
            entry.get(key).drop_with_note("left out, as Capsule ignores it in this scope");
        }
    }
    for source in entry.get("namespacedItems").items().iter().filter(|_| has_namespace) {
        if scope.is_some() && is_blank(source.get("namespace").peek()) {
            source.drop_as_loss(
                "names no namespace, so any tenant could plant a source. Give it one",
            );
        } else {
            labels::report_capsule_dependency(source);
        }
    }

    let mut converted = json!({});
    for item in entry.get("rawItems").items() {
        report_unknown_placeholders(&item);
        convert_raw_item(&item, convert_policy)
            .into_iter()
            .for_each(|it| push_item(&mut converted["rawItems"], it));
    }
    for generator in entry.get("generators").items() {
        let source = generator.get("template");
        match source.read_string().map(template::to_jinja) {
            Some(Some(_)) if let Some(items) = convert_to_raw_items(&source, convert_policy) => {
                items.into_iter().for_each(|item| push_item(&mut converted["rawItems"], item));
            }
            Some(Some(jinja)) => {
                labels::report_capsule_dependency(&source);
                push_item(&mut converted["generators"], json!({"template": jinja}));
            }
            Some(None) => source.report_loss("is a Go template with logic. Write it anew in Jinja"),
            None => {}
        }
        // No converted template can refer to a missing key.
        generator.get("missingKey").skip();
    }
    entry.get("rawItems").report_unused();
    entry.get("generators").report_unused();
    if converted["generators"].is_null() {
        entry.get("context").drop_with_note("left out, as no generator reads it");
    } else {
        labels::report_capsule_dependency(&entry.get("context"));
    }
    labels::report_capsule_dependency(&entry.get("namespaceSelector"));
    report_unknown_placeholders(&entry.get("additionalMetadata"));

    let mut result = schema.copy_fields(entry);
    for (key, items) in converted.as_object_mut().into_iter().flatten() {
        result[key] = items.take();
    }
    move_membership_labels(&entry.get("additionalMetadata"), &mut result);
    labels::rename_in_namespace_selectors(&mut result);
    result
}

/// Capsule removes all other `{{...}}`, and Plimsoll keeps them.
fn report_unknown_placeholders(field: &Field) {
    let text = field.peek().to_string();
    let mut names =
        text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0.trim()));
    if let Some(name) = names.find(|name| !["tenant.name", "namespace"].contains(name)) {
        field.report_loss(format!(
            "is kept with the text {{{{{name}}}}}, which Capsule replaces with nothing"
        ));
    }
}

/// Adds Plimsoll's tenant label to the items that `additionalMetadata` assigns to a Tenant.
fn move_membership_labels(metadata: &Field, entry: &mut Value) {
    let mut added_labels =
        entry["additionalMetadata"]["labels"].as_object().cloned().unwrap_or_default();
    let mut raw_items = entry["rawItems"].as_array().into_iter().flatten();
    let has_only_owners = raw_items.all(|item| item["kind"] == "TenantOwner")
        && ["namespacedItems", "generators"].iter().all(|key| is_blank(&entry[key]));
    if has_only_owners && let Some(tenant) = added_labels.remove(labels::OWNED_BY_TENANT) {
        added_labels.insert(TENANT_LABEL.into(), tenant);
        entry["additionalMetadata"]["labels"] = added_labels.clone().into();
    }
    for item in list_items_mut(entry, "/rawItems") {
        let tenant =
            labels::get_membership_label(&item["kind"]).and_then(|key| added_labels.get(key));
        tenant.into_iter().for_each(|tenant| set_tenant_label(item, tenant.clone()));
    }
    // On any other kind, Capsule's two tenant labels have no effect.
    if let Some(labels) = entry.pointer("/additionalMetadata/labels").and_then(Value::as_object) {
        let keys = labels.keys().filter(|key| *key != labels::OWNED_BY_TENANT);
        let keys = json!(Vec::from_iter(
            keys.filter(|key| !labels::OWNERSHIP_LABELS.contains(&key.as_str()))
        ));
        labels::report_capsule_dependency_in(&metadata.get("labels"), &keys);
    }
}

fn set_tenant_label(item: &mut Value, tenant: Value) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(&item["metadata"]) && is_map(&item["metadata"]["labels"]) {
        item["metadata"]["labels"][TENANT_LABEL] = tenant;
    }
}

/// Returns the objects of a template that has no logic, if it refers to Capsule's kinds or labels
/// or generates namespaces. Those can be converted only as objects.
fn convert_to_raw_items(source: &Field, convert_policy: PolicyConverter<'_>) -> Option<Vec<Value>> {
    // A placeholder at the start of a YAML scalar would open a map.
    const TOKENS: [&str; 2] = ["plimsoll-tenant-placeholder", "plimsoll-namespace-placeholder"];
    let text = source.peek().as_str()?;
    let manifests =
        crate::parse("", template::rewrite_template(text, TOKENS[0], TOKENS[1])?.as_bytes())
            .ok()?;
    let has_member =
        manifests.iter().any(|it| labels::get_membership_label(&it.object["kind"]).is_some());
    if !(has_member || super::is_capsule_name(text))
        || TOKENS.iter().any(|token| text.contains(token))
    {
        return None;
    }
    let (mut items, mut nested) = (Vec::new(), Conversion::default());
    for manifest in manifests {
        let json = manifest
            .object
            .to_string()
            .replace(TOKENS[0], "{{tenant.name}}")
            .replace(TOKENS[1], "{{namespace}}");
        let manifest = manifest.with_object(serde_json::from_str(&json).ok()?);
        let item_source = Source::new(&manifest);
        let item = convert_raw_item(&item_source.root(), convert_policy);
        items.extend(item.filter(|_| item_source.root().is_valid()));
        item_source.finish(&mut nested);
    }
    for loss in nested.losses {
        let separator = if loss.path.is_empty() { "" } else { ": " };
        source.report_loss(format!("{}: {}{separator}{}", loss.object, loss.path, loss.message));
    }
    nested.notes.iter().for_each(|note| source.report_note(&note.message));
    source.report_note("becomes rawItems, with Plimsoll's kinds and labels");
    Some(items)
}

fn convert_raw_item(item: &Field, convert_policy: PolicyConverter<'_>) -> Option<Value> {
    let api_version = item.get("apiVersion").peek().as_str().unwrap_or_default();
    if !api_version.starts_with(&format!("{CAPSULE}/")) {
        labels::report_capsule_dependency(item);
        let mut copy = item.copy_value();
        let tenant = copy["metadata"]["labels"].get(labels::TENANT).cloned();
        if let Some(tenant) = tenant.filter(|_| copy["kind"] == "Namespace") {
            set_tenant_label(&mut copy, tenant);
        }
        return Some(copy);
    }
    let converted = convert_policy(item)?;
    item.report_note("is now Plimsoll's kind, which the replication's account needs rights to");
    Some(converted)
}
