//! Maintains `READY_LABEL`. In a namespace without that label, a webhook denies workloads until
//! the ResourceQuotas of the namespace's pools are in force.

use std::sync::Arc;

use plimsoll_policy::Labels;
use plimsoll_policy::pool::{READY_LABEL, is_namespace_ready};
use plimsoll_runtime::client::{ApiError, PatchType};
use plimsoll_runtime::informer::Versioned;
use serde::de::IgnoredAny;
use serde_json::json;

use super::state::PoolController;
use crate::cache::namespaces::{self, PartialNamespace};

/// Whether the label must be added to or removed from namespace `name`, which has `labels`.
fn needs_label_update(controller: &PoolController, name: &str, labels: &Labels) -> bool {
    let is_exempt = controller.context.configuration.get_settings().is_exempt(name);
    let pools = controller.pools.list_enforced_pools();
    let pools = Vec::from_iter(pools.iter().map(Arc::as_ref));
    let store = controller.quotas.read();
    let quotas = Vec::from_iter(store.iter_namespace(name).map(|(_, quota)| &**quota));
    let is_ready = !is_exempt && is_namespace_ready(&pools, labels, &quotas);
    store.has_synced() && is_ready != labels.contains_key(READY_LABEL)
}

pub(super) async fn reconcile(controller: &PoolController, name: &str) -> Result<(), ApiError> {
    let cached = controller.context.namespaces.get(name).filter(|it| !it.is_terminating);
    if !cached.is_some_and(|cached| needs_label_update(controller, name, &cached.labels)) {
        return Ok(());
    }
    // The patch has a resourceVersion, so it fails if the namespace joined another pool after this
    // read.
    let (client, endpoint) = (&controller.context.client, namespaces::endpoint());
    let Some(namespace) = client.get::<PartialNamespace>(&endpoint, name).await? else {
        return Ok(());
    };
    let labels = &namespace.metadata.labels;
    if !needs_label_update(controller, name, labels) {
        return Ok(());
    }
    let value = (!labels.contains_key(READY_LABEL)).then_some("true");
    let version = namespace.raw_resource_version();
    let patch = json!({"metadata": {"resourceVersion": version, "labels": {READY_LABEL: value}}});
    client.patch(&endpoint, name, PatchType::Merge, &patch).await.map(|IgnoredAny| ())
}
