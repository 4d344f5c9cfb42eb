//! Loads the client configuration from the same locations as kubectl.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

const HINT: &str = "pass --kubeconfig, set KUBECONFIG, or try `plimsoll sandbox`";

/// Reads `file`, or else the files in `KUBECONFIG` that exist, or else `~/.kube/config`. With none
/// of those, a pod uses its service account.
pub(super) async fn load_config(file: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let paths = file.map_or_else(list_default_paths, |file| vec![file.to_owned()]);
    let mut merged = None::<Kubeconfig>;
    for path in paths.iter().filter(|path| file.is_some() || path.exists()) {
        let next = Kubeconfig::read_from(path).map_err(|error| {
            anyhow!("cannot read the kubeconfig {}: {}", path.display(), describe_error(error))
        })?;
        merged = Some(match merged {
            Some(earlier) => earlier.merge(next)?,
            None => next,
        });
    }
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let loaded = match merged {
        Some(kubeconfig) => {
            Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(describe_error)
        }
        None => {
            let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
            Err(format!("there is no kubeconfig at {}", paths.join(" or ")))
        }
    };
    match loaded {
        Ok(config) => Ok(config),
        Err(cause) if file.is_some() || context.is_some() => bail!(cause),
        Err(cause) => Config::incluster().map_err(|_| anyhow!("found no cluster: {cause}; {HINT}")),
    }
}

fn list_default_paths() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => vec![env::home_dir().unwrap_or_default().join(".kube/config")],
    }
}

/// Each variant's message already includes its source, so the result has no error chain to print
/// again.
fn describe_error(error: KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context {name}"),
        KubeconfigError::CurrentContextNotSet => "the kubeconfig has no current context".into(),
        other => other.to_string(),
    }
}
