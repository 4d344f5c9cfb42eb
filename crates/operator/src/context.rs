//! The clients and caches that every feature receives. It holds no feature's state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_policy::common::count_limit::CountLimit;
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::event_recorder::EventRecorder;
use plimsoll_runtime::informer::{InformerFactory, ListPager};
use serde::de::IgnoredAny;
use tokio::sync::watch;

use crate::admission::{AdmissionMetrics, AdmissionResponse, CallerCheck, HttpError, LiveReads};
use crate::cache::configuration::ConfigurationCache;
use crate::cache::crds::CrdCache;
use crate::cache::namespaces::NamespaceCache;
use crate::cache::pod_ips::PodIpCache;
use crate::certificates::Certificates;
use crate::membership::{Membership, generate_process_name};
use crate::options::Options;
use crate::ownership;
use crate::resource_discovery::build_informer_options;
use crate::webhook_configuration::StoredConfigurations;

const LIVE_READ_CONCURRENCY: usize = 64;
const LIVE_READ_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Context {
    pub options: Options,
    pub client: ApiClient,
    pub informers: InformerFactory,
    pub events: EventRecorder,
    pub started_at: Instant,
    pub configuration: Arc<ConfigurationCache>,
    pub namespaces: Arc<NamespaceCache>,
    pub crds: Arc<CrdCache>,
    pub pod_ips: Arc<PodIpCache>,
    pub webhook_configurations: StoredConfigurations,
    pub certificates: Arc<Certificates>,
    pub membership: Arc<Membership>,
    /// The limit on the API calls of reviews that fail closed.
    pub live_reads: LiveReads,
    /// Signalled when the webhooks or the watches that the policies need may have changed.
    pub policies_changed: watch::Sender<()>,
}

impl Context {
    pub(crate) fn new(options: Options, client: ApiClient) -> Self {
        let informers = InformerFactory::new(client.clone(), build_informer_options());
        let certificates = Arc::<Certificates>::default();
        let membership = Membership::new(&options, certificates.clone(), generate_process_name());
        Self {
            events: EventRecorder::default(),
            started_at: Instant::now(),
            configuration: Arc::new(ConfigurationCache::new(&informers, &options.namespace)),
            namespaces: Arc::new(NamespaceCache::new(&informers, options.replication)),
            crds: Arc::default(),
            pod_ips: Arc::default(),
            webhook_configurations: StoredConfigurations::default(),
            membership: Arc::new(membership),
            live_reads: LiveReads::new(LIVE_READ_CONCURRENCY, LIVE_READ_TIMEOUT),
            policies_changed: watch::Sender::new(()),
            certificates,
            options,
            client,
            informers,
        }
    }

    /// Returns a context with the default flags, whose every API call fails.
    #[cfg(test)]
    pub(crate) fn for_test() -> Arc<Self> {
        Self::for_test_with_flags(&[])
    }

    #[cfg(test)]
    pub(crate) fn for_test_with_flags(flags: &[&str]) -> Arc<Self> {
        use clap::{Args, Command, FromArgMatches};
        let command = Options::augment_args(Command::new("run").no_binary_name(true));
        let options = Options::from_arg_matches(&command.get_matches_from(flags)).unwrap();
        // Nothing listens on port 0, so each connection is refused.
        let config = kube::Config::new("http://127.0.0.1:0".parse().unwrap());
        Arc::new(Self::new(options, ApiClient::connect(config).unwrap()))
    }

    pub(crate) fn notify_policies_changed(&self) {
        self.policies_changed.send_replace(());
    }

    pub(crate) fn build_caller_check(&self, metrics: Arc<AdmissionMetrics>) -> CallerCheck {
        CallerCheck {
            is_enabled: self.options.checks_caller_addresses(),
            client: self.client.clone(),
            configuration: self.configuration.clone(),
            pod_ips: self.pod_ips.clone(),
            started_at: self.started_at,
            lookups: Default::default(),
            metrics,
        }
    }

    pub(crate) async fn build_owned_metadata(&self, name: &str) -> Result<ObjectMeta, ApiError> {
        ownership::build_owned_metadata(&self.client, &self.options, name).await
    }

    /// Returns the denial of a create if `namespace` already has the most objects of `endpoint`
    /// that `limit` allows.
    pub(crate) async fn check_count_limit(
        &self,
        limit: &CountLimit,
        endpoint: ResourceEndpoint,
        namespace: &str,
    ) -> Result<Option<AdmissionResponse>, HttpError> {
        let endpoint = endpoint.in_namespace(namespace).metadata_only();
        let mut pager = ListPager::new(&self.client, endpoint, limit.max_count);
        let stored =
            self.live_reads.run(pager.read_page::<IgnoredAny>()).await.map_err(|error| {
                let reason = format!("the policies of {namespace} cannot be counted: {error}");
                HttpError::service_unavailable(&reason)
            })?;
        let is_full = stored.is_some_and(|objects| objects.len() >= limit.max_count);
        Ok(is_full.then(|| AdmissionResponse::forbid(&limit.describe_denial(namespace))))
    }
}
