//! The ClusterRoles and RBAC verbs of tenancy.

/// The ClusterRole of an owner whose own roles do not let them edit their namespaces.
pub const EDITOR_ROLE: &str = "plimsoll-namespace-editor";

/// The ClusterRole, and its binding, through which owners create namespaces.
pub const CREATOR_ROLE: &str = "plimsoll-namespace-creator";

/// A verb on `tenants` that [`CREATOR_ROLE`] includes and that authorizes no request. Match
/// conditions test it to select the callers whose namespace writes are intercepted, so the
/// permission to create namespaces always comes with the check.
pub const CREATOR_VERB: &str = "join";

/// The ClusterRole, and its binding, for the configuration's `administrators`.
pub const ADMINISTRATOR_ROLE: &str = "plimsoll-administrator";

/// A verb on `tenants` that [`ADMINISTRATOR_ROLE`] includes and that authorizes no request. The
/// static admission policies cannot read the configuration, and identify its administrators by this
/// verb.
pub const ADMINISTRATOR_VERB: &str = "administer";
