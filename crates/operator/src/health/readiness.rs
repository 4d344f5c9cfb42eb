//! Decides whether the Service may send calls to this replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plimsoll_runtime::backoff::BackoffPolicy;
use plimsoll_runtime::client::{ApiClient, ApiError};
use plimsoll_runtime::informer::WatchHandle;
use plimsoll_runtime::throttled_log::log_failure;

use crate::cache::decode_check::DecodeCheck;
use crate::membership::Membership;

/// A replica is not ready once a required watch has not been confirmed for this long.
const MAX_WATCH_STALENESS: Duration = Duration::from_secs(90);
const DECODE_CHECK_BACKOFF: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(500), Duration::from_secs(2));

/// Returns what a starting replica still waits for.
pub(crate) type StartupCheck = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub(crate) struct Readiness {
    pub is_draining: Arc<AtomicBool>,
    membership: Arc<Membership>,
    /// The watches without which no request can be decided.
    required_watches: Vec<Arc<WatchHandle>>,
    startup_checks: Vec<StartupCheck>,
    has_started: AtomicBool,
    decode_error: Mutex<Option<String>>,
}

impl Readiness {
    pub(crate) fn new(
        membership: Arc<Membership>,
        required_watches: Vec<Arc<WatchHandle>>,
        startup_checks: Vec<StartupCheck>,
    ) -> Self {
        let (is_draining, has_started, decode_error) = Default::default();
        Self {
            is_draining,
            membership,
            required_watches,
            startup_checks,
            has_started,
            decode_error,
        }
    }

    pub(super) fn find_not_ready_reason(&self) -> Option<String> {
        if self.is_draining.load(Relaxed) {
            return Some("shutting down".into());
        }
        for handle in &self.required_watches {
            if !handle.has_synced() || handle.staleness() > MAX_WATCH_STALENESS {
                let error = handle.get_error_message();
                return Some(error.unwrap_or("listing policies and namespaces".into()));
            }
        }
        if let Some(error) = self.decode_error.lock().clone() {
            return Some(error);
        }
        if !self.membership.holds_lease() {
            return Some("this replica holds no Lease; its log says why".into());
        }
        // A later quota or certificate reaches all replicas at once, and must not make all unready.
        if !self.has_started.load(Relaxed) {
            if let Some(reason) = self.startup_checks.iter().find_map(|check| check()) {
                return Some(reason);
            }
            self.has_started.store(true, Relaxed);
        }
        None
    }

    pub(crate) async fn wait_for_required_watches(&self, started_at: Instant) {
        for handle in &self.required_watches {
            handle.wait_for_list_since(started_at).await;
        }
    }

    /// Repeats `checks` until all pass. `/readyz` names the undecodable policy meanwhile.
    pub(crate) async fn wait_until_decodable(&self, client: &ApiClient, checks: &[DecodeCheck]) {
        let mut backoff = DECODE_CHECK_BACKOFF.start();
        loop {
            match find_decode_error(client, checks).await {
                Ok(error) => {
                    self.decode_error.lock().clone_from(&error);
                    let Some(error) = error else { return };
                    log_failure("this replica waits for a policy to be corrected", &error);
                }
                Err(error) => log_failure("cannot list the policies", &error),
            }
            backoff.wait().await;
        }
    }
}

async fn find_decode_error(
    client: &ApiClient,
    checks: &[DecodeCheck],
) -> Result<Option<String>, ApiError> {
    for check in checks {
        if let Some(error) = check.find_error(client).await? {
            return Ok(Some(error));
        }
    }
    Ok(None)
}
