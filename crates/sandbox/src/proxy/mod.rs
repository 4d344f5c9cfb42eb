//! A proxy that injects API server faults for one client.

mod relay;
mod request;
mod state;

pub use request::{RecordedRequest, Verb};
pub use state::ANY_RESOURCE;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::control_plane::ControlPlane;
use crate::task::Task;
use crate::{kubeconfig, task};
use state::{Faults, ProxyState};

/// A proxy between one client and the API server. Resources are identified by their plural name.
///
/// It forwards the client's token and adds no credentials, so it grants no access to other local
/// users.
pub struct FaultProxy {
    kubeconfig: PathBuf,
    state: Arc<ProxyState>,
    _task: Task,
}

impl FaultProxy {
    pub(crate) async fn start(control_plane: &ControlPlane, token: &str) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let config = kubeconfig::render_kubeconfig(address, &control_plane.ca_pem, token);
        let kubeconfig = control_plane
            .directory
            .write_file(&format!("proxy-{}.kubeconfig", address.port()), config)?;
        let tls = TlsAcceptor::from(control_plane.identity.build_server_config()?);
        let state = Arc::new(ProxyState {
            api_server: control_plane.endpoint()?,
            faults: Default::default(),
            recorded_requests: Mutex::default(),
        });
        let task_state = state.clone();
        let task = task::spawn_accept_loop(listener, move |client| {
            relay::serve_connection(tls.accept(client), task_state.clone())
        });
        Ok(Self { kubeconfig, state, _task: task })
    }

    /// A kubeconfig with the client's token and the proxy's address.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Closes open watches of `resource`, and responds to new ones with 503.
    pub fn disconnect_watches(&self, resource: &str, is_enabled: bool) {
        self.state
            .faults
            .send_modify(|faults| faults.disconnected_watches.set_enabled(resource, is_enabled));
    }

    /// Responds to lists of `resource` with 503.
    pub fn fail_lists(&self, resource: &str, is_enabled: bool) {
        self.state
            .faults
            .send_modify(|faults| faults.failed_lists.set_enabled(resource, is_enabled));
    }

    /// Keeps watches of `resource` open, and withholds their events until the fault is disabled.
    pub fn stall_watches(&self, resource: &str, is_enabled: bool) {
        self.state
            .faults
            .send_modify(|faults| faults.stalled_watches.set_enabled(resource, is_enabled));
    }

    /// Forwards writes to `resource`, then closes the connection instead of responding.
    pub fn drop_write_responses(&self, resource: &str, is_enabled: bool) {
        self.state
            .faults
            .send_modify(|faults| faults.dropped_responses.set_enabled(resource, is_enabled));
    }

    /// Delays every new request by `delay` before forwarding it.
    pub fn set_delay(&self, delay: Duration) {
        self.state.faults.send_modify(|faults| faults.delay = delay);
    }

    /// Responds to every new request with 429.
    pub fn set_throttled(&self, is_enabled: bool) {
        self.state.faults.send_modify(|faults| faults.is_throttled = is_enabled);
    }

    /// Disables every fault.
    pub fn clear_faults(&self) {
        self.state.faults.send_replace(Faults::default());
    }

    /// The recorded requests, oldest first.
    pub fn requests(&self) -> Vec<RecordedRequest> {
        self.state.recorded_requests.lock().clone()
    }

    pub fn count_requests(&self, matches: impl Fn(&RecordedRequest) -> bool) -> usize {
        self.state.recorded_requests.lock().iter().filter(|request| matches(request)).count()
    }

    pub fn clear_requests(&self) {
        self.state.recorded_requests.lock().clear();
    }
}
