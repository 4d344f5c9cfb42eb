//! A range of Service addresses that no other sandbox on this machine uses.

use std::fmt;
use std::net::{Ipv4Addr, UdpSocket};
use std::ops::RangeInclusive;

use anyhow::{Context, Result};

/// Higher second octets are reserved for the pods of simulated nodes.
const SECOND_OCTETS: RangeInclusive<u8> = 1..=127;
const LOCK_PORT: u16 = 10_999;

/// A reserved /16. If two clusters shared a range, one's webhook calls could reach the other's
/// replicas.
pub(crate) struct ServiceRange {
    network: Ipv4Addr,
    /// A cross-process lock, which the kernel releases when this process exits.
    _lock: UdpSocket,
}

impl ServiceRange {
    pub(crate) fn reserve() -> Result<Self> {
        let lock = |network| {
            UdpSocket::bind((network, LOCK_PORT)).ok().map(|lock| Self { network, _lock: lock })
        };
        let mut networks = SECOND_OCTETS.map(|octet| Ipv4Addr::new(127, octet, 0, 0));
        networks.find_map(lock).context("too many sandboxes are running: no Service range is free")
    }
}

impl fmt::Display for ServiceRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/16", self.network)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_ranges_are_distinct_and_on_loopback() {
        let ranges = [(); 2].map(|()| ServiceRange::reserve().unwrap());
        assert_ne!(ranges[0].network, ranges[1].network);
        assert!(ranges.iter().all(|range| range.network.is_loopback()));
    }
}
