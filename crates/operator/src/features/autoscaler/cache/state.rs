//! The state of the autoscaler feature that every replica keeps, and the watches that it requires.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use plimsoll_api::PlimsollConfigurationSpec;
use plimsoll_policy::autoscaler::{
    Autoscaler, HorizontalAutoscaler, Kind, NativeQuota, NodeSize, Rule, Rules,
};
use plimsoll_policy::objects::{LimitRange, Workload, WorkloadKind};
use plimsoll_policy::overcommit::ClassSet;
use plimsoll_runtime::informer::SyncState;
use plimsoll_runtime::informer::store::Store;
use tokio::sync::watch;
use tokio::time::timeout;

use super::projections::CacheProjection;
use super::recheck_queue::RecheckQueue;
use super::target_index::TargetIndex;
use crate::context::Context;
use crate::features::autoscaler::metrics::AutoscalerMetrics;
use crate::features::autoscaler::target_lock::TargetLocks;
use crate::features::quota::Quotas;
use crate::webhook_configuration::WebhookRegistration;

/// How long a request waits for an initial list.
const SYNC_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const OVERCOMMIT_CLASSES: &str = "overcommitclasses";
const CRDS: &str = "customresourcedefinitions";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RequiredWatch {
    LimitRanges,
    Verticals(Kind),
    Horizontals,
    Workloads(WorkloadKind),
    NativeQuotas,
    Nodes,
}

impl RequiredWatch {
    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::LimitRanges => "limitranges",
            Self::Verticals(kind) => kind.plural(),
            Self::Horizontals => "horizontalpodautoscalers",
            Self::Workloads(kind) => kind.group_kind_plural().2,
            Self::NativeQuotas => "resourcequotas",
            Self::Nodes => "nodes",
        }
    }
}

pub(crate) struct Autoscalers {
    pub context: Arc<Context>,
    pub(super) quotas: Arc<Quotas>,
    rules: Mutex<Rules>,
    /// None until the first list of OvercommitClasses has succeeded or failed.
    overcommit_classes: RwLock<Option<Arc<ClassSet>>>,
    watch_states: watch::Receiver<BTreeMap<RequiredWatch, SyncState>>,
    /// Signalled when the result of [`Self::find_syncing`] may have changed.
    pub sync_changed: watch::Sender<()>,

    pub limit_ranges: Store<LimitRange, CacheProjection>,
    pub(super) verticals: [TargetIndex<Autoscaler>; Kind::ALL.len()],
    pub(super) horizontals: TargetIndex<HorizontalAutoscaler>,
    pub(super) workloads: [Store<Workload, CacheProjection>; WorkloadKind::ALL.len()],
    pub(super) native_quotas: Store<NativeQuota, CacheProjection>,
    pub(super) nodes: Store<NodeSize, CacheProjection>,
    /// Sorted and deduplicated.
    pub(super) node_sizes: Mutex<Arc<[NodeSize]>>,

    pub(in crate::features::autoscaler) locks: TargetLocks,
    pub(in crate::features::autoscaler) recheck_queue: RecheckQueue,
    pub(in crate::features::autoscaler) metrics: AutoscalerMetrics,
    pub(in crate::features::autoscaler) registration: WebhookRegistration,
}

impl Autoscalers {
    pub(crate) fn new(
        context: Arc<Context>,
        quotas: Arc<Quotas>,
        watch_states: watch::Receiver<BTreeMap<RequiredWatch, SyncState>>,
    ) -> Self {
        Self {
            context,
            quotas,
            rules: Mutex::default(),
            overcommit_classes: RwLock::default(),
            watch_states,
            sync_changed: watch::Sender::default(),
            limit_ranges: Store::default(),
            verticals: Default::default(),
            horizontals: TargetIndex::default(),
            workloads: Default::default(),
            native_quotas: Store::default(),
            nodes: Store::default(),
            node_sizes: Mutex::default(),
            locks: TargetLocks::default(),
            recheck_queue: RecheckQueue::default(),
            metrics: AutoscalerMetrics::default(),
            registration: WebhookRegistration::default(),
        }
    }

    pub(crate) fn configure(&self, spec: &PlimsollConfigurationSpec) {
        let rules = Rules::new(spec);
        if std::mem::replace(&mut *self.rules.lock(), rules) != rules {
            self.context.notify_policies_changed();
        }
    }

    pub(crate) fn get_rules(&self) -> Rules {
        *self.rules.lock()
    }

