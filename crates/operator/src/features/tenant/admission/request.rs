//! The context of one request to a Tenant webhook, and the reads that its handlers share.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use plimsoll_policy::common::administrator::AdministratorStatus;
use plimsoll_policy::tenant::{Denial, Namespace, ResolvedTenant};
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::ListPager;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::admission::{
    AdmissionResponse, HttpError, ObjectVersions, RawAdmissionRequest, build_malformed_error,
    decode_user_info, to_caller,
};
use crate::cache::namespaces;
use crate::features::namespace_labels::NamespaceLabels;
use crate::features::pool::Pools;
use crate::features::quota::Quotas;
use crate::features::tenant::cache::membership::NamespaceMembership;
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::cache::state::Tenants;

pub(super) const PAGE_SIZE: usize = 2_000;

/// The features that the Tenant webhooks read.
pub(crate) struct Handler {
    pub tenants: Arc<Tenants>,
    pub labels: Arc<NamespaceLabels>,
    pub quotas: Arc<Quotas>,
    pub pools: Arc<Pools>,
}

pub(super) struct RequestContext<'a> {
    pub handler: &'a Handler,
    pub cache: &'a Arc<Tenants>,
    pub snapshot: Arc<TenantSnapshot>,
    pub request: &'a RawAdmissionRequest,
    pub body: &'a [u8],
}

/// The default allows the request with no patch.
#[derive(Default)]
pub(super) struct Decision {
    pub response: AdmissionResponse,
    /// JSON Patch operations.
    pub patch: Vec<Value>,
}

impl From<AdmissionResponse> for Decision {
    fn from(response: AdmissionResponse) -> Self {
        Self { response, patch: Vec::new() }
    }
}

impl From<Option<Denial>> for Decision {
    fn from(denial: Option<Denial>) -> Self {
        let reason = denial.map(|denial| (denial.message, denial.is_enforced));
        AdmissionResponse::from_denial_reason(reason).1.into()
    }
}

#[derive(Deserialize)]
struct NamespaceObject {
    metadata: Namespace,
}

pub(super) fn build_missing_object_error() -> HttpError {
    build_malformed_error("object and oldObject are missing")
}

