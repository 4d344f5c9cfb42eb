//! Validates writes of a Tenant, a TenantOwner or the tenancy settings.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::rbac::v1::ClusterRole;
use plimsoll_api::GlobalResourceQuota;
use plimsoll_policy::FieldError;
use plimsoll_policy::quota::standard::CountedKey;
use plimsoll_policy::tenant::{
    Settings, Tenant, describe_forbidden_grant, find_newly_granted_roles,
};
use plimsoll_runtime::client::ResourceEndpoint;

use super::request::{Decision, RequestContext, build_missing_object_error};
use super::{lifecycle, membership_changes};
use crate::admission::{AdmissionResponse, HttpError, ObjectVersions, to_caller};
use crate::features::quota::check_counted_kinds;
use crate::features::tenant::projections::{RawObject, parse_field};

const READ_CONCURRENCY: usize = 8;

struct Validation {
    kind: &'static str,
    errors: Vec<FieldError>,
    /// The ClusterRoles that the write grants for the first time. The caller must be allowed to
    /// bind them.
    granted_roles: BTreeSet<String>,
    /// Applies if there are no errors.
    response: AdmissionResponse,
}

pub(super) async fn review(context: &RequestContext<'_>) -> Result<Decision, HttpError> {
    let ObjectVersions { old, new } = context.request.decode_objects::<RawObject>()?;
    let Some(new) = new else {
        let tenant = old.ok_or_else(build_missing_object_error)?.compile_tenant();
        return lifecycle::review_deletion(context, &tenant).await;
    };
    let Validation { kind, errors, granted_roles, mut response } =
        match context.request.resource.qualified_name().as_str() {
            "tenants.plimsoll.dev" => validate_tenant(context, old.as_ref(), &new).await?,
            "tenantowners.plimsoll.dev" => validate_owner(old.as_ref(), &new),
            _ => validate_settings(&context.cache.context.options.namespace, old.as_ref(), &new),
        };
    if !errors.is_empty() {
        let name = new.metadata.name.as_deref().unwrap_or_default();
        return Ok(AdmissionResponse::invalid(kind, name, &errors).into());
    }
    if let Some(denial) = find_bind_denial(context, granted_roles).await? {
        response.denial = AdmissionResponse::forbid(&denial).denial;
    }
    Ok(response.into())
}

async fn validate_tenant(
    context: &RequestContext<'_>,
    old_object: Option<&RawObject>,
    new_object: &RawObject,
) -> Result<Validation, HttpError> {
    let (old, new) = (old_object.map(RawObject::compile_tenant), new_object.compile_tenant());
    let (old, snapshot) = (old.as_ref(), &context.snapshot);
    let mut errors = new.list_added_errors(old);
    errors.extend(validate_budgets(context, old, &new).await?);
    let [old_kinds, new_kinds] = [old_object, Some(new_object)].map(|object| {
        let spec = object.and_then(|object| parse_field(&object.spec));
        spec.map(|spec| CountedKey::list_for_tenant(&spec)).unwrap_or_default()
    });
    let findings = check_counted_kinds(&context.cache.context, &old_kinds, &new_kinds).await?;
    errors.extend(findings.errors);

    let mut response = AdmissionResponse::default();
    if errors.is_empty() {
        response =
            membership_changes::review(context, old_object.zip(old), (new_object, &new)).await?;
        response.warnings.extend(lifecycle::build_warnings(context, old, &new).await?);
    }
    response.warnings.extend(findings.warnings);
    if old.is_none() {
        response.warnings.extend(snapshot.registry.warn_about_prefix_overlap(&new.name));
    }
    if !context.cache.is_enabled() {
        let warning =
            "tenancy is off, so this Tenant does nothing; set the chart value tenancy.enabled";
        response.warnings.push(warning.into());
    }
    let list_grants =
        |tenant: &Tenant| tenant.list_grants(&snapshot.registry.settings, &snapshot.tenant_owners);
    let granted_roles = find_newly_granted_roles(old.map(list_grants), list_grants(&new));
    Ok(Validation { kind: "Tenant", errors, granted_roles, response })
}

fn validate_owner(old: Option<&RawObject>, new: &RawObject) -> Validation {
    let (old, new) = (old.map(RawObject::compile_tenant_owner), new.compile_tenant_owner());
    Validation {
        kind: "TenantOwner",
        errors: new.list_added_errors(old.as_ref()),
        granted_roles: find_newly_granted_roles(old.map(|it| it.list_grants()), new.list_grants()),
        response: AdmissionResponse::default(),
    }
}

fn validate_settings(own_namespace: &str, old: Option<&RawObject>, new: &RawObject) -> Validation {
    let compile = |object: &RawObject| {
        Settings::compile(&parse_field(&object.spec).unwrap_or_default(), own_namespace)
    };
    let (old, new) = (old.map(compile), compile(new));
    Validation {
        kind: "PlimsollConfiguration",
        errors: new.list_added_errors(old.as_ref()),
        granted_roles: find_newly_granted_roles(old.map(|it| it.list_grants()), new.list_grants()),
        response: AdmissionResponse::default(),
    }
}

/// Returns the denial if the caller may not bind all of `roles`.
async fn find_bind_denial(
    context: &RequestContext<'_>,
    roles: BTreeSet<String>,
) -> Result<Option<String>, HttpError> {
    let (user, endpoint) = (context.decode_user()?, ResourceEndpoint::for_type::<ClusterRole>());
    if roles.is_empty() || context.is_allowed(&user, "bind", &endpoint, "").await? {
        return Ok(None);
    }
    for role in roles {
        if !context.is_allowed(&user, "bind", &endpoint, &role).await? {
            return Ok(Some(describe_forbidden_grant(to_caller(&user), &role)));
        }
    }
    Ok(None)
}

/// Returns the errors that the controller would get when writing the budgets that this edit adds or
/// changes.
async fn validate_budgets(
    context: &RequestContext<'_>,
    old: Option<&Tenant>,
    new: &Tenant,
) -> Result<Vec<FieldError>, HttpError> {
    let endpoint = &ResourceEndpoint::for_type::<GlobalResourceQuota>();
    let mut validations = Vec::new();
    for budget in new.list_changed_budgets(old) {
        validations.push(async move {
            let read = context.client().get::<GlobalResourceQuota>(endpoint, &budget.1.name);
            let stored = context.read_live("the Tenant's GlobalResourceQuotas", read).await?;
            let Some(stored) = stored else { return Ok(Vec::new()) };
            let committed = context.handler.quotas.get_committed_usage(&stored);
            Ok(new.validate_budget_update(budget, &stored, &committed))
        });
    }
    stream::iter(validations).buffered(READ_CONCURRENCY).try_concat().await
}
