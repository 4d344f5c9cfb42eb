//! The names of the objects that the operator manages for itself.

pub const WEBHOOK_CONFIGURATION: &str = "plimsoll";
pub const CERTIFICATE_SECRET: &str = "plimsoll-certificate";
pub const LEADER_LEASE: &str = "plimsoll-leader";
pub const REPLICA_LEASE_PREFIX: &str = "plimsoll-replica-";
/// The label of the Leases that lock an autoscaler's target during admission.
pub const TARGET_LOCK_LABEL: &str = "plimsoll.dev/target-claim";
/// The operator registers no webhook in a webhook configuration that has this annotation.
pub const BREAK_GLASS_ANNOTATION: &str = "plimsoll.dev/break-glass";
