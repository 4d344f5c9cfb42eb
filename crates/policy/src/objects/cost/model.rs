//! The resources whose cost depends on their fields.

pub const PODS: &str = "pods";
pub(crate) const SERVICES: &str = "services";
pub(crate) const VOLUME_CLAIMS: &str = "persistentvolumeclaims";
pub(crate) const DEVICE_CLAIMS: &str = "resourceclaims.resource.k8s.io";

/// Which [`CostSource`](super::CostSource) decodes the objects of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CostModel {
    Pod,
    Service,
    VolumeClaim,
    DeviceClaim,
    CountOnly,
}

impl CostModel {
    pub fn from_group_resource(group_resource: &str) -> Self {
        match group_resource {
            PODS => Self::Pod,
            SERVICES => Self::Service,
            VOLUME_CLAIMS => Self::VolumeClaim,
            DEVICE_CLAIMS => Self::DeviceClaim,
            _ => Self::CountOnly,
        }
    }
}
