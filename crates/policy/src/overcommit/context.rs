//! The input of a scaling decision, apart from the pod and its class.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::autoscaler::{Autoscaler, HorizontalAutoscaler};
use crate::objects::LimitRange;

/// The other objects that affect the requests of one pod.
#[derive(Debug, Default)]
pub struct PodContext {
    /// The LimitRanges of the pod's namespace.
    pub limit_ranges: SmallVec<Arc<LimitRange>, 2>,
    /// The vertical autoscalers that target an owner from [`crate::objects::list_pod_owners`].
    pub autoscalers: Vec<Arc<Autoscaler>>,
    pub horizontal_autoscalers: Vec<Arc<HorizontalAutoscaler>>,
}
