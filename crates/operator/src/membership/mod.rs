//! The replicas' Leases: this replica's right to admit, its peers, and leader election.

mod lease_informer;
mod peers;
mod renewal;
mod state;

pub(crate) use lease_informer::{LeaseSink, list_leases};
pub(crate) use renewal::{LeaseRenewer, generate_process_name};
pub(crate) use state::{Membership, ShareProtocol, lease_endpoint};

pub(crate) use crate::cache::observed_versions::VersionKey;
