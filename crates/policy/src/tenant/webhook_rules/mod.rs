//! The webhooks of Tenants.
//!
//! Match conditions identify administrators, so that an outage does not block them. With no Tenant,
//! only writes of Plimsoll's own kinds are intercepted.

mod callers;
mod cordons;
mod guards;
mod namespaces;
mod policies;
mod spec;
mod static_policies;
mod workloads;

use crate::tenant::TenantRegistry;
use callers::CallerChecks;
use cordons::build_cordon_webhooks;
use guards::build_guard_webhooks;
pub use namespaces::NAMESPACES_WEBHOOK_NAME;
use namespaces::build_namespace_webhooks;
use policies::{build_deletion_webhook, build_policy_webhooks};
pub use spec::{TenantRoute, TenantWebhookSpec, WEBHOOK_NAME_PREFIX, selects_tenant_by_name};
pub use static_policies::{build_review_proof, build_static_policies};
use workloads::build_workload_webhooks;

/// `is_active` must be true for as long as anyone has the creator role. `has_cordoned_namespace`
/// tells whether any namespace has the cordon label.
pub fn build_tenant_webhooks(
    registry: &TenantRegistry,
    is_active: bool,
    has_cordoned_namespace: bool,
) -> Vec<TenantWebhookSpec> {
    let caller_checks = CallerChecks(&registry.settings);
    let mut webhooks = build_policy_webhooks(&caller_checks);
    if is_active {
        webhooks.push(build_deletion_webhook());
        webhooks.extend(build_namespace_webhooks(&caller_checks));
        webhooks.extend(build_guard_webhooks(&caller_checks));
        webhooks.extend(build_cordon_webhooks(registry, has_cordoned_namespace));
        webhooks.extend(build_workload_webhooks(registry));
    }
    webhooks
}
