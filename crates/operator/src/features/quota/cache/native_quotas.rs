//! The limits of native ResourceQuotas.

use plimsoll_policy::quota::standard::{NativeLimits, ResourceQuotaObject};
use plimsoll_runtime::informer::Versioned;
use plimsoll_runtime::informer::store::{ObjectKey, Projection, Store};
use serde::Deserialize;

pub(crate) type NativeQuotaStore = Store<NativeLimits, NativeQuota>;

#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct NativeQuota(ResourceQuotaObject);

impl Versioned for NativeQuota {
    fn raw_resource_version(&self) -> &str {
        &self.0.metadata.resource_version
    }
}

impl Projection<NativeLimits> for NativeQuota {
    type Object = Self;

    fn key(Self(quota): &Self) -> ObjectKey {
        (quota.metadata.namespace.clone(), quota.metadata.name.clone())
    }

    fn project(Self(quota): Self) -> Option<NativeLimits> {
        Some(NativeLimits::new(&quota))
    }
}
