//! Searches the spec of a custom kind for pod templates.

use serde_json::Value;

use super::field_path::FieldMatch;
use super::join_field_path;

/// Bounds the work of a forecast, which computes the cost of each pod set many times.
pub(super) const MAX_POD_SETS: usize = 64;

pub(super) struct FoundTemplate<'a> {
    pub(super) template: FieldMatch<'a>,
    /// Whether a map above the template's parent has `replicas` too.
    pub(super) is_multiplied: bool,
}

/// The pod templates at any depth of a spec.
#[derive(Default)]
pub(super) struct TemplateScan<'a> {
    pub(super) templates: Vec<FoundTemplate<'a>>,
    /// The path of the first compute resources or containers that are in no template.
    pub(super) other_resources: Option<String>,
}

impl<'a> TemplateScan<'a> {
    pub(super) fn from_object(object: &'a Value) -> Self {
        let mut scan = Self::default();
        scan.visit_children(&object["spec"], &|| "spec".into(), false);
        scan
    }

    fn visit_children(
        &mut self,
        parent: &'a Value,
        path: &dyn Fn() -> String,
        is_multiplied: bool,
    ) {
        for (index, item) in parent.as_array().into_iter().flatten().enumerate() {
            self.visit(item, parent, &|| format!("{}[{index}]", path()), is_multiplied);
        }
        for (name, value) in parent.as_object().into_iter().flatten() {
            let has_compute = |requirement_type: &str| {
                ["cpu", "memory"].iter().any(|it| !value[requirement_type][it].is_null())
            };
            let describes_pod = match name.as_str() {
                "resources" => has_compute("requests") || has_compute("limits"),
                "containers" => value[0].is_object(),
                _ => false,
            };
            if describes_pod {
                self.other_resources.get_or_insert_with(|| join_field_path(&path(), name));
            } else {
                self.visit(value, parent, &|| join_field_path(&path(), name), is_multiplied);
            }
        }
    }

    fn visit(
        &mut self,
        value: &'a Value,
        parent: &'a Value,
        path: &dyn Fn() -> String,
        is_multiplied: bool,
    ) {
        if self.templates.len() > MAX_POD_SETS {
            self.other_resources.get_or_insert_with(path);
            return;
        }
        if is_pod_template(value) {
            let template = FieldMatch { value, parent, path: path() };
            self.templates.push(FoundTemplate { template, is_multiplied });
        } else {
            self.visit_children(value, path, is_multiplied || parent["replicas"].is_number());
        }
    }
}

pub(super) fn is_pod_template(value: &Value) -> bool {
    value["spec"]["containers"].as_array().is_some_and(|it| it.iter().any(Value::is_object))
}
