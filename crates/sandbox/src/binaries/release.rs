//! Installs bundles from upstream releases.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ring::digest;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::catalog::{Download, Tool};
use crate::pki;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_FILE_BYTES: u64 = 1 << 30;

pub(super) fn install_releases(downloads: &[Download], binary_directory: &Path) -> Result<()> {
    fs::create_dir_all(binary_directory)?;
    for download in downloads {
        install_release(download, binary_directory)
            .with_context(|| format!("cannot fetch {}", download.url))?;
    }
    Ok(())
}

fn install_release(download: &Download, binary_directory: &Path) -> Result<()> {
    eprintln!("Fetching {}", download.url);
    let agent = build_agent(download.url.starts_with("https:"));
    let file_name = download.url.rsplit('/').next().unwrap_or_default();
    let checksums = agent
        .get(&download.checksum_url)
        .call()
        .and_then(|mut response| response.body_mut().read_to_string());
    let checksums = checksums.with_context(|| format!("cannot read {}", download.checksum_url))?;
    let expected = find_checksum(&checksums, file_name)
        .with_context(|| format!("{} has no checksum for {file_name}", download.checksum_url))?;

    // The download stays in an anonymous file until its checksum is verified.
    let mut file = tempfile::tempfile_in(binary_directory)?;
    let actual = download_file(&agent, &download.url, &mut file)?;
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "the SHA-256 checksum is {actual}, expected {expected}"
    );
    file.rewind()?;
    if file_name.ends_with(".tar.gz") {
        extract_tools(file, &download.tools, binary_directory)
    } else {
        write_executable(&mut file, &binary_directory.join(file_name))
    }
}

/// `is_https_only` forbids redirects to plain HTTP. Only tests on loopback disable it.
fn build_agent(is_https_only: bool) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(pki::build_crypto_provider());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .https_only(is_https_only)
        .timeout_connect(Some(IDLE_TIMEOUT))
        .timeout_per_read(Some(IDLE_TIMEOUT));
    if is_https_only { config } else { config.proxy(None) }.build().into()
}

/// Finds the checksum of `file_name` in `checksums`, which is a single checksum or `sha256sum`
/// output.
fn find_checksum<'a>(checksums: &'a str, file_name: &str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        let checksum = fields.next()?;
        fields
            .next()
            .is_none_or(|name| name.rsplit(['/', '*']).next() == Some(file_name))
            .then_some(checksum)
    })
}

/// Downloads `url` into `file`, and returns its SHA-256 checksum.
fn download_file(agent: &Agent, url: &str, file: &mut File) -> Result<String> {
    let body = agent.get(url).call()?.into_body();
    let progress = ProgressBar::new(body.content_length().unwrap_or(0))
        .with_style(ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}")?)
        .with_finish(ProgressFinish::AndClear);
    let mut reader = progress.wrap_read(body.into_with_config().limit(MAX_FILE_BYTES).reader());
    let (mut checksum, mut buffer) = (digest::Context::new(&digest::SHA256), vec![0; 64 * 1024]);
    loop {
        let length = reader.read(&mut buffer)?;
        if length == 0 {
            return Ok(pki::encode_hex(checksum.finish().as_ref()));
        }
        checksum.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
    }
}

/// Extracts only `tools`, and never builds an output path from the archive's paths.
fn extract_tools(archive: File, tools: &[Tool], binary_directory: &Path) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(tool) = tools.iter().find(|tool| path.ends_with(tool.name()))
            && entry.header().entry_type().is_file()
        {
            write_executable(&mut entry, &binary_directory.join(tool.name()))?;
        }
    }
    Ok(())
}

fn write_executable(content: &mut impl Read, path: &Path) -> Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(path)?;
    io::copy(content, &mut file)?;
    Ok(file.sync_all()?)
}
