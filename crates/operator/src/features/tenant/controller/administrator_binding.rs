//! Writes the configuration's `administrators` as the subjects of a ClusterRoleBinding, by which
//! the static admission policies recognize them.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use plimsoll_policy::tenant::ADMINISTRATOR_ROLE;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::WatchSource;
use plimsoll_runtime::informer::store::Store;
use plimsoll_runtime::throttled_log::log_failure;

use super::stores::replace_subjects;
use crate::features::tenant::cache::state::Tenants;
use crate::features::tenant::projections::BindingSubjects;

pub(super) async fn run(cache: &Tenants) {
    let (binding, queue) = (&Store::<BindingSubjects>::default(), Arc::new(WorkQueue::default()));
    let (source, sink_queue) = (
        WatchSource::Named(ResourceEndpoint::for_type::<ClusterRoleBinding>(), ADMINISTRATOR_ROLE),
        queue.clone(),
    );
    let _subscription =
        cache.context.informers.subscribe(source, binding.sink(move |_| sink_queue.add("")));
    let mut snapshots = cache.snapshot.subscribe();
    let enqueue_on_change = async {
        while snapshots.changed().await.is_ok() {
            queue.add("");
        }
    };
    tokio::join!(enqueue_on_change, queue.run(1, |_| reconcile(cache, binding)));
}

/// Returns false if the reconcile must be retried.
async fn reconcile(cache: &Tenants, binding: &Store<BindingSubjects>) -> bool {
    let stored = binding.read().get("", ADMINISTRATOR_ROLE).cloned();
    let Some((stored, snapshot)) = stored.zip(cache.current_snapshot()) else {
        return true;
    };
    let desired = snapshot.registry.settings.get_listed_administrators().iter();
    let desired = BTreeSet::from_iter(desired.cloned());
    if desired == stored.subjects {
        return true;
    }
    let result =
        replace_subjects(&cache.context.client, ADMINISTRATOR_ROLE, &stored, &desired).await;
    if let Some(error) = result.as_ref().err().filter(|error| error.is_permanent()) {
        log_failure("failed to update the administrator ClusterRoleBinding", error);
    }
    result.map(|response| binding.upsert_from_response(response)).is_ok()
}
