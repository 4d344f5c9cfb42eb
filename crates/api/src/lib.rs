//! The `plimsoll.dev` kinds, as types.
//!
//! The doc comments on these types are what users read in `kubectl explain`.
//!
//! Each feature has a directory whose public items are all re-exported here, so a new kind needs
//! only its line in [`crds`].

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod autoscaler;
mod configuration;
mod forecast;
mod labels;
mod mode;
mod overcommit;
mod pool;
mod quota;
mod raw_quantity;
mod replication;
mod subject;
mod tenant;
#[cfg(test)]
mod tests;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use autoscaler::*;
pub use configuration::*;
pub use forecast::*;
pub use labels::*;
pub use mode::*;
pub use overcommit::*;
pub use pool::*;
pub use quota::*;
pub use raw_quantity::*;
pub use replication::*;
pub use subject::*;
pub use tenant::*;

pub const GROUP: &str = "plimsoll.dev";
pub const VERSION: &str = "v1alpha1";

/// Returns the CRD of every kind.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        CustomQuota::crd(),
        GlobalCustomQuota::crd(),
        GlobalResourceQuota::crd(),
        GlobalTenantResource::crd(),
        OvercommitClass::crd(),
        PlimsollConfiguration::crd(),
        QuantityLedger::crd(),
        ReplicationInventory::crd(),
        ResourcePool::crd(),
        ResourcePoolClaim::crd(),
        TenantResource::crd(),
        Tenant::crd(),
        TenantOwner::crd(),
        UsageReview::crd(),
    ]
}
