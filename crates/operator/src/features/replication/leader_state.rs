//! What the controller publishes for the webhook configuration and the metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_policy::replication::Id;
use plimsoll_policy::replication::webhook_rules::GuardedResources;
use prometheus_client::metrics::counter::Counter;

#[derive(Default)]
pub(super) struct LeaderState {
    /// The resources of all created objects. `None` until the inventories have been listed.
    pub guarded_resources: Mutex<Option<GuardedResources>>,
    pub worker_metrics: Mutex<BTreeMap<Id, Arc<WorkerMetrics>>>,
}

pub(super) struct WorkerMetrics {
    pub stats: Mutex<ReplicationStats>,
    /// All TenantResources share one counter, so that it does not decrease when one is deleted.
    pub notification_count: Counter,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ReplicationStats {
    pub is_ready: bool,
    pub object_count: usize,
    pub failure_count: usize,
    pub missing_source_count: usize,
}
