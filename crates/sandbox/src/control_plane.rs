//! The files and command lines of the control plane's processes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::binaries::{Binaries, Tool};
use crate::connection::Endpoint;
use crate::kubeconfig;
use crate::pki::{CertificateAuthority, ServingCertificate, generate_token};
use crate::port::Port;
use crate::process::{Process, build_local_command};
use crate::service_range::ServiceRange;
use crate::temp_directory::TempDirectory;

/// Unix sockets in the private directory, since any local user could write to etcd over TCP. etcd
/// requires their names to have the form `host:port`.
const ETCD_SOCKET: &str = "etcd-client:0";
const ETCD_PEER_SOCKET: &str = "etcd-peer:0";

const ESSENTIAL_CONTROLLERS: &[&str] =
    &["clusterrole-aggregation", "resourcequota", "serviceaccount"];

/// The node lifecycle controller is omitted, so that simulated nodes stay Ready without heartbeats.
/// The endpoint controllers are omitted because their objects may not contain loopback addresses.
const OTHER_CONTROLLERS: &[&str] = &[
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "replicationcontroller",
    "resourceclaim",
    "root-ca-certificate-publisher",
    "statefulset",
    "ttl-after-finished",
    "volumeattributesclass-protection",
    "serviceaccount-token",
];

/// A user with a static token and a kubeconfig.
#[derive(Clone, Copy)]
pub(crate) struct User {
    kubeconfig_file: &'static str,
    name: &'static str,
    groups: &'static str,
}

pub(crate) const ADMIN: User =
    User { kubeconfig_file: "kubeconfig", name: "sandbox-admin", groups: "system:masters" };
pub(crate) const NODE: User = User {
    kubeconfig_file: "node.kubeconfig",
    name: "system:node:sandbox",
    groups: "system:nodes,system:masters",
};
const CONTROLLER_MANAGER: User = User {
    kubeconfig_file: "controllers.kubeconfig",
    name: "system:kube-controller-manager",
    groups: "sandbox:components",
};
const SCHEDULER: User = User {
    kubeconfig_file: "scheduler.kubeconfig",
    name: "system:kube-scheduler",
    groups: "sandbox:components",
};

/// The binaries, files and addresses needed to start or restart the control plane's processes.
pub(crate) struct ControlPlane {
    pub(crate) binaries: Binaries,
    pub(crate) ca_pem: String,
    pub(crate) identity: ServingCertificate,
    pub(crate) directory: TempDirectory,
    port: Port,
    service_range: ServiceRange,
}

impl ControlPlane {
    pub(crate) fn prepare(binaries: Binaries) -> Result<Self> {
        let (directory, port, authority) =
            (TempDirectory::new()?, Port::reserve()?, CertificateAuthority::new()?);
        let (ca_pem, identity) =
            (authority.cert_pem(), authority.issue_certificate(&["127.0.0.1", "localhost"])?);
        directory.write_file("ca.crt", &ca_pem)?;
        directory.write_file("server.crt", &identity.cert_pem)?;
        directory.write_file("server.key", &identity.key_pem)?;
        let signer = crate::pki::generate_key()?;
        directory.write_file("accounts.key", signer.serialize_pem())?;
        directory.write_file("accounts.pub", signer.public_key_pem())?;
        let mut tokens = String::new();
        for User { kubeconfig_file, name, groups } in [ADMIN, NODE, CONTROLLER_MANAGER, SCHEDULER] {
            let token = generate_token()?;
            tokens += &format!("{token},{name},{name},\"{groups}\"\n");
            directory.write_file(
                kubeconfig_file,
                kubeconfig::render_kubeconfig(port.address(), &ca_pem, &token),
            )?;
        }
        directory.write_file("tokens.csv", tokens)?;
        Ok(Self {
            binaries,
            ca_pem,
            identity,
            directory,
            port,
            service_range: ServiceRange::reserve()?,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The API server's endpoint, with no credentials.
    pub(crate) fn endpoint(&self) -> Result<Endpoint> {
        Endpoint::https(self.address(), "127.0.0.1", self.ca_pem.as_bytes())
    }

    pub(crate) fn get_kubeconfig_path(&self, user: User) -> PathBuf {
        self.directory.path().join(user.kubeconfig_file)
    }

    pub(crate) fn get_etcd_socket_path(&self) -> PathBuf {
        self.directory.path().join(ETCD_SOCKET)
    }

    pub(crate) fn spawn_etcd(&self) -> Result<Process> {
        let mut command = self.build_command(Tool::Etcd);
        // etcd fails to start if an environment variable duplicates a flag.
        command.env_clear().env("ETCD_UNSUPPORTED_ARCH", "arm64");
        command.args([
            "--data-dir=etcd",
            &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
            &format!("--initial-advertise-peer-urls=unix://{ETCD_PEER_SOCKET}"),
            &format!("--initial-cluster=default=unix://{ETCD_PEER_SOCKET}"),
            "--unsafe-no-fsync",
            "--heartbeat-interval=50",
            "--election-timeout=250",
            "--snapshot-count=10000",
            "--quota-backend-bytes=8589934592",
            "--logger=zap",
            "--log-level=warn",
        ]);
        self.spawn(Tool::Etcd, command)
    }

    pub(crate) fn spawn_api_server(&self, extra_flags: &[String]) -> Result<Process> {
        let mut command = self.build_command(Tool::ApiServer);
        command.args([
            &format!("--etcd-servers=unix://{ETCD_SOCKET}"),
            &format!("--secure-port={}", self.address().port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            &format!("--service-cluster-ip-range={}", self.service_range),
            "--cert-dir=.",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--anonymous-auth=false",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--allow-privileged=true",
        ]);
        command.args(extra_flags);
        self.spawn(Tool::ApiServer, command)
    }

    pub(crate) fn spawn_controller_manager(
        &self,
        essential_controllers_only: bool,
        extra_flags: &[String],
    ) -> Result<Process> {
        let names = ESSENTIAL_CONTROLLERS.iter().chain(if essential_controllers_only {
            &[]
        } else {
            OTHER_CONTROLLERS
        });
        let controllers: Vec<_> = names.map(|name| format!("{name}-controller")).collect();
        let mut command = self.build_client_command(Tool::ControllerManager, CONTROLLER_MANAGER);
        command.args([
            &format!("--controllers={}", controllers.join(",")),
            // Webhooks then see each controller under the same user name as on a production
            // cluster.
            "--use-service-account-credentials",
            // Signs the tokens in Secrets of the type kubernetes.io/service-account-token.
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--flex-volume-plugin-dir=volume-plugins",
        ]);
        command.args(extra_flags);
        self.spawn(Tool::ControllerManager, command)
    }

    pub(crate) fn spawn_scheduler(&self) -> Result<Process> {
        self.spawn(Tool::Scheduler, self.build_client_command(Tool::Scheduler, SCHEDULER))
    }

    /// Leader election is disabled, so that these processes survive any API server outage.
    fn build_client_command(&self, tool: Tool, user: User) -> Command {
        let mut command = self.build_command(tool);
        command.arg(format!("--kubeconfig={}", user.kubeconfig_file));
        command.args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
        ]);
        command
    }

    fn build_command(&self, tool: Tool) -> Command {
        let mut command = build_local_command(self.binaries.path(tool));
        command.current_dir(self.directory.path());
        command
    }

    fn spawn(&self, tool: Tool, command: Command) -> Result<Process> {
        Process::spawn(
            tool.name(),
            command,
            self.directory.path().join(format!("{}.log", tool.name())),
        )
    }
}
