//! A real Kubernetes control plane on loopback, with load generation and fault injection.
//!
//! [`Sandbox`] runs the cluster. [`Replica`] runs Plimsoll against it, behind a [`Balancer`] and
//! optionally through a [`FaultProxy`]. [`Load`] sends concurrent requests. Every process and task
//! stops when its value is dropped, or when this process exits.

#[cfg(not(unix))]
compile_error!("the Plimsoll sandbox runs on Linux only");

mod balancer;
mod binaries;
mod cluster;
mod connection;
mod control_plane;
mod kubeconfig;
mod load;
mod node;
mod pki;
mod port;
mod process;
mod proxy;
mod rejection;
mod replica;
mod replica_runner;
mod service_range;
mod task;
mod temp_directory;
mod tools;
mod wait;

pub use balancer::Balancer;
pub use binaries::{BINARY_DIRECTORY_VARIABLE, Binaries, Tool};
pub use cluster::{Options, Sandbox};
pub use connection::{Connection, Endpoint, HttpRequest, HttpResponse};
pub use load::{Load, RequestResult};
pub use node::UNMANAGED_POD_KEY;
pub use pki::{CertificateAuthority, ServingCertificate};
pub use port::Port;
pub use process::{MemoryUsage, Process, Signal, build_local_command};
pub use proxy::{ANY_RESOURCE, FaultProxy, RecordedRequest, Verb};
pub use replica::Replica;
pub use temp_directory::TempDirectory;
pub use wait::{wait_for, wait_until};
