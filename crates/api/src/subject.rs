//! The subjects of owner and administrator lists.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A user, a group or a service account.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Subject {
    /// What the name stands for.
    pub kind: SubjectKind,

    /// The name as the API server knows it. That of a service account is
    /// `system:serviceaccount:NAMESPACE:NAME`.
    pub name: String,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub enum SubjectKind {
    #[default]
    User,
    Group,
    ServiceAccount,
}

impl SubjectKind {
    /// Returns the `kind` of such a subject in a RoleBinding.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "User",
            Self::Group => "Group",
            Self::ServiceAccount => "ServiceAccount",
        }
    }
}
