use std::collections::BTreeMap;

use plimsoll_api::ENFORCE_LABEL;
use serde_json::{Value, json};

use super::keys::BUDGET_TERMS_ANNOTATION;
use super::pod_security::{DefaultLevel, Level, WARN_LABEL};
use super::tests::{build_namespace, build_registry, build_tenant};
use super::*;
use crate::testing::build_term;

fn build_registry_with_level(spec: Value, default_level: DefaultLevel) -> TenantRegistry {
    let mut registry = build_registry([build_tenant("a", spec)]);
    registry.default_level = default_level;
    registry
}

fn reconcile(registry: &TenantRegistry, namespace: &Namespace) -> Namespace {
    let tenant = &registry.tenants["a"].tenant;
    registry.add_constraints(
        tenant,
        namespace.build_desired_metadata(Some(tenant), ProvisioningState::default()),
    )
}

fn prepare_namespace(registry: &TenantRegistry, labels: Value) -> Namespace {
    registry.prepare_namespace(&registry.tenants["a"].tenant, &build_namespace(labels))
}

#[test]
fn a_dry_run_is_conclusive_only_if_pod_security_evaluated_it() {
    let warnings = ["299 - \"would violate PodSecurity \\\"restricted:latest\\\"\"".to_owned()];
    let get_level = |denial, warnings| DefaultLevel::from_dry_run(denial, warnings).get_level();
    assert_eq!(
        get_level(Some("violates PodSecurity \"restricted:v1.30\""), &[]),
        Some(Level::Restricted)
    );
    assert_eq!(get_level(None, &warnings), Some(Level::Baseline));
    assert_eq!(get_level(Some("a later webhook denied it"), &warnings), Some(Level::Baseline));
    assert_eq!(get_level(Some("a mutating webhook denied it"), &[]), None);
    assert_eq!(get_level(None, &[]), None);
}

#[test]
fn the_default_label_follows_the_cluster_and_an_explicit_label_is_kept() {
    for spec in [json!({}), json!({"namespaceOptions": {"managedMetadataOnly": true}})] {
        let [baseline, restricted, unknown] = [
            DefaultLevel::Known(Level::Baseline),
            DefaultLevel::Known(Level::Restricted),
            DefaultLevel::Unknown(String::new()),
        ]
        .map(|level| build_registry_with_level(spec.clone(), level));
        let get_level =
            |namespace: Namespace| namespace.meta.label(ENFORCE_LABEL).map(String::from);
        for labels in [json!({}), json!({ENFORCE_LABEL: "baseline"})] {
            let created = prepare_namespace(&baseline, labels);
            assert_eq!(reconcile(&baseline, &created), created);
            assert_eq!(reconcile(&unknown, &created), created);
            assert_eq!(get_level(reconcile(&restricted, &created)).unwrap(), "restricted");
            assert_eq!(
                get_level(created.build_desired_metadata(None, ProvisioningState::default())),
                None
            );
        }
        let created_before_probe = prepare_namespace(&unknown, json!({}));
        assert_eq!(get_level(created_before_probe.clone()).unwrap(), "restricted");
        assert_eq!(get_level(reconcile(&baseline, &created_before_probe)).unwrap(), "baseline");
    }
    let registry = build_registry_with_level(json!({}), DefaultLevel::default());
    for level in ["privileged", "restricted"] {
        let explicit = prepare_namespace(&registry, json!({ENFORCE_LABEL: level}));
        assert_eq!(reconcile(&registry, &explicit).meta.label(ENFORCE_LABEL), Some(level));
    }
}

#[test]
fn audit_sets_the_warn_label_instead() {
    let registry = build_registry_with_level(json!({"mode": "Audit"}), DefaultLevel::default());
    let meta = prepare_namespace(&registry, json!({})).meta;
    assert_eq!([meta.label(ENFORCE_LABEL), meta.label(WARN_LABEL)], [None, Some("baseline")]);
}

#[test]
fn budget_terms_encode_every_operator() {
    let terms = [
        build_term("a", "In", &["x", "y"]),
        build_term("b", "NotIn", &["z"]),
        build_term("c", "Exists", &[]),
        build_term("d", "DoesNotExist", &[]),
    ];
    let budgets = json!([{"name": "pods", "hard": {"pods": 1}}]);
    let spec =
        json!({"rules": [{"namespaceSelector": {"matchExpressions": terms}, "quota": budgets}]});
    let registry = build_registry_with_level(spec, DefaultLevel::default());
    let covered = prepare_namespace(&registry, json!({"a": "x", "c": ""}));
    assert_eq!(covered.meta.annotations.get(BUDGET_TERMS_ANNOTATION), Some("a=x,y;b!=z;c!=/;d=/"));
    let uncovered = prepare_namespace(&registry, json!({}));
    assert_eq!(uncovered.meta.annotations.get(BUDGET_TERMS_ANNOTATION), None);
}

#[test]
fn rules_that_cannot_be_retained_become_a_cordon() {
    let names = Vec::from_iter((0..1_000).map(|index| format!("{index:060}")));
    let oversized = build_tenant("a", json!({"storageClasses": {"allowed": names}})).retained_spec;
    let small = build_tenant("a", json!({"storageClasses": {}})).retained_spec;
    for (encoded, expected_cordon) in [(&*oversized, true), ("{", true), (&*small, false)] {
        let registry =
            TenantRegistry::default().with_deleted_tenants(BTreeMap::from([("a", Some(encoded))]));
        let tenant = &registry.deleted_tenants["a"].tenant;
        assert_eq!(tenant.is_cordoned, expected_cordon);
        assert_eq!(tenant.restricts(ClassKind::Storage), !expected_cordon);
    }
}
