//! Kubeconfig files and the clients made from them.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

pub(crate) fn render_kubeconfig(server: SocketAddr, ca_pem: &str, token: &str) -> String {
    let cluster = json!({
        "server": format!("https://{server}"),
        "certificate-authority-data": ByteString(ca_pem.into()),
        "disable-compression": true,
    });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
    });
    format!("{config:#}\n")
}

/// Reads the token from a file that [`render_kubeconfig`] produced.
pub(crate) fn read_token(path: &Path) -> Result<String> {
    let read = || {
        let config: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)?;
        config
            .pointer("/users/0/user/token")
            .and_then(|token| token.as_str())
            .map(str::to_owned)
            .context("users[0].user.token is missing")
    };
    read().with_context(|| format!("{} is not a kubeconfig of the sandbox", path.display()))
}

/// Builds a client that never retries, so that callers see every error response.
pub(crate) async fn build_client(path: &Path) -> Result<kube::Client> {
    Ok(load_config(path).await?.try_into()?)
}

pub(crate) async fn load_config(path: &Path) -> Result<kube::Config> {
    let file = Kubeconfig::read_from(path)?;
    let mut config =
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.default_retry = false;
    config.proxy_url = None;
    Ok(config)
}
