//! The objects that a forecast reads besides the quotas. Nodes are watched only after the first
//! review of a DaemonSet.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use plimsoll_api::{ClassDefaults, QuotaSpec};
use plimsoll_policy::forecast::{
    ClassDefault, ClassDefaultKind, ClassObject, NativeStatus, Node, NodeSpec, QuotaUsage,
};
use plimsoll_policy::objects::{LimitRange, PartialObject};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::store::{ObjectKey, Projection, Store};
use plimsoll_runtime::informer::{InformerFactory, InformerSet, SyncState, Versioned, WatchSource};
use tokio::sync::Notify;

use crate::features::autoscaler::{CacheProjection, Watched};

pub(super) struct ForecastProjection;

impl Projection<QuotaUsage> for ForecastProjection {
    type Object = Watched<PartialObject<QuotaSpec, NativeStatus>>;

    fn key(Watched(quota): &Self::Object) -> ObjectKey {
        (quota.metadata.namespace.clone(), quota.metadata.name.clone())
    }

    fn project(Watched(quota): Self::Object) -> Option<QuotaUsage> {
        Some(QuotaUsage::from_resource_quota(&quota))
    }
}

impl Projection<Node> for ForecastProjection {
    type Object = Watched<PartialObject<NodeSpec>>;

    fn key(Watched(node): &Self::Object) -> ObjectKey {
        ("".into(), node.metadata.name.clone())
    }

    fn project(Watched(node): Self::Object) -> Option<Node> {
        Some(Node::from_object(&node))
    }
}

impl Versioned for Watched<ClassObject> {
    fn raw_resource_version(&self) -> &str {
        &self.0.metadata.resource_version
    }
}

impl Projection<ClassDefault> for ForecastProjection {
    type Object = Watched<ClassObject>;

    fn key(Watched(class): &Self::Object) -> ObjectKey {
        ("".into(), class.metadata.name.clone())
    }

    fn project(Watched(class): Self::Object) -> Option<ClassDefault> {
        Some(class.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RequiredWatch {
    LimitRanges,
    NativeQuotas,
    /// With an index into [`ClassDefaultKind::ALL`].
    Classes(usize),
    Nodes,
}

impl RequiredWatch {
    fn list_all(includes_nodes: bool) -> impl Iterator<Item = Self> {
        let classes = (0..ClassDefaultKind::ALL.len()).map(Self::Classes);
        [Self::LimitRanges, Self::NativeQuotas]
            .into_iter()
            .chain(classes)
            .chain(includes_nodes.then_some(Self::Nodes))
    }

    fn group_and_plural(self) -> (&'static str, &'static str) {
        match self {
            Self::LimitRanges => ("", "limitranges"),
            Self::NativeQuotas => ("", "resourcequotas"),
            Self::Nodes => ("", "nodes"),
            Self::Classes(index) => {
                let (group, _, plural) = ClassDefaultKind::ALL[index].names();
                (group, plural)
            }
        }
    }
}

pub(super) struct ForecastCache {
    pub limit_ranges: Store<LimitRange, CacheProjection>,
    native_quotas: Store<QuotaUsage, ForecastProjection>,
    classes: [Store<ClassDefault, ForecastProjection>; ClassDefaultKind::ALL.len()],
    pub nodes: Store<Node, ForecastProjection>,
    informers: InformerSet<RequiredWatch>,
    needs_nodes: AtomicBool,
    pub nodes_requested: Notify,
}

impl ForecastCache {
    pub(super) fn new(factory: InformerFactory) -> Self {
        let (limit_ranges, native_quotas, classes, nodes, needs_nodes, nodes_requested) =
            Default::default();
        let informers = InformerSet::new(factory);
        Self {
            limit_ranges,
            native_quotas,
            classes,
            nodes,
            informers,
            needs_nodes,
            nodes_requested,
        }
    }

    pub(super) fn update_informers(&self, is_enabled: bool) {
        let needs_nodes = self.needs_nodes.fetch_and(is_enabled, Relaxed);
        let required = RequiredWatch::list_all(needs_nodes).filter(|_| is_enabled);
        self.informers.update(required, |watch, starter| {
            let (group, plural) = watch.group_and_plural();
            let source = WatchSource::All(ResourceEndpoint::new(group, "v1", plural));
            match *watch {
                RequiredWatch::LimitRanges => {
                    starter.subscribe(source, self.limit_ranges.sink(|_| {}))
                }
                RequiredWatch::NativeQuotas => {
                    starter.subscribe(source, self.native_quotas.sink(|_| {}))
                }
                RequiredWatch::Classes(index) => {
                    starter.subscribe(source, self.classes[index].sink(|_| {}))
                }
                RequiredWatch::Nodes => starter.subscribe(source, self.nodes.sink(|_| {})),
            }
        });
    }

    /// Waits for the first lists, with no timeout. Returns false if no policy needs them, or if one
    /// has failed.
    pub(super) async fn wait_for_sync(&self, needs_nodes: bool) -> bool {
        if needs_nodes && !self.informers.is_running(&RequiredWatch::Nodes) {
            self.needs_nodes.store(true, Relaxed);
            self.nodes_requested.notify_one();
        }
        let mut receiver = self.informers.subscribe();
        loop {
            let states = receiver.borrow_and_update().clone();
            let has_synced = |watch| states.get(&watch) == Some(&SyncState::Synced);
            if RequiredWatch::list_all(needs_nodes).all(has_synced) {
                return true;
            }
            if states.is_empty()
                || self.find_failed_list(needs_nodes).is_some()
                || receiver.changed().await.is_err()
            {
                return false;
            }
        }
    }

    /// Returns the plural of a resource whose lists have all failed.
    pub(super) fn find_failed_list(&self, includes_nodes: bool) -> Option<&'static str> {
        let (watch, _) =
            self.informers.find_failed(|it| includes_nodes || *it != RequiredWatch::Nodes)?;
        Some(watch.group_and_plural().1)
    }

    pub(super) fn list_native_quotas(&self, namespace: &str) -> Vec<QuotaUsage> {
        self.native_quotas
            .read()
            .iter_namespace(namespace)
            .map(|(_, it)| QuotaUsage::clone(it))
            .collect()
    }

    pub(super) fn get_cluster_defaults(&self) -> ClassDefaults {
        let mut defaults = ClassDefaults::default();
        for (kind, store) in ClassDefaultKind::ALL.into_iter().zip(&self.classes) {
            kind.apply_defaults(store.read().iter().map(|(_, class)| &**class), &mut defaults);
        }
        defaults
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::Context;

    #[tokio::test]
    async fn a_review_waits_neither_for_stopped_watches_nor_for_failed_lists() {
        let cache = ForecastCache::new(Context::for_test().informers.clone());
        assert!(!cache.wait_for_sync(false).await);
        assert_eq!(cache.find_failed_list(false), None);

        cache.update_informers(true);
        assert!(!cache.wait_for_sync(false).await);
        assert!(cache.find_failed_list(false).is_some());
    }
}
