//! The fields of a Service that affect its cost.

use compact_str::CompactString;
use serde::Deserialize;
use smallvec::SmallVec;

use super::{CostSource, Metadata, Nullable, ObjectUsage, ServiceUsage};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    metadata: Nullable<Metadata>,
    spec: Nullable<Spec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    r#type: Nullable<CompactString>,
    ports: Nullable<SmallVec<Port, 4>>,
    allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    node_port: Nullable<i32>,
}

impl CostSource for Service {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn compute_usage(&self) -> ObjectUsage {
        let spec = &self.spec;
        let node_ports = match (spec.r#type.as_str(), spec.allocate_load_balancer_node_ports) {
            ("LoadBalancer", Some(false)) => {
                spec.ports.iter().filter(|port| *port.node_port != 0).count()
            }
            ("LoadBalancer" | "NodePort", _) => spec.ports.len(),
            _ => 0,
        };
        ObjectUsage::Service(ServiceUsage {
            node_ports: node_ports.try_into().unwrap_or(u32::MAX),
            is_load_balancer: *spec.r#type == "LoadBalancer",
        })
    }
}
