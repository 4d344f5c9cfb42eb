//! Collects the watches, tasks, routes, webhooks and metrics of the features. Nothing starts until
//! every feature has registered.

use std::net::IpAddr;
use std::sync::Arc;

use futures::future::BoxFuture;
use plimsoll_api::PlimsollConfigurationSpec;
use plimsoll_runtime::informer::{Sink, Subscription, WatchHandle, WatchSource};
use serde::de::DeserializeOwned;

use crate::admission::{ReviewHandler, Route, RouteTable};
use crate::cache::decode_check::DecodeCheck;
use crate::context::Context;
use crate::health::{MetricsCollector, StartupCheck};
use crate::metrics::MetricsWriter;
use crate::webhook_configuration::{
    DesiredWebhooks, WebhookBuilder, WebhookRegistration, WebhookSource,
};

pub(crate) type Predicate = Box<dyn Fn() -> bool + Send + Sync>;
pub(crate) type ConfigurationHandler = Box<dyn Fn(&PlimsollConfigurationSpec) + Send + Sync>;

/// A task that runs while this replica leads, and restarts with each term.
pub(crate) struct Controller {
    pub name: &'static str,
    /// Whether it can keep the API server busy for minutes. Quotas deny pods until the pods are
    /// listed, so such a controller waits for that list.
    pub is_bulk: bool,
    pub start: Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Registrations {
    pub watches: Vec<Box<dyn FnOnce() -> Subscription + Send>>,
    pub required_watches: Vec<Arc<WatchHandle>>,
    pub relisted_watches: Vec<Arc<WatchHandle>>,
    pub decode_checks: Vec<DecodeCheck>,
    pub tasks: Vec<(&'static str, BoxFuture<'static, ()>)>,
    pub controllers: Vec<Controller>,
    pub bulk_controller_delays: Vec<Predicate>,
    pub startup_checks: Vec<StartupCheck>,
    pub configuration_handlers: Vec<ConfigurationHandler>,
    pub release_holds: Option<Box<dyn Fn(IpAddr) -> Option<usize> + Send + Sync>>,
    pub routes: RouteTable,
    pub webhook_sources: Vec<WebhookSource>,
    pub metrics_collectors: Vec<MetricsCollector>,
}

/// Each method that takes a `feature` passes it to the function that follows it.
pub(crate) struct Registry {
    context: Arc<Context>,
    pub registrations: Registrations,
}

impl Registry {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, registrations: Registrations::default() }
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Subscribes `sink` for as long as the replica runs.
    pub(crate) fn watch(&mut self, source: WatchSource, sink: impl Sink) {
        let informers = self.context.informers.clone();
        self.registrations.watches.push(Box::new(move || informers.subscribe(source, sink)));
    }

    /// Like [`Self::watch`]. The replica neither joins nor becomes ready before the first list.
    pub(crate) fn watch_required(
        &mut self,
        source: WatchSource,
        sink: impl Sink,
    ) -> Arc<WatchHandle> {
        let handle = self.context.informers.get_or_create_handle(&source);
        self.registrations.required_watches.push(handle.clone());
        self.watch(source, sink);
        handle
    }

    /// Lists the watch again between the creation of the replica's Lease and its first admission.
    pub(crate) fn relist_on_join(&mut self, handle: Arc<WatchHandle>) {
        self.registrations.relisted_watches.push(handle);
    }

    /// Keeps the replica from starting while a stored object of the cluster-scoped kind `K` cannot
    /// be decoded.
    pub(crate) fn require_decodable<K: kube::Resource<DynamicType = ()> + DeserializeOwned>(
        &mut self,
    ) {
        self.registrations.decode_checks.push(DecodeCheck::for_type::<K>());
    }

    /// Like [`Self::require_decodable`], but the replica starts if `K` cannot be listed.
    pub(crate) fn require_decodable_if_listed<K>(&mut self)
    where
        K: kube::Resource<DynamicType = ()> + DeserializeOwned,
    {
        let mut check = DecodeCheck::for_type::<K>();
        check.ignores_list_errors = true;
        self.registrations.decode_checks.push(check);
    }

