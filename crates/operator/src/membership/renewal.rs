//! Creates, renews and releases this replica's Lease. Without it, the replica spends no share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use plimsoll_ledger::Name;
use plimsoll_ledger::timing::LEASE_DURATION;
use plimsoll_runtime::backoff;
use plimsoll_runtime::client::{ApiClient, ApiError, PatchType};
use plimsoll_runtime::informer::WatchHandle;
use plimsoll_runtime::leader_election::{Candidate, build_lease_spec};
use plimsoll_runtime::throttled_log::log_failure;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::state::Membership;
use crate::names::{LEADER_LEASE, REPLICA_LEASE_PREFIX};
use crate::options::Options;
use crate::ownership::build_owned_metadata;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// A replica admits nothing without its Lease, so retries stay frequent.
const RETRY_BACKOFF: backoff::BackoffPolicy =
    backoff::BackoffPolicy::new(Duration::from_millis(250), Duration::from_millis(500));
/// Policy edits within this period share one early renewal.
const POLICY_CHANGE_DEBOUNCE: Duration = Duration::from_millis(100);
/// How long a replica that shuts down waits for its holds to end and its shares to be returned.
const SHARE_RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
const SHARE_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Returns the pod's or the host's name with a random suffix.
pub(crate) fn generate_process_name() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "plimsoll".into());
    format!("{host}_{}", generate_suffix())
}

fn generate_suffix() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

pub(crate) struct LeaseRenewer {
    pub client: ApiClient,
    pub options: Options,
    pub membership: Arc<Membership>,
    /// Triggers an early renewal, which publishes the observed versions.
    pub policies_changed: watch::Sender<()>,
    /// The watches that are relisted after the Lease is created, before the replica admits.
    pub relisted_watches: Vec<Arc<WatchHandle>>,
}

impl LeaseRenewer {
    /// Holds a Lease, and creates another whenever it is lost. Never returns.
    pub(crate) async fn run(&self) {
        let (mut previous_identity, mut backoff) = (None::<Name>, RETRY_BACKOFF.start());
        loop {
            // No name is used twice, so the absence of a Lease proves that its holder has stopped.
            let identity = Name::from(format!("{REPLICA_LEASE_PREFIX}{}", generate_suffix()));
            if let Err(error) = self.create_lease(&identity).await {
                log_failure("cannot create this replica's Lease", &error);
                let _ = self.clear_holder(&identity).await;
                backoff.wait().await;
                continue;
            }
            info!(%identity, "joined");
            if let Some(previous_identity) = previous_identity.replace(identity.clone()) {
                let _ = self.clear_holder(&previous_identity).await;
            }
            self.renew_until_lost(&identity).await;
            warn!(%identity, "the Lease expired or was deleted, so this replica joins again");
        }
    }

    async fn create_lease(&self, identity: &Name) -> Result<(), ApiError> {
        let mut metadata = build_owned_metadata(&self.client, &self.options, identity).await?;
        metadata.annotations = Some(self.membership.get_own_state().into_annotations());
        let spec = Some(build_lease_spec(&self.membership.process_name, LEASE_DURATION));
        let sent_at = Instant::now();
        self.client.create(&self.membership.lease_endpoint, &Lease { metadata, spec }).await?;

        // A quota may have become Ready before the Lease existed, so the policies are listed again.
        // For later edits, the leader waits for this replica's observed versions.
        let created_at = Instant::now();
        self.relisted_watches.iter().for_each(|handle| handle.request_relist());
        for handle in &self.relisted_watches {
            let relist = timeout(LEASE_DURATION / 2, handle.wait_for_list_since(created_at));
            relist.await.map_err(|_| ApiError::Timeout)?;
        }
        self.membership.with_protocol(|it| it.on_lease_created(identity.clone(), sent_at));
        Ok(())
    }

    async fn renew_until_lost(&self, identity: &str) {
        let membership = &self.membership;
        let mut policy_changes = self.policies_changed.subscribe();
        let mut authority_changes = membership.certificates.required_authorities.subscribe();
        let mut backoff = RETRY_BACKOFF.start();
        while membership.holds_lease() {
            policy_changes.mark_unchanged();
            authority_changes.mark_unchanged();
            let sent_at = Instant::now();
            let patch = json!({
                "metadata": {"annotations": membership.get_own_state().into_annotations()},
                "spec": {"renewTime": MicroTime(Timestamp::now())},
            });
            match self.patch_lease(identity, &patch).await {
                Ok(()) => {
                    membership.with_protocol(|protocol| protocol.on_lease_renewed(sent_at));
                    tokio::select! {
                        () = sleep(RENEWAL_INTERVAL) => {}
                        _ = policy_changes.changed() => sleep(POLICY_CHANGE_DEBOUNCE).await,
                        _ = authority_changes.changed() => {}
                    }
                }
                Err(error) if error.is_not_found() => {
                    membership.with_protocol(|protocol| protocol.on_lease_lost());
                }
                Err(error) => {
                    log_failure("cannot renew this replica's Lease", &error);
                    backoff.wait().await;
                }
            }
        }
    }

    /// Returns this replica's shares, stops `renewal_task`, and marks the Lease as left.
    pub(crate) async fn leave(&self, renewal_task: AbortHandle) {
        let membership = &self.membership;
        membership.with_protocol(|protocol| protocol.start_leaving());
        let Some(identity) = membership.with_protocol(|it| it.get_identity()) else { return };
        let shares_released = async {
            while !membership.with_protocol(|protocol| protocol.has_no_share()) {
                sleep(SHARE_POLL_INTERVAL).await;
            }
        };
        if timeout(SHARE_RELEASE_TIMEOUT, shares_released).await.is_err() {
            warn!("leaving with unconfirmed holds; a peer will release them");
        }
        renewal_task.abort();
        if let Err(error) = self.clear_holder(&identity).await {
            warn!(%error, "cannot mark this replica's Lease as left");
        }
    }

    /// Tells peers not to wait for `identity`. The Lease itself stays until no request that the
    /// replica admitted can still be stored.
    async fn clear_holder(&self, identity: &str) -> Result<(), ApiError> {
        self.patch_lease(identity, &json!({"spec": {"holderIdentity": null}})).await
    }

    async fn patch_lease(&self, identity: &str, patch: &Value) -> Result<(), ApiError> {
        let endpoint = &self.membership.lease_endpoint;
        self.client.patch(endpoint, identity, PatchType::Merge, patch).await.map(|IgnoredAny| ())
    }
}

/// Only a replica that holds its own Lease may lead.
impl Candidate for LeaseRenewer {
    fn is_eligible(&self) -> bool {
        self.membership.holds_lease()
    }

    fn handle_leadership_change(&self, is_leader: bool) {
        self.membership.with_protocol(|protocol| protocol.on_leadership_changed(is_leader));
    }

    async fn build_lease_metadata(&self) -> Result<ObjectMeta, ApiError> {
        build_owned_metadata(&self.client, &self.options, LEADER_LEASE).await
    }
}
