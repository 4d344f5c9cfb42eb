//! The certificates of one replica.

use std::sync::Arc;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tracing::info;

use super::bundle::encode_bundle;
use super::key_pair::KeyPair;

#[derive(Debug, Default)]
pub(crate) struct Certificates {
    /// The latest certificate from the source.
    pub pending: watch::Sender<Option<Arc<KeyPair>>>,
    serving: watch::Sender<Option<Arc<KeyPair>>>,
    /// The CA bundle of `pending` and `serving`.
    pub required_authorities: watch::Sender<String>,
    /// The CA bundle that the Leases of all replicas publish.
    pub peer_authorities: watch::Sender<String>,
}

impl Certificates {
    pub(crate) fn set_pending(&self, pair: KeyPair) {
        if self.pending.borrow().as_deref() != Some(&pair) {
            self.pending.send_replace(Some(Arc::new(pair)));
            self.update_required_authorities();
        }
    }

    pub(crate) fn set_serving(&self, pair: Arc<KeyPair>) {
        info!(expires = %pair.not_after, "serving a certificate");
        self.serving.send_replace(Some(pair));
        self.update_required_authorities();
    }

    pub(crate) fn get_serving(&self) -> Option<Arc<KeyPair>> {
        self.serving.borrow().clone()
    }

    fn update_required_authorities(&self) {
        self.required_authorities.send_modify(|bundle| {
            let pairs = [self.pending.borrow().clone(), self.get_serving()].into_iter().flatten();
            *bundle = encode_bundle(pairs.flat_map(|pair| pair.authorities.clone()));
        });
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.serving.borrow().as_ref().map(|pair| pair.key.clone())
    }
}
