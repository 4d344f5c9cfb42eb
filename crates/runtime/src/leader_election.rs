//! Leader election with a Lease. Two replicas can lead for a short time, so no safety property may
//! depend on there being only one leader.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tracing::info;

use crate::client::{ApiClient, ApiError, ResourceEndpoint};
use crate::throttled_log::log_failure;

const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_INTERVAL: Duration = Duration::from_secs(5);
/// Like client-go's `RetryPeriod`, it is constant: a backoff could outlast the Lease.
const RETRY_PERIOD: Duration = Duration::from_millis(500);
/// While the candidate is not eligible, and before reading the Lease after a conflict.
const SHORT_RETRY_PERIOD: Duration = Duration::from_millis(50);

/// The replica that takes part in the election.
pub trait Candidate: Sync {
    /// While this is false, the replica does not lead, and does not acquire or renew the Lease.
    fn is_eligible(&self) -> bool;

    fn handle_leadership_change(&self, is_leader: bool);

    /// Called when the Lease does not exist.
    fn build_lease_metadata(&self) -> impl Future<Output = Result<ObjectMeta, ApiError>> + Send;
}

#[derive(Clone)]
struct ObservedLease {
    lease: Lease,
    /// When this resource version was first observed. Expiry never compares replicas' clocks.
    observed_at: Instant,
}

pub struct LeaderElector {
    endpoint: ResourceEndpoint,
    lease_name: &'static str,
    identity: String,
    observed: Mutex<Option<ObservedLease>>,
    lease_changed: Notify,
    is_leader: watch::Sender<bool>,
}

impl LeaderElector {
    pub fn new(endpoint: ResourceEndpoint, lease_name: &'static str, identity: String) -> Self {
        let (observed, lease_changed, is_leader) = Default::default();
        Self { endpoint, lease_name, identity, observed, lease_changed, is_leader }
    }

    pub fn is_leader(&self) -> bool {
        *self.is_leader.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.is_leader.subscribe()
    }

    /// The owner's Lease informer calls this with each state of the leader's Lease.
    pub fn observe_lease(&self, lease: Option<Lease>) {
        let mut observed = self.observed.lock();
        let previous_version = observed.as_ref().map(|it| &it.lease.metadata.resource_version);
        if previous_version != lease.as_ref().map(|it| &it.metadata.resource_version) {
            *observed = lease.map(|lease| ObservedLease { lease, observed_at: Instant::now() });
            self.lease_changed.notify_one();
        }
    }

    /// Acquires and renews the Lease. Never returns.
    pub async fn run(&self, client: &ApiClient, candidate: &impl Candidate) {
        let mut renewed_at: Option<Instant> = None;
        loop {
            let (observed, is_eligible) = (self.observed.lock().clone(), candidate.is_eligible());
            let is_holder = observed.as_ref().is_some_and(|it| self.is_holder(&it.lease));
            let should_write = match &observed {
                _ if is_holder => renewed_at.is_none_or(|time| time.elapsed() >= RENEW_INTERVAL),
                Some(ObservedLease { lease, observed_at }) => {
                    get_holder(lease).is_empty() || observed_at.elapsed() >= LEASE_DURATION
                }
                None => true,
            };
            let is_renewed = renewed_at.is_some_and(|time| time.elapsed() < LEASE_DURATION);
            self.set_leader(candidate, is_eligible && is_holder && is_renewed);
            if !(is_eligible && should_write) {
                let period = if is_eligible { RETRY_PERIOD } else { SHORT_RETRY_PERIOD };
                let _ = timeout(period, self.lease_changed.notified()).await;
                continue;
            }
            let (sent_at, lease) = (Instant::now(), observed.map(|it| it.lease));
            match self.write_lease(client, candidate, lease, &self.identity).await {
                Ok(true) => renewed_at = Some(sent_at),
                Ok(false) => {}
                Err(error) => {
                    log_failure("failed to write the leader's Lease", &error);
                    sleep(RETRY_PERIOD).await;
                }
            }
        }
    }

    /// Clears the holder, so that another replica takes over at once. [`Self::run`] must have stopped.
    pub async fn release_leadership(&self, client: &ApiClient, candidate: &impl Candidate) {
        self.set_leader(candidate, false);
        // If a cancelled renewal was stored, the first attempt conflicts and reads the new version.
        for _ in 0..2 {
            let lease = self.observed.lock().as_ref().map(|it| it.lease.clone());
            if lease.as_ref().is_some_and(|lease| self.is_holder(lease))
                && let Err(error) = self.write_lease(client, candidate, lease, "").await
            {
                return log_failure("failed to release the leader's Lease", &error);
            }
        }
    }

