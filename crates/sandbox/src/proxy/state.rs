//! The fault settings and request log that the connections of a proxy share.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::request::RecordedRequest;
use crate::connection::Endpoint;

/// Matches every resource in the fault settings of a [`FaultProxy`](crate::FaultProxy).
pub const ANY_RESOURCE: &str = "*";

pub(super) struct ProxyState {
    pub api_server: Endpoint,
    pub faults: watch::Sender<Faults>,
    pub recorded_requests: Mutex<Vec<RecordedRequest>>,
}

#[derive(Clone, Default)]
pub(super) struct Faults {
    pub disconnected_watches: ResourceSet,
    pub failed_lists: ResourceSet,
    pub stalled_watches: ResourceSet,
    pub dropped_responses: ResourceSet,
    pub delay: Duration,
    pub is_throttled: bool,
}

#[derive(Clone, Default)]
pub(super) struct ResourceSet(BTreeSet<String>);

impl ResourceSet {
    pub(super) fn contains(&self, resource: &str) -> bool {
        self.0.contains(resource) || self.0.contains(ANY_RESOURCE)
    }

    pub(super) fn set_enabled(&mut self, resource: &str, is_enabled: bool) {
        if is_enabled {
            self.0.insert(resource.to_owned());
        } else {
            self.0.remove(resource);
        }
    }
}
