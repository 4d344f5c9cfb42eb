//! The labels that several features or crates use: Kubernetes' well-known ones, and Plimsoll's own.

/// The API server sets this label to the name of each namespace.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// The Pod Security level that the API server enforces in a namespace.
pub const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
/// The key and value of the label on every object that Plimsoll creates.
pub const MANAGED_BY_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "plimsoll");

/// The label that assigns a namespace to the Tenant that it names. Objects that Plimsoll manages
/// for a Tenant have it too.
pub const TENANT_LABEL: &str = "plimsoll.dev/tenant";
/// With the value `true` on a service account, makes it an owner of its namespace's Tenant.
pub const PROMOTE_LABEL: &str = "plimsoll.dev/promote";
/// With the value `true` on a namespace of a Tenant, cordons that namespace.
pub const CORDONED_LABEL: &str = "plimsoll.dev/cordoned";
