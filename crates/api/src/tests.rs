use plimsoll_quantity::{ParseError, Quantity};
use serde_json::{Value, json};

use super::*;

fn get_schema<Kind: CustomResourceExt>() -> Value {
    json!(Kind::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

fn assert_documented(path: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        assert!(field["description"].is_string(), "{path} has no description");
        for child_schema in [field, &field["items"], &field["additionalProperties"]] {
            assert_documented(&path, child_schema);
        }
    }
}

#[test]
fn every_kind_is_in_the_group_and_documents_every_field() {
    for crd in crds() {
        assert_eq!((&*crd.spec.group, &*crd.spec.versions[0].name), (GROUP, VERSION));
        assert_eq!(crd.spec.names.categories, Some(vec!["plimsoll".to_owned()]));
        assert_documented(
            &crd.spec.names.kind,
            &json!(crd.spec.versions[0].schema)["openAPIV3Schema"],
        );
    }
}

#[test]
fn a_spec_preserves_any_json_value_as_a_limit() {
    let hard = json!({"a": 0.5, "b": "500m", "c": [true], "d": null, "e": 1e30});
    let input = json!({"mode": "Audit", "quota": {"hard": hard}});
    let spec: GlobalResourceQuotaSpec = serde_json::from_value(input.clone()).unwrap();
    assert_eq!(json!(spec), input);

    let half = Ok(Quantity::from_nanos(500_000_000));
    let errors = [ParseError::Malformed, ParseError::Empty, ParseError::TooLarge].map(Err);
    let parsed: Vec<_> = spec.quota.hard.values().map(RawQuantity::parse).collect();
    assert_eq!(parsed, [&[half, half][..], &errors].concat());

    let quota = &get_schema::<GlobalResourceQuota>()["properties"]["spec"]["properties"]["quota"];
    assert_eq!(
        quota["properties"]["hard"]["additionalProperties"],
        json!({"x-kubernetes-preserve-unknown-fields": true, "nullable": true})
    );
}

#[test]
fn the_configuration_schema_checks_names() {
    let schema = get_schema::<PlimsollConfiguration>();
    assert_eq!(schema["x-kubernetes-validations"][0]["rule"], "self.metadata.name == 'default'");
    let namespace = &schema["properties"]["spec"]["properties"]["exemptNamespaces"]["items"];
    assert_eq!(namespace["maxLength"], 63);
    assert!(namespace["pattern"].is_string());
}

#[test]
fn a_ledger_decodes_with_omitted_collections() {
    let spec: QuantityLedgerSpec = serde_json::from_value(json!({"generation": 2})).unwrap();
    assert_eq!(spec, QuantityLedgerSpec { generation: 2, ..Default::default() });
}

#[test]
fn a_quota_is_a_budget_only_with_both_labels_and_the_tenants_prefix() {
    let find_tenant = |name: &str, labels: Value| {
        let object = json!({"metadata": {"name": name, "labels": labels}, "spec": {"quota": {}}});
        serde_json::from_value::<GlobalResourceQuota>(object).unwrap().tenant().map(String::from)
    };
    let (key, value) = MANAGED_BY_LABEL;
    assert_eq!(find_tenant("a-pods", json!({TENANT_LABEL: "a", key: value})).unwrap(), "a");
    assert_eq!(find_tenant("ab-pods", json!({TENANT_LABEL: "a", key: value})), None);
    assert_eq!(find_tenant("a-pods", json!({TENANT_LABEL: "a", key: "Helm"})), None);
    assert_eq!(find_tenant("a-pods", json!({key: value})), None);
}

#[test]
fn as_str_equals_the_serialized_name() {
    for kind in [SubjectKind::User, SubjectKind::Group, SubjectKind::ServiceAccount] {
        assert_eq!(json!(kind), kind.as_str());
    }
    for scope in [ReplicationScope::Namespace, ReplicationScope::Tenant, ReplicationScope::None] {
        assert_eq!(json!(scope), scope.as_str());
    }
}
