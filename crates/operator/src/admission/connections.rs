//! Tracks the addresses that have connected. An address that later proves to be a team's pod loses
//! its connections, and also its holds unless an API server may have used the address.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;
use plimsoll_ledger::Name;
use plimsoll_policy::objects::cost::PODS;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::{Item, visit_list};
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::caller_check::{CallerCheck, build_address_parameters};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Lets an API server's creates in flight be stored, which proves that the address is a server's.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const POD_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// A kubelet reports the address of a running pod well within this time.
const MAX_REPORT_DELAY: Duration = Duration::from_mins(1);
const MAX_CLIENTS: usize = 4096;

tokio::task_local! {
    /// The client of the review that the current task is deciding.
    pub(super) static CALLER_ADDRESS: IpAddr;
}

pub(crate) fn get_current_address() -> Option<IpAddr> {
    CALLER_ADDRESS.try_get().ok()
}

/// Releases the holds of an address, and returns their number. Returns None, and releases nothing,
/// if a request from the address has been stored.
pub(crate) type ReleaseHolds = dyn Fn(IpAddr) -> Option<usize> + Send + Sync;

#[derive(Clone, Copy)]
struct AddressHistory {
    first_connected_at: Timestamp,
    /// Whether a pod in an exempt namespace, such as a proxy of the API server, had the address.
    was_exempt: bool,
}

struct Client {
    history: AddressHistory,
    last_connected_at: Instant,
    /// The parent of the tokens of the client's connections.
    disconnect: CancellationToken,
}

pub(crate) struct ConnectionMonitor {
    pub(super) caller_check: CallerCheck,
    release_holds: Box<ReleaseHolds>,
    clients: Mutex<HashMap<IpAddr, Client>>,
}

impl ConnectionMonitor {
    pub(crate) fn new(caller_check: CallerCheck, release_holds: Box<ReleaseHolds>) -> Self {
        Self { caller_check, release_holds, clients: Mutex::default() }
    }

    /// Returns the token whose cancellation closes the new connection.
    pub(super) fn register_connection(&self, address: IpAddr) -> CancellationToken {
        let mut clients = self.clients.lock();
        if clients.len() >= MAX_CLIENTS && !clients.contains_key(&address) {
            let oldest = clients.iter().min_by_key(|(_, client)| client.last_connected_at);
            if let Some(oldest) = oldest.map(|(address, _)| *address) {
                clients.remove(&oldest);
            }
        }
        let client = clients.entry(address).or_insert_with(|| Client {
            history: AddressHistory { first_connected_at: Timestamp::now(), was_exempt: false },
            last_connected_at: Instant::now(),
            disconnect: CancellationToken::new(),
        });
        client.last_connected_at = Instant::now();
        if client.disconnect.is_cancelled() {
            client.disconnect = CancellationToken::new();
        }
        client.disconnect.child_token()
    }

    /// Compares the clients' addresses with those of pods. Never returns.
    pub(super) async fn run(self: Arc<Self>) {
        loop {
            sleep(CHECK_INTERVAL).await;
            let mut clients = self.clients.lock();
            let connected = clients.iter_mut().filter(|(_, it)| !it.disconnect.is_cancelled());
            for (&address, client) in connected {
                let index = &self.caller_check.pod_ips.index;
                if index.read().list_namespaces(address).next().is_none() {
                    continue;
                }
                match self.caller_check.find_team_namespace(address) {
                    Some(namespace) => {
                        client.disconnect.cancel();
                        tokio::spawn(self.clone().revoke_holds(address, namespace, client.history));
                    }
                    None => client.history.was_exempt = true,
                }
            }
        }
    }

    async fn revoke_holds(
        self: Arc<Self>,
        address: IpAddr,
        namespace: Name,
        history: AddressHistory,
    ) {
        let is_recent = history.first_connected_at + MAX_REPORT_DELAY >= Timestamp::now();
        sleep(GRACE_PERIOD).await;
        // If the address connected before the pod existed, the pod's status is forged or reused.
        let is_pod = is_recent
            && !history.was_exempt
            && (self.fetch_creation_time(&namespace, address).await)
                .is_some_and(|created_at| created_at <= history.first_connected_at);
        if let Some(hold_count) = is_pod.then(|| (self.release_holds)(address)).flatten() {
            // The next pod with this address starts a new history.
            let mut clients = self.clients.lock();
            clients.retain(|it, client| *it != address || !client.disconnect.is_cancelled());
            warn!(%address, %namespace, hold_count, "disconnected a team's pod and released its holds");
        } else {
            warn!(%address, %namespace, "disconnected a team's pod and kept the holds of its address, which an API server may have used");
        }
    }

    /// Returns the creation time of the newest pod in `namespace` whose first address is `address`.
    async fn fetch_creation_time(&self, namespace: &str, address: IpAddr) -> Option<Timestamp> {
        #[derive(Deserialize)]
        struct PodMetadata {
            metadata: ObjectMeta,
        }
        let endpoint =
            ResourceEndpoint::new("", "v1", PODS).in_namespace(namespace).metadata_only();
        let (parameters, mut latest) = (build_address_parameters(address), None);
        let visit_pod = |item: Item<PodMetadata>| {
            let created_at = item.into_decoded().and_then(|pod| pod.metadata.creation_timestamp);
            latest = latest.max(created_at.map(|time| time.0));
        };
        let list = visit_list(&self.caller_check.client, &endpoint, &parameters, visit_pod);
        timeout(POD_LOOKUP_TIMEOUT, list).await.ok()?.ok()?;
        latest
    }
}
