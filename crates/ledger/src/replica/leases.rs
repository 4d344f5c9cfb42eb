//! Applies changes of Leases and leadership, and this replica's join and leave.

use std::mem;

use super::state::Replica;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::types::{Name, ResourceVersion, Time};

impl<Q: QuotaDefinition> Replica<Q> {
    /// Starts spending under `identity`, whose Lease was created by a call sent at `sent_at`. The
    /// quotas must have been listed after `sent_at`.
    pub fn join(&mut self, identity: Name, sent_at: Time) {
        self.membership.join(identity, sent_at);
        self.holds.start_epoch();
        for state in self.quota_states.values_mut() {
            // Rule 6: a peer may have allocated the capacity of an earlier identity.
            state.discard_unused_capacity();
            state.load_shares(&self.membership);
        }
        self.mark_all_dirty();
    }

    /// Reports a successful renewal. It is ignored if the Lease expired before `now`.
    pub fn on_lease_renewed(&mut self, now: Time, sent_at: Time) {
        self.membership.renew_lease(now, sent_at);
    }

    /// Reports that this replica's Lease was deleted. Do not recreate it: call [`Self::join`] with
    /// a new identity.
    pub fn on_lease_lost(&mut self) {
        self.membership.invalidate_lease();
    }

    /// The identity under which this replica spends. `None` if its Lease has expired.
    pub fn identity(&self, now: Time) -> Option<&Name> {
        self.membership.identity(now)
    }

    /// Reports a Lease watch event. `version` is `None` if the Lease was deleted.
    pub fn on_lease_changed(
        &mut self,
        now: Time,
        replica: &Name,
        version: Option<ResourceVersion>,
        has_left: bool,
    ) {
        self.membership.observe_peer_lease(now, replica, version, has_left);
    }

    /// Reports a list of all Leases, as each replica's identity, Lease version and whether it has
    /// left.
    pub fn on_leases_listed(
        &mut self,
        now: Time,
        sent_at: Time,
        leases: &[(Name, ResourceVersion, bool)],
    ) {
        self.membership.apply_lease_list(now, sent_at, leases);
        self.mark_all_dirty();
    }

    /// Peers that may be admitting requests.
    pub fn live_peers(&self) -> impl Iterator<Item = &Name> {
        self.membership.live_peers()
    }

    /// A leader also creates ledgers and removes terminated peers. Two concurrent leaders are safe.
    pub fn set_leader(&mut self, is_leader: bool) {
        if mem::replace(&mut self.is_leader, is_leader) != is_leader {
            self.mark_all_dirty();
        }
    }

    /// Releases all unused capacity now, and the capacity of each hold when it ends.
    pub fn leave(&mut self) {
        self.is_leaving = true;
        self.quota_states.values_mut().for_each(|state| state.discard_unused_capacity());
        self.mark_all_dirty();
    }

    /// Whether no observed ledger has a share of this replica, and no ledger call is in flight.
    pub fn has_no_share(&self) -> bool {
        let is_released = |state: &QuotaState<Q>| {
            state.sync_state.in_flight_call.is_none() && !state.own_share.has_positive()
        };
        self.quota_states.values().all(|state| is_released(state))
    }
}
