//! The state of one namespace of the input.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use plimsoll_api::UsageReviewSpec;
use plimsoll_policy::autoscaler::{Autoscaler, HorizontalAutoscaler};
use plimsoll_policy::cluster_view::ReplicaBounds;
use plimsoll_policy::forecast::{CostedObject, LivePod};
use plimsoll_policy::objects::{LimitRange, Target};
use plimsoll_policy::overcommit::ClassSet;
use plimsoll_policy::tenant::Tenant;
use plimsoll_policy::tenant::pod_security::Level;

/// An input may define very many namespaces, so the fields that are usually empty are boxed.
#[derive(Default)]
pub(crate) struct NamespaceModel {
    /// The indexes in `ClusterModel::limits` of the limits that apply.
    pub limits: Vec<usize>,
    pub tenant: Option<Arc<Tenant>>,
    /// Set only for a caller that may not list the policies.
    pub review: Option<Box<(UsageReviewSpec, ClassSet)>>,
    contents: Option<Box<NamespaceContents>>,
}

/// The objects of a namespace that affect its workloads.
#[derive(Default)]
pub(crate) struct NamespaceContents {
    pub pods: Vec<LivePod>,
    pub(super) limit_ranges: Vec<Arc<LimitRange>>,
    pub(super) autoscalers: AutoscalersByTarget,
    /// The pods of each owner, by its kind and name.
    pub(super) pods_by_owner: BTreeMap<(String, String), Vec<LivePod>>,
    /// The volume claims that are stored or in the input, by name.
    pub(super) volume_claims: BTreeMap<String, CostedObject>,
    /// Set only if the namespace relies on the cluster's default level, and that has been probed.
    pub(super) default_security_level: Option<SecurityLevel>,
}

pub(super) enum SecurityLevel {
    Known(Level),
    /// The level is `max` or a weaker one.
    Unknown {
        max: Level,
        reason: String,
    },
}

impl NamespaceModel {
    pub(crate) fn contents(&self) -> &NamespaceContents {
        static EMPTY: LazyLock<NamespaceContents> = LazyLock::new(NamespaceContents::default);
        self.contents.as_deref().unwrap_or(&EMPTY)
    }

    pub(super) fn contents_mut(&mut self) -> &mut NamespaceContents {
        self.contents.get_or_insert_default()
    }

    pub(super) fn find_autoscalers(&self, target: &Target) -> Option<&TargetAutoscalers> {
        let autoscalers = Some(&self.contents().autoscalers).filter(|it| !it.is_empty())?;
        autoscalers.get(&get_target_key(target))
    }
}

/// By the kind and name of the target.
pub(super) type AutoscalersByTarget = BTreeMap<(String, String), TargetAutoscalers>;

#[derive(Default)]
pub(super) struct TargetAutoscalers {
    /// Only the active vertical autoscalers.
    pub verticals: Vec<Arc<Autoscaler>>,
    pub horizontals: Vec<Arc<HorizontalAutoscaler>>,
    pub replica_bounds: Option<ReplicaBounds>,
}

pub(super) fn get_target_key(target: &Target) -> (String, String) {
    (target.kind.to_string(), target.name.to_string())
}
