//! Reconciles both webhook configurations with the webhooks that the features need.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use plimsoll_runtime::backoff::BackoffPolicy;
use plimsoll_runtime::client::{ApiClient, ApiError, PatchType};
use plimsoll_runtime::controller::work_queue::{ReconcileResult, WorkQueue};
use plimsoll_runtime::informer::Versioned;
use plimsoll_runtime::informer::object_cache::CachedObject;
use plimsoll_runtime::throttled_log::log_failure;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::info;

use super::builder::{DesiredWebhooks, WebhookBuilder};
use super::object::{StoredConfigurations, Webhook, WebhookConfiguration, WebhookType};
use super::registration::{RegistrationState, WebhookRegistration};
use crate::certificates::Certificates;
use crate::certificates::bundle::merge_bundles;
use crate::names::WEBHOOK_CONFIGURATION;
use crate::options::Options;
use crate::ownership::build_owned_metadata;

/// API servers load a new configuration within milliseconds, but do not report when they have.
const PROPAGATION_DELAY: Duration = Duration::from_millis(200);
/// Batches a burst of edits, and bounds the write rate if another writer reverts each write.
const MIN_RECONCILE_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_BACKOFF: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(500), Duration::from_secs(2));

type BuildWebhooks = dyn Fn(&WebhookBuilder<'_>) -> Option<DesiredWebhooks> + Send + Sync;

/// One feature's contribution to the configurations.
pub(crate) struct WebhookSource {
    /// Returns None while the feature's first list is pending, which defers the write.
    pub build_webhooks: Box<BuildWebhooks>,
    pub registration: WebhookRegistration,
}

pub(crate) struct WebhookController {
    pub client: ApiClient,
    pub options: Options,
    pub certificates: Arc<Certificates>,
    pub configurations: StoredConfigurations,
    pub policies_changed: watch::Sender<()>,
    pub sources: Vec<WebhookSource>,
}

impl WebhookController {
    pub(crate) async fn run(self: Arc<Self>) {
        let reconcilers = WebhookType::ALL.map(|webhook_type| Reconciler {
            controller: &self,
            webhook_type,
            last_applied: AppliedWebhooks::default(),
        });
        join_all(reconcilers.map(Reconciler::run)).await;
    }

    async fn enqueue_on_changes(&self, webhook_type: WebhookType, queue: &WorkQueue) {
        let mut policies = self.policies_changed.subscribe();
        let mut stored = self.configurations[webhook_type].subscribe();
        let mut own_authorities = self.certificates.required_authorities.subscribe();
        let mut peer_authorities = self.certificates.peer_authorities.subscribe();
        loop {
            queue.add("");
            tokio::select! {
                _ = policies.changed() => {}
                _ = stored.changed() => {}
                _ = own_authorities.changed() => {}
                _ = peer_authorities.changed() => {}
            }
        }
    }
}

/// The result of the last successful reconcile. Some platforms add selector terms to stored
/// webhooks, so `stored` can differ from `desired` without being drift.
#[derive(Default)]
struct AppliedWebhooks {
    desired: Vec<Webhook>,
    stored: Vec<Webhook>,
    /// One for each source.
    states: Vec<RegistrationState>,
}

struct Reconciler<'a> {
    controller: &'a WebhookController,
    webhook_type: WebhookType,
    last_applied: AppliedWebhooks,
}

/// A replica that no longer leads does not know what the configuration covers.
impl Drop for Reconciler<'_> {
    fn drop(&mut self) {
        for source in &self.controller.sources {
            source.registration.set(self.webhook_type, None);
        }
    }
}

