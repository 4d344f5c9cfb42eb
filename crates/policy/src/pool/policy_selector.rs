//! The namespace selectors of pools, for the guard on namespace labels.

use plimsoll_api::Mode;

use super::Pool;
use crate::namespace_labels::{PolicyKind, PolicySelector};

impl PolicyKind {
    pub const POOL: Self = Self { rank: 2, plural: "resourcepools", display_name: "ResourcePool" };
}

impl<'a> PolicySelector<'a> {
    /// `cluster_mode` is the mode of the PlimsollConfiguration.
    pub fn from_pool(pool: &'a Pool, cluster_mode: Mode) -> Self {
        let (name, selectors) = (pool.name(), pool.selectors());
        Self {
            kind: PolicyKind::POOL,
            name,
            selectors,
            is_enforced: pool.is_enforced(cluster_mode),
        }
    }
}
