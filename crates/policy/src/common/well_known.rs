//! The names and metadata keys that several features use.

/// The keys that Plimsoll has written and may remove later, as `LABELS;ANNOTATIONS`.
pub const MANAGED_KEYS_ANNOTATION: &str = "plimsoll.dev/managed-keys";
/// The annotations that record a pod's overcommit class, and its ratios for CPU and memory.
pub(crate) const OVERCOMMIT_ANNOTATION_KEYS: [&str; 3] = [
    "plimsoll.dev/overcommit-applied",
    "plimsoll.dev/overcommit-cpu",
    "plimsoll.dev/overcommit-memory",
];
/// On a volume claim, takes precedence over `storageClassName`.
pub(crate) const STORAGE_CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
/// Every ResourceQuota whose name has this prefix belongs to a pool.
pub const QUOTA_PREFIX: &str = "plimsoll-pool-";

/// Returns the name of the pool that manages the ResourceQuota named `quota`.
pub fn parse_pool_name(quota: &str) -> Option<&str> {
    quota.strip_prefix(QUOTA_PREFIX)?.split('.').next()
}
