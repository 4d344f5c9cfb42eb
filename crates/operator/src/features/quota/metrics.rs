//! The metrics of quotas.

use plimsoll_api::{CountedObject, CustomClaim};
use plimsoll_ledger::QuotaDefinition;
use plimsoll_quantity::Quantity;

use super::cache::{CompiledQuota, QuotaEntry};
use super::state::{ProtocolState, Quotas};
use crate::metrics::{Labels, MetricsWriter, build_label};

/// The values of one quota, copied so that labels are built outside the locks.
struct QuotaSample {
    quota: CompiledQuota,
    is_ready: bool,
    used: Vec<Quantity>,
    held: Vec<Quantity>,
    unused_capacity: Vec<Quantity>,
    /// For a custom quota that has a status.
    unreadable_count: Option<u32>,
    claims: Vec<CustomClaim>,
}

impl QuotaSample {
    /// Returns None for a Tenant's limit on namespaces, which the Tenant's metrics describe.
    fn new(state: &ProtocolState, uid: &str, entry: &QuotaEntry) -> Option<Self> {
        let usage = state.replica.get_usage(uid).filter(|_| !entry.quota.is_namespace_limit())?;
        let status = entry.status.as_ref().and_then(|it| it.as_custom()).map(|it| &it.quota);
        let exports_claims =
            entry.quota.as_custom().is_some_and(|it| it.quota.exports_claim_metrics());
        Some(Self {
            quota: entry.quota.clone(),
            is_ready: entry.is_ready(),
            used: usage.used.to_vec(),
            held: usage.held.to_vec(),
            unused_capacity: usage.unused_capacity.to_vec(),
            unreadable_count: status.map(|status| status.unreadable_count),
            claims: status
                .filter(|_| exports_claims)
                .map(|it| it.claims.clone())
                .unwrap_or_default(),
        })
    }

    fn build_name_label(&self) -> Labels {
        build_label("quota", self.quota.name())
    }
}

pub(super) fn collect(quotas: &Quotas, writer: &mut MetricsWriter) {
    let cache = quotas.cache.lock();
    let samples = quotas.read(|state| {
        Vec::from_iter(
            cache.entries.iter().filter_map(|(uid, it)| QuotaSample::new(state, uid, it)),
        )
    });
    drop(cache);
    write_usage(&samples, writer);
    write_custom_status(&samples, writer);
    let decisions = samples.iter().flat_map(|QuotaSample { quota, .. }| {
        quota.decisions().samples("outcome").map(|(outcome, counter)| {
            let reference = quota.reference();
            let policy = vec![
                ("kind", reference.kind.name().into()),
                ("policy", reference.to_namespaced_name()),
            ];
            ([policy, outcome].concat(), counter)
        })
    });
    writer.counter(("decisions", "Requests decided, apart from dry runs."), decisions);
    writer.counter(
        ("ledger_writes", "Writes of QuantityLedgers."),
        quotas.counters.ledger_writes.samples("result"),
    );
    writer.counter(
        ("quota_passes", "Reconciles of the status of a quota."),
        quotas.counters.status_reconciles.samples("kind"),
    );
}

fn write_usage(samples: &[QuotaSample], writer: &mut MetricsWriter) {
    let mut write_by_key = |description, get_amount: fn(&QuotaSample, usize) -> Quantity| {
        let values = samples.iter().flat_map(|sample| {
            sample.quota.limits().iter().enumerate().map(move |(index, limit)| {
                let labels = [sample.build_name_label(), build_label("key", &limit.key)].concat();
                (labels, get_amount(sample, index).to_f64())
            })
        });
        writer.gauge(description, values);
    };
    write_by_key(("quota_hard", "The limit of a key, in cores, bytes or objects."), |it, index| {
        it.quota.limits()[index].hard
    });
    write_by_key(("quota_used", "The usage that this replica has counted."), |it, index| {
        it.used[index]
    });
    write_by_key(
        ("quota_held", "Usage that this replica admitted and has not observed."),
        |it, index| it.held[index],
    );
    write_by_key(("quota_spare", "Unused capacity in this replica's share."), |it, index| {
        it.unused_capacity[index]
    });
    writer.gauge(
        ("quota_ready", "1 if the quota's status is Ready for its current spec."),
        samples.iter().map(|sample| (sample.build_name_label(), f64::from(sample.is_ready))),
    );
}

fn write_custom_status(samples: &[QuotaSample], writer: &mut MetricsWriter) {
    writer.gauge(
        ("quota_unreadable_objects", "Objects for which a custom quota has an evaluation error."),
        samples.iter().filter_map(|it| Some((it.build_name_label(), it.unreadable_count?.into()))),
    );
    let claims = samples.iter().flat_map(|sample| {
        sample.claims.iter().map(|claim| {
            let CountedObject { group, kind, namespace, name } = claim.object.clone();
            let object = vec![
                ("group", group),
                ("kind", kind),
                ("object_namespace", namespace),
                ("name", name),
            ];
            ([sample.build_name_label(), object].concat(), claim.usage.to_f64())
        })
    });
    writer.gauge(
        ("quota_claim_usage", "The cost of one of a custom quota's largest objects."),
        claims,
    );
}
