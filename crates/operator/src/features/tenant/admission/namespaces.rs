//! Validates every write of a namespace.

use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::api::authentication::v1::UserInfo;
use plimsoll_ledger::QuotaDefinition;
use plimsoll_policy::tenant::{
    Denial, JoinedLimit, Namespace, TenantRegistry, parse_account_namespace,
};

use super::initial_bindings::create_initial_bindings;
use super::permissions::{
    can_create_by_another_role, has_cluster_role_binding, has_foreign_role_binding,
};
use super::request::{Decision, RequestContext, build_missing_object_error};
use crate::admission::{AdmissionResponse, HttpError, ObjectVersions, to_caller};
use crate::cache::namespaces;
use crate::features::tenant::cache::snapshot::TenantSnapshot;

/// Returns a snapshot that includes the Tenant of `namespace`, if that Tenant exists.
async fn get_snapshot_with_tenant(
    context: &RequestContext<'_>,
    namespace: &Namespace,
) -> Result<Arc<TenantSnapshot>, HttpError> {
    context.resolve_tenant(&namespace.name, namespace.tenant().unwrap_or_default()).await?;
    Ok(context.cache.current_snapshot().unwrap_or_else(|| context.snapshot.clone()))
}

/// Every service account in a Tenant's namespace is a tenant user.
async fn is_tenant_service_account(
    context: &RequestContext<'_>,
    username: &str,
) -> Result<bool, HttpError> {
    let Some(namespace) = parse_account_namespace(username) else { return Ok(false) };
    let membership = context.get_membership(namespace, |_| true).await?;
    Ok(membership.is_some_and(|membership| {
        context.snapshot.registry.find_tenant_by_label(namespace, &membership.tenant).is_some()
    }))
}

/// Reviews a write by a non-administrator. If the namespace has no Tenant label, the match
/// condition has verified that the caller has `CREATOR_VERB`.
pub(super) async fn review(context: &RequestContext<'_>) -> Result<Decision, HttpError> {
    let ObjectVersions { old, new } = context.decode_namespaces()?;
    let user = context.decode_user()?;
    let namespace = old.as_ref().or(new.as_ref()).ok_or_else(build_missing_object_error)?;
    let snapshot = get_snapshot_with_tenant(context, namespace).await?;
    let (registry, caller) = (&snapshot.registry, to_caller(&user));
    let has_no_tenant = old.iter().chain(&new).all(|it| it.tenant().is_none());
    let is_tenant_user = registry.is_tenant_user(caller)
        || is_tenant_service_account(context, caller.username).await?;
    // A cluster admin in `neverAdministrators` has `CREATOR_VERB` only through a wildcard, and is
    // not a tenant user.
    if has_no_tenant
        && !is_tenant_user
        && registry.settings.is_never_administrator(caller)
        && context.may_update(&user, "").await?
    {
        return Ok(Decision::default());
    }
    let Some(old) = &old else { return review_create(context, registry, &user, namespace).await };
    let mut result = registry.authorize_namespace_change(
        (caller, is_tenant_user || has_no_tenant),
        old,
        new.as_ref(),
    );
    if let Some(new) =
        new.as_ref().filter(|new| is_tenant_user && new.meta.labels != old.meta.labels)
        && !result.as_ref().is_err_and(|it| it.is_enforced)
    {
        result = find_exceeded_quota(context, registry, new).map_or(result, Err);
    }
    complete_decision(context, registry, (namespace, false), result).await
}

/// Returns the denial if the objects in `namespace` exceed a quota that selects its new labels.
fn find_exceeded_quota(
    context: &RequestContext<'_>,
    registry: &TenantRegistry,
    namespace: &Namespace,
) -> Option<Denial> {
    let labels = registry
        .find_namespace_tenant(&namespace.name, &namespace.meta)?
        .tenant
        .predict_labels(namespace);
    context.handler.quotas.read(|state| {
        let joined = state.replica.list_joined_quotas(&namespace.name, &labels);
        let denials = joined.iter().filter_map(|(usage, cost)| {
            let message =
                usage.definition.limits().iter().enumerate().find_map(|(index, limit)| {
                    let joined_limit = JoinedLimit {
                        quota: usage.definition.name(),
                        key: &limit.key,
                        incoming: cost[index],
                        committed: usage.used[index] + usage.get_known_held(index),
                        hard: limit.hard,
                    };
                    joined_limit.check_capacity(&namespace.name)
                })?;
            Some(Denial { message, is_enforced: usage.definition.is_enforced() })
        });
        denials.min_by_key(|denial| !denial.is_enforced)
    })
}

