//! One limit of a quota.

use plimsoll_quantity::Quantity;

use crate::types::Name;

/// The hard limit on one key of a quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub key: Name,
    /// The resources whose objects are charged to `key`.
    pub group_resources: Vec<Name>,
    pub hard: Quantity,
}
