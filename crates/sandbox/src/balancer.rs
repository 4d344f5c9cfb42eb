//! A TCP load balancer that replaces kube-proxy.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use crate::task::{self, Task};

/// Large enough for the AdmissionReview of a large pod, so that relaying it takes one write.
const BUFFER_BYTES: usize = 32 * 1024;

/// Distributes new TCP connections round-robin, skipping backends that refuse the connection.
#[derive(Debug)]
pub struct Balancer {
    address: SocketAddr,
    backends: Arc<Mutex<Backends>>,
    _task: Task,
}

#[derive(Debug, Default)]
struct Backends {
    addresses: Vec<SocketAddr>,
    next_index: usize,
}

impl Backends {
    fn rotate_addresses(&mut self) -> Vec<SocketAddr> {
        let mut order = self.addresses.clone();
        order.rotate_left(self.next_index.checked_rem(self.addresses.len()).unwrap_or(0));
        self.next_index = self.next_index.wrapping_add(1);
        order
    }
}

impl Balancer {
    /// Listens on a loopback address, with no backends yet. Port 0 picks a free port.
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let backends = Arc::<Mutex<Backends>>::default();
        let task_backends = backends.clone();
        let task = task::spawn_accept_loop(listener, move |client| {
            relay_connection(client, task_backends.lock().rotate_addresses())
        });
        Ok(Self { address, backends, _task: task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Replaces the backends for new connections. Established connections are unaffected.
    pub fn set_backends(&self, backends: impl IntoIterator<Item = SocketAddr>) -> Result<()> {
        let addresses: Vec<_> = backends.into_iter().collect();
        for address in &addresses {
            ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
        }
        self.backends.lock().addresses = addresses;
        Ok(())
    }
}

async fn relay_connection(mut client: TcpStream, backends: Vec<SocketAddr>) -> std::io::Result<()> {
    for address in backends {
        if let Ok(mut backend) = TcpStream::connect(address).await {
            backend.set_nodelay(true)?;
            tokio::io::copy_bidirectional_with_sizes(
                &mut client,
                &mut backend,
                BUFFER_BYTES,
                BUFFER_BYTES,
            )
            .await?;
            break;
        }
    }
    Ok(())
}
