//! Rejects calls from teams' pods, which could otherwise pose as the API server.
//!
//! While a policy exists, the pod watch supplies the addresses. A cluster with no policy runs no
//! pod watch, and each of its few callers is looked up in the API server.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use kube::api::ListParams;
use plimsoll_ledger::Name;
use plimsoll_policy::objects::cost::{CostSource, PODS, Pod};
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::{Item, visit_list};
use plimsoll_runtime::throttled_log::log_failure;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::http_error::HttpError;
use super::metrics::{AdmissionMetrics, Rejection};
use super::route::UnverifiedCaller;
use crate::cache::configuration::ConfigurationCache;
use crate::cache::pod_ips::{PodIpCache, PodWatchState};

const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(1);
/// Less than the 10 s that the API server waits for the review of a policy.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(7);
/// Bounds how often one caller can make the API server search its pods.
const LOOKUP_TTL: Duration = Duration::from_secs(5);

pub(crate) struct CallerCheck {
    /// False with `--client-ca` or `--allow-any-caller`.
    pub is_enabled: bool,
    pub client: ApiClient,
    pub configuration: Arc<ConfigurationCache>,
    pub pod_ips: Arc<PodIpCache>,
    pub metrics: Arc<AdmissionMetrics>,
    pub started_at: Instant,
    /// The time and the pods' namespaces of each recent lookup.
    pub lookups: Mutex<BTreeMap<IpAddr, (Instant, Vec<Name>)>>,
}

/// Selects the pods whose first address is `address`, from the API server's cache and not etcd.
pub(super) fn build_address_parameters(address: IpAddr) -> ListParams {
    ListParams::default().match_any().fields(&format!("status.podIP={}", address.to_canonical()))
}

impl CallerCheck {
    /// Returns the namespace of a team's pod that has `address`, according to the pod watch.
    pub(super) fn find_team_namespace(&self, address: IpAddr) -> Option<Name> {
        self.select_team_namespace(self.pod_ips.index.read().list_namespaces(address))
    }

    /// A pod on a lost node keeps its address, which an exempt pod may have taken since. So the
    /// address is a team's only if none of its `namespaces` is exempt.
    fn select_team_namespace<'a>(
        &self,
        namespaces: impl Iterator<Item = &'a Name>,
    ) -> Option<Name> {
        let is_exempt = |namespace: &&Name| self.configuration.get_settings().is_exempt(namespace);
        namespaces.max_by_key(is_exempt).filter(|it| !is_exempt(it)).cloned()
    }

    fn reject_team_pod(&self, caller: IpAddr, namespace: Option<Name>) -> Result<(), HttpError> {
        let Some(namespace) = namespace else { return Ok(()) };
        self.metrics.rejections.increment(Rejection::Caller);
        let reason = format_args!(
            "{caller} is a pod in {namespace}; if the API server calls through it, add that namespace \
             to exemptNamespaces"
        );
        log_failure("refused a caller", &reason);
        Err(HttpError::new(StatusCode::FORBIDDEN, "only the API server may call"))
    }

    pub(super) fn may_connect(&self, caller: IpAddr) -> bool {
        !self.is_enabled || self.reject_team_pod(caller, self.find_team_namespace(caller)).is_ok()
    }

    /// Fails for a team's pod. Returns false while the first list of pods is incomplete.
    pub(super) async fn verify_caller(
        &self,
        caller: IpAddr,
        unverified_caller: UnverifiedCaller,
    ) -> Result<bool, HttpError> {
        if !self.is_enabled {
            return Ok(true);
        }
        // The state is read before the index, so that `Synced` implies a complete index.
        let mut watch_state = self.pod_ips.get_watch_state();
        if let PodWatchState::Listing(handle) = &watch_state {
            let _ = timeout(FIRST_LIST_TIMEOUT, handle.wait_for_list_since(self.started_at)).await;
            watch_state = self.pod_ips.get_watch_state();
        }
        self.reject_team_pod(caller, self.find_team_namespace(caller))?;
        let (needs_lookup, is_verified) = match watch_state {
            PodWatchState::Synced => (false, true),
            PodWatchState::Stopped => (true, true),
            PodWatchState::Listing(_) => (unverified_caller == UnverifiedCaller::LookUp, false),
        };
        if needs_lookup {
            let lookup =
                timeout(LOOKUP_TIMEOUT, Box::pin(self.look_up_pods(caller.to_canonical())));
            let namespaces = lookup.await.unwrap_or(Err(ApiError::Timeout)).map_err(|error| {
                HttpError::service_unavailable(&format!("the caller cannot be checked: {error}"))
            })?;
            self.reject_team_pod(caller, self.select_team_namespace(namespaces.iter()))?;
        }
        Ok(is_verified)
    }

    /// Returns the namespaces of the pods whose first address is `address`.
    async fn look_up_pods(&self, address: IpAddr) -> Result<Vec<Name>, ApiError> {
        let mut lookups = self.lookups.lock().await;
        lookups.retain(|_, (finished_at, _)| finished_at.elapsed() < LOOKUP_TTL);
        if let Some((_, namespaces)) = lookups.get(&address) {
            return Ok(namespaces.clone());
        }
        let (endpoint, mut namespaces) = (ResourceEndpoint::new("", "v1", PODS), Vec::new());
        let add_namespace = |item: Item<Pod>| {
            let pod = item.into_decoded().filter(|pod| pod.addresses().contains(&address));
            namespaces.extend(pod.map(|pod| pod.metadata().namespace.clone()));
        };
        visit_list(&self.client, &endpoint, &build_address_parameters(address), add_namespace)
            .await?;
        lookups.insert(address, (Instant::now(), namespaces.clone()));
        Ok(namespaces)
    }
}
