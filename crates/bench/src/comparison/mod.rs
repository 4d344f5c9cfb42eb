//! The harness of the controller benchmarks. It runs Plimsoll and then Capsule, each on a new
//! cluster.

pub(crate) mod observe;

use std::iter::repeat_n;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_sandbox::{Binaries, Port, Process, Replica};

use crate::harness::capsule::{Capsule, CapsulePaths};
use crate::harness::cluster::BenchmarkCluster;
use crate::isolation;

/// Longer than the minimum interval between Plimsoll's status writes.
const IDLE_SAMPLE_INTERVAL: Duration = Duration::from_millis(1200);
const MAX_IDLE_CPU: Duration = Duration::from_millis(150);

#[derive(clap::Args)]
pub(crate) struct Comparison {
    /// How many times to run each size.
    #[arg(long = "rounds", value_name = "ROUNDS", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=20))]
    iteration_count: u16,
    #[command(flatten)]
    capsule: CapsulePaths,
    /// Also run Capsule with the webhooks of this CapsuleConfiguration, rendered from its chart.
    #[arg(long, requires = "capsule_binary", value_name = "FILE")]
    capsule_configuration: Option<PathBuf>,
    /// The directory with the etcd and Kubernetes binaries.
    #[arg(long = "bin-dir", value_name = "DIR")]
    binary_directory: Option<PathBuf>,
}

/// The subject name, namespace count and measurements of each trial. Capsule's trials follow
/// Plimsoll's.
pub(crate) type TrialResults<F> = Vec<(&'static str, usize, F)>;

impl Comparison {
    /// Appends each result to `trials`, so that earlier results survive a failure.
    pub(crate) async fn run_trials<F>(
        &self,
        (sizes, capsule_up_to): (&[u16], u16),
        trials: &mut TrialResults<F>,
        run_trial: impl AsyncFn(&Binaries, Option<Capsule>, usize) -> Result<F>,
    ) -> Result<()> {
        let capsule = self.capsule.load_capsule()?;
        let configured = capsule.clone().zip(self.capsule_configuration.as_deref());
        let configured =
            configured.map(|(capsule, file)| capsule.with_configuration(file)).transpose()?;
        let binaries = Binaries::locate(self.binary_directory.as_deref()).await?;
        if capsule.is_some() {
            isolation::enter_network_namespace(&binaries)?;
        }
        for &namespaces in sizes.iter().flat_map(|size| repeat_n(size, self.iteration_count.into()))
        {
            let capsule_variants =
                configured.iter().chain(&capsule).filter(|_| namespaces <= capsule_up_to);
            for capsule in [None].into_iter().chain(capsule_variants.cloned().map(Some)) {
                let name = match capsule.as_ref().map(Capsule::has_webhooks) {
                    None => "plimsoll",
                    Some(true) => "capsule",
                    Some(false) => "capsule, no webhooks",
                };
                let label = format!("{name} with {namespaces} namespaces");
                eprintln!("Starting {label}");
                let measurements = run_trial(&binaries, capsule, namespaces.into()).await;
                trials.push((name, namespaces.into(), measurements.context(label)?));
            }
        }
        Ok(())
    }
}

/// Returns the API group and version of the subject's kinds.
pub(crate) fn get_group_version(cluster: &BenchmarkCluster) -> (&'static str, &'static str) {
    match cluster.capsule {
        None => (plimsoll_api::GROUP, plimsoll_api::VERSION),
        Some(_) => ("capsule.clastix.io", "v1beta2"),
    }
}

/// Creates the tenancy roles of Plimsoll's chart, if Plimsoll is the subject.
pub(crate) async fn prepare_tenancy(cluster: &BenchmarkCluster) -> Result<()> {
    if cluster.capsule.is_none() {
        let objects = plimsoll_operator::build_tenancy_objects();
        let manifests = Vec::from_iter(objects.iter().map(ToString::to_string));
        cluster.sandbox.apply_manifests(&manifests.join("\n")).await?;
    }
    Ok(())
}

pub(crate) enum Controller {
    Plimsoll(Replica),
    Capsule { process: Process, metrics: Port, _webhook: Port },
}

impl Controller {
    /// Starts Capsule if it is installed in `cluster`, or else Plimsoll with `flags`.
    pub(crate) async fn start(cluster: &BenchmarkCluster, flags: &[&str]) -> Result<Self> {
        let Some((capsule, installation)) = &cluster.capsule else {
            let replica = cluster.plimsoll.start_replica_with(flags).await?;
            cluster.plimsoll.service.balancer.set_backends([replica.address()])?;
            return Ok(Self::Plimsoll(replica));
        };
        let (webhook, metrics) = (Port::reserve()?, Port::reserve()?);
        let log = cluster.sandbox.directory().join("capsule.log");
        let process = capsule.spawn(installation, &webhook, Some(&metrics), log)?;
        installation.service.balancer.set_backends([webhook.address()])?;
        Ok(Self::Capsule { process, metrics, _webhook: webhook })
    }

    pub(crate) fn process(&self) -> &Process {
        match self {
            Self::Plimsoll(replica) => replica.process(),
            Self::Capsule { process, .. } => process,
        }
    }

    pub(crate) async fn wait_until_idle(
        &self,
        cluster: &BenchmarkCluster,
        timeout: Duration,
    ) -> Result<bool> {
        wait_until_idle(cluster, timeout, || self.process().read_cpu_time()).await
    }
}

/// Waits until the subject and the control plane are nearly idle. Returns false on `timeout`.
pub(crate) async fn wait_until_idle(
    cluster: &BenchmarkCluster,
    timeout: Duration,
    subject_cpu: impl Fn() -> Result<Duration>,
) -> Result<bool> {
    cluster.wait_until_cpu_below((IDLE_SAMPLE_INTERVAL, MAX_IDLE_CPU), timeout, subject_cpu).await
}
