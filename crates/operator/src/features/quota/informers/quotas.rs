//! The sink of each kind of quota.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use plimsoll_ledger::{QuotaId, ResourceVersion};
use plimsoll_policy::quota::QuotaKind;
use plimsoll_runtime::client::parse_resource_version;
use plimsoll_runtime::informer::{Item, Sink, Versioned, WatchEvent};

use crate::features::quota::cache::{QuotaStatus, QuotaUpdate, RawQuota, get_version_key};
use crate::features::quota::state::Quotas;

pub(crate) struct QuotaSink {
    pub quotas: Arc<Quotas>,
    pub kind: QuotaKind,
}

impl QuotaSink {
    /// Returns None for a quota that is being deleted, and for a Tenant with no namespace limit.
    fn compile_update(&self, stored: &RawQuota) -> Option<QuotaUpdate> {
        let has_limit = self.kind != QuotaKind::Tenant
            || (self.quotas.context.options.tenancy && stored.get_namespace_limit().is_some());
        if stored.metadata.deletion_timestamp.is_some() || !has_limit {
            return None;
        }
        let generation = stored.metadata.generation.unwrap_or_default();
        let status = stored.decode_status(self.kind);
        let (cached_generation, cached_targets) = {
            let cache = self.quotas.cache.lock();
            let entry = cache.entries.get(&stored.uid());
            let targets = entry.and_then(|it| Some(it.quota.as_custom()?.resolved.clone()));
            (entry.map(|entry| entry.generation), targets)
        };
        // Deleting the status does not remove the targets, which would disable the quota.
        let stored_targets = status.as_deref().and_then(QuotaStatus::get_resolved_targets);
        let targets = stored_targets.or_else(|| cached_targets.clone());
        let has_changed = cached_generation != Some(generation) || targets != cached_targets;
        let compiled = has_changed.then(|| stored.compile(self.kind, targets.unwrap_or_default()));
        let version = parse_resource_version(stored.raw_resource_version()).unwrap_or_default();
        Some(QuotaUpdate { generation, version, status, compiled })
    }

    /// Called after the cache is updated, and before `update_quotas` triggers a Lease renewal.
    fn observe_version(&self, version: ResourceVersion) {
        self.quotas.context.membership.observe_version(get_version_key(self.kind), version);
    }
}

impl Sink for QuotaSink {
    type Object = RawQuota;
    type Batch = BTreeMap<QuotaId, QuotaUpdate>;

    fn on_list_item(&self, updates: &mut Self::Batch, item: Item<RawQuota>) {
        updates
            .extend(item.into_decoded().and_then(|it| Some((it.uid(), self.compile_update(&it)?))));
    }

    fn on_list_done(&self, updates: Self::Batch, version: ResourceVersion, _sent_at: Instant) {
        self.quotas.update_quotas(|cache, replica, now| {
            let deleted = cache.entries.iter().filter(|(uid, entry)| {
                entry.quota.reference().kind == self.kind && !updates.contains_key(*uid)
            });
            for uid in Vec::from_iter(deleted.map(|(uid, _)| uid.clone())) {
                cache.remove(replica, &uid);
            }
            updates.into_iter().for_each(|(uid, update)| cache.upsert(replica, now, uid, update));
            self.observe_version(version);
        });
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<RawQuota>)>) {
        for (version, event) in events {
            let change = match event {
                WatchEvent::Changed(Item::Decoded(it)) => {
                    Some((it.uid(), self.compile_update(&it)))
                }
                WatchEvent::Deleted(Item::Decoded(it)) => Some((it.uid(), None)),
                _ => None,
            };
            self.quotas.update_quotas(|cache, replica, now| {
                match change {
                    Some((uid, Some(update))) => cache.upsert(replica, now, uid, update),
                    Some((uid, None)) => cache.remove(replica, &uid),
                    None => {}
                }
                self.observe_version(version);
            });
        }
    }
}
