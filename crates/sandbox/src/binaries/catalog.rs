//! The versions and download locations of the sandbox's tools.

use anyhow::{Result, bail};

const KUBERNETES_VERSION: &str = "1.34.3";
const ETCD_VERSION: &str = "3.4.16";
const HELM_VERSION: &str = "4.2.0";
const PROMETHEUS_VERSION: &str = "2.34.0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubectl,
    Helm,
    Prometheus,
    Promtool,
}

impl Tool {
    /// The name of the tool's executable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Prometheus => "prometheus",
            Self::Promtool => "promtool",
        }
    }

    pub(super) fn bundle(self) -> Bundle {
        match self {
            Self::Helm => Bundle::Helm,
            Self::Prometheus => Bundle::Prometheus,
            Self::Promtool => Bundle::Promtool,
            _ => Bundle::ControlPlane,
        }
    }
}

/// Tools that are installed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bundle {
    ControlPlane,
    Helm,
    Prometheus,
    Promtool,
}

/// A file from an upstream release: an executable, or a `.tar.gz` archive of executables.
pub(super) struct Download {
    pub(super) url: String,
    pub(super) checksum_url: String,
    pub(super) tools: Vec<Tool>,
}

const KUBERNETES_TOOLS: [Tool; 4] =
    [Tool::ApiServer, Tool::ControllerManager, Tool::Scheduler, Tool::Kubectl];

impl Bundle {
    /// The bundle's directory name in the cache. It includes the versions.
    pub(super) fn id(self) -> String {
        match self {
            Self::ControlPlane => format!("kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}"),
            Self::Helm => format!("helm-{HELM_VERSION}"),
            Self::Prometheus => format!("prometheus-{PROMETHEUS_VERSION}"),
            Self::Promtool => format!("promtool-{PROMETHEUS_VERSION}"),
        }
    }

    pub(super) fn tools(self) -> Vec<Tool> {
        match self {
            Self::ControlPlane => [Tool::Etcd].into_iter().chain(KUBERNETES_TOOLS).collect(),
            Self::Helm => vec![Tool::Helm],
            Self::Prometheus => vec![Tool::Prometheus],
            Self::Promtool => vec![Tool::Promtool],
        }
    }

    /// Empty for promtool, which conda-forge omits from its Prometheus package.
    pub(super) fn conda_packages(self) -> Vec<String> {
        match self {
            Self::ControlPlane => vec![
                format!("kubernetes-server={KUBERNETES_VERSION}"),
                format!("kubernetes-client={KUBERNETES_VERSION}"),
                format!("etcd={ETCD_VERSION}"),
            ],
            Self::Helm => vec![format!("kubernetes-helm={HELM_VERSION}")],
            Self::Prometheus => vec![format!("prometheus={PROMETHEUS_VERSION}")],
            Self::Promtool => Vec::new(),
        }
    }

    pub(super) fn list_downloads(self) -> Result<Vec<Download>> {
        let arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => bail!("no release is known for {other} processors"),
        };
        let from_github =
            |project: &str, version: &str, archive: String, checksum_file: &str, tools| {
                let release = format!("https://github.com/{project}/releases/download/v{version}");
                Download {
                    url: format!("{release}/{archive}"),
                    checksum_url: format!("{release}/{checksum_file}"),
                    tools,
                }
            };
        Ok(match self {
            Self::ControlPlane => {
                let archive = format!("etcd-v{ETCD_VERSION}-linux-{arch}.tar.gz");
                let etcd = from_github(
                    "etcd-io/etcd",
                    ETCD_VERSION,
                    archive,
                    "SHA256SUMS",
                    vec![Tool::Etcd],
                );
                let kubernetes = KUBERNETES_TOOLS.map(|tool| {
                    let url = format!(
                        "https://dl.k8s.io/release/v{KUBERNETES_VERSION}/bin/linux/{arch}/{}",
                        tool.name()
                    );
                    Download { checksum_url: format!("{url}.sha256"), url, tools: vec![tool] }
                });
                [etcd].into_iter().chain(kubernetes).collect()
            }
            Self::Helm => {
                let url = format!("https://get.helm.sh/helm-v{HELM_VERSION}-linux-{arch}.tar.gz");
                vec![Download {
                    checksum_url: format!("{url}.sha256sum"),
                    url,
                    tools: self.tools(),
                }]
            }
            Self::Prometheus | Self::Promtool => {
                let archive = format!("prometheus-{PROMETHEUS_VERSION}.linux-{arch}.tar.gz");
                vec![from_github(
                    "prometheus/prometheus",
                    PROMETHEUS_VERSION,
                    archive,
                    "sha256sums.txt",
                    self.tools(),
                )]
            }
        })
    }
}
