//! The stored quotas of every kind, with what their status needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_ledger::{Name, QuotaId, Replica, ResourceVersion, Time};
use plimsoll_policy::common::count_limit::CUSTOM_QUOTAS;
use plimsoll_policy::quota::QuotaKind;
use plimsoll_policy::{ClusterSettings, FieldError};

use super::compiled_quota::{CompiledCustomQuota, CompiledQuota, QuotaVariant};
use super::status_digest::StatusDigest;
use crate::cache::configuration;
use crate::membership::VersionKey;

/// The index of each kind in the Lease annotation is part of the protocol between replicas.
pub(crate) fn get_version_key(kind: QuotaKind) -> VersionKey {
    let index = QuotaKind::ALL.iter().position(|other| *other == kind).unwrap_or_default();
    VersionKey { annotation: "plimsoll.dev/seen-quotas", index }
}

pub(crate) struct QuotaCache {
    pub entries: BTreeMap<QuotaId, QuotaEntry>,
    pub settings: Arc<ClusterSettings>,
    settings_version: ResourceVersion,
    /// Increases with every change of a compiled quota.
    pub revision: u64,
    /// The ledgers that have no owner reference, with the names of their quotas.
    pub unowned_ledgers: BTreeMap<QuotaId, Name>,
}

pub(crate) struct QuotaEntry {
    pub quota: CompiledQuota,
    pub errors: Vec<FieldError>,
    pub generation: i64,
    /// The stored status.
    pub status: Option<StatusDigest>,
    /// The cache's revision when `quota` last changed.
    pub revision: u64,
    pub changed_at: Time,
    /// The versions that every replica must have observed before the quota is `Ready`. Empty once
    /// all have.
    pub awaited_versions: Vec<(VersionKey, ResourceVersion)>,
    /// The revision of the usage for which the stored status is known to be correct.
    pub reported_usage_revision: Option<u64>,
}

impl QuotaEntry {
    pub(crate) fn is_ready(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.is_ready(self.generation))
    }
}

/// A stored quota, compiled outside the locks.
pub(crate) struct QuotaUpdate {
    pub generation: i64,
    pub version: ResourceVersion,
    pub status: Option<StatusDigest>,
    /// None if only the status or the metadata has changed.
    pub compiled: Option<(QuotaVariant, Vec<FieldError>)>,
}

impl QuotaCache {
    pub(crate) fn new(settings: Arc<ClusterSettings>) -> Self {
        let (entries, unowned_ledgers) = Default::default();
        Self { entries, settings, settings_version: 0, revision: 0, unowned_ledgers }
    }

    /// Makes the leader recompute the status of each matching quota.
    pub(crate) fn invalidate_statuses(&mut self, is_match: impl Fn(&CompiledQuota) -> bool) {
        let matches = self.entries.values_mut().filter(|entry| is_match(&entry.quota));
        matches.for_each(|entry| entry.reported_usage_revision = None);
    }

    pub(crate) fn invalidate_status(&mut self, uid: &str) {
        if let Some(entry) = self.entries.get_mut(uid) {
            entry.reported_usage_revision = None;
        }
    }

    pub(crate) fn apply_settings(
        &mut self,
        replica: &mut Replica<CompiledQuota>,
        now: Time,
        settings: Arc<ClusterSettings>,
        version: ResourceVersion,
    ) {
        if self.settings == settings {
            return;
        }
        (self.settings, self.settings_version) = (settings, version);
        self.revision += 1;
        for (uid, entry) in &mut self.entries {
            let (variant, decisions) =
                (entry.quota.variant().clone(), entry.quota.decisions().clone());
            entry.quota = CompiledQuota::new(variant, self.settings.clone(), decisions);
            (entry.revision, entry.changed_at) = (self.revision, now);
            entry.awaited_versions.retain(|(key, _)| *key != configuration::VERSION_KEY);
            entry.awaited_versions.push((configuration::VERSION_KEY, version));
            replica.upsert_quota(now, uid.clone(), entry.generation, entry.quota.clone());
        }
    }

    pub(crate) fn upsert(
        &mut self,
        replica: &mut Replica<CompiledQuota>,
        now: Time,
        uid: QuotaId,
        QuotaUpdate { generation, version, status, compiled }: QuotaUpdate,
    ) {
        let existing = self.entries.get_mut(&uid);
        let Some((variant, errors)) = compiled else {
            if let Some(entry) = existing {
                (entry.status, entry.reported_usage_revision) = (status, None);
            }
            return;
        };
        let decisions = existing.map(|entry| entry.quota.decisions().clone()).unwrap_or_default();
        let quota = CompiledQuota::new(Arc::new(variant), self.settings.clone(), decisions);
        replica.upsert_quota(now, uid.clone(), generation, quota.clone());
        self.revision += 1;
        let mut entry = QuotaEntry {
            quota: quota.clone(),
            errors,
            generation,
            status,
            revision: self.revision,
            changed_at: now,
            awaited_versions: Vec::new(),
            reported_usage_revision: None,
        };
        if !entry.is_ready() {
            entry.awaited_versions = vec![
                (configuration::VERSION_KEY, self.settings_version),
                (get_version_key(quota.reference().kind), version),
            ];
        }
        if self.entries.insert(uid, entry).is_none() {
            self.invalidate_sibling_statuses(replica, &quota);
        }
    }

    pub(crate) fn remove(&mut self, replica: &mut Replica<CompiledQuota>, uid: &QuotaId) {
        if let Some(entry) = self.entries.remove(uid) {
            self.invalidate_sibling_statuses(replica, &entry.quota);
            replica.remove_quota(uid);
            self.revision += 1;
        }
    }

    /// Adding or removing a CustomQuota can move others of its namespace across the count limit.
    fn invalidate_sibling_statuses(
        &mut self,
        replica: &Replica<CompiledQuota>,
        changed: &CompiledQuota,
    ) {
        let namespace = changed.reference().namespace;
        if !namespace.is_empty()
            && list_custom_quotas(replica, namespace)
                .is_some_and(|siblings| siblings.count() > CUSTOM_QUOTAS.max_count)
        {
            self.invalidate_statuses(|quota| quota.reference().namespace == namespace);
        }
    }
}

/// Returns the CustomQuotas of `namespace`, or None if the namespace is not cached yet.
pub(crate) fn list_custom_quotas<'a>(
    replica: &'a Replica<CompiledQuota>,
    namespace: &str,
) -> Option<impl Iterator<Item = &'a CompiledCustomQuota>> {
    let (quotas, _) = replica.get_selecting_quotas(namespace)?;
    Some(quotas.filter_map(CompiledQuota::as_custom).filter(|custom| !custom.quota.is_global()))
}
