//! The projections that autoscaler validation and overcommit read.

use plimsoll_api::QuotaSpec;
use plimsoll_policy::autoscaler::{
    Autoscaler, AutoscalerSpec, HorizontalAutoscaler, HorizontalAutoscalerSpec, Kind, NativeQuota,
    NodeSize, NodeStatus,
};
use plimsoll_policy::objects::{LimitRange, LimitRangeSpec, PartialObject, Workload, WorkloadSpec};
use plimsoll_runtime::informer::Versioned;
use plimsoll_runtime::informer::store::{ObjectKey, Projection};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// Implements [`Versioned`] for a type of `plimsoll_policy`.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Watched<T>(pub T);

impl<Spec, Status> Versioned for Watched<PartialObject<Spec, Status>>
where
    Self: DeserializeOwned + Send + 'static,
{
    fn raw_resource_version(&self) -> &str {
        &self.0.metadata.resource_version
    }
}

/// The projection of every kind but the vertical autoscalers.
pub(crate) struct CacheProjection;

/// The projection of the vertical autoscalers of the kind at index `KIND` of [`Kind::ALL`].
pub(super) struct VerticalProjection<const KIND: usize>;

macro_rules! projections {
    ($($marker:ident$(<const $kind:ident>)?: $object:ty => $value:ty = $project:expr;)*) => {$(
        impl$(<const $kind: usize>)? Projection<$value> for $marker$(<$kind>)? {
            type Object = Watched<$object>;

            fn key(Watched(object): &Self::Object) -> ObjectKey {
                (object.metadata.namespace.clone(), object.metadata.name.clone())
            }

            fn project(Watched(object): Self::Object) -> Option<$value> {
                let project: fn(&$object) -> Option<$value> = $project;
                project(&object)
            }
        }
    )*};
}

projections! {
    CacheProjection: PartialObject<LimitRangeSpec> => LimitRange =
        |it| Some(LimitRange::from_object(it)).filter(LimitRange::is_cacheable);
    CacheProjection: PartialObject<QuotaSpec> => NativeQuota =
        |it| Some(NativeQuota::from_object(it));
    CacheProjection: PartialObject<IgnoredAny, NodeStatus> => NodeSize =
        |it| Some(NodeSize::from_object(it));
    CacheProjection: PartialObject<WorkloadSpec> => Workload =
        |it| Some(Workload::from_object(it).drop_oversized_template());
    // A terminating autoscaler conflicts with no other.
    CacheProjection: PartialObject<HorizontalAutoscalerSpec> => HorizontalAutoscaler =
        |it| it.is_live().then(|| HorizontalAutoscaler::from_object(it));
    VerticalProjection<const KIND>: PartialObject<AutoscalerSpec> => Autoscaler =
        |it| it.is_live().then(|| Autoscaler::from_object(Kind::ALL[KIND], it));
}
