//! `/healthz` and `/readyz` over plain HTTP, and `/metrics` over HTTPS on a port of its own.

mod http_server;
mod metrics_server;
mod probes;
mod readiness;
mod replica_metrics;
mod scrape_access;

pub(crate) use metrics_server::{MetricsCollector, serve_metrics};
pub(crate) use probes::serve_probes;
pub(crate) use readiness::{Readiness, StartupCheck};
pub(crate) use replica_metrics::ReplicaMetrics;
