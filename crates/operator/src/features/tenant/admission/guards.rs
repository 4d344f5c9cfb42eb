//! Protects managed objects, RoleBindings, promoted service accounts and cordoned namespaces.

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::Namespace;
use plimsoll_api::{PROMOTE_LABEL, TENANT_LABEL};
use plimsoll_policy::tenant::{Denial, NAME_PREFIX, has_only_role_bindings_left};
use plimsoll_runtime::client::ResourceEndpoint;

use super::request::{Decision, RequestContext, build_missing_object_error};
use crate::admission::{HttpError, ObjectVersions, Operation, to_caller};
use crate::features::tenant::cache::membership::NamespaceMembership;
use crate::features::tenant::projections::{AnnotatedMetadata, AnnotatedObject, RawObject};

pub(super) async fn review(context: &RequestContext<'_>) -> Result<Decision, HttpError> {
    let ObjectVersions { old, new } = context.request.decode_objects::<AnnotatedObject>()?;
    let [old, new] = [&old, &new].map(|object| object.as_ref().map(|it| &it.metadata));
    let (name, user) =
        (&old.or(new).ok_or_else(build_missing_object_error)?.name, context.decode_user()?);
    let denial = match context.request.resource.qualified_name().as_str() {
        "serviceaccounts" => find_promotion_denial(context, &user, old, new).await?,
        "globalresourcequotas.plimsoll.dev" => find_budget_denial(context, name, [old, new]),
        _ if name.starts_with(NAME_PREFIX) => {
            find_managed_object_denial(context, &user, name).await?
        }
        _ => find_binding_denial(context, &user).await?,
    };
    Ok(denial.into())
}

async fn find_promotion_denial(
    context: &RequestContext<'_>,
    user: &UserInfo,
    old: Option<&AnnotatedMetadata>,
    new: Option<&AnnotatedMetadata>,
) -> Result<Option<Denial>, HttpError> {
    let resolved = context.resolve_namespace_tenant(|_| true).await?.map(|(_, resolved)| resolved);
    let is_administrator = match &resolved {
        Some(resolved) => context.is_administrator(user, &resolved.tenant.name).await?,
        None => false,
    };
    let [old, new] = [old, new].map(|metadata| metadata?.meta.label(PROMOTE_LABEL));
    let caller = (to_caller(user), is_administrator);
    Ok(context.snapshot.registry.authorize_promotion(caller, resolved.as_deref(), (old, new)).err())
}

/// `versions` has the old and the new metadata of GlobalResourceQuota `name`.
fn find_budget_denial(
    context: &RequestContext<'_>,
    name: &str,
    versions: [Option<&AnnotatedMetadata>; 2],
) -> Option<Denial> {
    let registry = &context.snapshot.registry;
    let labels = versions.into_iter().filter_map(|metadata| metadata?.meta.label(TENANT_LABEL));
    let tenants = labels
        .filter_map(|label| registry.tenants.get(label).or(registry.deleted_tenants.get(label)));
    let tenant = tenants.map(|resolved| &resolved.tenant).find(|tenant| {
        tenant.is_deleted || tenant.budgets.iter().any(|(_, budget)| budget.name == name)
    });
    tenant.map(|tenant| tenant.deny_managed_object_write(name))
}

async fn find_managed_object_denial(
    context: &RequestContext<'_>,
    user: &UserInfo,
    name: &str,
) -> Result<Option<Denial>, HttpError> {
    let is_delete = context.request.operation == Operation::Delete;
    Ok(match context.resolve_namespace_tenant(|it| it.is_terminating || !is_delete).await? {
        Some((membership, _)) if is_delete && membership.is_terminating => None,
        Some((_, resolved)) if !context.is_administrator(user, &resolved.tenant.name).await? => {
            Some(resolved.tenant.deny_managed_object_write(name))
        }
        _ => None,
    })
}

async fn find_binding_denial(
    context: &RequestContext<'_>,
    user: &UserInfo,
) -> Result<Option<Denial>, HttpError> {
    let Some((_, resolved)) = context.resolve_namespace_tenant(|_| true).await? else {
        return Ok(None);
    };
    let ObjectVersions { old, new } = context.request.decode_objects::<RawObject>()?;
    let [old, new] =
        [old, new].map(|binding| binding.map(|it| it.parse_subjects()).unwrap_or_default());
    let namespace = &context.request.namespace;
    Ok(match resolved.check_binding_subjects(to_caller(user), namespace, [&old, &new]) {
        Some(denial) if !context.is_administrator(user, &resolved.tenant.name).await? => {
            Some(denial)
        }
        _ => None,
    })
}

/// Denies the deletion of owners' RoleBindings until the namespace controller has deleted
/// everything else, so that owners can remove what blocks the namespace's deletion.
pub(super) async fn review_binding_deletion(
    context: &RequestContext<'_>,
) -> Result<Decision, HttpError> {
    let Some((membership, resolved)) =
        context.resolve_namespace_tenant(|membership| membership.is_terminating).await?
    else {
        return Ok(Decision::default());
    };
    let (namespaces, name) =
        (ResourceEndpoint::for_type::<Namespace>(), &context.request.namespace);
    let read = context.client().get::<Namespace>(&namespaces, name);
    let status = context.read_live("the namespace", read).await?.and_then(|it| it.status);
    let is_deletion_blocked =
        membership.is_terminating && status.is_some_and(|it| !has_only_role_bindings_left(&it));
    Ok(is_deletion_blocked.then(|| resolved.tenant.deny_last_binding_deletion()).into())
}

pub(super) async fn review_cordon(context: &RequestContext<'_>) -> Result<Decision, HttpError> {
    let tenants = &context.snapshot.registry.tenants;
    let is_cordoned = |membership: &NamespaceMembership| {
        membership.is_cordoned
            || tenants.get(membership.tenant.as_str()).is_some_and(|it| it.tenant.is_cordoned)
    };
    let Some((membership, resolved)) = context.resolve_namespace_tenant(is_cordoned).await? else {
        return Ok(Decision::default());
    };
    let is_cleanup = membership.is_terminating
        && matches!(context.request.operation, Operation::Update | Operation::Delete);
    let denial = resolved
        .tenant
        .check_cordon(&context.request.namespace, membership.is_cordoned)
        .filter(|_| !is_cleanup);
    if denial.is_some()
        && context.is_administrator(&context.decode_user()?, &resolved.tenant.name).await?
    {
        return Ok(Decision::default());
    }
    Ok(denial.into())
}