async fn review_create(
    context: &RequestContext<'_>,
    registry: &TenantRegistry,
    user: &UserInfo,
    new: &Namespace,
) -> Result<Decision, HttpError> {
    let caller = to_caller(user);
    if new.tenant().is_none()
        && registry.settings.ignores(caller)
        && can_create_by_another_role(context, user).await?
    {
        return Ok(Decision::default());
    }
    // `helm --create-namespace` continues only after AlreadyExists.
    let membership = context.cache.get_membership(&new.name);
    if membership.is_some_and(|it| registry.is_owner(caller, &it.tenant))
        && context.get_membership(&new.name, |_| false).await?.is_some()
    {
        return Ok(AdmissionResponse::already_exists(namespaces::RESOURCE, &new.name).into());
    }
    let mut result = registry.authorize_namespace_create(Some(caller), new);
    if let Some(resolved) = registry.find_namespace_tenant(&new.name, &new.meta)
        && !result.as_ref().is_err_and(|it| it.is_enforced)
        && (has_foreign_role_binding(context, registry, caller, &new.name).await?
            || has_cluster_role_binding(context, &new.name).await?)
    {
        result = Err(resolved.tenant.deny_privileged_namespace(&new.name));
    }
    let decision = complete_decision(context, registry, (new, true), result).await?;
    if decision.response.denial.is_none() && !context.is_dry_run() {
        tokio::spawn(create_initial_bindings(context.cache.clone(), new.clone()));
    }
    Ok(decision)
}

/// Reviews an administrator's write of a Tenant's namespace, or a service account's write of a
/// namespace with no Tenant.
pub(super) async fn review_fail_open(context: &RequestContext<'_>) -> Result<Decision, HttpError> {
    let ObjectVersions { old, new } = context.decode_namespaces()?;
    let user = context.decode_user()?;
    let namespace = old.as_ref().or(new.as_ref()).ok_or_else(build_missing_object_error)?;
    let snapshot = get_snapshot_with_tenant(context, namespace).await?;
    let (registry, caller) = (&snapshot.registry, to_caller(&user));
    let has_no_tenant = old.iter().chain(&new).all(|it| it.tenant().is_none());
    let result = match (&old, &new) {
        _ if has_no_tenant && !is_tenant_service_account(context, caller.username).await? => Ok(()),
        (Some(old), _) if has_no_tenant => {
            registry.authorize_namespace_change((caller, true), old, new.as_ref())
        }
        (None, _) => {
            registry.authorize_namespace_create(has_no_tenant.then_some(caller), namespace)
        }
        (Some(old), Some(new)) => TenantRegistry::authorize_namespace_move(old, new),
        (Some(_), None) => Ok(()),
    };
    complete_decision(context, registry, (namespace, old.is_none()), result).await
}

/// Charges a new namespace to its Tenant's limit, and emits an Event for a denial.
async fn complete_decision(
    context: &RequestContext<'_>,
    registry: &TenantRegistry,
    (namespace, is_new): (&Namespace, bool),
    result: Result<(), Denial>,
) -> Result<Decision, HttpError> {
    let mut decision = Decision::from(result.err());
    let Some(resolved) = registry.find_namespace_tenant(&namespace.name, &namespace.meta) else {
        return Ok(decision);
    };
    if is_new && decision.response.denial.is_none() && resolved.tenant.namespace_limit.is_some() {
        let AdmissionResponse { denial: quota_denial, warnings } =
            context.handler.quotas.charge_namespace(context.body).await?;
        decision.response.denial = quota_denial;
        decision.response.warnings.extend(warnings);
    }
    if let Some(denial) = decision
        .response
        .denial
        .as_ref()
        .filter(|it| it.code == StatusCode::FORBIDDEN && !context.is_dry_run())
    {
        let message = format!("namespace {}: {}", namespace.name, denial.message);
        context.cache.emit_warning(&resolved.tenant, "NamespaceRefused", message);
    }
    Ok(decision)
}