    /// Runs `task` on every replica. The replica exits if the task ends.
    pub(crate) fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.registrations.tasks.push((name, Box::pin(task)));
    }

    pub(crate) fn spawn_controller<T: Send + Sync + 'static, F>(
        &mut self,
        name: &'static str,
        feature: &Arc<T>,
        run: impl Fn(Arc<T>) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let feature = feature.clone();
        let start = Box::new(move || -> BoxFuture<'static, ()> { Box::pin(run(feature.clone())) });
        self.registrations.controllers.push(Controller { name, is_bulk: false, start });
    }

    /// See [`Controller::is_bulk`].
    pub(crate) fn spawn_bulk_controller<T: Send + Sync + 'static, F>(
        &mut self,
        name: &'static str,
        feature: &Arc<T>,
        run: impl Fn(Arc<T>) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        self.spawn_controller(name, feature, run);
        if let Some(controller) = self.registrations.controllers.last_mut() {
            controller.is_bulk = true;
        }
    }

    pub(crate) fn delay_bulk_controllers_while<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        is_pending: fn(&T) -> bool,
    ) {
        let feature = feature.clone();
        self.registrations.bulk_controller_delays.push(Box::new(move || is_pending(&feature)));
    }

    /// A starting replica is not ready while `find_reason` returns one.
    pub(crate) fn add_startup_check<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        find_reason: fn(&T) -> Option<String>,
    ) {
        let feature = feature.clone();
        self.registrations.startup_checks.push(Box::new(move || find_reason(&feature)));
    }

    /// Keeps the pod watch running for the caller check while `has_webhooks` is true.
    pub(crate) fn require_caller_check_while<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        has_webhooks: fn(&T) -> bool,
    ) {
        let feature = feature.clone();
        self.context.pod_ips.add_requirement(move || has_webhooks(&feature));
    }

    /// Calls `handler` after each list or change of the configuration has updated the context.
    pub(crate) fn on_configuration<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        handler: fn(&T, &PlimsollConfigurationSpec),
    ) {
        let feature = feature.clone();
        self.registrations
            .configuration_handlers
            .push(Box::new(move |spec| handler(&feature, spec)));
    }

    /// Calls `release_holds` for an address that proves to be a team's pod.
    pub(crate) fn on_caller_revoked<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        release_holds: fn(&T, IpAddr) -> Option<usize>,
    ) {
        let feature = feature.clone();
        self.registrations.release_holds = Some(Box::new(move |it| release_holds(&feature, it)));
    }

    pub(crate) fn add_route<T: Send + Sync + 'static>(
        &mut self,
        route: Route,
        feature: &Arc<T>,
        handler: ReviewHandler<T>,
    ) {
        self.registrations.routes.add_route(route, feature, handler);
    }

    /// Handles the writes of one of Plimsoll's resources on the shared route `/policies`.
    pub(crate) fn add_policy_validator<T: Send + Sync + 'static>(
        &mut self,
        plural: &'static str,
        feature: &Arc<T>,
        handler: ReviewHandler<T>,
    ) {
        self.registrations.routes.add_policy_validator(plural, feature, handler);
    }

    /// Adds a [`WebhookSource`], whose result is reported in `registration`.
    pub(crate) fn add_webhooks<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        registration: &WebhookRegistration,
        build_webhooks: fn(&T, &WebhookBuilder<'_>) -> Option<DesiredWebhooks>,
    ) {
        let feature = feature.clone();
        self.registrations.webhook_sources.push(WebhookSource {
            build_webhooks: Box::new(move |builder| build_webhooks(&feature, builder)),
            registration: registration.clone(),
        });
    }

    pub(crate) fn add_metrics<T: Send + Sync + 'static>(
        &mut self,
        feature: &Arc<T>,
        collect: fn(&T, &mut MetricsWriter),
    ) {
        let feature = feature.clone();
        self.registrations
            .metrics_collectors
            .push(Box::new(move |writer| collect(&feature, writer)));
    }
}
