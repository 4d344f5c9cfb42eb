//! The serving certificate.
//!
//! A source sets a *pending* certificate. Each replica publishes the CAs of its pending and serving
//! certificates in its Lease, and the leader puts all of them in the webhooks' `caBundle`. A replica
//! serves its pending certificate only after it has observed that, so no call fails during a
//! rotation, or while replicas have different sources.

pub(crate) mod bundle;
pub(crate) mod directory;
mod key_pair;
mod resolver;
pub(crate) mod secret;

pub(crate) use key_pair::{KeyPair, build_crypto_provider};
pub(crate) use resolver::Certificates;
