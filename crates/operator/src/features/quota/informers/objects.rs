//! The sink of a counted resource. It reduces each object to its usage and its evaluations.

use std::marker::PhantomData;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use plimsoll_ledger::{Name, ObjectKey, ObjectTable, ObservedObject, ResourceVersion, Uid};
use plimsoll_policy::objects::cost::{CostSource, ObjectUsage, PODS};
use plimsoll_policy::quota::custom::RequiredFields;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::client::{ResourceEndpoint, parse_resource_version};
use plimsoll_runtime::informer::{Item, Sink, WatchEvent};
use smallvec::SmallVec;

use super::decoders::ObjectDecoder;
use crate::cache::pod_ips::PodWatchState;
use crate::features::quota::cache::{CountedUsage, Evaluations};
use crate::features::quota::custom::evaluate_inline;
use crate::features::quota::state::{ProtocolState, Quotas};

/// How many objects of a namespace are searched for one with equal usage to share memory with.
const MAX_DEDUPLICATION_CANDIDATES: usize = 8;

/// Tells the caller check whether the index of pod addresses is complete.
pub(super) fn publish_pod_watch_state(quotas: &Quotas, state: &ProtocolState) {
    quotas.context.pod_ips.set_watch_state(match state.resources.get(PODS) {
        _ if state.replica.is_counted(PODS) => PodWatchState::Synced,
        Some(pods) => PodWatchState::Listing(pods.handle.clone()),
        None => PodWatchState::Stopped,
    });
}

pub(super) struct ObjectSink<D> {
    quotas: Arc<Quotas>,
    group_resource: Name,
    /// The fields that the watch is guaranteed to deliver.
    delivered_fields: RequiredFields,
    /// Whether the objects are pods, and the caller check needs their addresses.
    indexes_addresses: bool,
    decoder: PhantomData<fn() -> D>,
}

impl<D: ObjectDecoder> ObjectSink<D> {
    pub(super) fn new(
        quotas: Arc<Quotas>,
        group_resource: Name,
        delivered_fields: RequiredFields,
    ) -> Self {
        let indexes_addresses =
            group_resource == PODS && quotas.context.options.checks_caller_addresses();
        Self { quotas, group_resource, delivered_fields, indexes_addresses, decoder: PhantomData }
    }

    /// Must not run under the admission lock. The protocol detects a missing evaluation, and
    /// requests a reevaluation.
    fn evaluate_object(&self, object: &D) -> Evaluations {
        let Some(json) = object.json() else { return Evaluations::default() };
        let namespace = &object.metadata().namespace;
        let mut evaluators =
            self.quotas.read(|it| it.list_evaluators(&self.group_resource, namespace));
        evaluators.retain(|evaluator| evaluator.required_fields <= self.delivered_fields);
        evaluate_inline(&evaluators, json)
    }

    /// Returns the object with a count-only usage.
    fn identify_object(&self, item: &Item<D>) -> ObservedObject<CountedUsage> {
        let (namespace, name, uid, version) = match item {
            Item::Decoded(object) => {
                let metadata = object.metadata();
                (&metadata.namespace, &metadata.name, &metadata.uid, &metadata.resource_version)
            }
            Item::Undecodable(it) => (&it.namespace, &it.name, &it.uid, &it.resource_version),
        };
        let group_resource = self.group_resource.clone();
        ObservedObject {
            key: ObjectKey { group_resource, namespace: namespace.clone(), name: name.clone() },
            uid: Uid::new(uid),
            version: parse_resource_version(version).unwrap_or_default(),
            object: CountedUsage::Plain(ObjectUsage::CountOnly),
            expiry: None,
        }
    }

    /// Returns the object with its usage, and its addresses if it is a pod.
    fn build_observation<'a>(
        &self,
        item: &'a Item<D>,
    ) -> (ObservedObject<CountedUsage>, &'a [IpAddr]) {
        let mut observed = self.identify_object(item);
        let Item::Decoded(object) = item else { return (observed, &[]) };
        let evaluations = self.evaluate_object(object);
        let Ok(source) = object.cost_source() else {
            observed.object = observed.object.with_evaluations(evaluations);
            return (observed, &[]);
        };
        let mut usage = source.compute_usage();
        if let Some((expires_at, expired_usage)) = source.compute_expiry() {
            match Duration::try_from(expires_at.duration_since(Timestamp::now())) {
                Ok(remaining) => {
                    let expired = CountedUsage::new(expired_usage, evaluations.clone());
                    observed.expiry = Some((self.quotas.now() + remaining, expired));
                }
                Err(_) => usage = expired_usage,
            }
        }
        observed.object = CountedUsage::new(usage, evaluations);
        (observed, source.addresses())
    }

    fn index_addresses(&self, pod: &ObservedObject<CountedUsage>, addresses: &[IpAddr]) {
        if self.indexes_addresses {
            let mut index = self.quotas.context.pod_ips.index.write();
            index.set_pod_addresses(pod.uid, &pod.key.namespace, addresses);
        }
    }

    /// Returns true if the error has changed, in which case the caller invalidates the statuses.
    fn set_watch_error(&self, state: &mut ProtocolState, error: Option<ResourceError>) -> bool {
        publish_pod_watch_state(&self.quotas, state);
        let resource = state.resources.get_mut(&self.group_resource);
        resource.is_some_and(|it| std::mem::replace(&mut it.error, error) != it.error)
    }
}

