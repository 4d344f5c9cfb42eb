//! The resource defaults that the API server and LimitRanges apply, and the checks that follow.

use std::sync::Arc;

use plimsoll_quantity::{Quantity, Unit};

use crate::common::text::truncate_text;
use crate::objects::cost::{
    Container, PodSpec, ResourceAmounts, Resources, compute_peak_amounts, is_pod_level,
};
use crate::objects::{Bounds, LimitRange, LimitRangeItem};

fn list_containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().chain(spec.containers.iter())
}

fn list_containers_mut(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.init_containers.iter_mut().chain(spec.containers.iter_mut())
}

fn compute_total(
    spec: &PodSpec,
    select_amounts: fn(&Resources) -> &ResourceAmounts,
) -> ResourceAmounts {
    let init = spec.init_containers.iter().map(|container| (container.is_sidecar(), container));
    let all = init.chain(spec.containers.iter().map(|container| (true, container)));
    compute_peak_amounts(all.map(|(keeps_running, container)| {
        (keeps_running, select_amounts(&container.resources).clone())
    }))
}

/// Applies defaults in the API server's order: its own, then those of LimitRanges.
pub(super) fn apply_defaults(spec: &mut PodSpec, ranges: &[Arc<LimitRange>]) {
    for container in list_containers_mut(spec) {
        let Resources { requests, limits } = &mut *container.resources;
        requests.insert_missing(limits.iter());
    }
    if spec.resources.limits.iter().next().is_some() {
        let container_requests = compute_total(spec, |it| &it.requests);
        let Resources { requests, limits } = &mut *spec.resources;
        requests.insert_missing(
            container_requests.iter().filter(|(name, _)| matches!(*name, "cpu" | "memory")),
        );
        requests.insert_missing(limits.iter().filter(|(name, _)| is_pod_level(name)));
    }
    for (_, item) in list_items(ranges, "Container") {
        // The API server writes these fallbacks into a stored LimitRange. One from a manifest lacks
        // them.
        let list_default_limits = || item.default.iter().chain(item.max.iter());
        for container in list_containers_mut(spec) {
            container.resources.limits.insert_missing(list_default_limits());
            let requests =
                item.default_request.iter().chain(list_default_limits()).chain(item.min.iter());
            container.resources.requests.insert_missing(requests);
        }
    }
}

