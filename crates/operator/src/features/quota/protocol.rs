//! Connects the replicas' Leases to the share protocol.

use std::time::Instant;

use plimsoll_ledger::{Name, ResourceVersion};

use super::state::Quotas;
use crate::membership::ShareProtocol;

impl ShareProtocol for Quotas {
    fn get_identity(&self) -> Option<Name> {
        self.read(|state| state.replica.identity(self.now()).cloned())
    }

    fn list_live_peers(&self) -> Vec<Name> {
        self.read(|state| state.replica.live_peers().cloned().collect())
    }

    fn on_lease_created(&self, identity: Name, sent_at: Instant) {
        self.update(|state, _| state.replica.join(identity, self.to_time(sent_at)));
    }

    fn on_lease_renewed(&self, sent_at: Instant) {
        self.update(|state, now| state.replica.on_lease_renewed(now, self.to_time(sent_at)));
    }

    fn on_lease_lost(&self) {
        self.update(|state, _| state.replica.on_lease_lost());
    }

    fn on_leases_listed(&self, sent_at: Instant, leases: &[(Name, ResourceVersion, bool)]) {
        self.update(|state, now| {
            state.replica.on_leases_listed(now, self.to_time(sent_at), leases)
        });
    }

    fn on_lease_changed(&self, name: &Name, version: Option<ResourceVersion>, has_left: bool) {
        self.update(|state, now| state.replica.on_lease_changed(now, name, version, has_left));
    }

    fn on_leadership_changed(&self, is_leader: bool) {
        self.update(|state, _| state.replica.set_leader(is_leader));
    }

    fn start_leaving(&self) {
        self.update(|state, _| state.replica.leave());
    }

    fn has_no_share(&self) -> bool {
        self.read(|state| state.replica.has_no_share())
    }
}
