//! One object of a forecast.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;

use super::admission::AdmissionFindings;
use super::decode_at_path;
use crate::FieldError;
use crate::objects::cost::{
    self, CostModel, CostSource, DeviceClaim, ObjectUsage, Service, VolumeClaim,
};
use crate::quota::custom::LazyObject;

/// One object, reduced to what quotas charge for.
#[derive(Clone, Debug)]
pub struct CostedObject {
    /// As in a `count/` key.
    pub group_resource: CompactString,
    pub usage: ObjectUsage,
    /// Set if a custom quota needs the whole object.
    pub(super) object: Option<Arc<LazyObject<'static>>>,
    /// The results of the admission checks that precede the quotas.
    pub(super) findings: Option<Box<AdmissionFindings>>,
    /// Set for a new pod, which a quota may require to specify its resources.
    pub(super) pod: Option<Arc<cost::Pod>>,
}

impl CostedObject {
    pub(super) fn new(group_resource: &str, usage: ObjectUsage, object: Option<&Value>) -> Self {
        let object = object.map(|object| Arc::new(object.clone().into()));
        Self { group_resource: group_resource.into(), usage, object, findings: None, pod: None }
    }

    /// Decodes `object` without applying defaults. `path` is its field path in the enclosing
    /// object, for errors.
    pub fn from_json(
        group_resource: &str,
        object: &Value,
        path: &str,
        keeps_object: bool,
    ) -> Result<Self, FieldError> {
        let usage = match CostModel::from_group_resource(group_resource) {
            CostModel::Pod => decode_at_path::<cost::Pod>(object, path)?.compute_usage(),
            CostModel::Service => decode_at_path::<Service>(object, path)?.compute_usage(),
            CostModel::VolumeClaim => decode_at_path::<VolumeClaim>(object, path)?.compute_usage(),
            CostModel::DeviceClaim => decode_at_path::<DeviceClaim>(object, path)?.compute_usage(),
            CostModel::CountOnly => ObjectUsage::CountOnly,
        };
        Ok(Self::new(group_resource, usage, keeps_object.then_some(object)))
    }
}
