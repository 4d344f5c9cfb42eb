//! Limits on what the forecast, autoscaler and overcommit caches store of objects that teams write.
//! An object over a limit is omitted from warnings. Kubernetes still enforces it.

use plimsoll_api::QuotaSpec;

use super::{LimitRange, Workload};

const MAX_RANGE_ENTRIES: usize = 128;
const MAX_CONTAINERS: usize = 128;
const MAX_LABEL_BYTES: usize = 16 << 10;
const MAX_SCOPE_ENTRIES: usize = 256;

pub(crate) fn has_too_many_scopes(spec: &QuotaSpec) -> bool {
    let terms = spec.scope_selector.iter().flat_map(|it| it.match_expressions.iter().flatten());
    // A value can be any text, so it counts once more for each 64 bytes.
    let values = terms
        .clone()
        .flat_map(|term| term.values.iter().flatten())
        .map(|value| 1 + value.len() / 64);
    spec.scopes.len() + terms.count() + values.sum::<usize>() > MAX_SCOPE_ENTRIES
}

impl LimitRange {
    /// Each item and each amount is one entry.
    pub fn is_cacheable(&self) -> bool {
        let entry_counts = self.spec_items.iter().map(|item| {
            let ratio = &item.max_limit_request_ratio;
            let lists = [&item.min, &item.max, &item.default, &item.default_request, ratio];
            1 + lists.iter().map(|amounts| amounts.iter().count()).sum::<usize>()
        });
        entry_counts.sum::<usize>() <= MAX_RANGE_ENTRIES
    }
}

impl Workload {
    #[must_use]
    pub fn drop_oversized_template(mut self) -> Self {
        self.template.take_if(|template| {
            template.labels.count_bytes() > MAX_LABEL_BYTES
                || template.size.containers.len() > MAX_CONTAINERS
        });
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::autoscaler::NativeQuota;
    use crate::objects::{PartialObject, Target};
    use crate::testing::decode;

    #[test]
    fn a_limit_range_is_cached_up_to_the_limit() {
        let is_cacheable = |item_count: usize| {
            let limits = vec![json!({"type": "Container", "max": {"cpu": 1}}); item_count];
            LimitRange::from_object(&decode(&json!({"spec": {"limits": limits}}))).is_cacheable()
        };
        assert_eq!([64, 65].map(is_cacheable), [true, false]);
    }

    #[test]
    fn an_oversized_pod_template_is_dropped() {
        let is_kept = |label_count: usize, container_count: usize| {
            let labels: Value = (0..label_count).map(|n| (format!("key-{n}"), "value")).collect();
            let spec = json!({"containers": vec![json!({"name": "app"}); container_count]});
            let template = json!({"metadata": {"labels": labels}, "spec": spec});
            let workload = Workload::from_object(&decode(&json!({"spec": {"template": template}})));
            workload.drop_oversized_template().template.is_some()
        };
        assert_eq!([is_kept(100, 128), is_kept(2000, 1), is_kept(1, 129)], [true, false, false]);
    }

    #[test]
    fn a_quota_with_too_many_scope_values_is_cached_with_no_keys() {
        let count_keys = |value_count: usize| {
            let values = vec!["high"; value_count];
            let terms = json!([{"scopeName": "PriorityClass", "operator": "In", "values": values}]);
            let spec = json!({"hard": {"pods": 1}, "scopeSelector": {"matchExpressions": terms}});
            NativeQuota::from_object(&decode::<PartialObject<QuotaSpec>>(&json!({"spec": spec})))
                .0
                .keys()
                .len()
        };
        assert_eq!([10, 256].map(count_keys), [1, 0]);
    }

    #[test]
    fn a_long_reference_is_truncated_and_stays_invalid() {
        let long = "é".repeat(100_000);
        let target = Target::new(&format!("{long}/v1"), &long, &long);
        assert_eq!((target.name.len(), target.list_oversized_fields().count()), (254, 3));
    }
}
