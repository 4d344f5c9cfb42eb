use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::cache::InstallSource;
use super::catalog::Bundle;
use super::{Binaries, cache};
use crate::pki::encode_hex;
use crate::task::{self, Task};

/// A local server that serves the control plane bundle under the upstream releases' paths.
struct ReleaseServer {
    origin: String,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    _server: Task,
}

fn get_url_path(url: &str) -> &str {
    url.trim_start_matches("https:/")
}

fn build_archive(name: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for file in ["README.md", name] {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.len() as u64);
        archive.append_data(&mut header, format!("release/{file}"), file.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

impl ReleaseServer {
    /// Each executable contains its own name. Each file is served once, so a second download fails.
    async fn serve() -> Self {
        let mut files = HashMap::new();
        for download in Bundle::ControlPlane.list_downloads().unwrap() {
            let (name, file_name) =
                (download.tools[0].name(), download.url.rsplit('/').next().unwrap());
            let content = if file_name == name { name.into() } else { build_archive(name) };
            let checksum =
                encode_hex(ring::digest::digest(&ring::digest::SHA256, &content).as_ref());
            let checksums = if file_name == name {
                checksum
            } else {
                format!("00  other.zip\n{checksum}  {file_name}\n")
            };
            files.insert(get_url_path(&download.checksum_url).to_owned(), checksums.into_bytes());
            files.insert(get_url_path(&download.url).to_owned(), content);
        }
        let files = Arc::new(Mutex::new(files));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let published = files.clone();
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let file = published.lock().remove(request.uri().path());
            let response = http::Response::builder().status(if file.is_some() { 200 } else { 404 });
            std::future::ready(response.body(Full::<bytes::Bytes>::from(file.unwrap_or_default())))
        });
        let serve = move |stream| {
            http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone())
        };
        Self { origin, files, _server: task::spawn_accept_loop(listener, serve) }
    }

    async fn install(&self, cache: &Path) -> Result<PathBuf> {
        let mut downloads = Bundle::ControlPlane.list_downloads()?;
        for url in downloads
            .iter_mut()
            .flat_map(|download| [&mut download.url, &mut download.checksum_url])
        {
            *url = format!("{}{}", self.origin, get_url_path(url));
        }
        cache::ensure_installed(cache, Bundle::ControlPlane, || {
            Ok(InstallSource::Releases(downloads))
        })
        .await
    }
}

#[tokio::test]
async fn concurrent_installs_download_once() {
    let (server, cache) = (ReleaseServer::serve().await, tempfile::tempdir().unwrap());
    let (first, second) = tokio::join!(server.install(cache.path()), server.install(cache.path()));
    let binary_directory = first.unwrap();
    assert_eq!(binary_directory, second.unwrap());
    let binaries = Binaries::locate(Some(&binary_directory)).await.unwrap();
    for tool in Bundle::ControlPlane.tools() {
        assert_eq!(fs::read_to_string(binaries.path(tool)).unwrap(), tool.name());
    }
    assert!(!binary_directory.join("README.md").exists());
}

#[tokio::test]
async fn bad_checksum_fails_and_next_install_restarts() {
    let (server, cache) = (ReleaseServer::serve().await, tempfile::tempdir().unwrap());
    server
        .files
        .lock()
        .iter_mut()
        .find(|(path, _)| path.ends_with("/kubectl"))
        .unwrap()
        .1
        .push(b'!');
    let error = format!("{:#}", server.install(cache.path()).await.unwrap_err());
    assert!(error.contains("kubectl: the SHA-256 checksum is"), "{error}");

    let binary_directory = cache.path().join(Bundle::ControlPlane.id()).join("bin");
    let error = Binaries::locate(Some(&binary_directory)).await.unwrap_err().to_string();
    assert!(error.ends_with("is missing these executables: kubectl"), "{error}");

    assert_eq!(ReleaseServer::serve().await.install(cache.path()).await.unwrap(), binary_directory);
    assert_eq!(fs::read_to_string(binary_directory.join("kubectl")).unwrap(), "kubectl");
}
