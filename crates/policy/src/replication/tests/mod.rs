mod ownership;
mod rendering;
mod targets;
mod templates;

use std::sync::Arc;

use plimsoll_api::TENANT_LABEL;
use serde_json::{Value, json};

use super::*;
use crate::testing::{build_labels, decode};

fn build_global(name: &str, spec: Value) -> Replication {
    decode::<GlobalTenantResource>(
        &json!({"metadata": {"name": name, "generation": 1}, "spec": spec}),
    )
    .into()
}

fn build_namespaced(namespace: &str, spec: Value) -> Replication {
    decode::<TenantResource>(
        &json!({"metadata": {"name": "own", "namespace": namespace}, "spec": spec}),
    )
    .into()
}

fn compile_plan(replication: &Replication) -> Plan {
    Plan::compile(replication).unwrap()
}

fn build_namespace(tenant: &str) -> Namespace {
    Namespace { labels: build_labels(&[(TENANT_LABEL, tenant)]), ..Namespace::default() }
}

/// The Tenants `a` and `b`, with the namespaces `a-0`, `a-1` and `b-0`.
fn build_tenant_index() -> TenantIndex {
    let mut tenant_index = TenantIndex::default();
    for name in ["a", "b"] {
        tenant_index.set_tenant(
            name,
            Some(Arc::new(Tenant { labels: build_labels(&[("is", name)]), ..Tenant::default() })),
        );
    }
    for name in ["a-0", "a-1", "b-0"] {
        tenant_index.set_namespace(name, Some(Arc::new(build_namespace(&name[..1]))));
    }
    tenant_index
}

fn build_config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn parse_documents(text: &str) -> Result<Vec<Value>, String> {
    let manifests =
        plimsoll_manifest::parse("text", text.as_bytes()).map_err(|it| it.to_string())?;
    Ok(manifests.into_iter().map(|manifest| manifest.object.into()).collect())
}

/// Renders `group` for the namespace `a-0`, with `objects_read` as the result of every read.
fn render_group(group: Value, objects_read: &[Value]) -> Result<Vec<RenderedObject>, String> {
    let compiled = Plan::compile(&build_global("g", json!({"resources": [group]})));
    let plan = compiled.map_err(|errors| errors[0].to_string())?;
    let target = plan.list_targets(&build_tenant_index()).remove("a-0").unwrap();
    let reads = plan.list_reads(&target, None)?.into_iter();
    let read_results = reads.map(|(read, _)| (read, Ok(Arc::new(objects_read.to_vec())))).collect();
    let rendered = plan.render_target(&target, &read_results, &mut |source, variables| {
        render_template(source, variables, parse_documents)
    })?;
    plan.resolve_objects(&target, rendered, |_| {
        Ok(DiscoveredKind { plural: "things".into(), is_namespaced: true })
    })
}
