//! The fields of a ResourceClaim that affect its cost.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_quantity::Quantity;
use serde::Deserialize;

use super::{CostSource, DeviceClaimUsage, Metadata, Nullable, ObjectUsage};

/// The maximum number of devices allocated to one claim, and so the cost of `allocationMode: All`.
const MAX_DEVICES: i64 = 32;

/// A ResourceClaim.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClaim {
    metadata: Nullable<Metadata>,
    spec: Nullable<Spec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    devices: Nullable<Devices>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Devices {
    requests: Nullable<Vec<Request>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<DeviceSelection>,
    first_available: Nullable<Vec<DeviceSelection>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceSelection {
    device_class_name: Nullable<CompactString>,
    allocation_mode: Nullable<CompactString>,
    count: Nullable<i64>,
}

impl DeviceSelection {
    fn count_devices(&self) -> Quantity {
        Quantity::from(if *self.allocation_mode == "All" {
            MAX_DEVICES
        } else {
            (*self.count).max(1)
        })
    }
}

impl CostSource for DeviceClaim {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn compute_usage(&self) -> ObjectUsage {
        let mut by_class = Vec::new();
        for request in self.spec.devices.requests.iter() {
            // Any one selection may be allocated, so each class is charged for its largest.
            let mut largest = BTreeMap::<CompactString, Quantity>::new();
            for selection in request.exactly.iter().chain(request.first_available.iter()) {
                let devices = largest.entry((*selection.device_class_name).clone()).or_default();
                *devices = selection.count_devices().max(*devices);
            }
            by_class.extend(largest);
        }
        ObjectUsage::DeviceClaim(Arc::new(DeviceClaimUsage { by_class: by_class.into() }))
    }
}
