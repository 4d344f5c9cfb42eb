//! Pool metrics. The gauges come from each pool's stored status.

use std::sync::Arc;

use plimsoll_api::ResourcePoolStatus;
use plimsoll_policy::pool::Pool;
use plimsoll_quantity::Quantity;

use crate::metrics::{
    DecisionCounters, LabelValue, LabeledCounters, Labels, MetricsWriter, build_label,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReconcileScope {
    Plan,
    Namespace,
}

impl LabelValue for ReconcileScope {
    const ALL: &'static [Self] = &[Self::Plan, Self::Namespace];

    fn as_str(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Namespace => "namespace",
        }
    }
}

#[derive(Default)]
pub(super) struct PoolMetrics {
    pub decisions: DecisionCounters,
    pub reconciles: LabeledCounters<ReconcileScope>,
}

impl PoolMetrics {
    pub(super) fn collect(&self, pools: &[Arc<Pool>], writer: &mut MetricsWriter) {
        collect_gauges(pools, writer);
        writer.counter(
            ("pool_decisions", "Admission decisions on valid pools, claims and their quotas."),
            self.decisions.final_samples(),
        );
        writer.counter(
            ("pool_passes", "Reconciles of all pools' allocations, and of one namespace."),
            self.reconciles.samples("scope"),
        );
    }
}

fn collect_gauges(pools: &[Arc<Pool>], writer: &mut MetricsWriter) {
    let list_samples = |get_amount: fn(&ResourcePoolStatus, &str) -> Option<Quantity>| {
        pools.iter().flat_map(move |pool| {
            pool.status.allocation.hard.keys().map(move |key| {
                let labels: Labels = vec![("pool", pool.name().into()), ("key", key.clone())];
                (labels, get_amount(&pool.status, key).unwrap_or_default().to_f64())
            })
        })
    };
    writer.gauge(
        ("pool_hard", "The size of a pool, in cores, bytes or objects."),
        list_samples(|status, key| status.allocation.hard.get(key).copied()),
    );
    writer.gauge(
        ("pool_used", "The amount that is granted or retained."),
        list_samples(|status, key| status.allocation.used.get(key).copied()),
    );
    writer.gauge(
        ("pool_retained", "The amount that claims released and workloads may still use."),
        list_samples(|status, key| {
            Some(status.retained.values().filter_map(|it| it.amounts.get(key)).sum())
        }),
    );
    writer.gauge(
        ("pool_requesting", "The amount that queued claims request of an exhausted key."),
        list_samples(|status, key| Some(status.exhaustions.get(key)?.requesting)),
    );
    let claims = pools.iter().flat_map(|pool| {
        let counts = [("granted", pool.status.claim_count), ("queued", pool.status.queued_count)];
        counts.map(|(state, count)| {
            (vec![("pool", pool.name().into()), ("state", state.into())], f64::from(count))
        })
    });
    writer.gauge(("pool_claims", "The number of granted and of queued claims."), claims);
    writer.gauge(
        ("pool_ready", "1 if the pool's status is Ready for its current spec."),
        pools.iter().map(|pool| (build_label("pool", pool.name()), f64::from(pool.is_ready()))),
    );
}
