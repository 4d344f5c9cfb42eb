//! The API reference, from the CRDs' schemas.

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use plimsoll_api::{GROUP, VERSION};
use serde_json::Value;

use crate::markdown::{format_code_list, render_table};

pub(crate) fn render_page() -> Result<String> {
    let sections: String =
        plimsoll_api::crds().iter().map(render_section).collect::<Result<_>>()?;
    Ok(format!(
        "# API\n\nEvery kind is in `{GROUP}/{VERSION}`. In a path, `[]` stands for an item of a \
         list and `*` for a value of a map.\n{sections}"
    ))
}

fn render_section(crd: &CustomResourceDefinition) -> Result<String> {
    let spec = serde_json::to_value(&crd.spec)?;
    let schema = &spec["versions"][0]["schema"]["openAPIV3Schema"];
    let names = &crd.spec.names;
    let aliases =
        format_code_list([&names.plural].into_iter().chain(names.short_names.iter().flatten()));
    let mut rows = Vec::new();
    add_fields("", schema, &mut rows);
    Ok(format!(
        "\n## {}\n\n{}\n\nScope: {}. Names for kubectl: {aliases}.\n\n{}",
        names.kind,
        get_text(&schema["description"]),
        crd.spec.scope,
        render_table(["Field", "Type", "Meaning"], &rows),
    ))
}

fn add_fields(path: &str, schema: &Value, rows: &mut Vec<[String; 3]>) {
    for (suffix, inner) in [("[]", &schema["items"]), (".*", &schema["additionalProperties"])] {
        if inner.is_object() {
            add_fields(&format!("{path}{suffix}"), inner, rows);
        }
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let mut field_type = format_type(field);
        if list_strings(&schema["required"]).any(|required| required == name) {
            field_type += ", required";
        }
        if let Some(default) = field["default"].as_str() {
            field_type += &format!(", default `{default}`");
        }
        let standard_description = describe_standard_type(name);
        let description = standard_description.unwrap_or(get_text(&field["description"]));
        rows.push([format!("`{path}`"), field_type, description.into()]);
        if standard_description.is_none() {
            add_fields(&path, field, rows);
        }
    }
}

/// Kubernetes documents the fields of its own types.
fn describe_standard_type(field: &str) -> Option<&'static str> {
    match field {
        "matchExpressions" => Some("Requirements with `key`, `operator` and `values`."),
        "ingress" | "egress" | "podSelector" | "policyTypes" => Some("As in a NetworkPolicy."),
        "subjects" => Some("As in a RoleBinding."),
        _ => None,
    }
}

fn format_type(schema: &Value) -> String {
    match get_text(&schema["type"]) {
        _ if schema["enum"].is_array() => {
            format!("one of {}", format_code_list(list_strings(&schema["enum"])))
        }
        "array" => format!("list of {}", format_type(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", format_type(&schema["additionalProperties"]))
        }
        // Only a quantity, which may be a number or a string, has no `type`.
        "" => "quantity".into(),
        other => other.into(),
    }
}

fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list_strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str)
}