    /// Starts `task` for each term of leadership, and cancels it when the term ends. Returns only
    /// if `task` returns.
    pub async fn run_while_leader<F: Future<Output = ()>>(&self, task: impl Fn() -> F) {
        let mut leadership = self.subscribe();
        while leadership.wait_for(|is_leader| *is_leader).await.is_ok() {
            tokio::select! {
                () = task() => return,
                () = async { drop(leadership.wait_for(|is_leader| !is_leader).await) } => {}
            }
        }
    }

    fn is_holder(&self, lease: &Lease) -> bool {
        get_holder(lease) == self.identity
    }

    fn set_leader(&self, candidate: &impl Candidate, is_leader: bool) {
        if self.is_leader.send_if_modified(|it| std::mem::replace(it, is_leader) != is_leader) {
            info!(leader = is_leader, "the role of this replica changed");
            candidate.handle_leadership_change(is_leader);
        }
    }

    /// Returns false if another replica wrote first.
    async fn write_lease(
        &self,
        client: &ApiClient,
        candidate: &impl Candidate,
        observed: Option<Lease>,
        holder: &str,
    ) -> Result<bool, ApiError> {
        let (endpoint, name) = (&self.endpoint, self.lease_name);
        let spec = Some(build_lease_spec(holder, LEASE_DURATION));
        let result = match observed {
            Some(lease) => client.replace(endpoint, name, &Lease { spec, ..lease }).await,
            None => {
                let metadata = candidate.build_lease_metadata().await?;
                client.create(endpoint, &Lease { metadata, spec }).await
            }
        };
        let (stored, is_written) = match result {
            Ok(lease) => (Some(lease), true),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                sleep(SHORT_RETRY_PERIOD).await;
                (client.get(endpoint, name).await?, false)
            }
            Err(error) => return Err(error),
        };
        self.observe_lease(stored);
        Ok(is_written)
    }
}

pub fn build_lease_spec(holder: &str, duration: Duration) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(holder.into()),
        lease_duration_seconds: i32::try_from(duration.as_secs()).ok(),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    }
}

/// Returns an empty string if `lease` has been released.
pub fn get_holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::mock_server::{MockResponse, MockServer};

    #[derive(Default)]
    struct TestCandidate {
        leadership_changes: Mutex<Vec<bool>>,
    }

    impl Candidate for TestCandidate {
        fn is_eligible(&self) -> bool {
            true
        }

        fn handle_leadership_change(&self, is_leader: bool) {
            self.leadership_changes.lock().push(is_leader);
        }

        async fn build_lease_metadata(&self) -> Result<ObjectMeta, ApiError> {
            Ok(ObjectMeta::default())
        }
    }

    fn build_response(resource_version: &str, holder: &str) -> MockResponse {
        let metadata = json!({"resourceVersion": resource_version});
        MockResponse::new(200, json!({"metadata": metadata, "spec": {"holderIdentity": holder}}))
    }

    #[tokio::test]
    async fn a_released_lease_is_acquired_and_released_with_compare_and_swap() {
        let conflict = MockResponse::new(409, json!({}));
        let [released, acquired, released_again] = [("1", ""), ("2", "replica"), ("3", "")]
            .map(|(version, holder)| build_response(version, holder));
        let server = MockServer::start([conflict, released, acquired, released_again]).await;
        let endpoint = ResourceEndpoint::for_type::<Lease>().in_namespace("system");
        let elector = LeaderElector::new(endpoint, "leader", "replica".into());
        let candidate = TestCandidate::default();
        tokio::select! {
            () = elector.run(&server.client, &candidate) => unreachable!("run returned"),
            () = elector.run_while_leader(|| std::future::ready(())) => {}
        }
        elector.release_leadership(&server.client, &candidate).await;

        let updates = server.take_requests().into_iter().filter(|it| it.head.starts_with("PUT"));
        let updates = updates.map(|it| {
            json!([it.body["metadata"]["resourceVersion"], it.body["spec"]["holderIdentity"]])
        });
        assert_eq!(Value::from_iter(updates), json!([["1", "replica"], ["2", ""]]));
        assert_eq!(*candidate.leadership_changes.lock(), [true, false]);
    }
}
