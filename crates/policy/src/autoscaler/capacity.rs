//! Checks that a pod within an autoscaler's bounds passes LimitRanges and quotas, and fits a node.
//!
//! The risk is an evicted pod that can never be recreated, so current usage is ignored.

use plimsoll_quantity::{Quantity, Unit};

use super::container_policy::{Bound, ControlledValues, ResourceControl};
use super::spec::POLICIES_PATH;
use super::{Autoscaler, AutoscalerContext, Finding, NodeSize, QuotaLimit, Rule};
use crate::objects::cost::ComputeResource;
use crate::objects::{
    Bounds, ContainerRole, ContainerSize, LimitType, NANOS_PER_MILLI, PerResource, PodSize,
    Resource, ResourceSize,
};

/// Selects the lower or upper bound of a control.
type BoundSelector = fn(&ResourceControl) -> Option<&Bound>;
const LOWER_BOUND: BoundSelector = |control| control.min.as_ref();
const UPPER_BOUND: BoundSelector = |control| control.max.as_ref();

pub(super) struct CapacityCheck<'a> {
    pub(super) autoscaler: &'a Autoscaler,
    pub(super) pod: &'a PodSize,
    pub(super) context: &'a AutoscalerContext,
}

impl CapacityCheck<'_> {
    pub(super) fn collect_findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for resource in Resource::ALL {
            for (container, control) in self.list_controlled_containers(resource) {
                findings.extend(check_container_limit(container.sizes[resource], control));
            }
            for range in &self.context.limit_ranges {
                for bounds in range.list_bounds(LimitType::Container, resource) {
                    for (container, control) in self.list_controlled_containers(resource) {
                        let size = container.sizes[resource];
                        findings.extend(check_container_range(
                            &range.name,
                            bounds,
                            resource,
                            size,
                            control,
                        ));
                    }
                }
                let pod_bounds = range.list_bounds(LimitType::Pod, resource);
                findings.extend(
                    pod_bounds.filter_map(|it| self.check_pod_max(&range.name, it, resource)),
                );
            }
        }
        findings.extend(self.context.quota_limits.iter().filter_map(|quota_limit| {
            match quota_limit.compute {
                ComputeResource::CpuRequest => self.check_request_quota(quota_limit, Resource::Cpu),
                ComputeResource::MemoryRequest => {
                    self.check_request_quota(quota_limit, Resource::Memory)
                }
                ComputeResource::CpuLimit => self.check_limit_quota(quota_limit, Resource::Cpu),
                ComputeResource::MemoryLimit => {
                    self.check_limit_quota(quota_limit, Resource::Memory)
                }
            }
        }));
        findings.extend(self.check_node_capacity());
        // Containers that share the policy for `*` yield identical findings.
        findings.dedup();
        findings
    }

    fn find_control(
        &self,
        container: &ContainerSize,
        resource: Resource,
    ) -> Option<&ResourceControl> {
        self.autoscaler
            .find_control(&container.name, resource)
            .filter(|_| container.role == ContainerRole::App)
    }

    fn list_controlled_containers(
        &self,
        resource: Resource,
    ) -> impl Iterator<Item = (&ContainerSize, &ResourceControl)> {
        self.pod.app_containers().filter_map(move |it| Some((it, self.find_control(it, resource)?)))
    }

    fn find_first_bound(&self, resource: Resource, select_bound: BoundSelector) -> Option<&Bound> {
        self.list_controlled_containers(resource).find_map(|(_, control)| select_bound(control))
    }

    /// Returns the smallest total request of one pod.
    fn sum_min_requests(&self, resource: Resource) -> Quantity {
        self.pod.compute_total(|container| match self.find_control(container, resource) {
            Some(control) => LOWER_BOUND(control).map(|min| min.amount),
            None => container.sizes[resource].request,
        })
    }

    /// Returns the total limit of one pod whose requests are at the bounds that `select_bound`
    /// returns.
    fn sum_limits_at(&self, resource: Resource, select_bound: BoundSelector) -> Quantity {
        self.pod.compute_total(|container| {
            let (size, control) =
                (container.sizes[resource], self.find_control(container, resource));
            control
                .and_then(|it| compute_proportional_limit(select_bound(it)?.amount, size, it))
                .or(size.limit)
        })
    }

    fn check_pod_max(&self, range: &str, bounds: Bounds, resource: Resource) -> Option<Finding> {
        let (min, min_request) =
            (self.find_first_bound(resource, LOWER_BOUND)?, self.sum_min_requests(resource));
        let max = bounds.max.filter(|max| min_request > *max)?;
        let [max, min_request] = Unit::format_all([max, min_request]);
        let message = format!(
            "one pod needs at least {min_request} of {resource}, above the Pod max of LimitRange \
             {range}, {max}; lower the minimums"
        );
        Some(Finding::error(Rule::LimitRange, &min.path, message))
    }

    fn check_request_quota(&self, quota_limit: &QuotaLimit, resource: Resource) -> Option<Finding> {
        let QuotaLimit { description, hard, .. } = quota_limit;
        let (min_request, min) =
            (self.sum_min_requests(resource), self.find_first_bound(resource, LOWER_BOUND));
        let replicas = self.context.workload.workload().and_then(|it| it.replicas).unwrap_or(1);
        let total_request =
            Quantity::from_nanos(min_request.nanos().saturating_mul(replicas.into()));
        match min {
            Some(min) if min_request > *hard => {
                let [hard, min_request] = Unit::format_all([*hard, min_request]);
                let message = format!(
                    "one pod needs at least {min_request}, above {description}, {hard}; lower the \
                     minimums, or have the quota raised"
                );
                Some(Finding::error(Rule::Quota, &min.path, message))
            }
            Some(min) if total_request > *hard => {
                let [hard, total_request] = Unit::format_all([*hard, total_request]);
                let message = format!(
                    "{replicas} replicas need at least {total_request}, above {description}, {hard}"
                );
                Some(Finding::warning(Rule::Quota, &min.path, message))
            }
            _ => {
                let mut controlled = self.list_controlled_containers(resource);
                controlled.find(|(_, control)| control.max.is_none())?;
                let message = format!(
                    "{resource} has no maxAllowed, so an evicted pod may be recreated too large for \
                     {description}, {hard}"
                );
                Some(Finding::warning(Rule::Quota, POLICIES_PATH, message))
            }
        }
    }

    fn check_limit_quota(&self, quota_limit: &QuotaLimit, resource: Resource) -> Option<Finding> {
        [LOWER_BOUND, UPPER_BOUND].into_iter().find_map(|select_bound| {
            let mut scaled = self.list_controlled_containers(resource);
            let bound = scaled.find_map(|(container, control)| {
                select_bound(control).filter(|bound| {
                    compute_proportional_limit(bound.amount, container.sizes[resource], control)
                        .is_some()
                })
            })?;
            let limit = Some(self.sum_limits_at(resource, select_bound))
                .filter(|limit| *limit > quota_limit.hard)?;
            let message =
                describe_limit_growth(resource, limit, &quota_limit.description, quota_limit.hard);
            Some(Finding::warning(Rule::Quota, &bound.path, message))
        })
    }

    fn check_node_capacity(&self) -> Option<Finding> {
        let min =
            Resource::ALL.into_iter().find_map(|it| self.find_first_bound(it, LOWER_BOUND))?;
        let (min_request, nodes) =
            (PerResource::new(|resource| self.sum_min_requests(resource)), &self.context.nodes);
        let fits =
            |node: &NodeSize| Resource::ALL.into_iter().all(|it| min_request[it] <= node.0[it]);
        (!nodes.is_empty() && !nodes.iter().any(fits)).then(|| {
            let message = format!(
                "one pod needs at least {} of cpu and {} of memory, and no node has that much",
                min_request[Resource::Cpu],
                min_request[Resource::Memory]
            );
            Finding::warning(Rule::Capacity, &min.path, message)
        })
    }
}

