//! The metrics of replication. Only the leader has series for individual replications.

use std::collections::BTreeMap;

use plimsoll_policy::replication::Id;

use super::leader_state::ReplicationStats;
use super::state::Replications;
use crate::metrics::{Labels, MetricsWriter};

/// No label may name a team's object, so all TenantResources have the same labels.
fn build_labels(id: &Id) -> Labels {
    let policy = if id.is_global() { id.name.as_str() } else { "" };
    vec![("kind", id.kind().into()), ("policy", policy.into())]
}

pub(super) fn collect_metrics(replications: &Replications, writer: &mut MetricsWriter) {
    let leader_state = replications.leader_state.lock().upgrade();
    let workers = leader_state.map(|it| it.worker_metrics.lock().clone()).unwrap_or_default();
    let sum_by_labels = |get_value: fn(&ReplicationStats) -> usize| {
        let mut sums = BTreeMap::<Labels, f64>::new();
        for (id, worker) in &workers {
            *sums.entry(build_labels(id)).or_default() += get_value(&worker.stats.lock()) as f64;
        }
        sums
    };
    writer.gauge(
        ("replication_not_ready", "Replications that are not Ready."),
        sum_by_labels(|stats| (!stats.is_ready).into()),
    );
    writer.gauge(
        ("replication_objects", "Objects that replications manage."),
        sum_by_labels(|stats| stats.object_count),
    );
    writer.gauge(
        ("replication_failures", "Targets and objects that fail."),
        sum_by_labels(|stats| stats.failure_count),
    );
    writer.gauge(
        ("replication_missing_sources", "Sources that are missing."),
        sum_by_labels(|stats| stats.missing_source_count),
    );
    let notification_counts =
        workers.iter().map(|(id, it)| (build_labels(id), &it.notification_count));
    writer.counter(
        ("replication_wakes", "Changes that concerned a replication."),
        BTreeMap::from_iter(notification_counts),
    );
    writer.counter(
        ("replication_writes", "Writes of replicated objects that were tried."),
        replications.counters.writes.samples("verb"),
    );
    writer.counter(
        (
            "replication_decisions",
            "Valid writes of replications and their objects that were decided.",
        ),
        replications.counters.decisions.final_samples(),
    );
}
