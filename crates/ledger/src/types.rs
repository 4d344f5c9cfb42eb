//! Type aliases and reserved names that every module uses.

/// The name of a resource, namespace, object or replica.
pub type Name = compact_str::CompactString;

/// The UID of a quota, which also names its ledger.
pub type QuotaId = std::sync::Arc<str>;

/// A parsed `resourceVersion`. Only versions of the same resource are comparable.
pub type ResourceVersion = u128;

/// A timestamp from this replica's monotonic clock. It is never compared with a peer's.
pub type Time = std::time::Duration;

/// The pseudo-resource that keys the watch version and high watermark of namespace labels. A quota
/// that counts Namespace objects uses a different key.
pub const NAMESPACE_LABELS_RESOURCE: &str = "namespace-labels";

/// The pseudo-namespace of cluster-scoped objects. It always exists and has no labels.
pub const CLUSTER_SCOPE: &str = "";
