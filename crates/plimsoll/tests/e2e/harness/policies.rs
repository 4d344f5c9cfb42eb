//! Builders for objects of Plimsoll's kinds, and for the objects that those manage.

use plimsoll_api::CONFIGURATION_NAME;

use super::*;

pub(crate) const API_VERSION: &str = "plimsoll.dev/v1alpha1";
pub(crate) const CLASS_LABEL: &str = "plimsoll.dev/overcommit-class";
pub(crate) const TENANT_LABEL: &str = "plimsoll.dev/tenant";

/// A GlobalResourceQuota that selects the namespaces labelled `team=NAME`.
pub(crate) fn build_quota(name: &str) -> Object {
    Object::new(API_VERSION, "GlobalResourceQuota").named(name).selecting_team(name)
}

/// An OvercommitClass with the CPU ratio 0.2 and the memory ratio 0.75.
pub(crate) fn build_overcommit_class(name: &str) -> Object {
    let spec = json!({"cpuOvercommit": 0.2, "memoryOvercommit": 0.75});
    Object::new(API_VERSION, "OvercommitClass").named(name).with("spec", spec)
}

pub(crate) fn build_configuration(spec: Value) -> Object {
    Object::new(API_VERSION, "PlimsollConfiguration").named(CONFIGURATION_NAME).with("spec", spec)
}

/// A ResourcePool that selects the namespaces labelled `team=NAME`.
pub(crate) fn build_pool(name: &str) -> Object {
    let selectors = json!([{"matchLabels": {"team": name}}]);
    Object::new(API_VERSION, "ResourcePool").named(name).with("spec/selectors", selectors)
}

pub(crate) fn build_claim(namespace: &str, name: &str, amounts: Value) -> Object {
    Object::new(API_VERSION, "ResourcePoolClaim")
        .in_namespace(namespace)
        .named(name)
        .with("spec/claim", amounts)
}

pub(crate) fn build_pool_quota(namespace: &str, pool: &str) -> Object {
    Object::new("v1", "ResourceQuota")
        .in_namespace(namespace)
        .named(&format!("plimsoll-pool-{pool}"))
}

pub(crate) fn build_tenant_namespace(name: &str, tenant: &str) -> Object {
    build_namespace(name).label(TENANT_LABEL, tenant)
}

pub(crate) fn build_tenant(name: &str) -> Object {
    Object::new(API_VERSION, "Tenant").named(name).with("spec", json!({}))
}

pub(crate) fn build_usage_review(namespace: &str) -> Object {
    Object::new(API_VERSION, "UsageReview").in_namespace(namespace)
}