impl Reconciler<'_> {
    async fn run(mut self) {
        let queue = WorkQueue::new(MIN_RECONCILE_INTERVAL, RETRY_BACKOFF);
        let event_handler = self.controller.enqueue_on_changes(self.webhook_type, &queue);
        let worker = async {
            loop {
                let item = queue.next().await;
                item.finish(self.reconcile().await);
            }
        };
        tokio::join!(biased; event_handler, worker);
    }

    async fn reconcile(&mut self) -> ReconcileResult {
        let cached = self.controller.configurations[self.webhook_type].borrow().clone();
        if matches!(cached, CachedObject::Unknown) {
            return ReconcileResult::done();
        }
        let observed = cached.as_present();
        let Some((desired, states)) = self.build_desired(observed) else {
            return ReconcileResult::done();
        };
        match self.apply_webhooks(observed, &desired).await {
            Ok(stored) => {
                self.publish_states(states.iter().cloned());
                self.last_applied = AppliedWebhooks { desired, stored, states };
                ReconcileResult::done()
            }
            Err(error) if error.is_conflict() => {
                self.refresh_cache().await;
                ReconcileResult::requeue_after(MIN_RECONCILE_INTERVAL)
            }
            Err(error) => {
                self.publish_failure(observed, &error);
                ReconcileResult::retry()
            }
        }
    }

    /// Returns the desired webhooks, and each source's state once those are stored.
    fn build_desired(
        &self,
        observed: Option<&WebhookConfiguration>,
    ) -> Option<(Vec<Webhook>, Vec<RegistrationState>)> {
        let WebhookController { options, certificates, sources, .. } = self.controller;
        let bundles = [&certificates.required_authorities, &certificates.peer_authorities]
            .map(|bundle| bundle.borrow().clone());
        let ca_bundle = merge_bundles(bundles.iter().map(String::as_str));
        if ca_bundle.is_empty() {
            return None;
        }
        let builder = WebhookBuilder {
            webhook_type: self.webhook_type,
            options,
            ca_bundle: &ca_bundle,
            stored_webhooks: observed.map(WebhookConfiguration::webhooks).unwrap_or_default(),
        };
        let is_suspended = observed.is_some_and(WebhookConfiguration::is_suspended);
        let (mut desired, mut states) = (Vec::new(), Vec::new());
        // The informers share this thread, so all sources see the same policies.
        for source in sources {
            let DesiredWebhooks { webhooks, revision, digests } =
                (source.build_webhooks)(&builder)?;
            desired.extend(webhooks.into_iter().filter(|_| !is_suspended));
            let digests = Arc::new(digests);
            states.push(RegistrationState { revision, digests, is_suspended, error: None });
        }
        Some((desired, states))
    }

    fn publish_states(&self, states: impl Iterator<Item = RegistrationState>) {
        for (source, state) in self.controller.sources.iter().zip(states) {
            source.registration.set(self.webhook_type, Some(state));
        }
    }

    /// The last applied states still hold only if the stored webhooks have not changed since.
    fn publish_failure(&self, observed: Option<&WebhookConfiguration>, error: &ApiError) {
        log_failure("cannot write the webhook configuration", error);
        let is_intact = observed.is_some_and(|it| it.webhooks() == self.last_applied.stored);
        let applied_states = self.last_applied.states.iter().filter(|_| is_intact).cloned();
        let states = applied_states.chain(std::iter::repeat_with(RegistrationState::default));
        self.publish_states(states.map(|state| RegistrationState {
            is_suspended: observed.is_some_and(WebhookConfiguration::is_suspended),
            error: Some(error.to_string()),
            ..state
        }));
    }

    async fn refresh_cache(&self) {
        let endpoint = self.webhook_type.endpoint();
        if let Ok(stored) = self.controller.client.get(&endpoint, WEBHOOK_CONFIGURATION).await {
            self.controller.configurations[self.webhook_type].send_replace(stored.into());
        }
    }

    /// Writes the configuration if it differs. Returns the webhooks that are stored afterwards.
    async fn apply_webhooks(
        &self,
        observed: Option<&WebhookConfiguration>,
        desired: &[Webhook],
    ) -> Result<Vec<Webhook>, ApiError> {
        let last_applied = &self.last_applied;
        if let Some(stored) = observed.map(WebhookConfiguration::webhooks)
            && (stored == desired
                || (desired == last_applied.desired && stored == last_applied.stored))
        {
            return Ok(stored.to_vec());
        }
        let stored = self.write_configuration(observed, desired.to_vec()).await?;
        let (kind, is_suspended) = (self.webhook_type.kind(), stored.is_suspended());
        info!(kind, webhooks = desired.len(), is_suspended, "wrote the webhook configuration");
        // If the watch is stalled, the next reconcile must not see the replaced configuration.
        self.controller.configurations[self.webhook_type].send_if_modified(|cached| {
            let is_stale = cached.as_present().map(Versioned::raw_resource_version)
                == observed.map(Versioned::raw_resource_version);
            if is_stale {
                *cached = CachedObject::Present(stored.clone());
            }
            is_stale
        });
        sleep(PROPAGATION_DELAY).await;
        Ok(stored.webhooks().to_vec())
    }

    async fn write_configuration(
        &self,
        observed: Option<&WebhookConfiguration>,
        webhooks: Vec<Webhook>,
    ) -> Result<WebhookConfiguration, ApiError> {
        let WebhookController { client, options, .. } = self.controller;
        let mut metadata = build_owned_metadata(client, options, WEBHOOK_CONFIGURATION).await?;
        if let Some(observed) = observed {
            let owner_references = metadata.owner_references;
            metadata = observed.metadata.clone();
            metadata.owner_references = owner_references;
        }
        let endpoint = self.webhook_type.endpoint();
        let desired = WebhookConfiguration::new(self.webhook_type, metadata, webhooks);
        match observed {
            Some(_) => client.replace(&endpoint, WEBHOOK_CONFIGURATION, &desired).await,
            // RBAC can restrict a server-side apply to one name, but not a create.
            None => {
                client.patch(&endpoint, WEBHOOK_CONFIGURATION, PatchType::Apply, &desired).await
            }
        }
    }
}
