//! Registers the watches, tasks and metrics that belong to no feature.

use std::mem;
use std::sync::Arc;

use anyhow::Result;
use plimsoll_api::PlimsollConfiguration;
use plimsoll_policy::quota::webhook_rules::build_policy_webhook;
use plimsoll_runtime::informer::WatchSource;
use plimsoll_runtime::informer::object_cache::ObjectCache;

use crate::admission::POLICY_ROUTE;
use crate::cache::configuration::{self, ConfigurationChange, ConfigurationSink};
use crate::cache::crds::{self, CrdSink};
use crate::cache::namespaces;
use crate::certificates::directory::{poll_directory, read_directory};
use crate::certificates::secret::SecretController;
use crate::context::Context;
use crate::health::ReplicaMetrics;
use crate::membership::{LeaseSink, lease_endpoint};
use crate::names::WEBHOOK_CONFIGURATION;
use crate::registry::Registry;
use crate::webhook_configuration::{
    DesiredWebhooks, WebhookBuilder, WebhookController, WebhookType, run_certificate_rotation,
};

/// Must follow the registration of the features, whose handlers and webhooks it takes over.
pub(super) fn register_shared_components(registry: &mut Registry) -> Result<()> {
    register_caches(registry);
    register_certificates(registry)?;
    register_webhook_configuration(registry);

    let context = registry.context().clone();
    let metrics = ReplicaMetrics {
        membership: context.membership.clone(),
        certificates: context.certificates.clone(),
        webhook_configurations: context.webhook_configurations.clone(),
        informers: context.informers.clone(),
    };
    registry.add_metrics(&Arc::new(metrics), ReplicaMetrics::collect);
    registry.spawn("Event recorder", async move {
        context.events.run(&context.client, &context.membership.process_name).await;
    });
    Ok(())
}

fn register_caches(registry: &mut Registry) {
    let context = registry.context().clone();
    registry.watch_required(namespaces::build_source(), context.namespaces.build_sink());
    let crd_sink = CrdSink {
        cache: context.crds.clone(),
        informers: context.informers.clone(),
        policies_changed: context.policies_changed.clone(),
    };
    registry.watch(crds::build_source(), crd_sink);
    let leases = WatchSource::All(lease_endpoint(&context.options));
    registry.watch(leases, LeaseSink(context.membership.clone()));

    let handlers = mem::take(&mut registry.registrations.configuration_handlers);
    let sink = ConfigurationSink(move |change: ConfigurationChange| {
        let has_changed = context.configuration.update(&change.spec, change.changed_version);
        handlers.iter().for_each(|handler| handler(&change.spec));
        context.membership.observe_version(configuration::VERSION_KEY, change.watch_version);
        if has_changed {
            context.notify_policies_changed();
        }
    });
    let handle = registry.watch_required(configuration::build_source(), sink);
    registry.relist_on_join(handle);
    registry.require_decodable::<PlimsollConfiguration>();
}

fn register_certificates(registry: &mut Registry) -> Result<()> {
    let context = registry.context().clone();
    let (certificates, options) = (context.certificates.clone(), context.options.clone());
    let configurations = context.webhook_configurations.clone();
    let rotation = run_certificate_rotation(certificates.clone(), configurations.clone());
    registry.spawn("certificate rotation", rotation);
    registry.add_startup_check(&context, |context| {
        let serving = context.certificates.get_serving();
        let is_trusted =
            serving.is_some_and(|it| context.webhook_configurations.trust_key_pair(&it));
        (!is_trusted).then(|| "the webhook configuration does not trust our certificate yet".into())
    });

    if let Some(directory) = options.tls_dir.clone() {
        let host = options.get_certificate_host();
        certificates.set_pending(read_directory(&directory, &host)?);
        registry.spawn("--tls-dir poller", poll_directory(certificates, directory, host));
    } else {
        let controller = SecretController {
            client: context.client.clone(),
            secret: ObjectCache::default(),
            leadership: context.membership.elector.subscribe(),
            options,
            certificates,
        };
        registry.watch(controller.build_source(), controller.secret.clone());
        registry.spawn("certificate Secret controller", controller.run());
    }
    Ok(())
}

fn register_webhook_configuration(registry: &mut Registry) {
    let context = registry.context().clone();
    for webhook_type in WebhookType::ALL {
        let source = WatchSource::Named(webhook_type.endpoint(), WEBHOOK_CONFIGURATION);
        registry.watch(source, context.webhook_configurations[webhook_type].clone());
    }
    registry.add_webhooks(&context, &Default::default(), build_policy_webhooks);
    let controller = Arc::new(WebhookController {
        client: context.client.clone(),
        options: context.options.clone(),
        certificates: context.certificates.clone(),
        configurations: context.webhook_configurations.clone(),
        policies_changed: context.policies_changed.clone(),
        sources: mem::take(&mut registry.registrations.webhook_sources),
    });
    registry.spawn_controller(
        "webhook configuration controller",
        &controller,
        WebhookController::run,
    );
}

fn build_policy_webhooks(_: &Context, builder: &WebhookBuilder<'_>) -> Option<DesiredWebhooks> {
    let is_validating = builder.webhook_type == WebhookType::Validating;
    let webhook = is_validating.then(|| builder.build(POLICY_ROUTE, build_policy_webhook()));
    Some(webhook.into_iter().collect())
}