#[derive(Default)]
pub(super) struct ListedObjects {
    objects: ObjectTable<CountedUsage>,
    /// By [`Uid::to_short_hash`].
    pods_with_address: Vec<u64>,
    previous_usage: Option<CountedUsage>,
}

impl<D: ObjectDecoder> Sink for ObjectSink<D> {
    type Object = D;
    type Batch = ListedObjects;

    fn on_list_item(&self, batch: &mut ListedObjects, item: Item<D>) {
        let (mut observed, addresses) = self.build_observation(&item);
        // The pods of one workload have equal usage, and are listed consecutively.
        observed.object.deduplicate(batch.previous_usage.as_ref());
        batch.previous_usage = Some(observed.object.clone());
        if self.indexes_addresses && !addresses.is_empty() {
            self.index_addresses(&observed, addresses);
            batch.pods_with_address.push(observed.uid.to_short_hash());
        }
        self.quotas.update(|state, _| state.replica.stage_object(&mut batch.objects, observed));
    }

    fn on_list_done(&self, mut batch: ListedObjects, version: ResourceVersion, sent_at: Instant) {
        if self.indexes_addresses {
            batch.pods_with_address.sort_unstable();
            self.quotas.context.pod_ips.index.write().retain_pods(&batch.pods_with_address);
        }
        let sent_at = self.quotas.to_time(sent_at);
        // The replaced table is freed after the lock is released.
        let (_replaced, has_new_error) = self.quotas.update(|state, _| {
            let replaced = state.replica.on_objects_listed(
                sent_at,
                &self.group_resource,
                version,
                batch.objects,
            );
            (replaced, self.set_watch_error(state, None))
        });
        if has_new_error {
            self.quotas.invalidate_statuses();
        }
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<D>)>) {
        let observations = SmallVec::<_, 8>::from_iter(events.iter().map(|(_, event)| {
            let (observed, addresses) = match event {
                WatchEvent::Changed(item) => self.build_observation(item),
                WatchEvent::Deleted(item) => (self.identify_object(item), &[][..]),
                WatchEvent::Bookmark => return None,
            };
            self.index_addresses(&observed, addresses);
            Some(observed)
        }));
        self.quotas.update(|ProtocolState { replica, .. }, now| {
            for ((version, event), observed) in events.iter().zip(observations) {
                match (event, observed) {
                    (WatchEvent::Changed(_), Some(mut observed)) => {
                        let cached =
                            replica.list_objects(&self.group_resource, &observed.key.namespace);
                        let candidates = cached.take(MAX_DEDUPLICATION_CANDIDATES);
                        observed.object.deduplicate(candidates.map(|(_, usage)| usage));
                        replica.on_object_changed(now, observed);
                    }
                    (_, Some(deleted)) => {
                        replica.on_object_deleted(now, &deleted.key, deleted.uid, *version);
                    }
                    (_, None) => replica.on_bookmark(now, &self.group_resource, *version),
                }
            }
        });
    }

    fn on_synced(&self, sent_at: Instant) {
        let sent_at = self.quotas.to_time(sent_at);
        self.quotas
            .update(|state, _| state.replica.on_watch_caught_up(sent_at, &self.group_resource));
    }

    fn on_discovered(&self, endpoint: &ResourceEndpoint) {
        let has_new_endpoint = self.quotas.update(|state, _| {
            let resource = state.resources.get_mut(&self.group_resource);
            resource.is_some_and(|it| it.endpoint.replace(endpoint.clone()) != it.endpoint)
        });
        if has_new_endpoint {
            self.quotas.context.notify_policies_changed();
        }
    }

    fn on_error(&self, error: &ResourceError, sent_at: Instant) {
        let sent_at = self.quotas.to_time(sent_at);
        let (has_new_error, has_lost_endpoint) = self.quotas.update(|state, _| {
            if !matches!(error, ResourceError::Transient(_)) {
                state.replica.on_resource_unavailable(sent_at, &self.group_resource);
            } else if state.replica.is_counted(&self.group_resource) {
                // The protocol stays exact on a stale cache.
                return (false, false);
            }
            let has_new_error = self.set_watch_error(state, Some(error.clone()));
            // A CRD that is created again may serve other versions.
            let resource = state.resources.get_mut(&self.group_resource);
            let removed = resource.filter(|_| *error == ResourceError::NotFound);
            (has_new_error, removed.and_then(|it| it.endpoint.take()).is_some())
        });
        if has_new_error {
            self.quotas.invalidate_statuses();
        }
        if has_lost_endpoint {
            self.quotas.context.notify_policies_changed();
        }
    }
}
