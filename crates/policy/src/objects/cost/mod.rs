//! What an object costs, by the rules of Kubernetes' ResourceQuota.
//!
//! These types deserialize directly from admission requests and watch events. They decode only the
//! fields that affect cost, and treat null as a missing field.

mod amounts;
mod device_claim;
mod model;
mod nullable;
mod pod;
mod pod_totals;
mod pod_usage;
mod service;
mod source;
#[cfg(test)]
mod tests;
mod usage;
mod volume_claim;

pub(crate) use amounts::{ResourceAmounts, Resources};
pub use device_claim::DeviceClaim;
pub use model::{CostModel, PODS};
pub(crate) use model::{DEVICE_CLAIMS, SERVICES, VOLUME_CLAIMS};
pub(crate) use nullable::{Nullable, deserialize_or_default};
pub(crate) use pod::{Container, is_final_phase};
pub use pod::{Pod, Spec as PodSpec};
pub(crate) use pod_totals::{compute_peak_amounts, is_pod_level};
pub(crate) use pod_usage::ComputeResource;
pub use pod_usage::PodUsage;
pub use service::Service;
pub use source::{CostSource, CountedObject, Metadata};
pub use usage::{DeviceClaimUsage, ObjectUsage, ServiceUsage, VolumeClaimUsage};
pub use volume_claim::VolumeClaim;
