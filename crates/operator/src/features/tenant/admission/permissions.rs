//! Finds the RBAC permissions that affect whether an owner may create a namespace.

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use plimsoll_api::SubjectKind;
use plimsoll_policy::common::administrator::Caller;
use plimsoll_policy::tenant::{
    CREATOR_ROLE, TenantRegistry, from_rbac_subject, parse_subject_namespace,
};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::ListPager;

use super::request::{PAGE_SIZE, RequestContext};
use crate::admission::HttpError;
use crate::cache::namespaces;
use crate::features::tenant::projections::RawObject;

/// A user name that no RBAC binding has as a subject.
const UNBOUND_USERNAME: &str = "plimsoll:nobody";

/// Whether `user` may create namespaces without the user name and groups that are subjects of the
/// creator binding.
pub(super) async fn can_create_by_another_role(
    context: &RequestContext<'_>,
    user: &UserInfo,
) -> Result<bool, HttpError> {
    let stored = context.cache.get_creator_binding();
    let mut reduced_user = user.clone();
    let stored = stored.iter().flat_map(|it| &it.subjects);
    for creator in context.snapshot.registry.list_namespace_creators().into_iter().chain(stored) {
        if creator.kind == SubjectKind::Group {
            reduced_user.groups.get_or_insert_default().retain(|group| *group != creator.name);
        } else if reduced_user.username.as_ref() == Some(&creator.name) {
            reduced_user.username = Some(UNBOUND_USERNAME.into());
        }
    }
    context.is_allowed(&reduced_user, "create", &namespaces::endpoint(), "").await
}

/// Whether a RoleBinding outside the caller's Tenants names an account of `namespace`.
pub(super) async fn has_foreign_role_binding(
    context: &RequestContext<'_>,
    registry: &TenantRegistry,
    caller: Caller<'_>,
    namespace: &str,
) -> Result<bool, HttpError> {
    let cache = context.cache;
    // A new snapshot is published when the RoleBindings have synced.
    let synced = cache.wait_for_snapshot(|_| cache.role_bindings.read().has_synced()).await;
    synced
        .ok_or_else(|| HttpError::service_unavailable("the RoleBindings are still being listed"))?;
    let bindings = cache.role_bindings.read();
    let mut matching_bindings =
        bindings.iter().filter(|(_, it)| it.0.iter().any(|name| name == namespace));
    Ok(matching_bindings.any(|((binding_namespace, _), _)| {
        !cache
            .get_membership(binding_namespace)
            .is_some_and(|membership| registry.is_owner(caller, &membership.tenant))
    }))
}

/// Whether a ClusterRoleBinding names a service account of `namespace`, for example one left by a
/// deleted add-on. The registry checks the subjects of the creator binding.
pub(super) async fn has_cluster_role_binding(
    context: &RequestContext<'_>,
    namespace: &str,
) -> Result<bool, HttpError> {
    let names_account = |binding: &RawObject| {
        let is_in_namespace =
            |it| parse_subject_namespace(&from_rbac_subject(&it, "").name) == Some(namespace);
        binding.metadata.name.as_deref() != Some(CREATOR_ROLE)
            && binding.parse_subjects().into_iter().any(is_in_namespace)
    };
    let search = async {
        let endpoint = ResourceEndpoint::for_type::<ClusterRoleBinding>();
        let mut pager = ListPager::new(context.client(), endpoint, PAGE_SIZE);
        while let Some(batch) = pager.read_batch().await? {
            if batch.iter().any(names_account) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    context.read_live("the ClusterRoleBindings", search).await
}
