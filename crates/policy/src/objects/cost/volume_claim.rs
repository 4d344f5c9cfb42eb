//! The fields of a PersistentVolumeClaim that affect its cost.

use std::sync::Arc;

use compact_str::CompactString;
use serde::Deserialize;

use super::amounts::{ResourceAmounts, Resources};
use super::{CostSource, Metadata, Nullable, ObjectUsage, VolumeClaimUsage};

/// A PersistentVolumeClaim.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeClaim {
    metadata: Nullable<Metadata>,
    spec: Nullable<Spec>,
    status: Nullable<Status>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    resources: Nullable<Resources>,
    storage_class_name: Nullable<CompactString>,
    volume_attributes_class_name: Nullable<CompactString>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocated_resources: Nullable<ResourceAmounts>,
    current_volume_attributes_class_name: Nullable<CompactString>,
    modify_volume_status: Nullable<Modification>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Modification {
    target_volume_attributes_class_name: Nullable<CompactString>,
}

impl CostSource for VolumeClaim {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn compute_usage(&self) -> ObjectUsage {
        let Self { metadata, spec, status } = self;
        let requested = spec.resources.requests.get("storage");
        // An empty annotation can be added to a bound claim, and must not override
        // `spec.storageClassName`.
        let annotated_class =
            metadata.annotations.storage_class.as_ref().filter(|class| !class.is_empty());
        let attributes_classes = [
            &*spec.volume_attributes_class_name,
            &*status.current_volume_attributes_class_name,
            &*status.modify_volume_status.target_volume_attributes_class_name,
        ];
        ObjectUsage::VolumeClaim(Arc::new(VolumeClaimUsage {
            storage: requested.max(status.allocated_resources.get("storage")).round_up_to_whole(),
            storage_class: annotated_class.unwrap_or(&spec.storage_class_name).clone(),
            attributes_classes: attributes_classes
                .into_iter()
                .filter(|class| !class.is_empty())
                .cloned()
                .collect(),
        }))
    }
}
