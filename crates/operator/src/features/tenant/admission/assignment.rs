//! Assigns a new namespace to a Tenant, and adds the Tenant's metadata to it.

use plimsoll_policy::tenant::TenantRegistry;
use plimsoll_policy::tenant::webhook_rules::build_review_proof;
use serde_json::Value;

use super::initial_bindings;
use super::request::{Decision, RequestContext, build_missing_object_error};
use crate::admission::{HttpError, to_caller};

/// The alphabet that Kubernetes uses for a `generateName` suffix.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const MAX_NAME_PREFIX_LENGTH: usize = 58;
const SUFFIX_LENGTH: usize = 5;

/// Never denies, since the validating webhook checks the final object.
pub(super) async fn assign_tenant(
    context: &RequestContext<'_>,
    is_administrator: bool,
) -> Result<Decision, HttpError> {
    let snapshot =
        context.cache.wait_for_snapshot(|it| it.registry.default_level.get_level().is_some()).await;
    let registry = &snapshot.as_ref().unwrap_or(&context.snapshot).registry;
    let mut decision = add_tenant_metadata(context, registry, is_administrator)?;
    if !is_administrator && initial_bindings::is_validation_registered(&context.cache.context).await
    {
        let submitted = context.request.decode_objects::<Value>()?.new.unwrap_or_default();
        let managed_fields = submitted["metadata"]["managedFields"].as_array();
        decision.patch.extend(build_review_proof(managed_fields.map_or(&[], Vec::as_slice)));
    }
    Ok(decision)
}

fn add_tenant_metadata(
    context: &RequestContext<'_>,
    registry: &TenantRegistry,
    is_administrator: bool,
) -> Result<Decision, HttpError> {
    let submitted = context.decode_namespaces()?.new.ok_or_else(build_missing_object_error)?;
    let (mut named, user) = (submitted.clone(), context.decode_user()?);
    // Generates the name here instead of in the API server, since the metadata may depend on it.
    if named.name.is_empty() && !named.generate_name.is_empty() {
        let suffix = (0..SUFFIX_LENGTH)
            .filter_map(|_| fastrand::choice(SUFFIX_ALPHABET))
            .map(|&it| char::from(it));
        named.name =
            named.generate_name.chars().take(MAX_NAME_PREFIX_LENGTH).chain(suffix).collect();
    }
    let resolved = match is_administrator {
        true => registry.find_namespace_tenant(&named.name, &named.meta).map(AsRef::as_ref),
        false => registry.assign_tenant(to_caller(&user), &named).ok(),
    };
    let Some(resolved) = resolved.filter(|_| !named.name.is_empty()) else {
        return Ok(Decision::default());
    };
    let owner = user.username.as_deref().filter(|_| !is_administrator);
    let prepared = registry.prepare_namespace(&resolved.tenant, &named).with_creator(owner);
    let mut decision =
        Decision { patch: submitted.build_json_patch(&prepared), ..Decision::default() };
    decision
        .response
        .warnings
        .extend(resolved.tenant.warn_about_dropped_keys(&submitted, &prepared));
    Ok(decision)
}
