//! A lock that decides which of several concurrent autoscaler writes gets a target.
//!
//! Two replicas can each miss the other's autoscaler, since neither is stored yet. So a write that
//! acquires a target first creates a Lease named after the target, which only one write can do.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use parking_lot::Mutex;
use plimsoll_ledger::timing::COMMIT_DEADLINE;
use plimsoll_policy::autoscaler::{Autoscaler, AutoscalerSpec, Kind};
use plimsoll_policy::objects::{PartialObject, Target};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::ApiClient;
use plimsoll_runtime::client::discovery::{ResourceError, discover_namespaced_resource};
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::Versioned;
use plimsoll_runtime::informer::store::{ObjectKey, Projection, Store};
use plimsoll_runtime::leader_election::build_lease_spec;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::context::Context;
use crate::membership::lease_endpoint;
use crate::names::TARGET_LOCK_LABEL;

/// Above this count, a write proceeds without a lock, and only the recheck reports an overlap.
const MAX_LOCKS: usize = 1000;
/// Keeps one namespace from using all of `MAX_LOCKS`.
const MAX_LOCKS_PER_NAMESPACE: usize = 200;
const MAX_ATTEMPTS: usize = 4;
const MAX_CONCURRENT_ACQUISITIONS: usize = 32;
const MAX_DELETED_UIDS: usize = 1024;

/// The write that holds a lock.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LockHolder {
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub generation: i64,
    /// The group, kind and name of the target.
    target: (Option<Name>, Name, Name),
}

impl LockHolder {
    pub(crate) fn parse_kind(&self) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.name() == self.kind)
    }

    pub(super) fn to_target(&self) -> Target {
        let (group, kind, name) = self.target.clone();
        Target { group, kind, name }
    }

    /// Whether `stored` shows that the holder's write was committed.
    pub(super) fn is_committed(&self, stored: &Autoscaler) -> bool {
        stored.uid == self.uid && stored.generation >= self.generation
    }
}

#[derive(PartialEq)]
pub(crate) struct TargetLock {
    pub(super) holder: LockHolder,
    acquired_at: Timestamp,
    pub(crate) version: String,
}

impl TargetLock {
    /// A Lease with an undecodable annotation has the default holder, and expires like any other.
    fn from_lease(lease: &Lease) -> Self {
        let holder =
            lease.annotations().get(TARGET_LOCK_LABEL).and_then(|it| serde_json::from_str(it).ok());
        let acquired_at = lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0));
        Self {
            holder: holder.unwrap_or_default(),
            acquired_at: acquired_at.unwrap_or_default(),
            version: lease.raw_resource_version().into(),
        }
    }

    /// The absolute difference from now, so that clock skew cannot extend a lock indefinitely.
    pub(super) fn compute_age(&self) -> Duration {
        Timestamp::now().duration_since(self.acquired_at).unsigned_abs()
    }
}

impl Projection for TargetLock {
    type Object = Lease;

    fn key(lease: &Lease) -> ObjectKey {
        (Name::default(), lease.name_any().into())
    }

    fn project(lease: Lease) -> Option<Self> {
        lease.labels().contains_key(TARGET_LOCK_LABEL).then(|| Self::from_lease(&lease))
    }
}

pub(crate) enum LockResult {
    Acquired,
    /// A stored autoscaler has the target.
    Conflict(Box<Autoscaler>),
    /// An uncommitted write holds the lock: its kind and name, and the time until the lock expires.
    Pending(String, Duration),
}

