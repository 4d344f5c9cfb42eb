//! The caches that all features share.

pub(crate) mod configuration;
pub(crate) mod crds;
pub(crate) mod decode_check;
mod listeners;
pub(crate) mod namespaces;
pub(crate) mod observed_versions;
pub(crate) mod pod_ips;

pub(crate) use listeners::Listener;
