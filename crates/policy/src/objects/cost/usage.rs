//! The compact form in which caches store what an object costs.

use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_quantity::Quantity;

use super::PodUsage;
use crate::common::text::hash_text;

/// Everything that a quota needs to compute the cost of one object. Cloning does not allocate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ObjectUsage {
    /// An object that is only counted. An object that fails to decode also gets this value, and
    /// counts as one live object in every scope.
    #[default]
    CountOnly,
    /// A cluster-scoped object with a Tenant label. The value is a hash of the Tenant's name.
    TenantMember(u64),
    Pod(Arc<PodUsage>),
    Service(ServiceUsage),
    VolumeClaim(Arc<VolumeClaimUsage>),
    DeviceClaim(Arc<DeviceClaimUsage>),
}

impl ObjectUsage {
    pub(crate) fn from_tenant_name(tenant: &str) -> Self {
        Self::TenantMember(hash_text(tenant))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServiceUsage {
    pub(crate) node_ports: u32,
    pub(crate) is_load_balancer: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct VolumeClaimUsage {
    pub(crate) storage: Quantity,
    /// Empty for a claim with no class.
    pub(crate) storage_class: CompactString,
    /// More than one while the volume moves between classes.
    pub(crate) attributes_classes: Vec<CompactString>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct DeviceClaimUsage {
    pub(super) by_class: Box<[(CompactString, Quantity)]>,
}

impl DeviceClaimUsage {
    pub(crate) fn count_devices(&self, class: &str) -> Quantity {
        self.by_class.iter().filter(|(name, _)| name == class).map(|(_, devices)| devices).sum()
    }
}
