//! The controller's stores of namespaces and managed objects, and the writes of those objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::NamespaceStatus;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, PolicyRule};
use parking_lot::RwLockReadGuard;
use plimsoll_api::Subject;
use plimsoll_policy::tenant::{
    DesiredObject, ManagedKind, NAME_PREFIX, Namespace, ObservedObject, Tenant,
    describe_remaining_content, to_rbac_subject,
};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiClient, ApiError, PatchType, ResourceEndpoint};
use plimsoll_runtime::controller::managed_object::{
    ManagedObject, ManagedObjectWriter, ObjectIdentity, prune_object,
};
use plimsoll_runtime::informer::store::{Change, ObjectKey, Projection, Store, StoreState};
use plimsoll_runtime::informer::{InformerStarter, Subscription, Versioned, WatchSource};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::features::tenant::projections::{
    AnnotatedObject, BindingSubjects, RawObject, parse_field, projection,
};
use crate::features::tenant::rbac::build_owner_rules;

const WRITE_CONCURRENCY: usize = 8;

#[derive(Deserialize)]
pub(super) struct StoredNamespace {
    pub metadata: Namespace,
    status: Option<NamespaceStatus>,
}

impl Versioned for StoredNamespace {
    fn raw_resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl StoredNamespace {
    pub(super) fn get_endpoint() -> ResourceEndpoint {
        crate::cache::namespaces::endpoint().with_full_objects()
    }

    fn key(&self) -> ObjectKey {
        (Name::default(), self.metadata.name.as_str().into())
    }
}

/// A namespace that has a Tenant, or metadata from a former Tenant.
#[derive(PartialEq)]
pub(super) struct TenantNamespace {
    pub namespace: Namespace,
    /// Describes what blocks the namespace's deletion.
    pub deletion_blocker: Option<String>,
}

projection!(TenantNamespace, |stored: StoredNamespace| {
    let StoredNamespace { metadata, status } = stored;
    metadata.has_tenant_metadata().then(|| Self {
        namespace: metadata.without_last_applied(),
        deletion_blocker: status.as_ref().and_then(describe_remaining_content),
    })
});

/// A hash of the propagated metadata of one object. None if the object has none.
#[derive(PartialEq)]
pub(super) struct MetadataHash(pub Option<u64>);

projection!(MetadataHash, |stored: AnnotatedObject| {
    Some(Self(stored.metadata.meta.hash_managed_entries()))
});

/// One of the ClusterRoles of owners.
#[derive(PartialEq)]
pub(super) struct StoredRole {
    name: String,
    uid: String,
    version: String,
    owners: Vec<String>,
    rules: Vec<PolicyRule>,
}

projection!(StoredRole, |stored: RawObject| Some(Self {
    version: stored.raw_resource_version().into(),
    name: stored.metadata.name?,
    uid: stored.metadata.uid?,
    owners: stored.metadata.owner_references.into_iter().flatten().map(|it| it.uid).collect(),
    rules: parse_field(&stored.rules).unwrap_or_default(),
}));

impl ManagedObject for StoredRole {
    /// The UID of the owning ClusterRoleBinding.
    type Desired = String;
    const EXCLUSIVE_FIELDS: &'static [&'static str] = &["rules"];

    fn identity(observed: &Self) -> ObjectIdentity<'_> {
        ObjectIdentity {
            name: &observed.name,
            uid: &observed.uid,
            resource_version: Some(&observed.version),
        }
    }

    fn matches_desired(observed: &Self, owner: &String) -> bool {
        observed.owners.contains(owner) && observed.rules == build_owner_rules(&observed.name)
    }

    fn can_update_to(_: &Self, _: &String) -> bool {
        true
    }
}

/// The projection of the kind at index `KIND` of [`ManagedKind::ALL`].
struct ManagedProjection<const KIND: usize>;

impl<const KIND: usize> Projection<ObservedObject> for ManagedProjection<KIND> {
    type Object = RawObject;

    fn key(stored: &RawObject) -> ObjectKey {
        stored.key()
    }

    /// Every GlobalResourceQuota is cached, so that a budget never overwrites an unrelated quota.
    fn project(stored: RawObject) -> Option<ObservedObject> {
        let kind = ManagedKind::ALL[KIND];
        if kind != ManagedKind::GlobalResourceQuota
            && !stored.metadata.name.as_ref()?.starts_with(NAME_PREFIX)
        {
            return None;
        }
        let [spec, status, subjects, role] =
            [&stored.spec, &stored.status, &stored.subjects, &stored.role_ref]
                .map(parse_field::<Value>);
        let object = json!({"spec": spec, "status": status, "subjects": subjects, "roleRef": role});
        Some(ObservedObject::new(kind, stored.metadata, &object))
    }
}

impl<const KIND: usize> ManagedObject<ObservedObject> for ManagedProjection<KIND> {
    type Desired = (Arc<Tenant>, DesiredObject);
    const EXCLUSIVE_FIELDS: &'static [&'static str] = match ManagedKind::ALL[KIND] {
        ManagedKind::RoleBinding => &["subjects"],
        _ => &["spec"],
    };

    fn identity(observed: &ObservedObject) -> ObjectIdentity<'_> {
        get_identity(observed)
    }

    fn matches_desired(observed: &ObservedObject, (tenant, desired): &Self::Desired) -> bool {
        desired.matches(tenant, observed)
    }

    fn has_desired_metadata(observed: &ObservedObject, (tenant, desired): &Self::Desired) -> bool {
        desired.matches_metadata(tenant, observed)
    }

    fn can_update_to(observed: &ObservedObject, (_, desired): &Self::Desired) -> bool {
        desired.can_update_in_place(observed)
    }
}

