//! The flags that select a cluster.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use plimsoll_analysis::session::{Session, validate_name};

use super::kubeconfig::load_config;
use crate::terminal::start_spinner;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ConnectionFlags {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's own account].
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig [default: its current one].
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The namespace [default: that of the context].
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    pub namespace: Option<String>,

    /// Act as this user.
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,

    /// Act as a member of this group. May be repeated.
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,

    /// How long to wait for each request to the API server, such as 5s or 2m. 0 means no timeout.
    #[arg(long, value_name = "DURATION", default_value = "65s", value_parser = parse_timeout)]
    request_timeout: Duration,
}

/// As in kubectl, a number without a unit is in seconds.
fn parse_timeout(text: &str) -> Result<Duration> {
    let with_unit = || Duration::try_from(text.parse::<SignedDuration>().ok()?).ok();
    let timeout = text.parse().ok().map(Duration::from_secs).or_else(with_unit);
    let timeout = timeout.context("expected a duration such as 500ms, 5s or 2m")?;
    Ok(if timeout.is_zero() { Duration::MAX } else { timeout })
}

fn parse_name(text: &str) -> Result<String> {
    validate_name(text).map(Into::into)
}

impl ConnectionFlags {
    /// The flags with which kubectl reaches the same cluster as the same user.
    pub(crate) fn to_kubectl_flags(&self) -> Vec<String> {
        let file = self.kubeconfig.iter().map(|file| format!("--kubeconfig={}", file.display()));
        file.chain(self.context.iter().map(|name| format!("--context={name}")))
            .chain(self.user.iter().map(|name| format!("--as={name}")))
            .chain(self.groups.iter().map(|name| format!("--as-group={name}")))
            .collect()
    }

    /// Rejects cluster flags without `--cluster`, since the command would otherwise read only
    /// files.
    pub(crate) fn ensure_cluster_mode(&self, is_for_cluster: bool) -> Result<()> {
        let is_valid = is_for_cluster || self.to_kubectl_flags().is_empty();
        ensure!(is_valid, "--kubeconfig, --context and --as need --cluster");
        Ok(())
    }

    pub(crate) async fn open_session(&self) -> Result<Session> {
        let mut config = load_config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = None;
        if self.user.is_some() {
            config.auth_info.impersonate = self.user.clone();
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Session::connect(config, namespace, self.request_timeout)
    }

    /// Also shows a spinner with the session's progress, until the session is dropped.
    pub(crate) async fn open_session_with_spinner(&self) -> Result<Session> {
        let (session, spinner) = (self.open_session().await?, start_spinner("Reading the cluster"));
        Ok(session.with_progress_handler(move |message| spinner.set_message(message)))
    }
}
