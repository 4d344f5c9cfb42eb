//! A certificate that is mounted in `--tls-dir`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_runtime::throttled_log::log_failure;
use tokio::time::sleep;

use super::key_pair::{CertificateFiles, KeyPair};
use super::resolver::Certificates;

pub(crate) const FILE_POLL_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) fn read_directory(directory: &Path, host: &str) -> Result<KeyPair> {
    let read_file =
        |name: &str| std::fs::read(directory.join(name)).context(format!("cannot read {name}"));
    let pair =
        CertificateFiles::read_with(read_file).and_then(|files| KeyPair::from_files(&files, host));
    pair.with_context(|| format!("cannot use the certificate in {}", directory.display()))
}

pub(crate) async fn poll_directory(
    certificates: Arc<Certificates>,
    directory: PathBuf,
    host: String,
) {
    loop {
        sleep(FILE_POLL_INTERVAL).await;
        match read_directory(&directory, &host) {
            Ok(pair) => certificates.set_pending(pair),
            Err(error) => log_failure("keeping the last certificate", &format_args!("{error:#}")),
        }
    }
}
