//! A compiled container policy: the resources that it controls, and their bounds.

use compact_str::CompactString;
use plimsoll_quantity::Quantity;

use super::Kind;
use crate::objects::{PerResource, Resource};

pub(super) const ANY_CONTAINER: &str = "*";

/// The `controlledValues` of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ControlledValues {
    #[default]
    RequestsAndLimits,
    RequestsOnly,
    LimitsOnly,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bound {
    pub(super) amount: Quantity,
    pub(super) path: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ResourceControl {
    pub(super) values: ControlledValues,
    pub(super) min: Option<Bound>,
    pub(super) max: Option<Bound>,
}

#[derive(Debug, PartialEq)]
pub(super) struct CompiledPolicy {
    pub(super) container: CompactString,
    pub(super) controls: PerResource<Option<ResourceControl>>,
    pub(super) has_boost: bool,
}

pub(super) fn controls_by_default(kind: Kind, resource: Resource) -> bool {
    kind == Kind::Upstream || resource == Resource::Cpu
}
