//! Capsule's restrictions of classes and Service types, where a Tenant can express them exactly.

use serde_json::{Value, json};

use super::field::{Field, is_blank};
use super::{Schema, push_item};

/// The path of a class rule under `enforce`, and of the Tenant's list for that kind of class.
const CLASS_RULES: [(&[&str], &[&str]); 5] = [
    (&["workloads", "classes", "priority"], &["priorityClasses"]),
    (&["workloads", "classes", "runtime"], &["runtimeClasses"]),
    (&["storage", "classes", "storage"], &["storageClasses"]),
    (&["ingress", "classes", "gateway"], &["gatewayOptions", "allowedClasses"]),
    (&["devices", "classes", "device"], &["deviceClasses"]),
];
const SERVICE_TYPES: [&str; 4] = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"];

fn get_path<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, key| &value[key])
}

/// Returns the field at `path` under `enforce` and its action, if exactly one rule has the field
/// and that rule applies to every request in the Tenant. In Capsule, later rules override earlier
/// ones.
fn find_unconditional_rule<'a>(spec: &Field<'a>, path: &[&str]) -> Option<(Field<'a>, &'a str)> {
    let rules = spec.get("rules").items();
    let mut rules = rules.iter().filter(|rule| !is_blank(get_path(&rule.peek()["enforce"], path)));
    let rule = rules.next().filter(|_| rules.next().is_none())?;
    let (body, enforce) = (rule.peek(), &rule.peek()["enforce"]);
    let restrictions = [
        &body["namespaceSelector"],
        &body["audience"],
        &enforce["conditions"],
        &enforce[path.first()?]["targets"],
    ];
    let is_template = get_path(enforce, path).to_string().contains("{{");
    if is_template || !restrictions.into_iter().all(is_blank) {
        return None;
    }
    let field = path.iter().fold(rule.get("enforce"), |field, key| field.get(key));
    Some((field, enforce["action"].as_str().unwrap_or("deny")))
}

/// Converts `allow` rules to class lists, each with its path in the spec.
pub(super) fn take_class_rules(
    spec: &Field,
    schema: Schema,
) -> Vec<(&'static [&'static str], Value)> {
    let mut lists = Vec::new();
    for (rule_path, list_path) in CLASS_RULES {
        let Some((field, "allow")) = find_unconditional_rule(spec, rule_path) else { continue };
        let matchers = field.items();
        let selectors =
            Vec::from_iter(matchers.iter().map(|it| it.get("selector")).filter(Field::exists));
        // A class list has one selector, which is never empty. With a legacy list in the spec,
        // Capsule applies both.
        if matchers.iter().any(|matcher| matcher.peek()["negate"] == true)
            || selectors.len() > 1
            || selectors.iter().any(|selector| is_blank(selector.peek()))
            || !get_path(spec.peek(), list_path).is_null()
        {
            continue;
        }
        let list_schema = list_path.iter().fold(schema, |schema, key| schema.get(key));
        let mut list =
            selectors.first().map_or(json!({}), |selector| list_schema.copy_fields(selector));
        let mut patterns = Vec::new();
        for matcher in &matchers {
            matcher.get("negate").read_bool();
            patterns.extend(matcher.get("exp").read_string());
            for name in matcher.get("exact").items().iter().filter_map(Field::read_string) {
                push_item(&mut list["allowed"], name.into());
            }
        }
        match patterns[..] {
            [] => {}
            [pattern] => list["allowedRegex"] = pattern.into(),
            _ => list["allowedRegex"] = format!("(?:{})", patterns.join(")|(?:")).into(),
        }
        if list_path == ["storageClasses"] {
            field.report_note(
                "becomes storageClasses, which also denies a claim with an empty storageClassName",
            );
        }
        field.report_unused();
        lists.push((list_path, list));
    }
    lists
}

/// Returns limits of 0 for the Service types that the Tenant denies.
pub(super) fn take_service_types(spec: &Field) -> Option<Value> {
    let allowed_services = spec.get("serviceOptions").get("allowedServices");
    let toggles = [
        ("LoadBalancer", "loadBalancer"),
        ("NodePort", "nodePort"),
        ("ExternalName", "externalName"),
    ];
    let mut denials = Vec::new();
    for (service_type, key) in toggles {
        let toggle = allowed_services.get(key);
        denials.extend((toggle.read_bool() == Some(false)).then_some((service_type, toggle)));
    }
    if let Some((field, action @ ("allow" | "deny"))) =
        find_unconditional_rule(spec, &["services", "types"])
    {
        let listed = Vec::from_iter(field.items().iter().filter_map(Field::read_string));
        let denied =
            SERVICE_TYPES.into_iter().filter(|it| listed.contains(it) == (action == "deny"));
        denials.extend(denied.map(|service_type| (service_type, field.clone())));
        if listed.iter().any(|it| !SERVICE_TYPES.contains(it)) {
            field.report_invalid(&format!(
                "has an item that is not one of {}",
                SERVICE_TYPES.join(", ")
            ));
        }
        field.skip();
    }

    let denies_load_balancers =
        denials.iter().any(|(service_type, _)| *service_type == "LoadBalancer");
    let mut hard = json!({});
    for (service_type, field) in denials {
        let key = match service_type {
            "LoadBalancer" => "services.loadbalancers",
            "NodePort" if denies_load_balancers => "services.nodeports",
            "NodePort" => {
                field.report_loss(
                    "NodePort Services will be allowed. A budget of services.nodeports: 0 would deny them, but also \
                     LoadBalancers that allocate node ports",
                );
                continue;
            }
            _ => {
                field.report_loss(format!(
                    "{service_type} Services will be allowed, as no quota key counts them"
                ));
                continue;
            }
        };
        field.report_note(&format!("becomes {key}: 0 in the budget service-types"));
        hard[key] = 0.into();
    }
    (!is_blank(&hard)).then(|| json!({"hard": hard}))
}
