//! A Tenant cache that unit tests fill with no API server.

use std::any::Any;
use std::sync::Arc;

use plimsoll_api::TENANT_LABEL;
use plimsoll_policy::tenant::PROVISIONED_LABEL;
use plimsoll_policy::tenant::pod_security::{DefaultLevel, Level};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::cache::snapshot::TenantSnapshot;
use super::cache::state::Tenants;
use super::cache::supervisor::publish_snapshot;
use crate::context::Context;
use crate::features::testing::*;

pub(super) struct Fixture {
    pub cache: Arc<Tenants>,
    /// Dropping a sink empties its store.
    sinks: Vec<Box<dyn Any>>,
}

impl Fixture {
    pub(super) fn new() -> Self {
        let context = Context::for_test_with_flags(&["--tenancy"]);
        let cache = Arc::new(Tenants::new(context, watch::Sender::default().subscribe()));
        cache.configure(&Default::default());
        cache.set_default_level(DefaultLevel::Known(Level::Restricted));
        Self { cache, sinks: Vec::new() }
    }

    /// Replaces the cached Tenants and namespaces, and publishes a snapshot.
    pub(super) fn publish(
        &mut self,
        tenants: &[Value],
        namespaces: &[Value],
    ) -> Arc<TenantSnapshot> {
        self.sinks.clear();
        let sink = self.cache.tenants.sink(|_| ());
        deliver_list(&sink, tenants);
        self.sinks.push(Box::new(sink));
        self.sinks.push(Box::new(cache_namespaces(&self.cache.context, namespaces)));
        publish_snapshot(&self.cache);
        self.cache.current_snapshot().unwrap()
    }
}

/// A Tenant whose owner is user `alice`, with the additional fields of `spec`.
pub(super) fn build_tenant(name: &str, generation: i64, mut spec: Value) -> Value {
    spec["owners"] = json!([{"kind": "User", "name": "alice"}]);
    let metadata = json!({
        "name": name, "uid": name, "generation": generation,
        "resourceVersion": generation.to_string(), "labels": {(plimsoll_api::NAME_LABEL): name},
    });
    json!({"metadata": metadata, "spec": spec})
}

pub(super) fn build_provisioned_namespace(name: &str, tenant: &str) -> Value {
    build_namespace(name, json!({TENANT_LABEL: tenant, PROVISIONED_LABEL: tenant}))
}
