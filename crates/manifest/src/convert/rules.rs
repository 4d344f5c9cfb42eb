//! Converts the Tenant fields that have a different path in Plimsoll: rules, and legacy quotas.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::field::Field;
use super::{Schema, enforcement, push_item, template};

const COUNT_PREFIX: &str = "quota.resources.capsule.clastix.io/";
const USED_PREFIX: &str = "used.resources.capsule.clastix.io/";
const UNSUPPORTED_RULE_MESSAGE: &str =
    "Plimsoll has no such rules. A ValidatingAdmissionPolicy or a policy engine can take them over";

#[derive(Default)]
pub(super) struct RelocatedFields {
    /// The first entry wins.
    pub namespace_metadata: Vec<Value>,
    pod_metadata: Vec<(&'static str, String, String)>,
    bindings: Vec<Value>,
    rules: Vec<Value>,
    /// Each with its path in the spec.
    class_lists: Vec<(&'static [&'static str], Value)>,
}

pub(super) fn take_relocated_fields(root: &Field, schema: Schema) -> RelocatedFields {
    let spec = root.get("spec");
    let service_types = enforcement::take_service_types(&spec);
    let mut relocated = RelocatedFields {
        class_lists: enforcement::take_class_rules(&spec, schema),
        ..RelocatedFields::default()
    };
    for rule in spec.get("rules").items() {
        relocated.take_rule(&rule, schema);
    }
    spec.get("rules").report_unused();
    relocated.take_legacy_quotas(root, schema, service_types);
    relocated
}

impl RelocatedFields {
    fn take_rule(&mut self, rule: &Field, schema: Schema) {
        let rule_schema = schema.get("rules").item_schema();
        let selector =
            rule_schema.get("namespaceSelector").copy_field(&rule.get("namespaceSelector"));
        let selector = selector.filter(|selector| !super::field::is_blank(selector));
        let with_selector = |mut entry: Value| {
            selector.iter().for_each(|selector| entry["namespaceSelector"] = selector.clone());
            entry
        };
        if let Some(quota) = rule_schema.get("quota").copy_field(&rule.get("quota")) {
            self.rules.push(with_selector(json!({"quota": quota})));
        }

        let permissions = rule.get("permissions");
        for binding in permissions.get("bindings").items() {
            if selector.is_some() {
                binding.drop_as_loss(
                    "Plimsoll binds in all of a Tenant's namespaces. Use a replication",
                );
            }
            self.bindings
                .extend(schema.get("additionalRoleBindings").item_schema().copy_field(&binding));
        }
        for promotion in permissions.get("promotions").items() {
            promotion.drop_as_loss("Plimsoll promotes service accounts only to owners");
        }

        // `audience` and `action` only qualify the rules below, each of which is converted or
        // reported.
        let enforce = rule.get("enforce");
        let is_for_all = rule.get("audience").items().is_empty()
            && super::field::is_blank(enforce.get("conditions").peek());
        rule.get("audience").skip();
        enforce.get("action").skip();
        for entry in enforce.get("metadata").items() {
            match get_single_core_kind(&entry).filter(|_| is_for_all) {
                Some("Namespace") => {
                    let mut metadata = json!({});
                    for (map, key, value) in take_managed_values(&entry, template::to_placeholders)
                    {
                        metadata[map][key] = value.into();
                    }
                    if metadata != json!({}) {
                        self.namespace_metadata.insert(0, with_selector(metadata));
                    }
                }
                Some("Pod") if selector.is_none() => {
                    let literal = |text: &str| (!text.contains("{{")).then(|| text.into());
                    self.pod_metadata.extend(take_managed_values(&entry, literal));
                }
                _ => entry.drop_as_loss(UNSUPPORTED_RULE_MESSAGE),
            }
        }
        for (_, other) in enforce.entries().filter(|(key, _)| *key != "metadata") {
            other.skip_if_blank();
            other.report_unused_with(UNSUPPORTED_RULE_MESSAGE);
        }
        rule.get("mutate").skip_if_blank();
        rule.get("mutate").drop_as_loss("Plimsoll has no such rules. A MutatingAdmissionPolicy or a policy engine can take them over");
    }