    /// The overcommit feature calls this, and then signals `policies_changed`.
    pub(crate) fn set_overcommit_classes(&self, classes: Arc<ClassSet>) {
        *self.overcommit_classes.write() = Some(classes);
        self.sync_changed.send_replace(());
    }

    pub(crate) fn get_overcommit_classes(&self) -> Arc<ClassSet> {
        self.overcommit_classes.read().clone().unwrap_or_default()
    }

    fn has_overcommit_classes(&self) -> bool {
        self.overcommit_classes.read().as_ref().is_some_and(|classes| !classes.is_empty())
    }

    /// Returns the vertical autoscaler kinds whose CRD is known to exist.
    pub(crate) fn list_installed_kinds(&self) -> impl Iterator<Item = Kind> {
        let is_installed = |kind: &Kind| self.context.crds.contains(kind.crd_name()) == Some(true);
        Kind::ALL.into_iter().filter(is_installed)
    }

    pub(crate) fn is_validation_enabled(&self) -> bool {
        self.list_installed_kinds().next().is_some() && self.get_rules().is_any_enabled()
    }

    pub(crate) fn get_verticals(&self, kind: Kind) -> &TargetIndex<Autoscaler> {
        &self.verticals[kind as usize]
    }

    pub(crate) fn list_required_watches(&self) -> BTreeSet<RequiredWatch> {
        let (has_classes, rules) = (self.has_overcommit_classes(), self.get_rules());
        let is_validation_enabled = self.is_validation_enabled();
        let is_enabled = |rule| is_validation_enabled && rules.is_enabled(rule);
        let kinds = self.list_installed_kinds().filter(|_| has_classes || is_validation_enabled);
        let mut watches = BTreeSet::from_iter(kinds.map(RequiredWatch::Verticals));

        let self_contained_rules = [Rule::Names, Rule::Policy, Rule::Overlap];
        let reads_targets =
            Rule::ALL.into_iter().any(|it| !self_contained_rules.contains(&it) && is_enabled(it));
        if reads_targets || (has_classes && !watches.is_empty()) {
            watches.extend(WorkloadKind::ALL.map(RequiredWatch::Workloads));
        }
        let others = [
            (has_classes || is_enabled(Rule::LimitRange)).then_some(RequiredWatch::LimitRanges),
            (has_classes || is_enabled(Rule::Horizontal)).then_some(RequiredWatch::Horizontals),
            is_enabled(Rule::Quota).then_some(RequiredWatch::NativeQuotas),
            is_enabled(Rule::Capacity).then_some(RequiredWatch::Nodes),
        ];
        watches.extend(others.into_iter().flatten());
        watches
    }

    /// Skips a watch whose list has failed, since the failure may be permanent.
    fn find_first_syncing(
        &self,
        watches: impl IntoIterator<Item = RequiredWatch>,
    ) -> Option<&'static str> {
        let is_syncing = |watch: &RequiredWatch| {
            self.watch_states.borrow().get(watch).is_none_or(|state| *state == SyncState::Pending)
        };
        watches.into_iter().find(is_syncing).map(RequiredWatch::plural)
    }

    /// Returns a resource that determines the required watches, and whose initial list is in
    /// progress.
    fn find_syncing_policy_resource(&self) -> Option<&'static str> {
        if self.overcommit_classes.read().is_none() {
            return Some(OVERCOMMIT_CLASSES);
        }
        self.context.crds.is_pending().then_some(CRDS)
    }

    /// Returns any required resource whose initial list is in progress.
    pub(crate) fn find_syncing(&self) -> Option<&'static str> {
        self.find_syncing_policy_resource()
            .or_else(|| self.find_first_syncing(self.list_required_watches()))
    }

    /// Returns a resource that affects pod scaling, and whose initial list is in progress.
    pub(crate) fn find_syncing_for_pods(&self) -> Option<&'static str> {
        self.find_syncing_policy_resource().or_else(|| {
            let verticals = self.list_installed_kinds().map(RequiredWatch::Verticals);
            let watches = verticals.chain([RequiredWatch::LimitRanges]);
            self.has_overcommit_classes().then(|| self.find_first_syncing(watches))?
        })
    }

    /// Waits up to `SYNC_TIMEOUT` until `find_syncing` returns None.
    pub(crate) async fn wait_for_sync(&self, find_syncing: fn(&Self) -> Option<&'static str>) {
        if find_syncing(self).is_none() {
            return;
        }
        let mut changes = self.sync_changed.subscribe();
        let wait =
            async { while find_syncing(self).is_some() && changes.changed().await.is_ok() {} };
        let _ = timeout(SYNC_TIMEOUT, wait).await;
    }
}
