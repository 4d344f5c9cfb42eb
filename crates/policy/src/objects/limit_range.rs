//! A LimitRange, and the bounds that it puts on cpu and memory.

use compact_str::CompactString;
use plimsoll_quantity::Quantity;
use serde::Deserialize;

use super::cost::{Nullable, ResourceAmounts};
use super::{NANOS_PER_MILLI, PartialObject, PerResource, Resource};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRangeSpec {
    limits: Nullable<Vec<LimitRangeItem>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LimitRangeItem {
    pub(crate) r#type: Nullable<CompactString>,
    pub(crate) min: Nullable<ResourceAmounts>,
    pub(crate) max: Nullable<ResourceAmounts>,
    pub(crate) default: Nullable<ResourceAmounts>,
    pub(crate) default_request: Nullable<ResourceAmounts>,
    pub(crate) max_limit_request_ratio: Nullable<ResourceAmounts>,
}

/// The `type` of a LimitRange item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LimitType {
    Container,
    Pod,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    pub(crate) min: Option<Quantity>,
    pub(crate) max: Option<Quantity>,
    /// `maxLimitRequestRatio`.
    pub(crate) ratio: Option<Quantity>,
}

#[derive(Debug, PartialEq)]
pub struct LimitRange {
    pub(crate) name: CompactString,
    items: Box<[(LimitType, PerResource<Bounds>)]>,
    pub(crate) spec_items: Vec<LimitRangeItem>,
}

impl LimitRange {
    pub fn from_object(object: &PartialObject<LimitRangeSpec>) -> Self {
        let items = object.spec.limits.iter().filter_map(|item| {
            let limit_type = match item.r#type.as_str() {
                "Container" => LimitType::Container,
                "Pod" => LimitType::Pod,
                _ => return None,
            };
            let bounds = PerResource::new(|resource| Bounds {
                min: resource.get_amount(&item.min),
                max: resource.get_amount(&item.max),
                ratio: resource
                    .get_amount(&item.max_limit_request_ratio)
                    .filter(|it| it.is_positive()),
            });
            Some((limit_type, bounds))
        });
        let spec_items = object.spec.limits.to_vec();
        Self { name: object.metadata.name.clone(), items: items.collect(), spec_items }
    }

    pub(crate) fn list_bounds(
        &self,
        limit_type: LimitType,
        resource: Resource,
    ) -> impl Iterator<Item = Bounds> {
        self.items.iter().filter(move |item| item.0 == limit_type).map(move |item| item.1[resource])
    }
}

impl Bounds {
    pub(crate) fn allows(self, request: Quantity, limit: Quantity) -> bool {
        self.min.is_none_or(|min| request >= min)
            && self.max.is_none_or(|max| request <= max)
            && self.allows_ratio(request, limit)
    }

    /// Kubernetes divides in floating point, and so rejects some pods that are exactly at the
    /// ratio. This function reproduces that rounding.
    pub(crate) fn allows_ratio(self, request: Quantity, limit: Quantity) -> bool {
        let millis = |amount: Quantity| (amount.nanos() / NANOS_PER_MILLI) as f64;
        self.ratio.is_none_or(|ratio| millis(limit) / millis(request) * 1000.0 <= millis(ratio))
    }

    /// Returns the lowest request that these bounds allow with `limit`.
    pub(crate) fn compute_min_request(self, resource: Resource, limit: Quantity) -> Quantity {
        let by_ratio = self.ratio.map(|ratio| {
            let step = resource.granularity().nanos();
            let steps = limit.nanos().saturating_mul(1000)
                / (ratio.nanos() / NANOS_PER_MILLI).max(1)
                / step;
            let candidates =
                [0, 1, 2].map(|extra_steps| Quantity::from_nanos((steps + extra_steps) * step));
            candidates.into_iter().find(|it| self.allows_ratio(*it, limit)).unwrap_or(limit)
        });
        by_ratio.max(self.min).unwrap_or_default()
    }
}
