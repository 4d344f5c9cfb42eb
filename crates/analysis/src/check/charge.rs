//! The usage deltas that one object charges to its limits.

use plimsoll_policy::FieldError;
use plimsoll_policy::forecast::UsageDelta;
use serde_json::Value;

use super::helm_hooks::{HookLifetime, get_lifetimes};
use crate::cluster_model::{ClusterModel, Entry, Forecast, Limit};

/// One usage delta of one object.
pub(super) struct Charge {
    pub delta: UsageDelta,
    /// The delta at the maximum replicas of the workload's autoscaler.
    pub autoscaled: Option<Box<UsageDelta>>,
    pub lifetime: HookLifetime,
}

/// A forecast, with the lifetimes that Helm's hook annotations give its deltas.
pub(super) struct TimedForecast {
    pub forecast: Forecast,
    object_lifetime: HookLifetime,
    pod_lifetime: HookLifetime,
}

impl TimedForecast {
    /// `object` is the decoded `entry`.
    pub(super) fn compute(
        model: &ClusterModel,
        entry: &Entry,
        object: &Value,
    ) -> Result<Self, FieldError> {
        let (object_lifetime, pod_lifetime) = get_lifetimes(object);
        // Helm deletes and recreates a hook that has run before, so the stored object is ignored.
        let stored = entry.stored().filter(|_| pod_lifetime == HookLifetime::Permanent);
        let forecast = model.forecast_entry(entry, object, stored)?;
        Ok(Self { forecast, object_lifetime, pod_lifetime })
    }

    /// False for a hook that neither an install nor an upgrade creates.
    pub(super) fn is_applied(&self) -> bool {
        self.object_lifetime != HookLifetime::Never
    }

    pub(super) fn into_charges(self) -> impl Iterator<Item = Charge> {
        let Forecast { object, pods, autoscaled, .. } = self.forecast;
        let charges = [
            object.map(|delta| Charge { delta, autoscaled: None, lifetime: self.object_lifetime }),
            pods.map(|delta| Charge {
                delta,
                autoscaled: autoscaled.map(Box::new),
                lifetime: self.pod_lifetime,
            }),
        ];
        charges.into_iter().flatten().filter(|charge| charge.lifetime != HookLifetime::Never)
    }
}

impl Charge {
    /// The limits of `namespace` that count this charge, with their indexes in `model`.
    pub(super) fn list_limits<'a>(
        &'a self,
        model: &'a ClusterModel,
        namespace: &'a str,
    ) -> impl Iterator<Item = (usize, &'a Limit)> {
        model.iter_namespace_quotas(namespace).filter(|(_, limit)| {
            self.delta.list_group_resources().any(|it| limit.quota.counts_resource(it))
        })
    }
}
