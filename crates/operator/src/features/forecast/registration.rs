//! Registers the routes, webhooks and informers of warnings and UsageReviews.

use std::sync::Arc;

use plimsoll_runtime::controller::work_queue::{ReconcileResult, WorkQueue};
use tokio::sync::Semaphore;

use super::admission::{USAGE_ROUTE, WARNING_ROUTE, review_usage, review_workload};
use super::cache::ForecastCache;
use super::state::Forecast;
use super::webhooks::build_webhooks;
use crate::features::autoscaler::Autoscalers;
use crate::features::overcommit::Overcommit;
use crate::features::pool::Pools;
use crate::features::quota::Quotas;
use crate::features::tenant::Tenants;
use crate::registry::Registry;

/// Warnings fail open, so they do not share the permits of reads that fail closed.
const LIVE_READ_CONCURRENCY: usize = 4;

pub(crate) fn register(
    registry: &mut Registry,
    quotas: &Arc<Quotas>,
    pools: &Arc<Pools>,
    autoscalers: &Arc<Autoscalers>,
    overcommit: &Arc<Overcommit>,
    tenants: &Arc<Tenants>,
) -> Arc<Forecast> {
    let context = registry.context().clone();
    let forecast = Arc::new(Forecast {
        cache: ForecastCache::new(context.informers.clone()),
        read_permits: Semaphore::new(LIVE_READ_CONCURRENCY),
        quotas: quotas.clone(),
        pools: pools.clone(),
        autoscalers: autoscalers.clone(),
        overcommit: overcommit.clone(),
        tenants: tenants.clone(),
        context,
    });
    registry.spawn("supervisor of the forecast's watches", supervise_informers(forecast.clone()));
    registry.add_route(WARNING_ROUTE, &forecast, |forecast, review| {
        Box::pin(review_workload(forecast, review))
    });
    registry.add_route(USAGE_ROUTE, &forecast, |forecast, review| {
        Box::pin(review_usage(forecast, review))
    });
    registry.add_webhooks(&forecast, &Default::default(), build_webhooks);
    forecast
}

/// Runs the watches while a policy limits pods or volume claims.
async fn supervise_informers(forecast: Arc<Forecast>) {
    let (queue, mut policy_changes) =
        (WorkQueue::default(), forecast.context.policies_changed.subscribe());
    let event_handler = async {
        loop {
            queue.add("");
            tokio::select! {
                _ = policy_changes.changed() => {}
                () = forecast.cache.nodes_requested.notified() => {}
            }
        }
    };
    let worker = queue.run(1, |_| async {
        forecast.cache.update_informers(!forecast.find_limited_namespaces().is_empty());
        ReconcileResult::done()
    });
    tokio::join!(biased; event_handler, worker);
}
