//! Combines the decisions of several features over a read-only view of a cluster.
//!
//! The operator implements [`ClusterView`] over its caches, and the commands over manifests
//! overlaid on stored objects. Both then call the functions here, so they cannot disagree on which
//! objects affect a decision.

mod autoscaler;
mod forecast;
#[cfg(test)]
mod tests;
mod view;

pub use autoscaler::{AutoscalerUpdate, build_autoscaler_context, validate_horizontal_autoscaler};
pub use forecast::{
    ForecastInput, ReplicaBounds, build_namespace_context, build_namespace_limit_usage,
    resolve_class_defaults,
};
pub use view::{ClusterView, build_pod_context, select_overcommit_class};
