//! What other features, and the quotas' own webhooks, read of the quotas.

use kube::ResourceExt;
use plimsoll_api::{GlobalResourceQuota, Mode};
use plimsoll_ledger::{Name, ObjectKey, QuotaDefinition, QuotaId, ResourceVersion, Uid};
use plimsoll_policy::namespace_labels::PolicySelector;
use plimsoll_quantity::ResourceList;
use plimsoll_runtime::client::{ApiError, parse_resource_version};
use plimsoll_runtime::informer::MetadataObject;

use super::cache::{CompiledQuota, QuotaVariant, to_ledger_namespace};
use super::state::Quotas;
use crate::cache::namespaces;
use crate::features::namespace_labels::PolicySelectors;

impl Quotas {
    pub(crate) fn list_all(&self) -> Vec<CompiledQuota> {
        self.cache.lock().entries.values().map(|entry| entry.quota.clone()).collect()
    }

    pub(crate) fn list_uids(&self, is_match: impl Fn(&CompiledQuota) -> bool) -> Vec<QuotaId> {
        let cache = self.cache.lock();
        let matches = cache.entries.iter().filter(|(_, entry)| is_match(&entry.quota));
        matches.map(|(uid, _)| uid.clone()).collect()
    }

    /// The quotas that select `namespace`, which are none if it is exempt.
    pub(crate) fn list_covering(&self, namespace: &str) -> Vec<CompiledQuota> {
        self.read(|state| {
            let selecting = state.replica.get_selecting_quotas(namespace);
            selecting.into_iter().flat_map(|(quotas, _)| quotas).cloned().collect()
        })
    }

    /// The names of the quotas whose status is not `Ready` for their current generation.
    pub(crate) fn list_unready_names(&self) -> Vec<Name> {
        let cache = self.cache.lock();
        let unready = cache.entries.values().filter(|entry| !entry.is_ready());
        unready.map(|entry| entry.quota.name().into()).collect()
    }

    /// Returns the used and held amounts of `quota`. A key whose resource this replica has not
    /// counted has the usage of the stored status.
    pub(crate) fn get_committed_usage(&self, quota: &GlobalResourceQuota) -> ResourceList {
        let mut committed =
            quota.status.as_ref().map(|it| it.total.used.clone()).unwrap_or_default();
        self.read(|state| {
            let Some(usage) = state.replica.get_usage(&quota.uid().unwrap_or_default()) else {
                return;
            };
            let amounts = usage.used.iter().zip(usage.held);
            for (limit, (used, held)) in usage.definition.limits().iter().zip(amounts) {
                if limit.group_resources.iter().all(|it| state.replica.is_counted(it)) {
                    committed.insert(limit.key.to_string(), *used + *held);
                }
            }
        });
        committed
    }

    /// Reads a namespace from the API server, and gives it to the protocol ahead of the watch.
    pub(crate) async fn refresh_namespace(&self, name: &str) -> Result<(), ApiError> {
        if let Some(namespace) = self.context.client.get(&namespaces::endpoint(), name).await? {
            self.update(|state, _| state.replica.on_namespace_read(to_ledger_namespace(namespace)));
        }
        Ok(())
    }

    /// Reads the UID and the resource version of a counted object from the API server.
    pub(super) async fn fetch_object_identity(
        &self,
        key: &ObjectKey,
    ) -> Result<Option<(Uid, ResourceVersion)>, ApiError> {
        // A resource that is no longer served has no objects.
        let Some(endpoint) = self.read(|state| state.get_endpoint(&key.group_resource)) else {
            return Ok(None);
        };
        let endpoint = endpoint.in_optional_namespace(&key.namespace).metadata_only();
        let object: Option<MetadataObject> = self.context.client.get(&endpoint, &key.name).await?;
        Ok(object.map(|MetadataObject { metadata }| {
            let version = parse_resource_version(&metadata.resource_version);
            (Uid::new(&metadata.uid), version.unwrap_or(ResourceVersion::MAX))
        }))
    }
}

impl PolicySelectors for Vec<CompiledQuota> {
    fn list_namespace_selectors(&self, _cluster_mode: Mode) -> Vec<PolicySelector<'_>> {
        let selectors = self.iter().filter_map(|quota| match &**quota.variant() {
            QuotaVariant::Standard(it) => Some(PolicySelector::from_quota(it, quota.is_enforced())),
            QuotaVariant::Custom(it) => {
                PolicySelector::from_custom_quota(&it.quota, quota.is_enforced())
            }
            QuotaVariant::NamespaceLimit(_) => None,
        });
        selectors.collect()
    }
}
