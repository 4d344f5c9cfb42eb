//! The life cycle of one replica.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use plimsoll_runtime::client::ApiClient;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::shared_components::register_shared_components;
use super::tasks::{LeaseThread, Tasks};
use crate::admission::server::Server;
use crate::admission::tls::{TlsConfig, poll_client_ca};
use crate::admission::{AdmissionMetrics, ConnectionMonitor, Router};
use crate::context::Context;
use crate::features::register_features;
use crate::health::{Readiness, serve_metrics, serve_probes};
use crate::membership::LeaseRenewer;
use crate::options::Options;
use crate::registry::{Controller, Predicate, Registry};

/// Longer than a list of all pods takes in the largest supported cluster.
const MAX_BULK_CONTROLLER_DELAY: Duration = Duration::from_secs(120);
const BULK_CONTROLLER_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs one replica until `shutdown` completes.
pub async fn run(
    config: kube::Config,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let lease_thread = LeaseThread::start()?;
    let client = create_client(config.clone())?;
    // A client's connections run on the runtime that created the client.
    let lease_client = lease_thread.handle.spawn(async { create_client(config) }).await??;
    let context = Arc::new(Context::new(options, client));
    let (options, certificates) = (&context.options, &context.certificates);

    let webhook_tls = TlsConfig::new(certificates.clone(), options.client_ca.as_deref())?;
    let metrics_tls = TlsConfig::new(certificates.clone(), None)?.server_config.into();
    let webhook_listener = bind_listener(options.listen, "--listen").await?;
    let health_listener = bind_listener(options.health_listen, "--health-listen").await?;
    let metrics_listener = bind_listener(options.metrics_listen, "--metrics-listen").await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        webhook = %webhook_listener.local_addr()?,
        health = %health_listener.local_addr()?,
        metrics = %metrics_listener.local_addr()?,
        "starting"
    );

    let (mut registry, admission_metrics) = (Registry::new(context.clone()), Arc::default());
    register_features(&mut registry);
    register_shared_components(&mut registry)?;
    registry.add_metrics(&admission_metrics, AdmissionMetrics::collect);
    let (tls_sender, webhook_tls) = watch::channel(webhook_tls);
    if let Some(file) = options.client_ca.clone() {
        let poller = poll_client_ca(tls_sender.clone(), certificates.clone(), file);
        registry.spawn("--client-ca poller", poller);
    }
    let registered = registry.registrations;

    // No informer runs before the next await, so the subscribers of a resource share its first list.
    let _subscriptions = Vec::from_iter(registered.watches.into_iter().map(|start| start()));
    let mut tasks = Tasks::default();
    registered.tasks.into_iter().for_each(|(name, task)| tasks.spawn(name, task));
    let membership = context.membership.clone();
    let readiness = Arc::new(Readiness::new(
        membership.clone(),
        registered.required_watches,
        registered.startup_checks,
    ));
    let bulk_delays = Arc::<[_]>::from(registered.bulk_controller_delays);
    for controller in registered.controllers {
        let (context, readiness, delays) =
            (context.clone(), readiness.clone(), bulk_delays.clone());
        tasks.spawn(controller.name, run_controller(controller, context, readiness, delays));
    }
    let probes = serve_probes(health_listener, readiness.clone(), context.informers.clone());
    tasks.spawn("probe server", probes);
    let (client, collectors) = (context.client.clone(), registered.metrics_collectors);
    tasks.spawn("metrics server", serve_metrics(metrics_listener, metrics_tls, client, collectors));

    let renewer = Arc::new(LeaseRenewer {
        client: lease_client,
        options: options.clone(),
        membership: membership.clone(),
        policies_changed: context.policies_changed.clone(),
        relisted_watches: registered.relisted_watches,
    });
    let renewal = tasks.spawn_on(&lease_thread.handle, "Lease renewal", {
        let (renewer, readiness, started_at) =
            (renewer.clone(), readiness.clone(), context.started_at);
        async move {
            readiness.wait_for_required_watches(started_at).await;
            readiness.wait_until_decodable(&renewer.client, &registered.decode_checks).await;
            renewer.run().await;
        }
    });
    let election = tasks.spawn_on(&lease_thread.handle, "leader election", {
        let renewer = renewer.clone();
        async move { renewer.membership.elector.run(&renewer.client, &*renewer).await }
    });

    let release_holds = registered.release_holds.unwrap_or_else(|| Box::new(|_| None));
    let monitor =
        ConnectionMonitor::new(context.build_caller_check(admission_metrics), release_holds);
    let router = Router::new(registered.routes, monitor);
    let server = Server::new(
        router,
        webhook_tls,
        options.client_name.clone(),
        readiness.is_draining.clone(),
    );
    let stop_server = CancellationToken::new();
    let mut server_stopped = server.start(webhook_listener, stop_server.clone())?;

    tokio::select! {
        () = shutdown => info!("shutting down"),
        Some(name) = tasks.wait_for_exit() => return Err(anyhow!("the {} stopped", name?)),
        _ = &mut server_stopped => return Err(anyhow!("the webhook server stopped")),
    }
    readiness.is_draining.store(true, Relaxed);
    election.abort();
    // On the election's thread, so that it starts after the election's last poll.
    let release_leadership =
        lease_thread.handle.spawn({
            let renewer = renewer.clone();
            async move {
                renewer.membership.elector.release_leadership(&renewer.client, &*renewer).await
            }
        });
    tokio::join!(release_leadership, sleep(options.get_drain_duration())).0?;
    stop_server.cancel();
    server_stopped.await?;
    renewer.leave(renewal).await;
    Ok(())
}

fn create_client(config: kube::Config) -> Result<ApiClient> {
    ApiClient::connect(config).context("cannot set up the client of the API server")
}

async fn bind_listener(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}; choose another with {flag}"))
}

async fn run_controller(
    controller: Controller,
    context: Arc<Context>,
    readiness: Arc<Readiness>,
    bulk_delays: Arc<[Predicate]>,
) {
    if controller.is_bulk {
        let first_lists = async {
            readiness.wait_for_required_watches(context.started_at).await;
            while bulk_delays.iter().any(|is_pending| is_pending()) {
                sleep(BULK_CONTROLLER_POLL_INTERVAL).await;
            }
        };
        let deadline = context.started_at + MAX_BULK_CONTROLLER_DELAY;
        let _ = timeout_at(deadline.into(), first_lists).await;
    }
    context.membership.elector.run_while_leader(controller.start).await;
}
