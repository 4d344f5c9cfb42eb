//! Tenants and their owners.

use plimsoll_api::{ENFORCE_LABEL, TENANT_LABEL};
use serde_json::{Value, json};

use super::field::{Field, is_blank};
use super::{CAPSULE, Schema, Settings, labels, list_items_mut, rules};

pub(super) fn convert_owner(root: &Field, schema: Schema, settings: &Settings) -> Option<Value> {
    let spec = root.get("spec");
    let aggregate = spec.get("aggregate");
    if aggregate.read_bool() == Some(false) {
        aggregate.report_loss("every owner of a Tenant may create namespaces in it");
    }
    let mut result = schema.copy_fields(&spec);
    settings.rename_roles(result.get_mut("clusterRoles"));
    Some(result)
}

pub(super) fn convert_tenant(root: &Field, schema: Schema, settings: &Settings) -> Option<Value> {
    let spec = root.get("spec");
    root.report_note(
        "deleting the Tenant will leave its namespaces, unless you set deleteNamespaces",
    );
    skip_inert_fields(&spec);
    let relocated = rules::take_relocated_fields(root, schema);
    let options = spec.get("namespaceOptions");
    let metadata_schema =
        schema.get("namespaceOptions").get("additionalMetadataList").item_schema();
    let common_metadata = metadata_schema.copy_field(&options.get("additionalMetadata"));
    let permissions = spec.get("permissions");
    let promotion =
        permissions.get("allowOwnerPromotion").read_bool().unwrap_or(permissions.exists());

    let mut result = schema.copy_fields(&spec);
    if promotion {
        result["permissions"]["allowOwnerPromotion"] = true.into();
    }
    options.report_note(
        "namespaces keep the label capsule.clastix.io/tenant, which NetworkPolicies may select on. \
         Remove its entry from additionalMetadataList once nothing does",
    );
    let old_label = json!({"labels": {labels::TENANT: "{{tenant.name}}"}});
    let list = &mut result["namespaceOptions"]["additionalMetadataList"];
    let first =
        [old_label].into_iter().chain(relocated.namespace_metadata.clone()).chain(common_metadata);
    *list = first.chain(list_items_mut(list, "").map(Value::take)).collect();
    relocated.add_to_spec(&mut result);
    keep_open_class_lists(&spec, &mut result);
    report_different_defaults(root, &result);
    if root.peek()["apiVersion"] == format!("{CAPSULE}/v1beta1") {
        read_annotations(&root.get("metadata").get("annotations"), &mut result);
    }

    for key in ["rules", "namespaceOptions", "networkPolicies"] {
        result.get_mut(key).into_iter().for_each(labels::rename_in_namespace_selectors);
    }
    for selector in list_items_mut(&mut result, "/permissions/matchOwners") {
        labels::rename_in_selector(selector, &[(labels::OWNED_BY_TENANT, TENANT_LABEL)]);
    }
    for owner in list_items_mut(&mut result, "/owners") {
        settings.rename_roles(owner.get_mut("clusterRoles"));
    }
    for binding in list_items_mut(&mut result, "/additionalRoleBindings") {
        settings.rename_roles(binding.get_mut("clusterRoleName"));
    }
    Some(result)
}

/// Skips the fields whose values have no effect, and reports those whose behavior will differ.
fn skip_inert_fields(spec: &Field) {
    for owner in spec.get("owners").items() {
        owner.get("labels").drop_with_note("left out, as it has no effect on the owner's bindings");
        owner
            .get("annotations")
            .drop_with_note("left out, as it has no effect on the owner's bindings");
        owner.get("proxySettings").skip_if_blank();
        owner.get("proxySettings").drop_as_loss("Plimsoll has no counterpart to capsule-proxy");
    }
    let ingress = spec.get("ingressOptions");
    ingress.get("hostnameCollisionScope").skip_if("Disabled");
    ingress.get("allowWildcardHostnames").skip_if(true);
    let services = spec.get("serviceOptions");
    services.get("forbiddenLabels").skip_if_blank();
    services.get("forbiddenAnnotations").skip_if_blank();
    spec.get("imagePullPolicies").skip_if_blank();
    spec.get("networkPolicies")
        .get("items")
        .items()
        .iter()
        .for_each(labels::report_capsule_dependency);
}

