//! Gates, mutates and validates the objects in a Tenant's namespaces.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_policy::split_group_resource;
use plimsoll_policy::tenant::webhook_rules::TenantRoute;
use plimsoll_policy::tenant::{Class, ClassKind, Tenant, Workload, WorkloadKind};
use plimsoll_runtime::informer::store::Projection;

use super::request::{Decision, RequestContext};
use crate::admission::{AdmissionResponse, HttpError, ObjectVersions, build_malformed_error};
use crate::features::tenant::cache::membership::NamespaceMembership;
use crate::features::tenant::cache::state::get_class_endpoint;
use crate::features::tenant::projections::StoredClass;

/// How long a request waits for a new namespace's policies. Must be below the webhook's timeout of
/// 10 s.
const PROVISIONING_TIMEOUT: Duration = Duration::from_secs(7);
const MAX_LIVE_READS: usize = 8;

type Classes = BTreeMap<(ClassKind, String), Class>;

pub(super) async fn review(
    context: &RequestContext<'_>,
    route: TenantRoute,
) -> Result<Decision, HttpError> {
    let (resource, namespace) =
        (context.request.resource.qualified_name(), context.request.namespace.as_str());
    let (plural, group) = split_group_resource(&resource);
    let kind =
        WorkloadKind::ALL.into_iter().find(|kind| kind.group_and_plural() == (group, plural));
    let ObjectVersions { old, new } = context.request.decode_objects::<Workload>()?;
    let (Some(new), Some(kind)) = (new, kind) else {
        return Err(build_malformed_error("object is missing, or Tenants do not govern its kind"));
    };
    // A cached membership that contradicts the gate's selector may belong to an earlier namespace
    // with this name.
    let is_gated = route == TenantRoute::Gate;
    let resolved = context
        .resolve_namespace_tenant(|membership| {
            !(membership.is_terminating || (is_gated && membership.is_provisioned))
        })
        .await?;
    let Some((membership, resolved)) = resolved else {
        return Ok(Decision::default());
    };
    let tenant = &resolved.tenant;
    let is_provisioned =
        |membership: &NamespaceMembership| membership.is_provisioned && !membership.is_terminating;
    if is_gated && !membership.is_provisioned && !membership.is_terminating {
        let denial = tenant.deny_unprovisioned_write(namespace);
        if tenant.is_deleted {
            return Ok(Some(denial).into());
        }
        let wait =
            context.cache.wait_for_membership(namespace, PROVISIONING_TIMEOUT, is_provisioned);
        if wait.await.is_none() {
            return Ok(AdmissionResponse::retry_later(&denial.message).into());
        }
    }
    let decide = |classes: &Classes| {
        let find = |kind, name: &str| classes.get(&(kind, name.into())).cloned();
        match route {
            TenantRoute::Classes => {
                tenant.validate_workload(kind, old.as_ref(), &new, &find).map(|()| Vec::new())
            }
            _ if old.is_some() => Ok(tenant.build_update_patch(kind, &new)),
            _ => tenant.build_create_patch(kind, &new, is_gated, &find),
        }
    };
    let mut result = decide(&get_classes(context, tenant, (kind, &new), false).await?);
    // A class may be newer than the cache, so a denial is confirmed with live reads.
    if result.is_err() {
        result = decide(&get_classes(context, tenant, (kind, &new), true).await?);
    }
    Ok(match result {
        Ok(patch) => Decision { patch, ..Decision::default() },
        Err(denial) => Some(denial).into(),
    })
}

/// Returns the existing classes that apply to `object`.
async fn get_classes(
    context: &RequestContext<'_>,
    tenant: &Tenant,
    (kind, object): (WorkloadKind, &Workload),
    is_live: bool,
) -> Result<Classes, HttpError> {
    let (mut classes, mut read_count) = (Classes::new(), 0);
    for (kind, name) in tenant.list_referenced_classes(kind, object) {
        let store = &context.cache.classes[kind as usize];
        let mut class = store.read().get("", name).map(|it| it.0.clone());
        if (is_live || !store.read().has_synced()) && read_count < MAX_LIVE_READS {
            read_count += 1;
            let endpoint = get_class_endpoint(kind);
            let stored =
                context.read_live("a class", context.client().get(&endpoint, name)).await?;
            class = stored.and_then(StoredClass::project).map(|stored| stored.0);
        }
        classes.extend(class.map(|class| ((kind, name.into()), class)));
    }
    Ok(classes)
}
