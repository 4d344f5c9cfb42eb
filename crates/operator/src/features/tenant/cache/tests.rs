use plimsoll_api::{CORDONED_LABEL, TENANT_LABEL};
use serde_json::{Value, json};

use super::supervisor::affects_snapshot;
use crate::cache::namespaces::CachedNamespace;
use crate::features::tenant::testing::*;
use crate::features::testing::*;

#[tokio::test]
async fn the_first_tenant_activates_the_snapshot_at_a_new_revision() {
    let mut fixture = Fixture::new();
    let empty = fixture.publish(&[], &[]);
    let active = fixture.publish(&[build_tenant("shop", 1, json!({}))], &[]);
    assert_eq!((empty.is_active, active.is_active), (false, true));
    assert_eq!((active.revision, active.activated_at), (empty.revision + 1, empty.revision + 1));
    assert!(!fixture.cache.is_tenant_registered(&active, "shop"));
}

#[tokio::test]
async fn the_observed_version_of_a_tenant_changes_only_with_its_spec() {
    let mut fixture = Fixture::new();
    let mut observe = |tenant| fixture.publish(&[tenant], &[]).observed_revisions["shop"].version;
    let mut tenant = build_tenant("shop", 1, json!({}));
    assert_eq!(observe(tenant.clone()), 1);
    tenant["metadata"]["resourceVersion"] = "5".into();
    assert_eq!(observe(tenant), 1);
    assert_eq!(observe(build_tenant("shop", 7, json!({"cordoned": true}))), 7);
}

#[tokio::test]
async fn only_a_namespace_that_had_a_tenant_keeps_the_snapshot_active() {
    let mut fixture = Fixture::new();
    let labelled = build_namespace("shop-1", json!({TENANT_LABEL: "shop"}));
    assert!(!fixture.publish(&[], &[labelled]).is_active);
    let snapshot = fixture.publish(&[], &[build_provisioned_namespace("shop-1", "shop")]);
    assert!(snapshot.is_active && snapshot.registry.deleted_tenants.contains_key("shop"));
}

#[tokio::test]
async fn the_cordon_webhook_stays_after_the_cordon_label_is_removed() {
    let (mut fixture, tenants) = (Fixture::new(), [build_tenant("shop", 1, json!({}))]);
    let cordoned = build_namespace("shop-1", json!({TENANT_LABEL: "shop", CORDONED_LABEL: "true"}));
    let initial_revision = fixture.publish(&tenants, &[]).revision;
    assert_eq!(fixture.publish(&tenants, &[cordoned]).revision, initial_revision + 1);
    assert_eq!(fixture.publish(&tenants, &[]).revision, initial_revision + 1);
}

#[tokio::test]
async fn only_a_cordoned_or_orphaned_namespace_invalidates_the_snapshot() {
    let mut fixture = Fixture::new();
    fixture.publish(&[build_tenant("shop", 1, json!({}))], &[]);
    let is_create_relevant = |labels: Value| {
        let namespace = CachedNamespace {
            uid: "uid".into(),
            labels: decode(&labels),
            annotations: Default::default(),
            is_terminating: false,
        };
        affects_snapshot(&fixture.cache, &build_change("new", None, Some(namespace)))
    };
    assert!(!is_create_relevant(json!({CORDONED_LABEL: "true"})));
    assert!(!is_create_relevant(json!({TENANT_LABEL: "shop"})));
    assert!(is_create_relevant(json!({TENANT_LABEL: "shop", CORDONED_LABEL: "true"})));
    assert!(is_create_relevant(json!({TENANT_LABEL: "deleted"})));
}
