//! The quota mechanisms under test, and how each is installed.

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::harness::capsule;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::installed_subject::{InstalledSubject, wait_for_dry_run};
use crate::harness::namespaces::{
    CAPSULE_NAMESPACE, PLIMSOLL_NAMESPACE, build_namespace_selector, format_namespace_name,
};
use crate::harness::pod::PodSize;
use crate::harness::policies::{
    DENIAL_MESSAGE, PLIMSOLL_API_PATH, QUOTA_NAME, build_custom_quota, build_global_quota,
    build_hard_limits, is_ready,
};
use crate::harness::value_name::impl_value_name;
use crate::harness::webhook_service::WebhookType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Subject {
    /// No quota and no webhook
    #[value(name = "none")]
    NoAdmission,
    /// A webhook on Plimsoll's server stack that admits immediately
    Noop,
    /// A ResourceQuota, always in one namespace
    Native,
    /// Plimsoll with one replica
    #[value(name = "plimsoll-1")]
    Plimsoll1,
    /// Plimsoll with two replicas
    #[value(name = "plimsoll-2")]
    Plimsoll2,
    /// Capsule with one replica
    Capsule,
}

impl_value_name!(Subject);

impl Subject {
    /// False for native quota, whose writes are internal to the API server and cannot be counted
    /// separately.
    pub(crate) fn calls_api_server(self) -> bool {
        matches!(self, Self::Plimsoll1 | Self::Plimsoll2 | Self::Capsule)
    }
}

/// The quota's limit and initial usage, in pods.
#[derive(Clone, Copy)]
pub(crate) struct QuotaSetup {
    pub(crate) limit: usize,
    /// The number of pods that are created before the quota.
    pub(crate) existing_pod_count: usize,
    /// Whether the quota is a custom quota on CPU, which does not limit the pod count.
    pub(crate) is_custom: bool,
}

impl<'a> InstalledSubject<'a> {
    /// Installs `subject`, and waits until a dry run shows that the API server calls it.
    pub(crate) async fn new(
        cluster: &'a BenchmarkCluster,
        subject: Subject,
        namespace_count: usize,
        quota_setup: QuotaSetup,
    ) -> Result<Self> {
        let mut installed = Self::empty(cluster)?;
        let result = match subject {
            Subject::NoAdmission => Ok(()),
            Subject::Noop => installed.install_noop(namespace_count, None).await,
            Subject::Native => installed.install_native(quota_setup).await,
            Subject::Plimsoll1 => installed.install_plimsoll(1, namespace_count, quota_setup).await,
            Subject::Plimsoll2 => installed.install_plimsoll(2, namespace_count, quota_setup).await,
            Subject::Capsule => installed.install_capsule(namespace_count, quota_setup).await,
        };
        installed.attach_logs_to_error(result)
    }

    async fn install_native(&mut self, quota_setup: QuotaSetup) -> Result<()> {
        let quotas = format!("/api/v1/namespaces/{}/resourcequotas", format_namespace_name(0));
        self.cluster
            .create(
                &quotas,
                &json!({"metadata": {"name": QUOTA_NAME}, "spec": {"hard": build_hard_limits(quota_setup.limit)}}),
            )
            .await?;
        self.wait_for_policy(format!("{quotas}/{QUOTA_NAME}"), |status| {
            has_expected_pod_count(&status["used"], quota_setup)
        })
        .await?;
        wait_for_dry_run(self.cluster, PodSize::Oversized, Some(DENIAL_MESSAGE)).await
    }

    async fn install_plimsoll(
        &mut self,
        replicas: usize,
        namespace_count: usize,
        quota_setup: QuotaSetup,
    ) -> Result<()> {
        self.start_plimsoll(replicas).await?;
        let uid = self.create_quota(PLIMSOLL_API_PATH, namespace_count, quota_setup).await?;
        self.cleanup_paths.push(format!(
            "{PLIMSOLL_API_PATH}/namespaces/{PLIMSOLL_NAMESPACE}/quantityledgers/{uid}"
        ));
        wait_for_dry_run(self.cluster, PodSize::Oversized, Some(DENIAL_MESSAGE)).await
    }

    async fn install_capsule(
        &mut self,
        namespace_count: usize,
        quota_setup: QuotaSetup,
    ) -> Result<()> {
        let (capsule_subject, installation) =
            self.cluster.capsule.as_ref().context("Capsule is not installed")?;
        let process =
            capsule_subject.spawn(installation, &self.port, None, self.get_log_path("capsule"))?;
        self.register_server(&installation.service, process, self.port.address()).await?;
        let (path, denial_message) = match quota_setup.is_custom {
            true => (capsule::CUSTOM_REVIEW_PATH, capsule::CUSTOM_DENIAL_MESSAGE),
            false => (capsule::REVIEW_PATH, capsule::DENIAL_MESSAGE),
        };
        installation
            .service
            .register_webhook(self.cluster, WebhookType::Validating, path, namespace_count)
            .await?;
        self.create_quota(capsule::API_PATH, namespace_count, quota_setup).await?;
        self.cleanup_paths
            .push(format!("{}/namespaces/{CAPSULE_NAMESPACE}/quantityledgers", capsule::API_PATH));
        self.cleanup_paths.extend((0..namespace_count).map(|index| {
            format!("/api/v1/namespaces/{}/resourcequotas", format_namespace_name(index))
        }));
        wait_for_dry_run(self.cluster, PodSize::Oversized, Some(denial_message)).await
    }

    /// Creates the quota, waits until it is Ready, and returns its UID.
    async fn create_quota(
        &mut self,
        api: &str,
        namespace_count: usize,
        quota_setup: QuotaSetup,
    ) -> Result<String> {
        let (plural, quota) = match quota_setup.is_custom {
            true => (
                "globalcustomquotas",
                build_custom_quota(api, &build_namespace_selector(namespace_count)),
            ),
            false => (
                "globalresourcequotas",
                build_global_quota(
                    api,
                    QUOTA_NAME,
                    &build_namespace_selector(namespace_count),
                    quota_setup.limit,
                ),
            ),
        };
        let quotas = format!("{api}/{plural}");
        let quota = self.cluster.create(&quotas, &quota).await?;
        let is_ready = |status: &Value| {
            is_ready(status)
                && (quota_setup.is_custom
                    || has_expected_pod_count(&status["total"]["used"], quota_setup))
        };
        self.wait_for_policy(format!("{quotas}/{QUOTA_NAME}"), is_ready).await?;
        Ok(quota["metadata"]["uid"].as_str().context("the quota has no UID")?.to_owned())
    }
}

/// Whether the pod count in `used` equals `headroom.existing`.
fn has_expected_pod_count(used: &Value, quota_setup: QuotaSetup) -> bool {
    used["pods"].as_str().unwrap_or_default().parse() == Ok(quota_setup.existing_pod_count)
}