fn check_container_limit(size: ResourceSize, control: &ResourceControl) -> Option<Finding> {
    let min = LOWER_BOUND(control).filter(|_| control.values == ControlledValues::RequestsOnly)?;
    let limit = size.limit.filter(|limit| min.amount > *limit)?;
    let [limit, amount] = Unit::format_all([limit, min.amount]);
    let message =
        format!("{amount} is above the container's limit, {limit}, which RequestsOnly keeps");
    Some(Finding::warning(Rule::LimitRange, &min.path, message))
}

fn check_container_range(
    range: &str,
    bounds: Bounds,
    resource: Resource,
    size: ResourceSize,
    control: &ResourceControl,
) -> Option<Finding> {
    let (min, max) = (LOWER_BOUND(control), UPPER_BOUND(control));
    if let Some((min, range_max)) = min.zip(bounds.max)
        && min.amount > range_max
    {
        let [range_max, amount] = Unit::format_all([range_max, min.amount]);
        let message = format!(
            "{amount} is above the Container max of LimitRange {range}, {range_max}; lower it"
        );
        return Some(Finding::error(Rule::LimitRange, &min.path, message));
    }
    if let Some((max, range_min)) = max.zip(bounds.min)
        && max.amount < range_min
    {
        let [range_min, amount] = Unit::format_all([range_min, max.amount]);
        let message = format!(
            "{amount} is below the Container min of LimitRange {range}, {range_min}; raise it"
        );
        return Some(Finding::error(Rule::LimitRange, &max.path, message));
    }
    if control.values == ControlledValues::RequestsOnly {
        let (limit, ratio) = size.limit.zip(bounds.ratio)?;
        let lowest = min.map(|min| min.amount).max(bounds.min).unwrap_or_default();
        return (limit.is_positive() && !bounds.allows_ratio(lowest, limit)).then(|| {
            let [limit, min_request] =
                Unit::format_all([limit, bounds.compute_min_request(resource, limit)]);
            let message = format!(
                "with a limit of {limit}, a {resource} request below {min_request} breaks the \
                 maxLimitRequestRatio of LimitRange {range}, {}; set minAllowed to that",
                ratio.to_f64()
            );
            let path = min.map_or(POLICIES_PATH, |min| &min.path);
            Finding::warning(Rule::LimitRange, path, message)
        });
    }
    [min, max].into_iter().flatten().find_map(|bound| {
        let (limit, max_amount) =
            compute_proportional_limit(bound.amount, size, control).zip(bounds.max)?;
        (limit > max_amount).then(|| {
            let description = format!("the Container max of LimitRange {range}");
            Finding::warning(
                Rule::LimitRange,
                &bound.path,
                describe_limit_growth(resource, limit, &description, max_amount),
            )
        })
    })
}