fn list_items<'a>(
    ranges: &'a [Arc<LimitRange>],
    limit_type: &'a str,
) -> impl Iterator<Item = (&'a str, &'a LimitRangeItem)> {
    let all = ranges.iter().flat_map(|range| range.spec_items.iter().map(|it| (&*range.name, it)));
    all.filter(move |(_, item)| *item.r#type == limit_type)
}

/// Why a pod would be denied after its defaults have been applied.
pub(super) fn find_pod_denial(spec: &PodSpec, ranges: &[Arc<LimitRange>]) -> Option<String> {
    let check_container = |container: &Container| {
        let Resources { requests, limits } = &*container.resources;
        let subject = || format!("container {}", truncate_text(&container.name, 63));
        let invalid = find_excess(requests, limits, "request", "its limit")
            .or_else(|| find_excess(limits, &spec.resources.limits, "limit", "the pod's limit"));
        let invalid =
            invalid.map(|reason| format!("with defaults filled in, {} {reason}", subject()));
        invalid.or_else(|| find_range_violation(ranges, "Container", subject, requests, limits))
    };
    list_containers(spec).find_map(check_container).or_else(|| {
        let pod_resources = &*spec.resources;
        let (mut requests, mut limits) =
            ((*pod_resources.requests).clone(), (*pod_resources.limits).clone());
        let container_requests = compute_total(spec, |it| &it.requests);
        let invalid = find_excess(&container_requests, &requests, "request", "the pod's request")
            .map(|reason| format!("with defaults filled in, the sum of the containers {reason}"));
        requests.insert_missing(container_requests.iter());
        limits.insert_missing(compute_total(spec, |it| &it.limits).iter());
        invalid.or_else(|| {
            find_range_violation(ranges, "Pod", || "the pod".into(), &requests, &limits)
        })
    })
}

pub(super) fn find_claim_denial(
    requests: &ResourceAmounts,
    ranges: &[Arc<LimitRange>],
) -> Option<String> {
    find_range_violation(
        ranges,
        "PersistentVolumeClaim",
        || "the volume claim".into(),
        requests,
        requests,
    )
}

fn find_excess(
    amounts: &ResourceAmounts,
    maximums: &ResourceAmounts,
    amount_name: &str,
    maximum_name: &str,
) -> Option<String> {
    amounts.iter().find_map(|(name, amount)| {
        let maximum = maximums.get_specified(name).filter(|maximum| amount > *maximum)?;
        let [maximum, amount] = Unit::format_all([maximum, amount]);
        Some(format!(
            "has a {} {amount_name} of {amount}, above {maximum_name} of {maximum}",
            truncate_text(name, 80)
        ))
    })
}

fn find_range_violation(
    ranges: &[Arc<LimitRange>],
    limit_type: &str,
    subject: impl Fn() -> String,
    requests: &ResourceAmounts,
    limits: &ResourceAmounts,
) -> Option<String> {
    list_items(ranges, limit_type).find_map(|(range, item)| {
        let get_requirements = |name| (requests.get_specified(name), limits.get_specified(name));
        let below_min = item.min.iter().find_map(|(name, min)| {
            let (request, limit) = get_requirements(name);
            let minimum = limit.map_or(request, |limit| request.min(Some(limit)));
            (minimum < Some(min)).then(|| {
                let (min, actual) = format_bound_and_amount(min, minimum, "request");
                (format!("at least {min} {name}"), actual)
            })
        });
        let above_max = item.max.iter().find_map(|(name, max)| {
            let (request, limit) = get_requirements(name);
            let maximum = limit.map(|limit| limit.max(request.unwrap_or_default()));
            (maximum.is_none_or(|maximum| maximum > max)).then(|| {
                let (max, actual) = format_bound_and_amount(max, maximum, "limit");
                (format!("at most {max} {name}"), actual)
            })
        });
        let above_ratio = item.max_limit_request_ratio.iter().find_map(|(name, ratio)| {
            let (request, limit) = (requests.get(name), limits.get(name));
            let bounds = Bounds { min: None, max: None, ratio: Some(ratio) };
            let fits = request.is_positive() && limit.is_positive();
            (!(fits && bounds.allows_ratio(request, limit))).then(|| {
                let rule =
                    format!("a {name} limit of at most {} times the request", ratio.to_f64());
                let [limit, request] = Unit::format_all([limit, request]);
                (rule, format!("a request of {request} and a limit of {limit}"))
            })
        });
        let (rule, actual) = below_min.or(above_max).or(above_ratio)?;
        Some(format!("LimitRange {range} asks for {rule}, and {} has {actual}", subject()))
    })
}

/// Formats `bound` and `amount` in one unit. A missing amount becomes "no `amount_name`".
fn format_bound_and_amount(
    bound: Quantity,
    amount: Option<Quantity>,
    amount_name: &str,
) -> (String, String) {
    let [bound, formatted] = Unit::format_all([bound, amount.unwrap_or_default()]);
    (bound, if amount.is_some() { formatted } else { format!("no {amount_name}") })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::decode;

    fn find_denial(item: Value, resources: Value) -> String {
        let range = json!({"metadata": {"name": "bounds"}, "spec": {"limits": [item]}});
        let spec = decode(&json!({"containers": [{"name": "app", "resources": resources}]}));
        find_pod_denial(&spec, &[Arc::new(LimitRange::from_object(&decode(&range)))]).unwrap()
    }

    #[test]
    fn a_denial_uses_one_unit_for_the_bound_and_the_amounts() {
        let resources = json!({"requests": {"cpu": "250m"}, "limits": {"cpu": 2, "memory": "2Gi"}});
        for (field, amounts, expected) in [
            ("min", json!({"cpu": 1}), "at least 1000m cpu, and container app has 250m"),
            (
                "max",
                json!({"memory": "512Mi"}),
                "at most 512Mi memory, and container app has 2048Mi",
            ),
            (
                "max",
                json!({"ephemeral-storage": "1Gi"}),
                "1Gi ephemeral-storage, and container app has no limit",
            ),
            ("maxLimitRequestRatio", json!({"cpu": 4}), "a request of 250m and a limit of 2000m"),
        ] {
            let denial =
                find_denial(json!({"type": "Container", field: amounts}), resources.clone());
            assert!(denial.ends_with(expected), "{denial}");
        }
        let inverted = json!({"requests": {"cpu": 1}, "limits": {"cpu": "500m"}});
        let denial = find_denial(json!({"type": "Container"}), inverted);
        assert!(denial.ends_with("request of 1000m, above its limit of 500m"), "{denial}");
    }
}
