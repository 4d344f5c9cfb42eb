//! A self-signed certificate that the replicas share through a Secret.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use plimsoll_runtime::client::{ApiClient, ResourceEndpoint};
use plimsoll_runtime::informer::WatchSource;
use plimsoll_runtime::informer::object_cache::{CachedObject, ObjectCache};
use plimsoll_runtime::throttled_log::log_failure;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::info;

use super::key_pair::{CertificateFiles, KeyPair};
use super::resolver::Certificates;
use crate::names::CERTIFICATE_SECRET;
use crate::options::Options;
use crate::ownership::build_owned_metadata;

const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_hours(1);
/// The time for the watch to deliver a written Secret, after which the write is repeated.
const WRITE_CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct SecretController {
    pub client: ApiClient,
    pub options: Options,
    pub certificates: Arc<Certificates>,
    pub secret: ObjectCache<Secret>,
    pub leadership: watch::Receiver<bool>,
}

impl SecretController {
    fn build_endpoint(&self) -> ResourceEndpoint {
        ResourceEndpoint::for_type::<Secret>().in_namespace(&self.options.namespace)
    }

    pub(crate) fn build_source(&self) -> WatchSource {
        WatchSource::Named(self.build_endpoint(), CERTIFICATE_SECRET)
    }

    /// Any replica creates a missing Secret, and the first create wins. Only the leader replaces an
    /// existing Secret.
    pub(crate) async fn run(mut self) {
        let mut changes = self.secret.subscribe();
        loop {
            let cached = changes.borrow_and_update().clone();
            let needs_renewal = match &cached {
                CachedObject::Unknown => false,
                CachedObject::Absent => true,
                CachedObject::Present(secret) => {
                    !self.load_secret(secret) && *self.leadership.borrow_and_update()
                }
            };
            if needs_renewal && let Err(error) = self.renew_secret(cached.as_present()).await {
                log_failure("cannot store a new certificate", &format_args!("{error:#}"));
            }
            let delay =
                if needs_renewal { WRITE_CONFIRMATION_TIMEOUT } else { EXPIRY_CHECK_INTERVAL };
            tokio::select! {
                _ = changes.changed() => {}
                _ = self.leadership.changed() => {}
                () = sleep(delay) => {}
            }
        }
    }

    /// Sets the Secret's certificate as pending. Returns false if the Secret must be replaced.
    fn load_secret(&self, secret: &Secret) -> bool {
        let read_key = |name: &str| {
            let content = secret.data.as_ref().and_then(|data| data.get(name));
            content.map(|content| content.0.clone()).context(format!("{name} is missing"))
        };
        let host = self.options.get_certificate_host();
        match CertificateFiles::read_with(read_key).and_then(|it| KeyPair::from_files(&it, &host)) {
            Ok(pair) => {
                let is_renewal_due = pair.is_renewal_due(Timestamp::now());
                self.certificates.set_pending(pair);
                !is_renewal_due
            }
            Err(error) => {
                log_failure("the stored certificate cannot be used", &format_args!("{error:#}"));
                false
            }
        }
    }

    async fn renew_secret(&self, stored: Option<&Secret>) -> Result<()> {
        let CertificateFiles { authority, certificate, key } =
            CertificateFiles::issue(&self.options.get_certificate_host(), Timestamp::now())?;
        let contents = [authority, certificate, key].map(ByteString);
        let data =
            Some(CertificateFiles::NAMES.map(String::from).into_iter().zip(contents).collect());
        let (client, endpoint) = (&self.client, self.build_endpoint());
        let result = match stored {
            Some(stored) => {
                let secret = Secret { data, ..stored.clone() };
                client.replace(&endpoint, CERTIFICATE_SECRET, &secret).await
            }
            None => {
                let metadata =
                    build_owned_metadata(client, &self.options, CERTIFICATE_SECRET).await?;
                let type_ = Some("kubernetes.io/tls".into());
                client
                    .create(&endpoint, &Secret { metadata, data, type_, ..Secret::default() })
                    .await
            }
        };
        match result {
            Ok(_) => info!(secret = CERTIFICATE_SECRET, "stored a new certificate"),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