    /// The quotas that all namespaces share become a rule. Their scope is `Tenant` by default.
    fn take_legacy_quotas(&mut self, root: &Field, schema: Schema, service_types: Option<Value>) {
        let mut shared = Vec::new();
        let legacy = root.get("spec").get("resourceQuotas");
        let scope = legacy.get("scope").read_string();
        for (index, item) in legacy.get("items").items().iter().enumerate() {
            if item.get("hard").entries().next().is_none() {
                item.drop_with_note("left out, as it limits nothing");
            } else if scope != Some("Namespace") {
                let quota =
                    schema.get("resourceQuotas").get("items").item_schema().copy_fields(item);
                shared.push((format!("quota-{index}"), quota));
            }
        }
        if scope != Some("Namespace") {
            legacy.report_unused();
        }
        if !matches!(scope, None | Some("Tenant" | "Namespace")) {
            legacy.get("scope").report_invalid("is not one of Tenant, Namespace");
        }

        let mut counts = json!({});
        for (key, entry) in root.get("metadata").get("annotations").entries() {
            let kind = key.strip_prefix(COUNT_PREFIX).and_then(|rest| rest.split_once('_'));
            let is_count = entry.peek().as_str().is_some_and(|text| text.parse::<u64>().is_ok());
            if let Some((kind, _version)) = kind.filter(|_| is_count) {
                counts["hard"][format!("count/{}", kind.trim_end_matches('.'))] =
                    entry.copy_value();
            } else if key.starts_with(USED_PREFIX) {
                entry.skip();
            }
        }
        shared.extend((counts != json!({})).then(|| ("counts".into(), counts)));
        shared.extend(service_types.map(|quota| ("service-types".into(), quota)));

        let named = self.rules.iter().filter_map(|rule| rule["quota"].as_array()).flatten();
        let used_names: HashSet<_> = named.filter_map(|quota| quota["name"].as_str()).collect();
        let mut quotas = Vec::new();
        for (base, mut quota) in shared {
            let mut names = [base.clone()].into_iter().chain((2..).map(|n| format!("{base}-{n}")));
            quota["name"] = names.find(|name| !used_names.contains(name.as_str())).into();
            quotas.push(quota);
        }
        self.rules.extend((!quotas.is_empty()).then(|| json!({"quota": quotas})));
    }

    pub(super) fn add_to_spec(self, spec: &mut Value) {
        for (path, list) in self.class_lists {
            *path.iter().fold(&mut *spec, |value, key| &mut value[key]) = list;
        }
        for rule in self.rules {
            push_item(&mut spec["rules"], rule);
        }
        for binding in self.bindings {
            push_item(&mut spec["additionalRoleBindings"], binding);
        }
        for (map, key, value) in self.pod_metadata {
            spec["podOptions"]["additionalMetadata"][map][key] = value.into();
        }
    }
}

fn get_single_core_kind<'a>(entry: &Field<'a>) -> Option<&'a str> {
    let (groups, kinds) = (entry.get("apiGroups").items(), entry.get("kinds").items());
    let is_core = groups.iter().all(|group| matches!(group.read_string(), Some("" | "v1")));
    match kinds.as_slice() {
        [kind] if is_core => kind.read_string(),
        _ => None,
    }
}

/// Returns the values that a metadata rule sets on objects, each as map name, key and value.
fn take_managed_values(
    entry: &Field,
    convert: fn(&str) -> Option<String>,
) -> Vec<(&'static str, String, String)> {
    let mut values = Vec::new();
    for map in ["labels", "annotations"] {
        for (key, policy) in entry.get(map).entries() {
            let managed = policy.get("managed");
            let value = managed.peek().as_str().filter(|_| !key.contains(['*', '{']));
            if let Some(value) = value.and_then(convert) {
                values.push((map, key.into(), value));
                managed.skip();
            }
            policy.get("required").skip_if(false);
            policy.entries().for_each(|(_, other)| other.drop_as_loss(UNSUPPORTED_RULE_MESSAGE));
        }
    }
    values
}
