//! Computes the bound on each quota's usage from the server's state alone.
//!
//! Usage is either *charged*, by a replica that knew that the quota counts the key and selects the
//! namespace, or an *unadmitted increase*: it came from a relabelled namespace, a new key or
//! selector, a status write, or a request whose replica had not observed one of these. Each
//! increase is stored with the versions at which watches deliver it. It raises a request's bound by
//! its amount, and only if the request's capacity was allocated before the replica's watches
//! reached those versions.

use std::collections::BTreeMap;

use plimsoll_ledger::{Name, ObjectKey, QuotaId, ResourceVersion, Time};

use super::call::ClientCall;
use super::process::{Pid, WatchVersions};
use super::server::{NAMESPACE_WATCH, Server, get_watch_index};
use crate::common::{LIMIT_KEYS, QuotaSpec, compute_key_cost};

/// An admitted request that may still be stored.
pub(crate) struct InFlightRequest {
    pub call: ClientCall,
    pub pid: Pid,
    pub generations: BTreeMap<QuotaId, i64>,
    pub namespace_watch_version: ResourceVersion,
    pub allocation_versions: BTreeMap<QuotaId, [WatchVersions; 3]>,
}

struct UnadmittedIncrease {
    amount: i64,
    watch: usize,
    object_version: ResourceVersion,
    namespace_version: ResourceVersion,
}

/// The history of one key of one quota, since the quota last changed what that key counts.
pub(crate) struct KeyHistory {
    since_generation: i64,
    /// The limit in each generation from `since_generation`.
    limits: Vec<i64>,
    /// The version since which each namespace has been selected continuously.
    selected_since: BTreeMap<Name, ResourceVersion>,
    unadmitted_increases: Vec<UnadmittedIncrease>,
}

/// A process, an object and, for an update, its base version.
type ConflictKey = (Pid, ObjectKey, Option<ResourceVersion>);

#[derive(Default)]
pub(crate) struct Oracle {
    pub key_histories: BTreeMap<(QuotaId, usize), KeyHistory>,
    pub in_flight_requests: BTreeMap<u64, InFlightRequest>,
    /// The version of each object, and the request that stored it.
    pub stored_requests: BTreeMap<ObjectKey, (ResourceVersion, InFlightRequest)>,
    /// Conflicting requests share one hold, and therefore the allocation of the first of them.
    pub allocation_versions_by_conflict:
        BTreeMap<ConflictKey, BTreeMap<QuotaId, [WatchVersions; 3]>>,
    pub deleted_leases: Vec<(Name, Time)>,
}

impl KeyHistory {
    fn add_namespace(&mut self, server: &Server, key_index: usize, namespace: &Name) {
        self.selected_since.insert(namespace.clone(), server.namespaces[namespace].0);
        for (object_key, object) in
            server.objects.iter().filter(|(object_key, _)| object_key.namespace == *namespace)
        {
            self.record_unadmitted_increase(
                object_key,
                object.version,
                compute_key_cost(key_index, &object_key.group_resource, object.size),
            );
        }
    }

    pub(crate) fn record_unadmitted_increase(
        &mut self,
        object_key: &ObjectKey,
        object_version: ResourceVersion,
        amount: i64,
    ) {
        if let Some(&namespace_version) = self.selected_since.get(&object_key.namespace)
            && amount > 0
        {
            self.unadmitted_increases.push(UnadmittedIncrease {
                amount,
                watch: get_watch_index(&object_key.group_resource),
                object_version,
                namespace_version,
            });
        }
    }

    pub(crate) fn is_charged(&self, quota_id: &QuotaId, request: &InFlightRequest) -> bool {
        let since = self.selected_since.get(&request.call.request.key.namespace);
        request.generations.get(quota_id) >= Some(&self.since_generation)
            && since.is_some_and(|since| request.namespace_watch_version >= *since)
    }

    /// Returns the limit that applies to a charged request, and the sum of the increases that its
    /// allocation could not observe.
    pub(crate) fn compute_bound(
        &self,
        quota_id: &QuotaId,
        key_index: usize,
        request: &InFlightRequest,
    ) -> (i64, i64) {
        let observed_versions = request
            .allocation_versions
            .get(quota_id)
            .map_or_else(WatchVersions::default, |versions_by_key| versions_by_key[key_index]);
        let is_unobserved = |increase: &&UnadmittedIncrease| {
            increase.object_version > observed_versions[increase.watch]
                || increase.namespace_version > observed_versions[NAMESPACE_WATCH]
        };
        let limits =
            &self.limits[(request.generations[quota_id] - self.since_generation) as usize..];
        let unobserved = self
            .unadmitted_increases
            .iter()
            .filter(is_unobserved)
            .map(|increase| increase.amount)
            .sum();
        (*limits.iter().max().unwrap(), unobserved)
    }
}

impl Oracle {
    pub(crate) fn on_quota_edited(
        &mut self,
        server: &Server,
        quota_id: &QuotaId,
        previous: Option<QuotaSpec>,
    ) {
        let quota = &server.quotas[quota_id];
        let has_same_selector = previous.is_some_and(|old| old.selector == quota.spec.selector);
        for key_index in 0..LIMIT_KEYS.len() {
            let old = self
                .key_histories
                .remove(&(quota_id.clone(), key_index))
                .filter(|_| has_same_selector);
            let Some(hard) = quota.spec.hard[key_index].filter(|_| quota.spec.is_enforced) else {
                continue;
            };
            let mut history = old.unwrap_or_else(|| {
                let mut history = KeyHistory {
                    since_generation: quota.generation,
                    limits: Vec::new(),
                    selected_since: BTreeMap::new(),
                    unadmitted_increases: Vec::new(),
                };
                let selected = server
                    .namespaces
                    .keys()
                    .filter(|name| server.selects_namespace(&quota.spec, name));
                selected.for_each(|name| history.add_namespace(server, key_index, name));
                history
            });
            history.limits.push(hard);
            self.key_histories.insert((quota_id.clone(), key_index), history);
        }
    }

    pub(crate) fn on_namespace_labelled(&mut self, server: &Server, name: &Name, previous: u8) {
        self.key_histories.retain(|(quota_id, _), _| server.quotas.contains_key(quota_id));
        for ((quota_id, key_index), history) in &mut self.key_histories {
            let spec = &server.quotas[quota_id].spec;
            if !server.selects_namespace(spec, name) {
                history.selected_since.remove(name);
            } else if !spec.matches_labels(previous) {
                history.add_namespace(server, *key_index, name);
            }
        }
    }

    /// Records that the cost of the object under `object_key` increased without admission.
    pub(crate) fn on_status_write(
        &mut self,
        server: &Server,
        object_key: &ObjectKey,
        old_size: i64,
    ) {
        let object = &server.objects[object_key];
        for ((_, key_index), history) in &mut self.key_histories {
            let amount = compute_key_cost(*key_index, &object_key.group_resource, object.size)
                - compute_key_cost(*key_index, &object_key.group_resource, old_size);
            history.record_unadmitted_increase(object_key, object.version, amount);
        }
    }

    /// Disables the checks, for runs that stay far below their limits and would mostly spend time
    /// recounting.
    pub(crate) fn disable_checks(&mut self) {
        self.key_histories.clear();
    }

    pub(crate) fn take_in_flight_request(&mut self, request_number: u64) -> InFlightRequest {
        self.in_flight_requests.remove(&request_number).unwrap()
    }
}
