//! The result of planning for one claim.

use plimsoll_api::PoolReference;
use plimsoll_quantity::ResourceList;

use super::assignment::BlockReason;
use super::queue::PendingReason;

/// The planner's result for one claim.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimState {
    /// The generation of the claim that was planned.
    pub generation: i64,
    /// False if the pool is in Audit.
    pub is_enforced: bool,
    pub(super) pool: Option<PoolReference>,
    pub(super) granted: Option<ResourceList>,
    pub(super) phase: ClaimPhase,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum ClaimPhase {
    Granted,
    Waiting(PendingReason),
    Blocked(BlockReason),
}
