//! The pool controller. `plimsoll_policy::pool` explains why its order of writes is safe.
//!
//! The planner computes the allocations of all pools and stores them in each pool's status. It then
//! publishes the desired state of each namespace, and enqueues the namespaces whose desired state
//! changed.

mod claim_deletion;
mod namespace_reconciler;
mod planner;
mod ready_label;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::cache::Pools;
use state::PoolController;

const WORKER_COUNT: usize = 8;

pub(super) async fn run(pools: Arc<Pools>) {
    let controller = &Arc::new(PoolController::new(pools));
    let reconcile = |namespace| namespace_reconciler::reconcile(controller, namespace);
    tokio::select! {
        () = planner::run(controller.clone()) => {}
        () = controller.namespace_queue.run(WORKER_COUNT, reconcile) => {}
        () = claim_deletion::run(&controller.pools) => {}
    }
}
