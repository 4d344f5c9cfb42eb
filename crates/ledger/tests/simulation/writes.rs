//! Writes to the model API server, each of which notifies the watches and the oracle.

use plimsoll_ledger::{
    LedgerRecord, Name, ObjectKey, QuotaId, ResourceVersion, StoredLedger, Uid, WriteResult,
};

use crate::common::QuotaSpec;
use crate::model::server::{
    Change, LEASE_WATCH, LEDGER_WATCH, Lease, NAMESPACE_WATCH, QUOTA_WATCH, StoredObject,
    StoredQuota, get_watch_index,
};
use crate::simulation::Simulation;

impl Simulation {
    fn append_change(&mut self, watch: usize, version: ResourceVersion, change: Change) {
        self.server.logs[watch].push((version, change));
        self.notify_watchers(watch);
    }

    pub(crate) fn put_object(&mut self, key: &ObjectKey, uid: Uid, size: i64) {
        let version = self.server.next_version();
        self.server.objects.insert(key.clone(), StoredObject { uid, version, size });
        self.append_change(
            get_watch_index(&key.group_resource),
            version,
            Change::Object(key.clone(), uid, Some(size)),
        );
    }

    pub(crate) fn delete_object(&mut self, key: &ObjectKey) {
        if let Some(object) = self.server.objects.remove(key) {
            let version = self.server.next_version();
            self.append_change(
                get_watch_index(&key.group_resource),
                version,
                Change::Object(key.clone(), object.uid, None),
            );
        }
    }

    pub(crate) fn label_namespace(&mut self, name: &Name, labels: u8) {
        let version = self.server.next_version();
        let before = self.server.namespaces.insert(name.clone(), (version, labels));
        self.oracle.on_namespace_labelled(&self.server, name, before.map_or(0, |(_, old)| old));
        self.append_change(NAMESPACE_WATCH, version, Change::Namespace(name.clone(), Some(labels)));
    }

    pub(crate) fn delete_namespace(&mut self, name: &Name) {
        let namespace_objects = self.server.objects.keys().filter(|key| key.namespace == *name);
        namespace_objects
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|key| self.delete_object(key));
        self.server.namespaces.remove(name);
        let version = self.server.next_version();
        self.append_change(NAMESPACE_WATCH, version, Change::Namespace(name.clone(), None));
    }

    pub(crate) fn create_quota(&mut self, spec: QuotaSpec) {
        let quota_id = format!("q{}", self.server.revision).into();
        self.put_quota(&quota_id, spec);
    }

    pub(crate) fn put_quota(&mut self, quota_id: &QuotaId, spec: QuotaSpec) {
        let version = self.server.next_version();
        let before = self.server.quotas.get(quota_id).copied();
        let (generation, ready_generation) =
            before.map_or((1, 0), |old| (old.generation + 1, old.ready_generation));
        let quota = StoredQuota { version, generation, spec, ready_generation };
        self.server.quotas.insert(quota_id.clone(), quota);
        self.oracle.on_quota_edited(&self.server, quota_id, before.map(|old| old.spec));
        self.append_change(QUOTA_WATCH, version, Change::Quota(quota_id.clone(), Some(quota)));
    }

    pub(crate) fn delete_quota(&mut self, quota_id: &QuotaId) {
        self.server.quotas.remove(quota_id);
        let version = self.server.next_version();
        self.append_change(QUOTA_WATCH, version, Change::Quota(quota_id.clone(), None));
        self.delete_ledger(quota_id);
    }

    pub(crate) fn put_ledger(
        &mut self,
        quota_id: &QuotaId,
        base_version: Option<ResourceVersion>,
        record: LedgerRecord,
    ) -> WriteResult {
        if self.server.ledgers.get(quota_id).map(|stored| stored.version) != base_version {
            self.event_counts.increment("ledger conflict");
            return WriteResult::Conflict;
        }
        let stored = StoredLedger { version: self.server.next_version(), record: record.clone() };
        self.server.ledgers.insert(quota_id.clone(), stored.clone());
        self.append_change(
            LEDGER_WATCH,
            stored.version,
            Change::Ledger(quota_id.clone(), Some(record)),
        );
        self.check_shares_cover_admissions(0..=self.processes.len() - 1);
        WriteResult::Stored(stored)
    }

    pub(crate) fn delete_ledger(&mut self, quota_id: &QuotaId) {
        if self.server.ledgers.remove(quota_id).is_some() {
            let version = self.server.next_version();
            self.append_change(LEDGER_WATCH, version, Change::Ledger(quota_id.clone(), None));
        }
    }

    pub(crate) fn put_lease(
        &mut self,
        identity: &Name,
        has_left: bool,
        quota_watch_version: ResourceVersion,
    ) {
        let lease = Lease { version: self.server.next_version(), has_left, quota_watch_version };
        self.server.leases.insert(identity.clone(), lease);
        self.server.renewed_at.insert(identity.clone(), self.now);
        self.append_change(
            LEASE_WATCH,
            lease.version,
            Change::Lease(identity.clone(), Some(lease)),
        );
    }

    pub(crate) fn delete_lease(&mut self, identity: &Name) {
        if self.server.leases.remove(identity).is_some() {
            let version = self.server.next_version();
            self.append_change(LEASE_WATCH, version, Change::Lease(identity.clone(), None));
        }
    }
}