/// Reads an autoscaler from the API server. Returns None if it is absent or terminating.
pub(crate) async fn read_autoscaler(
    client: &ApiClient,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<Autoscaler>, ResourceError> {
    let endpoint = discover_namespaced_resource(client, kind.crd_name())
        .await?
        .with_full_objects()
        .in_namespace(namespace);
    let found: Option<PartialObject<AutoscalerSpec>> = client.get(&endpoint, name).await?;
    Ok(found.filter(PartialObject::is_live).map(|found| Autoscaler::from_object(kind, &found)))
}

pub(super) struct TargetLocks {
    pub store: Store<TargetLock>,
    /// Has only the empty key, which requests a pass over all locks.
    pub cleanup_queue: WorkQueue,
    /// The UIDs of the most recently deleted autoscalers, whose locks are invalid.
    deleted_uids: Mutex<VecDeque<Name>>,
    permits: Semaphore,
}

impl Default for TargetLocks {
    fn default() -> Self {
        let (store, cleanup_queue, deleted_uids) = Default::default();
        Self {
            store,
            cleanup_queue,
            deleted_uids,
            permits: Semaphore::new(MAX_CONCURRENT_ACQUISITIONS),
        }
    }
}

impl TargetLocks {
    pub(super) fn record_deletion(&self, uid: &Name) {
        let mut deleted_uids = self.deleted_uids.lock();
        deleted_uids.push_front(uid.clone());
        deleted_uids.truncate(MAX_DELETED_UIDS);
    }

    pub(super) fn is_deleted(&self, uid: &str) -> bool {
        self.deleted_uids.lock().iter().any(|deleted_uid| deleted_uid == uid)
    }

    pub(super) async fn acquire(
        &self,
        context: &Context,
        namespace: &str,
        new: &Autoscaler,
    ) -> Result<LockResult, ResourceError> {
        let _permit = self.permits.acquire().await;
        let limit_error = check_lock_limits(
            self.store.read().iter().map(|(_, lock)| lock.holder.namespace.as_str()),
            namespace,
            &new.target,
        );
        if let Some(message) = limit_error {
            return Err(ResourceError::Transient(message));
        }
        let (client, endpoint) = (&context.client, lease_endpoint(&context.options));
        let mut desired_lease = build_lease(context, namespace, new).await?;
        let name = desired_lease.name_any();
        for _ in 0..MAX_ATTEMPTS {
            let result = match desired_lease.metadata.resource_version {
                Some(_) => client.replace(&endpoint, &name, &desired_lease).await,
                None => client.create(&endpoint, &desired_lease).await,
            };
            match result {
                Ok(_) => return Ok(LockResult::Acquired),
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error.into()),
            }
            let existing_lock =
                client.get::<Lease>(&endpoint, &name).await?.as_ref().map(TargetLock::from_lease);
            if let Some(existing_lock) = &existing_lock
                && let Some(outcome) = self.resolve_conflict(client, existing_lock, new).await?
            {
                return Ok(outcome);
            }
            desired_lease.metadata.resource_version =
                existing_lock.map(|existing_lock| existing_lock.version);
        }
        Err(ResourceError::Transient(format!(
            "Lease {name} changed during each of {MAX_ATTEMPTS} attempts"
        )))
    }

    /// Returns None if `existing_lock` is invalid and may be replaced.
    async fn resolve_conflict(
        &self,
        client: &ApiClient,
        existing_lock: &TargetLock,
        new: &Autoscaler,
    ) -> Result<Option<LockResult>, ResourceError> {
        let holder = &existing_lock.holder;
        // The API server stores only one of two writes with the same name.
        let Some(kind) =
            holder.parse_kind().filter(|kind| (*kind, &holder.name) != (new.kind, &new.name))
        else {
            return Ok(None);
        };
        if !holder.to_target().matches(&new.target) {
            return Ok(Some(LockResult::Acquired));
        }
        Ok(match read_autoscaler(client, kind, &holder.namespace, &holder.name).await? {
            Some(stored) if stored.overlaps(new) => Some(LockResult::Conflict(stored.into())),
            Some(stored) if holder.is_committed(&stored) => None,
            _ if self.is_deleted(&holder.uid) => None,
            _ => (COMMIT_DEADLINE.checked_sub(existing_lock.compute_age())).map(|remaining| {
                LockResult::Pending(format!("{} {}", holder.kind, holder.name), remaining)
            }),
        })
    }
}

/// Returns why no lock may be created. `locks` yields the namespace of each existing lock.
fn check_lock_limits<'a>(
    locks: impl Iterator<Item = &'a str>,
    namespace: &str,
    target: &Target,
) -> Option<String> {
    if let Some((field, _)) = target.list_oversized_fields().next() {
        return Some(format!("the target's {field} is too long"));
    }
    let (mut total_count, mut namespace_count) = (0, 0);
    for lock_namespace in locks {
        total_count += 1;
        namespace_count += usize::from(lock_namespace == namespace);
    }
    if namespace_count >= MAX_LOCKS_PER_NAMESPACE {
        return Some(format!(
            "namespace {namespace} already has {MAX_LOCKS_PER_NAMESPACE} target locks"
        ));
    }
    (total_count >= MAX_LOCKS).then(|| format!("{MAX_LOCKS} target locks already exist"))
}

async fn build_lease(
    context: &Context,
    namespace: &str,
    new: &Autoscaler,
) -> Result<Lease, ResourceError> {
    let Target { group, kind, name } = new.target.clone();
    // The hash omits the group, since a target with no group matches every group.
    let hash = digest(&SHA256, [namespace, &kind, &name].join("/").as_bytes());
    let hash: String = hash.as_ref().iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    let holder = LockHolder {
        kind: new.kind.name().into(),
        namespace: namespace.into(),
        name: new.name.clone(),
        uid: new.uid.clone(),
        generation: new.generation,
        target: (group, kind, name),
    };
    let holder = serde_json::to_string(&holder)
        .map_err(|error| ResourceError::Transient(error.to_string()))?;
    let mut metadata = context.build_owned_metadata(&format!("plimsoll-claim-{hash}")).await?;
    metadata.labels.get_or_insert_default().insert(TARGET_LOCK_LABEL.into(), String::new());
    metadata.annotations = Some([(TARGET_LOCK_LABEL.into(), holder)].into());
    Ok(Lease {
        metadata,
        spec: Some(build_lease_spec(&format!("{namespace}/{}", new.name), COMMIT_DEADLINE)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locks_are_limited_in_count_and_size() {
        let may_lock = |locks, namespace, name: &str| {
            let target = Target::new("apps/v1", "Deployment", name);
            check_lock_limits(std::iter::repeat_n("busy", locks), namespace, &target).is_none()
        };
        assert!(may_lock(MAX_LOCKS_PER_NAMESPACE - 1, "busy", "web"));
        assert!(!may_lock(MAX_LOCKS_PER_NAMESPACE, "busy", "web"));
        assert!(may_lock(MAX_LOCKS_PER_NAMESPACE, "shop", "web"));
        assert!(!may_lock(MAX_LOCKS, "shop", "web"));
        assert!(!may_lock(0, "shop", &"n".repeat(254)));
    }
}
