//! The model API server: its stored objects, and the change logs that watches read.

use std::collections::BTreeMap;

use plimsoll_ledger::{
    LedgerRecord, Name, ObjectKey, QuotaId, ResourceVersion, StoredLedger, Time, Uid,
};

use crate::common::{QuotaSpec, RESOURCES, compute_key_cost};

/// Watch indices 0 and 1 are the object resources. These follow them.
pub(crate) const NAMESPACE_WATCH: usize = 2;
pub(crate) const QUOTA_WATCH: usize = 3;
pub(crate) const LEDGER_WATCH: usize = 4;
pub(crate) const LEASE_WATCH: usize = 5;
pub(crate) const WATCHES: [&str; 6] = [
    RESOURCES[0],
    RESOURCES[1],
    plimsoll_ledger::NAMESPACE_LABELS_RESOURCE,
    "quotas",
    "ledgers",
    "leases",
];

pub(crate) fn get_watch_index(resource: &str) -> usize {
    WATCHES.iter().position(|name| *name == resource).unwrap()
}

#[derive(Clone, Copy)]
pub(crate) struct StoredObject {
    pub uid: Uid,
    pub version: ResourceVersion,
    pub size: i64,
}

#[derive(Clone, Copy)]
pub(crate) struct StoredQuota {
    pub version: ResourceVersion,
    pub generation: i64,
    pub spec: QuotaSpec,
    /// The latest generation that was Ready, or zero.
    pub ready_generation: i64,
}

#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub version: ResourceVersion,
    pub has_left: bool,
    pub quota_watch_version: ResourceVersion,
}

/// The new state of one object. `None` means deleted.
#[derive(Clone)]
pub(crate) enum Change {
    Object(ObjectKey, Uid, Option<i64>),
    Namespace(Name, Option<u8>),
    Quota(QuotaId, Option<StoredQuota>),
    Ledger(QuotaId, Option<LedgerRecord>),
    Lease(Name, Option<Lease>),
}

#[derive(Default)]
pub(crate) struct Server {
    pub revision: ResourceVersion,
    pub objects: BTreeMap<ObjectKey, StoredObject>,
    pub namespaces: BTreeMap<Name, (ResourceVersion, u8)>,
    pub quotas: BTreeMap<QuotaId, StoredQuota>,
    pub ledgers: BTreeMap<QuotaId, StoredLedger>,
    pub leases: BTreeMap<Name, Lease>,
    /// When each Lease was last written, even if it is deleted now.
    pub renewed_at: BTreeMap<Name, Time>,
    pub logs: [Vec<(ResourceVersion, Change)>; WATCHES.len()],
}

impl Server {
    pub(crate) fn selects_namespace(&self, spec: &QuotaSpec, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|(_, labels)| spec.matches_labels(*labels))
    }

    pub(crate) fn compute_usage(&self, spec: &QuotaSpec, key_index: usize) -> i64 {
        let selected = self
            .objects
            .iter()
            .filter(|(object_key, _)| self.selects_namespace(spec, &object_key.namespace));
        selected
            .map(|(object_key, object)| {
                compute_key_cost(key_index, &object_key.group_resource, object.size)
            })
            .sum()
    }

    /// Returns the size of the largest `resource` object that fits all enforced quotas, or `None`
    /// if none limits it.
    pub(crate) fn compute_available(&self, resource: &str, namespace: &str) -> Option<i64> {
        let sized_keys = if resource == RESOURCES[0] { 1..=2 } else { 2..=2 };
        let specs = self.quotas.values().map(|quota| &quota.spec);
        specs
            .filter(|spec| spec.is_enforced && self.selects_namespace(spec, namespace))
            .flat_map(|spec| {
                sized_keys.clone().filter_map(|key_index| {
                    Some(spec.hard[key_index]? - self.compute_usage(spec, key_index))
                })
            })
            .min()
    }

    pub(crate) fn next_version(&mut self) -> ResourceVersion {
        self.revision += 1;
        self.revision
    }
}
