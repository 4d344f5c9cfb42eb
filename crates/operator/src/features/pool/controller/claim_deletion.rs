//! Deletes the claims of a deleted pool that has `deleteBoundResources`.
//!
//! There is no finalizer, so the claims remain if no replica is the leader when their pool is
//! deleted. The garbage collector deletes the pool's ResourceQuotas in either case.

use plimsoll_api::ResourcePoolClaim;
use plimsoll_runtime::backoff;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::controller::managed_object::{ObjectIdentity, prune_object};
use plimsoll_runtime::throttled_log::log_object_failure;
use tokio::sync::broadcast::error::RecvError;

use crate::features::pool::cache::Pools;

/// Bounds the retries of one claim, so that a permanent error does not block the other claims.
const MAX_RETRIES: usize = 12;

pub(super) async fn run(pools: &Pools) {
    let mut deletions = pools.deleted.subscribe();
    loop {
        let pool = match deletions.recv().await {
            Ok(pool) => pool,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        if !(pool.config.delete_bound_resources && pool.is_enforced(pools.get_cluster_mode())) {
            continue;
        }
        for (namespace, grants) in &pool.status.claims {
            let claims = ResourceEndpoint::for_type::<ResourcePoolClaim>().in_namespace(namespace);
            for grant in grants {
                let claim =
                    ObjectIdentity { name: &grant.name, uid: &grant.uid, resource_version: None };
                let delete = || prune_object(&pools.context.client, &claims, claim);
                if let Err(error) = backoff::API_CALL.retry(MAX_RETRIES, delete, |_| true).await {
                    log_object_failure(
                        "failed to delete a ResourcePoolClaim of a deleted pool",
                        Some(&format!("{namespace}/{}", grant.name)),
                        &error,
                    );
                }
            }
        }
    }
}