fn get_identity(observed: &ObservedObject) -> ObjectIdentity<'_> {
    let resource_version = Some(observed.resource_version.as_str());
    ObjectIdentity { name: &observed.name, uid: &observed.uid, resource_version }
}

type ManagedStore<const KIND: usize> = Store<ObservedObject, ManagedProjection<KIND>>;

#[derive(Default)]
pub(super) struct ManagedObjectStores {
    role_bindings: ManagedStore<{ ManagedKind::RoleBinding as usize }>,
    limit_ranges: ManagedStore<{ ManagedKind::LimitRange as usize }>,
    network_policies: ManagedStore<{ ManagedKind::NetworkPolicy as usize }>,
    resource_quotas: ManagedStore<{ ManagedKind::ResourceQuota as usize }>,
    budgets: ManagedStore<{ ManagedKind::GlobalResourceQuota as usize }>,
}

/// Evaluates `$body` with the store of `$kind`. The stores have different types.
macro_rules! with_store {
    ($stores:expr, $kind:expr, |$store:ident| $body:expr) => {
        match $kind {
            ManagedKind::RoleBinding => {
                let $store = &$stores.role_bindings;
                $body
            }
            ManagedKind::LimitRange => {
                let $store = &$stores.limit_ranges;
                $body
            }
            ManagedKind::NetworkPolicy => {
                let $store = &$stores.network_policies;
                $body
            }
            ManagedKind::ResourceQuota => {
                let $store = &$stores.resource_quotas;
                $body
            }
            ManagedKind::GlobalResourceQuota => {
                let $store = &$stores.budgets;
                $body
            }
        }
    };
}

fn get_endpoint(kind: ManagedKind, namespace: &str) -> ResourceEndpoint {
    let (group, version, plural) = kind.group_version_plural();
    let endpoint = ResourceEndpoint::new(group, version, plural);
    if namespace.is_empty() { endpoint } else { endpoint.in_namespace(namespace) }
}

impl ManagedObjectStores {
    pub(super) fn subscribe<K: Ord + Send + Sync + 'static>(
        &self,
        starter: InformerStarter<K>,
        kind: ManagedKind,
        on_change: impl Fn(&[Change<ObservedObject>]) + Send + Sync + 'static,
    ) -> Subscription {
        let source = WatchSource::All(get_endpoint(kind, ""));
        with_store!(self, kind, |store| starter.subscribe(source, store.sink(on_change)))
    }

    pub(super) fn read(
        &self,
        kind: ManagedKind,
    ) -> RwLockReadGuard<'_, StoreState<ObservedObject>> {
        with_store!(self, kind, |store| store.read())
    }

    pub(super) fn get(
        &self,
        kind: ManagedKind,
        namespace: &str,
        name: &str,
    ) -> Option<Arc<ObservedObject>> {
        self.read(kind).get(namespace, name).cloned()
    }

    pub(super) fn list_in_namespace(
        &self,
        kind: ManagedKind,
        namespace: &str,
    ) -> Vec<Arc<ObservedObject>> {
        self.read(kind).iter_namespace(namespace).map(|(_, observed)| observed.clone()).collect()
    }

    pub(super) async fn apply(
        &self,
        client: &ApiClient,
        namespace: &str,
        tenant: &Arc<Tenant>,
        desired: &DesiredObject,
    ) -> Result<(), ApiError> {
        let (kind, name) = (desired.kind, &desired.name);
        let observed = self.get(kind, namespace, name);
        if observed.as_ref().is_some_and(|observed| desired.matches(tenant, observed)) {
            return Ok(());
        }
        let (manifest, desired) =
            (desired.build_manifest(tenant), (tenant.clone(), desired.clone()));
        let resource = get_endpoint(kind, namespace);
        with_store!(self, kind, |store| {
            let writer = ManagedObjectWriter { client, resource, store };
            Box::pin(writer.apply(name, observed.as_deref(), &desired, manifest)).await
        })
    }
}

pub(super) async fn delete_object(
    client: &ApiClient,
    kind: ManagedKind,
    namespace: &str,
    observed: &ObservedObject,
) -> Result<(), ApiError> {
    if observed.is_terminating {
        return Ok(());
    }
    prune_object(client, &get_endpoint(kind, namespace), get_identity(observed)).await
}

/// Sets the subjects of ClusterRoleBinding `name`, unless it has changed since `stored`.
pub(super) async fn replace_subjects(
    client: &ApiClient,
    name: &str,
    stored: &BindingSubjects,
    subjects: &BTreeSet<Subject>,
) -> Result<RawObject, ApiError> {
    let subjects = Vec::from_iter(subjects.iter().map(to_rbac_subject));
    let patch = json!({"metadata": {"resourceVersion": stored.version}, "subjects": subjects});
    let endpoint = ResourceEndpoint::for_type::<ClusterRoleBinding>();
    client.patch(&endpoint, name, PatchType::Merge, &patch).await
}

/// Runs all `writes` and returns one error, a permanent one if there is any.
pub(super) async fn run_writes<F>(writes: Vec<F>) -> Result<(), ApiError>
where
    F: Future<Output = Result<(), ApiError>>,
{
    let results: Vec<_> = stream::iter(writes).buffered(WRITE_CONCURRENCY).collect().await;
    results
        .into_iter()
        .filter_map(Result::err)
        .min_by_key(|it| !it.is_permanent())
        .map_or(Ok(()), Err)
}
