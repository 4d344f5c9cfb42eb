//! Starts and stops the watches that autoscaler validation and overcommit require.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_policy::autoscaler::{Autoscaler, HorizontalAutoscaler, Kind};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::store::{Change, Store};
use plimsoll_runtime::informer::{InformerSet, InformerStarter, Sink, Subscription, WatchSource};

use super::projections::{CacheProjection, VerticalProjection};
use super::state::{Autoscalers, RequiredWatch};

pub(crate) async fn run(cache: Arc<Autoscalers>, informers: InformerSet<RequiredWatch>) {
    let mut policy_changes = cache.context.policies_changed.subscribe();
    let mut watch_states = informers.subscribe();
    loop {
        let required = cache.list_required_watches();
        for stopped in informers.update(required, |&watch, it| start_watch(&cache, watch, it)) {
            match stopped {
                RequiredWatch::Verticals(kind) => cache.get_verticals(kind).clear(),
                RequiredWatch::Horizontals => cache.horizontals.clear(),
                RequiredWatch::Nodes => *cache.node_sizes.lock() = Arc::default(),
                _ => {}
            }
        }
        // A quota, a class, a rule or a CRD has changed, or a first list has finished.
        cache.recheck_queue.invalidate_all();
        cache.sync_changed.send_replace(());
        tokio::select! {
            _ = policy_changes.changed() => {}
            _ = watch_states.changed() => {}
        }
    }
}

fn build_source(watch: RequiredWatch) -> WatchSource {
    let (group, version) = match watch {
        RequiredWatch::Verticals(kind) => return WatchSource::CustomResource(kind.crd_name()),
        RequiredWatch::Horizontals => ("autoscaling", "v2"),
        RequiredWatch::Workloads(kind) => (kind.group_kind_plural().0, "v1"),
        RequiredWatch::LimitRanges | RequiredWatch::NativeQuotas | RequiredWatch::Nodes => {
            ("", "v1")
        }
    };
    WatchSource::All(ResourceEndpoint::new(group, version, watch.plural()))
}

fn start_watch(
    cache: &Arc<Autoscalers>,
    watch: RequiredWatch,
    starter: InformerStarter<RequiredWatch>,
) -> Subscription {
    let (shared, source) = (cache.clone(), build_source(watch));
    match watch {
        RequiredWatch::LimitRanges => starter.subscribe(
            source,
            cache.limit_ranges.sink(move |changes| invalidate_namespaces(&shared, changes)),
        ),
        RequiredWatch::NativeQuotas => starter.subscribe(
            source,
            cache.native_quotas.sink(move |changes| invalidate_namespaces(&shared, changes)),
        ),
        RequiredWatch::Verticals(Kind::Upstream) => {
            starter.subscribe(source, build_vertical_sink::<{ Kind::Upstream as usize }>(shared))
        }
        RequiredWatch::Verticals(Kind::Katalyst) => {
            starter.subscribe(source, build_vertical_sink::<{ Kind::Katalyst as usize }>(shared))
        }
        RequiredWatch::Horizontals => {
            let sink =
                Store::<HorizontalAutoscaler, CacheProjection>::default().sink(move |changes| {
                    shared.horizontals.apply_changes(changes, &shared.recheck_queue)
                });
            starter.subscribe(source, sink)
        }
        RequiredWatch::Workloads(kind) => {
            let sink = cache.workloads[kind as usize].sink(move |changes| {
                let (_, kind, _) = kind.group_kind_plural();
                for Change { key: (namespace, name), .. } in changes {
                    shared.recheck_queue.invalidate([namespace.clone(), kind.into(), name.clone()]);
                }
            });
            starter.subscribe(source, sink)
        }
        RequiredWatch::Nodes => {
            starter.subscribe(source, cache.nodes.sink(move |_| update_node_sizes(&shared)))
        }
    }
}

fn build_vertical_sink<const KIND: usize>(cache: Arc<Autoscalers>) -> impl Sink {
    Store::<Autoscaler, VerticalProjection<KIND>>::default().sink(move |changes| {
        let deleted = changes.iter().filter_map(|change| change.get_deleted_object(|it| &it.uid));
        deleted.for_each(|autoscaler| cache.locks.record_deletion(&autoscaler.uid));
        cache.verticals[KIND].apply_changes(changes, &cache.recheck_queue);
    })
}

fn invalidate_namespaces<V>(cache: &Autoscalers, changes: &[Change<V>]) {
    changes.iter().for_each(|change| cache.recheck_queue.invalidate([change.key.0.clone()]));
}

fn update_node_sizes(cache: &Autoscalers) {
    let sizes = BTreeSet::from_iter(cache.nodes.read().iter().map(|(_, size)| **size));
    let sizes = Arc::<[_]>::from_iter(sizes);
    if std::mem::replace(&mut *cache.node_sizes.lock(), sizes.clone()) != sizes {
        cache.recheck_queue.invalidate_all();
    }
}
