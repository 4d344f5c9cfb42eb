//! The variables and deterministic filters that templates can use.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::{Enumerator, Object, Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use serde_json::{Value as Json, json};

use super::Target;
use super::digest::compute_sha256;

const MAX_DEPTH: usize = 64;
/// The bytes that one unit of fuel pays for, and the approximate size of a small value.
pub(super) const WEIGHT_UNIT_BYTES: usize = 64;

/// Builds the template variables. Each entry of `context` has a name, which may be empty, and a
/// list, which is `None` for a missing named object.
///
/// The author of a TenantResource may lack permission to read the Tenant. Without
/// `can_read_tenant`, templates therefore see only its name and `spec.data`.
pub(super) fn build_variables(
    target: &Target,
    can_read_tenant: bool,
    context: &[(&str, Option<&[Json]>)],
) -> Json {
    let mut variables =
        json!({"context": context.iter().map(|(_, list)| list).collect::<Vec<_>>()});
    variables["names"] = context.iter().map(|(name, _)| *name).collect();
    if let Some((name, tenant)) = &target.tenant {
        let mut fields = json!({"name": name, "metadata": {"name": name}, "spec": {}});
        let spec: Json = serde_json::from_str(&tenant.spec).unwrap_or_default();
        if can_read_tenant {
            let (uid, labels, annotations) = (&tenant.uid, &tenant.labels, &tenant.annotations);
            fields["metadata"] =
                json!({"name": name, "uid": uid, "labels": labels, "annotations": annotations});
            fields["spec"] = spec;
        } else if let Some(data) = spec.get("data") {
            fields["spec"]["data"] = data.clone();
        }
        variables["tenant"] = fields;
    }
    if let Some((name, namespace)) = &target.namespace {
        variables["namespace"] =
            json!({"name": name, "labels": namespace.labels, "annotations": namespace.annotations});
    }
    variables
}

/// Converts the result of [`build_variables`] to a template context.
pub(super) fn build_engine_context(variables: &Json) -> Value {
    let to_engine_value =
        |json: &Json| if json.is_null() { Value::UNDEFINED } else { Serde(json).into() };
    let items = |field| variables[field].as_array().into_iter().flatten();
    let lists: Vec<Value> = items("context").map(to_engine_value).collect();
    let mut pairs: Vec<_> =
        items("names").filter_map(Json::as_str).zip(lists.iter().cloned()).collect();
    pairs.extend([("context", lists.into()), ("tenant", to_engine_value(&variables["tenant"]))]);
    if let Some(name) = variables["namespace"]["name"].as_str() {
        let view =
            NamespaceView { name: name.into(), metadata: to_engine_value(&variables["namespace"]) };
        pairs.push(("namespace", Value::from_object(view)));
    }
    Value::from_pairs(pairs)
}

/// The `namespace` variable. It renders as the namespace's name, as the placeholder does.
#[derive(Debug)]
struct NamespaceView {
    name: String,
    metadata: Value,
}

impl Object for NamespaceView {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "name" => Some(self.name.as_str().into()),
            "metadata" => Some(self.metadata.clone()),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["name", "metadata"])
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub(super) fn register_filters(engine: &mut Environment<'_>) {
    let build_error = || Error::from(ErrorKind::InvalidOperation);
    engine.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    engine.add_filter("b64decode", move |text: &str| {
        let bytes = BASE64_STANDARD.decode(text).map_err(|_| build_error())?;
        String::from_utf8(bytes).map_err(|_| build_error())
    });
    engine.add_filter("sha256", |text: &str| compute_sha256(text.as_bytes()));
    engine.add_filter("tojson", |state: &State, value: &Value| {
        to_json(state, value).map(|json| json.to_string())
    });
    engine.add_filter("fromjson", move |state: &State, text: &str| {
        // Charge fuel before parsing, since each of these characters can start a value.
        state.consume_fuel(text.matches([',', '[', '{']).count() as u64)?;
        let json: Json = serde_json::from_str(text).map_err(|_| build_error())?;
        Ok::<_, Error>(Value::from(Serde(json)))
    });
}

/// Consumes fuel for each node, since a small value can reference the same child many times.
pub(super) fn to_json(state: &State, value: &Value) -> Result<Json, Error> {
    convert_at_depth(state, value, 0)
}

fn convert_at_depth(state: &State, value: &Value, depth: usize) -> Result<Json, Error> {
    state.consume_fuel(1 + (value.as_str().map_or(0, str::len) / WEIGHT_UNIT_BYTES) as u64)?;
    let convert_child = |value: &Value| convert_at_depth(state, value, depth + 1);
    if let Some(namespace) = value.downcast_object_ref::<NamespaceView>() {
        return Ok(namespace.name.as_str().into());
    }
    match value.kind() {
        _ if depth > MAX_DEPTH => Err(ErrorKind::OutOfFuel.into()),
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| convert_child(&item)).collect()
        }
        ValueKind::Map => (value.try_iter()?)
            .map(|key| match convert_child(&key)? {
                Json::String(name) => Ok((name, convert_child(&value.get_item(&key)?)?)),
                other => Ok((other.to_string(), convert_child(&value.get_item(&key)?)?)),
            })
            .collect(),
        _ => serde_json::to_value(value).map_err(|_| ErrorKind::BadSerialization.into()),
    }
}

/// Estimates the memory of `value`, in bytes.
pub fn estimate_weight(value: &Json) -> usize {
    WEIGHT_UNIT_BYTES
        + match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(estimate_weight).sum(),
            Json::Object(fields) => fields
                .iter()
                .map(|(key, it)| WEIGHT_UNIT_BYTES + key.len() + estimate_weight(it))
                .sum(),
            _ => 0,
        }
}