impl RequestContext<'_> {
    pub(super) fn client(&self) -> &ApiClient {
        &self.cache.context.client
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.request.dry_run == Some(true)
    }

    pub(super) fn decode_user(&self) -> Result<UserInfo, HttpError> {
        decode_user_info(self.body)
    }

    pub(super) fn decode_namespaces(&self) -> Result<ObjectVersions<Namespace>, HttpError> {
        let ObjectVersions { old, new } = self.request.decode_objects::<NamespaceObject>()?;
        Ok(ObjectVersions { old: old.map(|it| it.metadata), new: new.map(|it| it.metadata) })
    }

    /// Runs `read` within the limits on live reads. `description` names its object in an error.
    pub(super) async fn read_live<T>(
        &self,
        description: &str,
        read: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, HttpError> {
        self.cache.context.live_reads.run(read).await.map_err(|error| {
            HttpError::service_unavailable(&format!("{description} cannot be read: {error}"))
        })
    }

    pub(super) async fn is_allowed(
        &self,
        user: &UserInfo,
        verb: &str,
        endpoint: &ResourceEndpoint,
        name: &str,
    ) -> Result<bool, HttpError> {
        let review = self.client().is_allowed(user, verb, endpoint, name);
        self.read_live("the caller's permissions", review).await
    }

    pub(super) async fn may_update(
        &self,
        user: &UserInfo,
        tenant: &str,
    ) -> Result<bool, HttpError> {
        let endpoint = ResourceEndpoint::for_type::<plimsoll_api::Tenant>();
        self.is_allowed(user, "update", &endpoint, tenant).await
    }

    pub(super) async fn is_administrator(
        &self,
        user: &UserInfo,
        tenant: &str,
    ) -> Result<bool, HttpError> {
        match self.snapshot.registry.settings.administrators.get_status(to_caller(user)) {
            AdministratorStatus::Unlisted => self.may_update(user, tenant).await,
            status => Ok(status == AdministratorStatus::Listed),
        }
    }

    /// Lists, from the API server, the namespaces that match `selector` and satisfy `predicate`.
    pub(super) async fn list_namespaces(
        &self,
        selector: &str,
        predicate: impl Fn(&Namespace) -> bool,
    ) -> Result<Vec<Namespace>, HttpError> {
        let list = async {
            let pager = ListPager::new(self.client(), namespaces::endpoint(), PAGE_SIZE);
            let (mut pager, mut matching) = (pager.with_label_selector(selector), Vec::new());
            while let Some(batch) = pager.read_batch::<NamespaceObject>().await? {
                let batch = batch.into_iter().map(|it| it.metadata.without_last_applied());
                matching.extend(batch.filter(&predicate));
            }
            Ok(matching)
        };
        self.read_live("the namespaces", list).await
    }

    /// Returns the membership of namespace `name`. Reads it live unless the cached one satisfies
    /// `is_cache_usable`.
    pub(super) async fn get_membership(
        &self,
        name: &str,
        is_cache_usable: impl Fn(&NamespaceMembership) -> bool,
    ) -> Result<Option<NamespaceMembership>, HttpError> {
        let (cached, namespaces) =
            (self.cache.get_membership(name), &self.cache.context.namespaces);
        if cached.as_ref().is_some_and(is_cache_usable) && !namespaces.handle.is_failing() {
            return Ok(cached);
        }
        let namespace =
            self.read_live("the namespace", namespaces.fetch(self.client(), name)).await?;
        Ok(namespace.as_ref().and_then(NamespaceMembership::from_namespace))
    }

    /// Resolves the Tenant that a namespace's label names. An uncached Tenant is read live, since
    /// it may be newer than the watch and its namespaces must not be treated as having no Tenant.
    pub(super) async fn resolve_tenant(
        &self,
        namespace: &str,
        tenant: &str,
    ) -> Result<Option<Arc<ResolvedTenant>>, HttpError> {
        let registry = &self.snapshot.registry;
        if self.cache.is_stalled() {
            let message = "this replica has lost track of the Tenants";
            return Err(HttpError::service_unavailable(message));
        }
        if tenant.is_empty()
            || registry.tenants.contains_key(tenant)
            || registry.settings.is_exempt(namespace)
        {
            return Ok(registry.find_tenant_by_label(namespace, tenant).cloned());
        }
        if let Some(deleted) = registry.deleted_tenants.get(tenant) {
            return Ok(Some(deleted.clone()));
        }
        let endpoint = ResourceEndpoint::for_type::<plimsoll_api::Tenant>().metadata_only();
        let read = self.client().get::<IgnoredAny>(&endpoint, tenant);
        if self.read_live("the Tenant", read).await?.is_none() {
            return Ok(None);
        }
        let newer =
            self.cache.wait_for_snapshot(|it| it.registry.tenants.contains_key(tenant)).await;
        let newer = newer.ok_or_else(|| {
            HttpError::service_unavailable("this replica has yet to see the Tenant")
        })?;
        Ok(newer.registry.tenants.get(tenant).cloned())
    }

    /// Returns the membership and the Tenant of the request's namespace.
    pub(super) async fn resolve_namespace_tenant(
        &self,
        is_cache_usable: impl Fn(&NamespaceMembership) -> bool,
    ) -> Result<Option<(NamespaceMembership, Arc<ResolvedTenant>)>, HttpError> {
        let namespace = &self.request.namespace;
        let Some(membership) = self.get_membership(namespace, is_cache_usable).await? else {
            return Ok(None);
        };
        let resolved = self.resolve_tenant(namespace, &membership.tenant).await?;
        Ok(resolved.map(|resolved| (membership, resolved)))
    }
}
