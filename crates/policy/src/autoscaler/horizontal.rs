//! HorizontalPodAutoscalers, and the metrics on which they conflict with a vertical autoscaler.

use compact_str::CompactString;
use serde::Deserialize;

use super::MAX_PEERS;
use super::bounded::BoundedList;
use super::spec::TargetReference;
use crate::objects::cost::Nullable;
use crate::objects::{ContainerSize, PartialObject, Resource, Target};

const MAX_METRICS: usize = 256;

/// The `autoscaling/v2` spec.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HorizontalAutoscalerSpec {
    scale_target_ref: Nullable<TargetReference>,
    metrics: Nullable<BoundedList<MetricSpec, MAX_METRICS>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MetricSpec {
    r#type: Nullable<CompactString>,
    resource: Nullable<ResourceMetricSource>,
    container_resource: Nullable<ResourceMetricSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ResourceMetricSource {
    name: Nullable<CompactString>,
    container: Option<CompactString>,
    target: Nullable<MetricTarget>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct MetricTarget {
    r#type: Nullable<CompactString>,
}

#[derive(Debug, PartialEq)]
pub struct HorizontalAutoscaler {
    pub name: CompactString,
    pub target: Target,
    /// The CPU and memory metrics. Custom and external metrics do not depend on requests.
    pub(crate) metrics: Vec<Metric>,
    /// The error message, if `spec.metrics` was truncated.
    pub(super) overflow_error: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Metric {
    pub(super) index: usize,
    pub(crate) resource: Resource,
    /// `None` if the metric is for the whole pod.
    pub(super) container: Option<CompactString>,
    pub(crate) is_utilization: bool,
}

impl Metric {
    pub(crate) fn reads(&self, container: &ContainerSize) -> bool {
        self.container.as_ref().is_none_or(|name| *name == container.name)
    }
}

impl HorizontalAutoscaler {
    pub fn from_object(object: &PartialObject<HorizontalAutoscalerSpec>) -> Self {
        let spec = &*object.spec;
        let metrics = spec.metrics.iter().enumerate().filter_map(|(index, metric)| {
            let source = match metric.r#type.as_str() {
                "Resource" => &metric.resource,
                "ContainerResource" => &metric.container_resource,
                _ => return None,
            };
            Some(Metric {
                index,
                resource: Resource::from_name(&source.name)?,
                container: source.container.clone(),
                is_utilization: *source.target.r#type == "Utilization",
            })
        });
        let default_metric = (spec.metrics.is_empty()).then_some(Metric {
            index: 0,
            resource: Resource::Cpu,
            container: None,
            is_utilization: true,
        });
        Self {
            name: object.metadata.name.clone(),
            target: spec.scale_target_ref.to_target(),
            metrics: metrics.chain(default_metric).take(MAX_PEERS).collect(),
            overflow_error: spec.metrics.describe_overflow(),
        }
    }
}
