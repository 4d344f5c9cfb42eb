//! The flags of `plimsoll run`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use jiff::SignedDuration;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Address of the webhook (HTTPS).
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:9443")]
    pub listen: SocketAddr,

    /// Address of /healthz and /readyz (plain HTTP).
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    pub health_listen: SocketAddr,

    /// Address of /metrics (HTTPS). A scrape needs the bearer token of a user who may get the
    /// non-resource URL /metrics.
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443")]
    pub metrics_listen: SocketAddr,

    /// Have the API server call this https URL instead of the Service.
    #[arg(long, value_name = "URL", value_parser = parse_https_url)]
    pub webhook_url: Option<Uri>,

    /// Namespace for the ledgers, Leases and certificate. It is exempt from all policies.
    #[arg(long, value_name = "NAME", default_value = "plimsoll-system")]
    pub namespace: String,

    /// Name of the Service in front of the replicas.
    #[arg(long, value_name = "NAME", default_value = "plimsoll")]
    pub service: String,

    /// Port of that Service.
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    pub service_port: u16,

    /// Let this ClusterRole own the webhook configuration, Secret and Leases, so that they are
    /// deleted with it [default: the namespace owns them].
    #[arg(long, value_name = "NAME")]
    pub owner_cluster_role: Option<String>,

    /// Serve tls.crt and tls.key from this folder, signed by its ca.crt, and follow changes to
    /// them [default: make a certificate].
    #[arg(long, value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,

    /// Accept only callers with a client certificate signed by a CA in this PEM file
    /// [default: refuse the addresses of pods outside the exempt namespaces].
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// Accept only client certificates with this common name. May be repeated.
    #[arg(long, value_name = "NAME", requires = "client_ca")]
    pub client_name: Vec<String>,

    /// Accept reviews from any pod. Any team could then hold capacity and read other teams' usage.
    #[arg(long, conflicts_with = "client_ca")]
    pub allow_any_caller: bool,

    /// Work on TenantResources and GlobalTenantResources. It needs the right to impersonate their
    /// service accounts.
    #[arg(long)]
    pub replication: bool,

    /// Memory that all TenantResources together may retain, in MiB. One Tenant may use a quarter.
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u32).range(16..))]
    pub replication_memory_mib: u32,

    /// Put Tenants in force. It takes the rights that the chart value tenancy.enabled grants.
    #[arg(long)]
    pub tenancy: bool,

    /// How long to keep answering after SIGTERM, while the Service stops sending calls
    /// [default: 5s, or 0s with --webhook-url].
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub shutdown_delay: Option<Duration>,
}

impl Options {
    pub(crate) fn get_replication_memory_bytes(&self) -> usize {
        (self.replication_memory_mib as usize).saturating_mul(1 << 20)
    }

    pub(crate) fn checks_caller_addresses(&self) -> bool {
        self.client_ca.is_none() && !self.allow_any_caller
    }

    pub(crate) fn get_drain_duration(&self) -> Duration {
        let default = Duration::from_secs(if self.webhook_url.is_some() { 0 } else { 5 });
        self.shutdown_delay.unwrap_or(default)
    }

    /// The name that the API server expects in the serving certificate.
    pub(crate) fn get_certificate_host(&self) -> String {
        match self.webhook_url.as_ref().and_then(Uri::host) {
            Some(host) => host.trim_matches(['[', ']']).to_ascii_lowercase(),
            None => format!("{}.{}.svc", self.service, self.namespace),
        }
    }
}

fn parse_https_url(text: &str) -> Result<Uri, String> {
    let url: Uri = text.parse().map_err(|error| format!("{error}"))?;
    if url.scheme_str() != Some("https") || url.query().is_some() {
        return Err("expected an https URL with no query, such as https://127.0.0.1:9443".into());
    }
    Ok(url)
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<SignedDuration>().and_then(Duration::try_from);
    parsed.map_err(|_| "expected a duration such as 0s, 500ms or 1m".into())
}
