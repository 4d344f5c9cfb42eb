//! The changes that would make a workload fit.

use plimsoll_quantity::{Quantity, Unit};

use super::quota_usage::multiply_quantity;
use super::{Finding, FindingKind, KeyDeficit, QuotaUsage, UsageDelta};
use crate::objects::{NANOS_PER_MILLI, WorkloadKind};

impl Finding<'_> {
    /// Each suggestion alone is sufficient for this quota. They are sorted by the relative size of
    /// the change. `kind` is None for a custom kind.
    pub fn list_suggestions(&self, kind: Option<WorkloadKind>, delta: &UsageDelta) -> Vec<String> {
        let Some(quota) = self.quota.filter(|_| !self.deficits.is_empty()) else {
            return Vec::new();
        };
        let mut suggestions = vec![suggest_higher_limit(quota, &self.deficits)];
        match self.kind {
            FindingKind::InsufficientQuota(fitting) => {
                suggestions.extend(suggest_smaller_pods(quota, &self.deficits, kind, delta));
                let field = if kind.is_none_or(WorkloadKind::has_replicas) {
                    "replicas"
                } else {
                    "parallelism"
                };
                let relative_change = 1.0 - fitting as f64 / delta.desired_pods as f64;
                let can_scale = fitting > 0
                    && fitting < delta.desired_pods
                    && kind != Some(WorkloadKind::DaemonSet)
                    && !delta.has_pod_ranges();
                suggestions.extend(
                    can_scale.then(|| (relative_change, format!("Lower {field} to {fitting}."))),
                );
            }
            // A blue-green rollout has no `maxUnavailable`.
            FindingKind::RolloutStalls | FindingKind::NextRolloutStalls
                if delta.rollout.is_some_and(|it| it.surge.required_pods > 1) => {}
            FindingKind::RolloutStalls | FindingKind::NextRolloutStalls => suggestions.push((
                0.0,
                "Let an old pod go first: set maxUnavailable to 1 and maxSurge to 0.".into(),
            )),
            FindingKind::SurgeExceedsQuota | FindingKind::Denied(_) => {}
        }
        suggestions.sort_by(|a, b| a.0.total_cmp(&b.0));
        suggestions.into_iter().map(|(_, suggestion)| suggestion).collect()
    }
}

fn join_descriptions(deficits: &[KeyDeficit], describe: impl Fn(&KeyDeficit) -> String) -> String {
    deficits.iter().map(describe).collect::<Vec<_>>().join(" and ")
}

fn suggest_higher_limit(quota: &QuotaUsage, deficits: &[KeyDeficit]) -> (f64, String) {
    let get_key_usage = |deficit: &KeyDeficit| &quota.keys[deficit.key_index];
    let get_shortfall =
        |deficit: &KeyDeficit| deficit.shortfall().formatted_like(get_key_usage(deficit).hard);
    let relative_changes = deficits
        .iter()
        .map(|deficit| get_shortfall(deficit).to_f64() / get_key_usage(deficit).hard.to_f64());
    let format_amounts = |deficit: &KeyDeficit| {
        Unit::format_all([
            get_shortfall(deficit),
            get_key_usage(deficit).hard + get_shortfall(deficit),
        ])
    };
    let amounts = join_descriptions(deficits, |deficit| {
        format!("{} {}", format_amounts(deficit)[0], get_key_usage(deficit).key)
    });
    let suggestion = match quota.pool_name() {
        Some(pool) => format!("Claim {amounts} more from ResourcePool {pool}, or free that much."),
        None => {
            let describe_raise = |deficit: &KeyDeficit| {
                format!("{} to {}", get_key_usage(deficit).key, format_amounts(deficit)[1])
            };
            let is_managed = quota.name.starts_with(crate::tenant::NAME_PREFIX);
            let source = match &quota.tenant {
                Some(tenant) => format!("the rules of Tenant {tenant}"),
                None if is_managed => "the Tenant's resourceQuotas".into(),
                None => quota.to_string(),
            };
            format!(
                "Free {amounts}, or raise {} in {source}.",
                join_descriptions(deficits, describe_raise)
            )
        }
    };
    (relative_changes.fold(0.0, f64::max), suggestion)
}

/// Returns None unless smaller pods would fit.
fn suggest_smaller_pods(
    quota: &QuotaUsage,
    deficits: &[KeyDeficit],
    kind: Option<WorkloadKind>,
    delta: &UsageDelta,
) -> Option<(f64, String)> {
    const MEBIBYTE: i128 = (1 << 20) * Quantity::ONE.nanos();
    // These kinds do not replace their pods when the template changes, or have an immutable
    // template.
    if [WorkloadKind::Job, WorkloadKind::ReplicaSet, WorkloadKind::ReplicationController]
        .map(Some)
        .contains(&kind)
        || delta.has_pod_ranges()
    {
        return None;
    }
    let compute_fitting_size = |deficit: &KeyDeficit| {
        let step = match quota.keys[deficit.key_index].key.rsplit('.').next()? {
            "cpu" => NANOS_PER_MILLI,
            "memory" | "ephemeral-storage" => MEBIBYTE,
            _ => return None,
        };
        let available = deficit.free
            + multiply_quantity(deficit.per_pod, delta.desired_pods - delta.new_pod_count);
        let steps = available.nanos().checked_div(delta.desired_pods.into())? / step;
        (steps > 0).then(|| Quantity::from_nanos(steps * step).formatted_like(deficit.per_pod))
    };
    let sizes: Vec<_> = deficits
        .iter()
        .map(|deficit| Some((deficit, compute_fitting_size(deficit)?)))
        .collect::<Option<_>>()?;
    let relative_changes =
        sizes.iter().map(|(deficit, size)| 1.0 - size.to_f64() / deficit.per_pod.to_f64());
    let changes = sizes.iter().map(|(deficit, size)| {
        let [current, size] = Unit::format_all([deficit.per_pod, *size]);
        format!("{} from {current} to {size}", quota.keys[deficit.key_index].key)
    });
    let has_pods = delta.new_pod_count < delta.desired_pods || delta.is_rolling();
    let caveat = match kind {
        Some(WorkloadKind::Deployment) if has_pods => {
            " The old pods must be deleted first, as with strategy Recreate."
        }
        _ => "",
    };
    let changes = changes.collect::<Vec<_>>().join(" and ");
    Some((
        relative_changes.fold(0.0, f64::max),
        format!("Lower what each pod costs in {changes}.{caveat}"),
    ))
}
