//! Predicts the denials of a native ResourceQuota, which the API server checks after all webhooks.

use std::collections::BTreeMap;

use plimsoll_api::{Mode, QuotaSpec, RawQuantity};
use plimsoll_quantity::{Quantity, ResourceList, Shortfall};
use serde::Deserialize;

use super::{Quota, QuotaKey};
use crate::objects::PartialObject;
use crate::objects::cost::{Nullable, ObjectUsage, PODS, Pod};
use crate::quota::{SELECTORS_PATH, denial};

pub type ResourceQuotaObject = PartialObject<QuotaSpec, ResourceQuotaTotals>;

/// The status of a ResourceQuota. The API server enforces these limits, not those of the spec.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceQuotaTotals {
    hard: Nullable<BTreeMap<String, RawQuantity>>,
    used: Nullable<ResourceList>,
}

/// The keys of a ResourceQuota for which its status has both a limit and a usage.
#[derive(Debug, PartialEq)]
pub struct NativeLimits {
    quota: Quota,
    /// In the order of the quota's keys.
    used: Vec<Quantity>,
}

impl NativeLimits {
    pub fn new(object: &ResourceQuotaObject) -> Self {
        let ResourceQuotaTotals { hard, used } = &*object.status;
        let mut spec = QuotaSpec { hard: (**hard).clone(), ..(*object.spec).clone() };
        spec.hard.retain(|key, _| used.contains_key(key));
        let selectors = (SELECTORS_PATH, &[][..]);
        let quota = Quota::from_parts(&object.metadata.name, Mode::Enforce, selectors, &spec).0;
        let get_used = |key: &QuotaKey| used.get(&key.name).copied().unwrap_or_default();
        Self { used: quota.keys().iter().map(get_used).collect(), quota }
    }

    pub fn name(&self) -> &str {
        self.quota.name()
    }

    /// Returns the message if the ResourceQuota denies a write from `old` to `new`, and allocates
    /// only then. `pod` is set for a create or a resize, the only writes of pods that are
    /// predicted.
    pub fn find_denial(
        &self,
        (group_resource, namespace): (&str, &str),
        (old, new): (Option<&ObjectUsage>, &ObjectUsage),
        pod: Option<&Pod>,
    ) -> Option<String> {
        if group_resource == PODS
            && let Some(message) = self.quota.check_required_resources(pod?, new)
        {
            return Some(message);
        }
        let mut old_costs = old.map(|old| self.quota.compute_costs(group_resource, old));
        let mut shortfalls = Vec::new();
        for ((key, &used), cost) in self
            .quota
            .keys()
            .iter()
            .zip(&self.used)
            .zip(self.quota.compute_costs(group_resource, new))
        {
            let requested = cost - old_costs.as_mut().and_then(Iterator::next).unwrap_or_default();
            if requested.is_positive() && used + requested > key.hard {
                let (key, hard) = (key.name.as_str().into(), key.hard);
                shortfalls.push(Shortfall { key, requested, used, hard, ..Shortfall::default() });
            }
        }
        (!shortfalls.is_empty())
            .then(|| denial::describe_native_excess(self.name(), namespace, &shortfalls))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::objects::cost::CostSource;
    use crate::testing::{assert_contains, decode};

    fn find_pod_denial(spec: &Value, status: &Value, requests: &Value) -> Option<String> {
        let object = json!({"metadata": {"name": "compute"}, "spec": spec, "status": status});
        let container = json!({"name": "app", "resources": {"requests": requests}});
        let pod: Pod = decode(&json!({"spec": {"containers": [container]}}));
        let limits = NativeLimits::new(&decode(&object));
        limits.find_denial((PODS, "shop"), (None, &pod.compute_usage()), Some(&pod))
    }

    #[test]
    fn find_denial_compares_a_create_with_the_status() {
        let spec = json!({"hard": {"cpu": "1"}});
        let status = json!({"hard": {"cpu": "2"}, "used": {"cpu": "500m"}});
        assert_eq!(find_pod_denial(&spec, &status, &json!({"cpu": "1500m"})), None);
        assert_contains(
            &find_pod_denial(&spec, &status, &json!({"cpu": "2"})).unwrap(),
            "exceeded quota: compute, requested: cpu=2000m, used: cpu=500m, limited: cpu=2000m.",
        );
        let unspecified = find_pod_denial(&spec, &status, &json!({})).unwrap();
        assert_contains(&unspecified, "failed quota: compute: must specify cpu for: app");
    }

    #[test]
    fn find_denial_ignores_other_scopes_and_keys_without_usage() {
        let (hard, requests) = (json!({"pods": "0"}), json!({"cpu": "1"}));
        let status = json!({"hard": hard, "used": hard});
        assert!(find_pod_denial(&json!({}), &status, &requests).is_some());
        assert_eq!(find_pod_denial(&json!({"scopes": ["BestEffort"]}), &status, &requests), None);
        assert_eq!(find_pod_denial(&json!({}), &json!({"hard": hard}), &requests), None);
    }
}
