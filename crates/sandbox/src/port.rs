//! Reserves ports, so that a server can restart on the same port.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Above most well-known services.
const MIN_PORT: u16 = 11_000;

/// A loopback TCP port that no other sandbox reserves until this value is dropped.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port with the same number is a cross-process lock, which the kernel releases when
    /// this process exits.
    _lock: UdpSocket,
}

impl Port {
    /// Picks a port outside the ephemeral range, where no outgoing connection can take it.
    pub fn reserve() -> Result<Self> {
        let ephemeral = read_ephemeral_range();
        let (mut candidates, mut fallback_ports): (Vec<u16>, Vec<u16>) =
            (MIN_PORT..=u16::MAX).partition(|port| !ephemeral.contains(port));
        fastrand::shuffle(&mut candidates);
        fastrand::shuffle(&mut fallback_ports);
        candidates
            .into_iter()
            .chain(fallback_ports)
            .find_map(Self::try_reserve)
            .context("no loopback port is free")
    }

    fn try_reserve(port: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let lock = UdpSocket::bind(address).ok()?;
        // The probe binds but never listens, so a child that inherits it during a fork cannot block
        // the port.
        let probe = TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(address).ok()?;
        Some(Self { address, _lock: lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

fn read_ephemeral_range() -> RangeInclusive<u16> {
    let text =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut bounds = text.split_whitespace().filter_map(|bound| bound.parse().ok());
    bounds.next().unwrap_or(32_768)..=bounds.next().unwrap_or(60_999)
}