/// Returns the limit for `request`, if the autoscaler keeps the template's ratio of limit to
/// request.
fn compute_proportional_limit(
    request: Quantity,
    size: ResourceSize,
    control: &ResourceControl,
) -> Option<Quantity> {
    let (template_request, limit) = size.request.zip(size.limit)?;
    let product =
        (request.nanos() / NANOS_PER_MILLI).saturating_mul(limit.nanos() / NANOS_PER_MILLI);
    let millis = product.checked_div(template_request.nanos() / NANOS_PER_MILLI)?;
    (control.values == ControlledValues::RequestsAndLimits)
        .then(|| Quantity::from_nanos(millis.saturating_mul(NANOS_PER_MILLI)).clamped())
}

/// Warns that the proportional `limit` exceeds `maximum`, which `description` names.
fn describe_limit_growth(
    resource: Resource,
    limit: Quantity,
    description: &str,
    maximum: Quantity,
) -> String {
    let [maximum, limit] = Unit::format_all([maximum, round_limit(resource, limit, maximum)]);
    format!(
        "limits grow with requests, so the {resource} limit could reach about {limit}, above \
         {description}, {maximum}; lower this, or use RequestsOnly"
    )
}

/// Rounds `limit` down to the largest unit that divides `maximum`, keeps `limit` above `maximum`,
/// and is exact or leaves two digits.
fn round_limit(resource: Resource, limit: Quantity, maximum: Quantity) -> Quantity {
    const ONE: i128 = Quantity::ONE.nanos();
    let units: &[_] = match resource {
        Resource::Cpu => &[ONE, NANOS_PER_MILLI],
        Resource::Memory => &[ONE << 30, ONE * 1_000_000_000, ONE << 20, ONE * 1_000_000, ONE],
    };
    let (nanos, max_nanos) = (limit.nanos(), maximum.nanos());
    let rounded = units.iter().find_map(|unit| {
        let rounded = nanos - nanos % unit;
        let is_precise = rounded == nanos || nanos >= 10 * unit;
        (max_nanos % unit == 0 && rounded > max_nanos && is_precise).then_some(rounded)
    });
    rounded.map_or(limit, Quantity::from_nanos)
}