/// If one of these lists has no criteria, Capsule allows every class and Plimsoll allows none.
fn keep_open_class_lists(spec: &Field, result: &mut Value) {
    for key in ["runtimeClasses", "deviceClasses"] {
        let list = spec.get(key);
        let has_any = |fields: [&str; 2]| fields.iter().any(|field| !is_blank(&list.peek()[field]));
        if !list.peek().is_object() || has_any(["matchLabels", "matchExpressions"]) {
            continue;
        }
        if !has_any(["allowed", "allowedRegex"]) {
            list.report_note("allows every class in Capsule, so it gets allowedRegex: .*");
            result[key]["allowedRegex"] = ".*".into();
        } else if key == "runtimeClasses" {
            list.report_note(
                "will be enforced as written. With no labels in it, Capsule allows any class",
            );
        }
    }
}

/// Reports the defaults that are stricter or looser in Plimsoll than in Capsule.
fn report_different_defaults(root: &Field, result: &Value) {
    let options = &result["namespaceOptions"];
    let mut entries = options["additionalMetadataList"].as_array().into_iter().flatten();
    if !entries
        .any(|it| it["labels"][ENFORCE_LABEL].is_string() && is_blank(&it["namespaceSelector"]))
    {
        root.report_note(
            "stricter than Capsule: a namespace with no label pod-security.kubernetes.io/enforce gets baseline, \
             which denies new privileged, host-namespace and hostPath pods. To allow those, set that label in \
             additionalMetadataList",
        );
    }
    let priority = &result["priorityClasses"];
    if priority.is_null()
        || !is_blank(&priority["matchLabels"])
        || !is_blank(&priority["matchExpressions"])
    {
        root.report_note(
            "stricter than Capsule: the priority classes system-cluster-critical, system-node-critical and \
             plimsoll are denied unless priorityClasses allows them by name",
        );
    }
    let rules = result["rules"].as_array().into_iter().flatten();
    let budgets = Vec::from_iter(rules.filter(|rule| !is_blank(&rule["quota"])));
    if !budgets.is_empty() && budgets.iter().all(|rule| !is_blank(&rule["namespaceSelector"])) {
        root.report_note(
            "stricter than Capsule: an owner cannot create a namespace that no budget covers, and every \
             budget here has a namespaceSelector. To allow others, add a budget with none",
        );
    }
    if root.peek()["spec"]["ingressOptions"]["allowWildcardHostnames"].is_null() {
        root.report_note("looser than Capsule: Ingresses with wildcard hostnames are allowed");
    }
}

/// `v1beta1` stores part of the spec in annotations.
fn read_annotations(annotations: &Field, spec: &mut Value) {
    let read_annotation = |key: &str| annotations.get(&format!("{CAPSULE}/{key}")).read_string();
    let split_list = |text: &str| text.split(',').collect::<Value>();
    for (name, field) in [("labels", "forbiddenLabels"), ("annotations", "forbiddenAnnotations")] {
        if let Some(keys) = read_annotation(&format!("forbidden-namespace-{name}")) {
            spec["namespaceOptions"][field]["denied"] = split_list(keys);
        }
        if let Some(pattern) = read_annotation(&format!("forbidden-namespace-{name}-regexp")) {
            spec["namespaceOptions"][field]["deniedRegex"] = pattern.into();
        }
    }
    if matches!(read_annotation("cordon"), Some("1" | "t" | "T" | "true" | "True" | "TRUE")) {
        spec["cordoned"] = true.into();
    }
    if read_annotation("protected").is_some() {
        spec["preventDeletion"] = true.into();
    }
    for (index, owner) in list_items_mut(spec, "/owners").enumerate() {
        let [kind, name] = ["kind", "name"].map(|key| owner[key].as_str().unwrap_or_default());
        let by_name = format!("{kind}.{name}").to_lowercase().replace('@', "__AT__");
        let read_roles = |key: String| {
            annotations.get(&format!("clusterrolenames.{CAPSULE}/{key}")).read_string()
        };
        if let Some(roles) = read_roles(by_name).or_else(|| read_roles(index.to_string())) {
            owner["clusterRoles"] = split_list(roles);
        }
    }
}
