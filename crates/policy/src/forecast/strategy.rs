//! How many extra pods a rollout creates.

use compact_str::CompactString;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::Value;

use super::decode_at_path;
use super::pod_sets::is_argo_rollout;
use crate::FieldError;
use crate::objects::WorkloadKind;
use crate::objects::cost::Nullable;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    pub r#type: Nullable<CompactString>,
    pub rolling_update: Nullable<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    pub partition: Nullable<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Surge {
    /// The maximum number of pods that a rollout adds to the desired number.
    pub max_pods: u64,
    /// How many of those must exist before any old pod is deleted.
    pub required_pods: u64,
}

impl Strategy {
    pub(super) fn compute_surge(
        &self,
        kind: WorkloadKind,
        desired: u64,
    ) -> Result<Surge, FieldError> {
        let (path, default_percent) = match kind {
            _ if !matches!(self.r#type.as_str(), "" | "RollingUpdate") => {
                return Ok(Surge::default());
            }
            WorkloadKind::Deployment => ("spec.strategy.rollingUpdate", 25),
            WorkloadKind::DaemonSet => ("spec.updateStrategy.rollingUpdate", 0),
            _ => return Ok(Surge::default()),
        };
        self.rolling_update.compute_surge(desired, default_percent, path)
    }
}

impl RollingUpdate {
    fn compute_surge(
        &self,
        desired: u64,
        default_percent: u32,
        path: &str,
    ) -> Result<Surge, FieldError> {
        let to_hundredths = |name: &str, value: &Option<IntOrString>| {
            let apply_percent = |percent: u32| desired.saturating_mul(percent.into());
            let hundredths = match value {
                None => Some(apply_percent(default_percent)),
                Some(IntOrString::Int(count)) => u64::try_from(*count).ok().map(|it| it * 100),
                Some(IntOrString::String(text)) => {
                    text.strip_suffix('%').and_then(|it| it.parse().ok()).map(apply_percent)
                }
            };
            let message = "expected a count, or a percentage such as 25%";
            hundredths.ok_or_else(|| FieldError::new(format!("{path}.{name}"), message))
        };
        let max_pods = to_hundredths("maxSurge", &self.max_surge)?.div_ceil(100).min(desired);
        let unavailable = to_hundredths("maxUnavailable", &self.max_unavailable)? / 100;
        Ok(Surge { max_pods, required_pods: u64::from(unavailable == 0) })
    }
}

/// A custom kind other than Argo's Rollout has a surge only if `object` sets `maxSurge`.
pub(super) fn compute_custom_surge(object: &Value, desired: u64) -> Result<Surge, FieldError> {
    const DEFAULT_PERCENT: u32 = 25;
    let (strategy, update) = (&object["spec"]["strategy"], &object["spec"]["updateStrategy"]);
    if is_argo_rollout(object) {
        let (canary, path) = (&strategy["canary"], "spec.strategy.canary");
        // These keep the old ReplicaSet at full size until the new one is promoted.
        if strategy["blueGreen"].is_object()
            || (canary["trafficRouting"].is_object() && canary["dynamicStableScale"] != true)
        {
            return Ok(Surge { max_pods: desired, required_pods: desired });
        }
        let canary: Nullable<RollingUpdate> = decode_at_path(canary, path)?;
        return canary.compute_surge(desired, DEFAULT_PERCENT, path);
    }
    let candidates =
        [&strategy["rollingUpdate"], &strategy["rollingParams"], &update["rollingUpdate"], update];
    let surge =
        candidates.into_iter().find(|fields| !fields["maxSurge"].is_null()).and_then(|fields| {
            let [max_surge, max_unavailable] = ["maxSurge", "maxUnavailable"]
                .map(|name| IntOrString::deserialize(&fields[name]).ok());
            let update = RollingUpdate { max_surge, max_unavailable, ..RollingUpdate::default() };
            update.compute_surge(desired, DEFAULT_PERCENT, "").ok()
        });
    Ok(surge.unwrap_or_default())
}
