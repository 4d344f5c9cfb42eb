//! Creates the RoleBindings of a namespace that an owner has just created.
//!
//! They cannot be created before the namespace exists, and RBAC denies the owner's next request
//! without them. So the admitting replica creates them, without waiting for the leader.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::rbac::v1::RoleBinding;
use plimsoll_api::GROUP;
use plimsoll_policy::tenant::Namespace;
use plimsoll_policy::tenant::webhook_rules::{
    NAMESPACES_WEBHOOK_NAME, TenantWebhookSpec, WEBHOOK_NAME_PREFIX, selects_tenant_by_name,
};
use plimsoll_runtime::client::ResourceEndpoint;
use serde::de::IgnoredAny;
use tokio::time::timeout;

use crate::context::Context;
use crate::features::tenant::cache::membership::NamespaceMembership;
use crate::features::tenant::cache::state::Tenants;
use crate::webhook_configuration::{Webhook, WebhookType};

/// How long to wait for the namespace to be stored. Another webhook may still deny it.
const NAMESPACE_TIMEOUT: Duration = Duration::from_secs(10);
/// The owners' bindings come first. The leader creates the rest, and retries and reports failures.
const MAX_BINDINGS: usize = 8;
const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn create_initial_bindings(cache: Arc<Tenants>, new: Namespace) -> Option<()> {
    let name = new.tenant()?;
    timeout(NAMESPACE_TIMEOUT, wait_for_webhooks(&cache, name)).await.ok()??;
    let is_new_namespace =
        |membership: &NamespaceMembership| membership.uid() == new.uid && membership.tenant == name;
    cache.wait_for_membership(&new.name, NAMESPACE_TIMEOUT, is_new_namespace).await?;
    let resolved =
        cache.current_snapshot()?.registry.find_tenant_by_label(&new.name, name)?.clone();
    let bindings = ResourceEndpoint::for_type::<RoleBinding>().in_namespace(&new.name);
    let manifests = Vec::from_iter(
        resolved.bindings.iter().take(MAX_BINDINGS).map(|it| it.build_manifest(&resolved.tenant)),
    );
    join_all(
        manifests.iter().map(|it| cache.context.client.create_as::<IgnoredAny>(&bindings, it)),
    )
    .await;
    Some(())
}

/// Waits until each stored webhook that selects Tenants by name selects `tenant`, if the snapshot
/// requires that.
async fn wait_for_webhooks(cache: &Tenants, tenant: &str) -> Option<()> {
    let snapshot = cache.current_snapshot()?;
    for TenantWebhookSpec { route, spec, .. } in &snapshot.webhooks {
        if !selects_tenant_by_name(&spec.namespace_selector, tenant) {
            continue;
        }
        let webhook_type =
            if route.is_mutating() { WebhookType::Mutating } else { WebhookType::Validating };
        let name = format!("{}.{GROUP}", spec.name);
        let selects_tenant = |webhook: &Webhook| {
            webhook.name == name
                && webhook.namespace_selector.iter().any(|it| selects_tenant_by_name(it, tenant))
        };
        let mut stored = cache.context.webhook_configurations[webhook_type].subscribe();
        let wait = stored.wait_for(|cached| {
            cached.as_present().is_some_and(|it| it.webhooks().iter().any(selects_tenant))
        });
        wait.await.ok()?;
    }
    Some(())
}

/// Whether the validating webhook for namespaces is registered. Waits up to `REGISTRATION_TIMEOUT`,
/// since the cached configuration may be stale.
pub(super) async fn is_validation_registered(context: &Context) -> bool {
    let name = format!("{WEBHOOK_NAME_PREFIX}{NAMESPACES_WEBHOOK_NAME}.{GROUP}");
    let mut stored = context.webhook_configurations[WebhookType::Validating].subscribe();
    let wait = stored.wait_for(|cached| {
        cached
            .as_present()
            .is_some_and(|it| it.webhooks().iter().any(|webhook| webhook.name == name))
    });
    timeout(REGISTRATION_TIMEOUT, wait).await.is_ok_and(|result| result.is_ok())
}
