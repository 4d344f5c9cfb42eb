//! Runs the pods of Plimsoll's chart as local processes, and routes its Service to them.

use std::collections::hash_map::{Entry, HashMap};
use std::convert::Infallible;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::runtime::reflector::Store;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Resource, ResourceExt};

use crate::balancer::Balancer;
use crate::cluster::Sandbox;
use crate::node::chart_pod::{APP_NAME, NAME_LABEL, get_replica_flags};
use crate::node::{delete_pod, patch_pod_status, status};
use crate::process::Signal;
use crate::replica::Replica;
use crate::task::{self, Task};

const WEBHOOK_PORT_NAME: &str = "webhook";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PROBE_PERIOD: Duration = Duration::from_secs(2);
const RESTART_DELAY: Duration = Duration::from_secs(10);

struct Container {
    replica: Replica,
    namespace: String,
    /// When the readiness probe last succeeded. `None` after a failed probe.
    ready_at: Option<Instant>,
    exited_at: Option<Instant>,
    is_stopping: bool,
}

struct ReplicaRunner<'a> {
    sandbox: &'a Sandbox,
    binary: &'a Path,
    on_started: &'a dyn Fn(&str, &Replica),
    /// Keyed by pod UID.
    containers: HashMap<String, Container>,
    balancers: HashMap<SocketAddr, Balancer>,
}

impl Sandbox {
    /// Replaces the kubelet and kube-proxy for the chart's pods, running `binary` instead of the
    /// image. Requires [`Options::runs_replicas_locally`](crate::Options). Returns only if a
    /// control plane process exits or the Service's address is in use. Calls `on_started` for each
    /// new process, and prints crashes to standard error.
    pub async fn run_replicas(
        &self,
        binary: &Path,
        on_started: &dyn Fn(&str, &Replica),
    ) -> Result<Infallible> {
        let (pods, _pod_watch) = start_reflector(Api::<Pod>::all(self.client()));
        let (services, _service_watch) = start_reflector(Api::<Service>::all(self.client()));
        let (containers, balancers) = Default::default();
        let mut runner = ReplicaRunner { sandbox: self, binary, on_started, containers, balancers };
        loop {
            self.check_running()?;
            let pods = pods.state();
            runner
                .containers
                .retain(|uid, _| pods.iter().any(|pod| pod.uid().as_ref() == Some(uid)));
            for pod in &pods {
                runner.probe_readiness(pod).await;
            }
            // The Service's backends must be updated before a pod becomes Ready or stops.
            runner.sync_balancers(services.state().iter().map(AsRef::as_ref)).await?;
            for pod in &pods {
                // A failed API call is retried in the next iteration.
                match runner.reconcile_pod(pod).await {
                    Err(error) if !error.is::<kube::Error>() => print_error(&format!("{error:#}")),
                    _ => {}
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn start_reflector<K>(api: Api<K>) -> (Store<K>, Task)
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + Sync + 'static,
    K: for<'de> k8s_openapi::serde::Deserialize<'de>,
{
    let (store, writer) = reflector::store();
    let config = watcher::Config::default().labels(&format!("{NAME_LABEL}={APP_NAME}"));
    let events = watcher(api, config).default_backoff().reflect(writer);
    (store, task::spawn(events.for_each(|_| async {})))
}

impl ReplicaRunner<'_> {
    async fn probe_readiness(&mut self, pod: &Pod) {
        let Some(container) = pod.uid().and_then(|uid| self.containers.get_mut(&uid)) else {
            return;
        };
        if pod.metadata.deletion_timestamp.is_some() {
            container.ready_at = None;
        } else if container.ready_at.is_none_or(|instant| instant.elapsed() > PROBE_PERIOD) {
            let response = container.replica.probe_readiness().await;
            container.ready_at = response.is_ok_and(|it| it.is_success()).then(Instant::now);
        }
    }

    async fn sync_balancers(&mut self, services: impl Iterator<Item = &Service>) -> Result<()> {
        let desired: HashMap<_, _> =
            services.filter_map(|it| Some((get_webhook_address(it)?, it.namespace()?))).collect();
        self.balancers.retain(|address, _| desired.contains_key(address));
        for (address, namespace) in desired {
            let balancer = match self.balancers.entry(address) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(
                    Balancer::bind(address)
                        .await
                        .context("cannot bind the address of Plimsoll's Service")?,
                ),
            };
            let containers = self.containers.values().filter(|it| it.namespace == namespace);
            let ready = containers.filter(|it| it.ready_at.is_some());
            balancer.set_backends(ready.map(|it| it.replica.address()))?;
        }
        Ok(())
    }

    async fn reconcile_pod(&mut self, pod: &Pod) -> Result<()> {
        let spec = pod.spec.as_ref().filter(|spec| spec.node_name.is_some());
        let (Some(spec), Some(flags), Some(uid), Some(namespace)) =
            (spec, get_replica_flags(pod), pod.uid(), pod.namespace())
        else {
            return Ok(());
        };
        let (name, client) = (pod.name_any(), self.sandbox.client());
        if pod.metadata.deletion_timestamp.is_some() {
            match self.containers.get_mut(&uid) {
                Some(container) if container.replica.process().exit_status().is_none() => {
                    if !std::mem::replace(&mut container.is_stopping, true) {
                        container.replica.process().send_signal(Signal::Term)?;
                    }
                }
                _ => delete_pod(&client, pod).await?,
            }
            return Ok(());
        }
        let container = match self.containers.entry(uid) {
            Entry::Occupied(entry)
                if entry
                    .get()
                    .exited_at
                    .is_some_and(|instant| instant.elapsed() > RESTART_DELAY) =>
            {
                entry.remove();
                return Ok(());
            }
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let account = spec.service_account_name.as_deref().unwrap_or("default");
                let kubeconfig =
                    self.sandbox.create_service_account_kubeconfig(&namespace, account).await?;
                let replica = Replica::spawn(self.binary, kubeconfig, &flags)?;
                (self.on_started)(&name, &replica);
                let (ready_at, exited_at) = (None, None);
                entry.insert(Container {
                    replica,
                    namespace,
                    ready_at,
                    exited_at,
                    is_stopping: false,
                })
            }
        };
        if let (Err(crash), None) =
            (container.replica.process().check_running(), container.exited_at)
        {
            container.exited_at = Some(Instant::now());
            print_error(&format!("Pod {name} restarts in {RESTART_DELAY:?}: {crash:#}"));
        }
        let status =
            status::build_status_patch(pod, container.ready_at.is_some(), || Ipv4Addr::LOCALHOST);
        if let Some(status) = status {
            patch_pod_status(&client, pod, status).await?;
        }
        Ok(())
    }
}

fn print_error(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

fn get_webhook_address(service: &Service) -> Option<SocketAddr> {
    let spec = service.spec.as_ref()?;
    let port =
        spec.ports.iter().flatten().find(|it| it.name.as_deref() == Some(WEBHOOK_PORT_NAME))?;
    let address: IpAddr = spec.cluster_ip.as_ref()?.parse().ok()?;
    Some(SocketAddr::new(address, port.port.try_into().ok()?))
}
