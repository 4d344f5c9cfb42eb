//! Warns about the effect of a Tenant write on its namespaces, and delays a Tenant's deletion until
//! the policies that must outlive it are stored.

use plimsoll_api::GlobalResourceQuota;
use plimsoll_policy::tenant::{ManagedKind, Namespace, ObservedObject, Tenant};
use plimsoll_runtime::client::ResourceEndpoint;
use serde_json::Value;

use super::membership_changes::list_members;
use super::request::{Decision, RequestContext};
use crate::admission::{AdmissionResponse, HttpError};
use crate::features::tenant::projections::RawObject;

/// `old` is None for a create.
pub(super) async fn build_warnings(
    context: &RequestContext<'_>,
    old: Option<&Tenant>,
    new: &Tenant,
) -> Result<Vec<String>, HttpError> {
    if !context.cache.is_enabled() {
        return Ok(Vec::new());
    }
    let may_uncover =
        new.may_have_uncovered_namespaces() && old.is_none_or(|old| old.budgets != new.budgets);
    let members = if old.is_none() || may_uncover {
        list_members(context, &new.name).await?
    } else {
        Vec::new()
    };
    let mut warnings = if old.is_none() { new.warn_about_adoption(&members) } else { Vec::new() };
    warnings.extend(new.warn_about_uncovered_namespaces(&members));
    let pools = context.handler.pools.list_enforced_pools();
    let find_warning =
        |tenant: &Tenant| pools.iter().find_map(|it| tenant.warn_about_unbounded_pool_defaults(it));
    warnings.extend(find_warning(new).filter(|_| old.and_then(find_warning).is_none()));
    Ok(warnings)
}

pub(super) async fn review_deletion(
    context: &RequestContext<'_>,
    tenant: &Tenant,
) -> Result<Decision, HttpError> {
    let stored = context.cache.tenants.read().get("", &tenant.name).cloned();
    let is_reconciled = stored.is_some_and(|it| it.tenant.has_same_spec(tenant) && it.is_ready());
    // Reads live, since a stale owner reference would make the garbage collector delete a
    // namespace.
    let dependents = match tenant.prevents_deletion || (is_reconciled && !tenant.deletes_namespaces)
    {
        true => Vec::new(),
        false => context.list_namespaces("", |it| it.has_stale_owner_reference(tenant)).await?,
    };
    let dependents = Vec::from_iter(dependents.into_iter().map(|it| it.name));
    if let Some(denial) = tenant.check_deletion(&dependents) {
        return Ok(Some(denial).into());
    }
    if !context.cache.is_enabled() {
        return Ok(Decision::default());
    }
    let members = list_members(context, &tenant.name).await?;
    if !members.is_empty()
        && !tenant.deletes_namespaces
        && let Some(pending) = find_pending_write(context, tenant, &members).await?
    {
        return Ok(AdmissionResponse::retry_later(&format!(
            "Tenant {} has yet to write {pending}, and deleting it now would lift a limit. \
             Try again shortly. If this lasts, the Tenant's status says why.",
            tenant.name
        ))
        .into());
    }
    Ok(AdmissionResponse { denial: None, warnings: tenant.warn_about_deletion(&members) }.into())
}

/// Names a namespace or a budget that would lose a constraint if `tenant` were deleted now.
async fn find_pending_write(
    context: &RequestContext<'_>,
    tenant: &Tenant,
    members: &[Namespace],
) -> Result<Option<String>, HttpError> {
    if let Some(namespace) = context.snapshot.registry.find_unconstrained_namespace(tenant, members)
    {
        return Ok(Some(format!("its rules to namespace {}", namespace.name)));
    }
    let quotas = ResourceEndpoint::for_type::<GlobalResourceQuota>().metadata_only();
    for (_, budget) in &tenant.budgets {
        let read = context.client().get::<RawObject>(&quotas, &budget.name);
        let stored = context.read_live("the Tenant's GlobalResourceQuotas", read).await?;
        let stored = stored.map(|quota| {
            ObservedObject::new(ManagedKind::GlobalResourceQuota, quota.metadata, &Value::Null)
        });
        // The garbage collector would delete a quota that the Tenant owns.
        if stored.is_none_or(|quota| quota.owner.is_some()) {
            return Ok(Some(format!("the GlobalResourceQuota {}", budget.name)));
        }
    }
    Ok(None)
}
