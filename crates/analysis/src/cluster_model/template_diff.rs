//! Whether an apply changes a workload's pod template, and so starts a rollout.

use plimsoll_quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

/// A pod's cost is computed from the input, so omitting one of these fields is a change, whichever
/// manager set it.
const COST_FIELDS: [&str; 5] =
    ["activeDeadlineSeconds", "limits", "priorityClassName", "requests", "runtimeClassName"];

/// The fields of one value that the applier owns, as a subtree of `managedFields`.
#[derive(Clone, Copy)]
enum FieldOwnership<'a> {
    All,
    Partial(&'a Value),
    None,
}

impl<'a> FieldOwnership<'a> {
    /// The applier is the manager that set the selector, which no rollout, edit or scale changes.
    fn from_workload_template(workload: &'a Value) -> Self {
        let managers = workload["metadata"]["managedFields"].as_array().into_iter().flatten();
        let appliers = managers.filter(|it| it["fieldsV1"]["f:spec"]["f:selector"].is_object());
        let applier = appliers.min_by_key(|it| it["operation"] != "Apply");
        applier.map_or(Self::All, |manager| {
            Self::Partial(&manager["fieldsV1"]).get_field("spec").get_field("template")
        })
    }

    fn narrow(self, find: impl FnOnce(&'a Value) -> Option<&'a Value>) -> Self {
        let Self::Partial(tree) = self else { return self };
        match find(tree) {
            // An empty subtree means that the value is owned as a whole, as an atomic list is.
            Some(subtree) if subtree.as_object().is_some_and(|it| it.is_empty()) => Self::All,
            Some(subtree) => Self::Partial(subtree),
            None => Self::None,
        }
    }

    fn get_field(self, name: &str) -> Self {
        self.narrow(|tree| tree.get(format!("f:{name}")))
    }

    fn get_item(self, item: &Value) -> Self {
        let matches_key = |key: &str| {
            let fields: Option<serde_json::Map<_, _>> =
                key.strip_prefix("k:").and_then(|it| serde_json::from_str(it).ok());
            fields.is_some_and(|fields| fields.iter().all(|(name, value)| item[name] == *value))
        };
        self.narrow(|tree| Some(tree.as_object()?.iter().find(|(key, _)| matches_key(key))?.1))
    }
}

/// `desired` is the template in the input, and `stored` is the template of the stored `workload`.
pub(super) fn is_changed(desired: &Value, stored: &Value, workload: &Value) -> bool {
    !is_applied(desired, stored, "", FieldOwnership::from_workload_template(workload))
}

/// Whether applying `desired` to the field `name` would change nothing.
///
/// `stored` also has the API server's defaults and other managers' fields, and lacks empty values.
fn is_applied(desired: &Value, stored: &Value, name: &str, owned: FieldOwnership<'_>) -> bool {
    let owned = if COST_FIELDS.contains(&name) { FieldOwnership::All } else { owned };
    match (desired, stored) {
        (Value::Null | Value::Object(_), Value::Object(fields)) => {
            let mut omitted = fields.iter().filter(|(field, _)| desired[field].is_null());
            let mut specified =
                desired.as_object().into_iter().flatten().filter(|it| !it.1.is_null());
            omitted.all(|(field, value)| {
                is_default(field, desired, stored, name)
                    || is_applied(&Value::Null, value, field, owned.get_field(field))
            }) && specified.all(|(field, value)| {
                is_applied(value, &stored[field], field, owned.get_field(field))
            })
        }
        (Value::Null | Value::Array(_), Value::Array(items)) => {
            let desired = desired.as_array().map_or(&[][..], Vec::as_slice);
            let is_kept = |item: &&Value| {
                items.len() > desired.len() && matches!(owned.get_item(item), FieldOwnership::None)
            };
            let items: Vec<_> = items.iter().filter(|item| !is_kept(item)).collect();
            desired.len() == items.len()
                && desired.iter().zip(items).all(|(a, b)| is_applied(a, b, "", owned.get_item(b)))
        }
        (Value::Null, _) => stored.is_null() || matches!(owned, FieldOwnership::None),
        (Value::Object(fields), Value::Null) => {
            fields.iter().all(|(field, value)| is_applied(value, stored, field, owned))
        }
        (Value::Array(items), Value::Null) => items.is_empty(),
        (_, Value::Null) => *desired == false || *desired == 0 || *desired == "",
        _ if desired == stored => true,
        _ => {
            let parse_amount =
                |value| Quantity::deserialize(value).ok().map(Quantity::round_up_to_milli);
            name != "value"
                && parse_amount(desired).is_some_and(|it| Some(it) == parse_amount(stored))
        }
    }
}

/// Whether the stored value of `field` in `parent` equals the default that the API server would
/// set.
fn is_default(field: &str, desired: &Value, stored: &Value, parent: &str) -> bool {
    let value = &stored[field];
    let get_default_pull_policy = |image: &Value| {
        let image = image.as_str().unwrap_or_default();
        let (name, digest) = image.split_once('@').unwrap_or((image, ""));
        let tag = name.rsplit('/').next().and_then(|last| Some(last.split_once(':')?.1));
        let is_latest = tag.map_or(digest.is_empty(), |tag| tag == "latest");
        if is_latest { "Always" } else { "IfNotPresent" }
    };
    match (parent, field) {
        // Legacy volume types, each with many defaults.
        ("azureDisk" | "iscsi" | "rbd" | "scaleIO", _) => true,
        ("fieldRef", "apiVersion") => value == "v1",
        ("grpc", "service") | ("hostPath", "type") => value == "",
        ("httpGet", "path") => value == "/",
        ("httpGet", "scheme") => value == "HTTP",
        ("image", "pullPolicy") => value == get_default_pull_policy(&stored["reference"]),
        ("resourceFieldRef", "divisor") => value == "0",
        (_, "defaultMode") => value == 0o644,
        (_, "dnsPolicy") => value == "ClusterFirst",
        (_, "expirationSeconds") => value == 3600,
        (_, "failureThreshold") => value == 3,
        (_, "imagePullPolicy") => value == get_default_pull_policy(&stored["image"]),
        (_, "periodSeconds") => value == 10,
        (_, "protocol") => value == "TCP",
        (_, "restartPolicy") => parent == "spec" && value == "Always",
        (_, "schedulerName") => value == "default-scheduler",
        (_, "serviceAccount") => *value == desired["serviceAccountName"],
        (_, "serviceAccountName") => *value == desired["serviceAccount"],
        (_, "successThreshold" | "timeoutSeconds") => value == 1,
        (_, "terminationGracePeriodSeconds") => value == 30,
        (_, "terminationMessagePath") => value == "/dev/termination-log",
        (_, "terminationMessagePolicy") => value == "File",
        (_, "volumeMode") => value == "Filesystem",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_template(container: Value) -> Value {
        json!({"spec": {"containers": [container]}})
    }

    #[test]
    fn defaults_and_equivalent_quantities_are_no_change() {
        let requests = json!({"cpu": "500m", "memory": "1Gi"});
        let stored = create_template(
            json!({"image": "a", "imagePullPolicy": "Always", "resources": {"requests": requests}}),
        );
        let is_change = |container| is_changed(&create_template(container), &stored, &Value::Null);
        let resources = json!({"requests": {"cpu": 0.5, "memory": "1024Mi"}, "limits": {}});
        assert!(!is_change(
            json!({"image": "a", "resources": resources, "tty": false, "args": []})
        ));
        assert!(is_change(json!({"image": "b", "resources": resources})));
        assert!(is_change(json!({"image": "a", "resources": {"requests": {"cpu": 0.5}}})));
        assert!(is_change(json!({"image": "a"})));
    }

    #[test]
    fn omitting_a_non_default_field_is_a_change() {
        for (field, value) in [
            ("args", json!(["--fast"])),
            ("env", json!([{"name": "A", "value": "1"}])),
            ("imagePullPolicy", json!("Always")),
            ("livenessProbe", json!({"tcpSocket": {"port": 80}, "periodSeconds": 10})),
            ("securityContext", json!({"privileged": false})),
        ] {
            let stored = create_template(json!({"image": "host:5000/a:1", field: value}));
            let desired = create_template(json!({"image": "host:5000/a:1"}));
            assert!(is_changed(&desired, &stored, &Value::Null), "{field}");
        }
    }
}
