//! Computes the requests that a class sets on a pod. A valid pod stays valid.

use std::sync::Arc;

use plimsoll_api::{OvercommitStrategy, SpareGuaranteed};
use plimsoll_quantity::{Quantity, Unit};

use super::class::Ratio;
use super::{Class, PodContext};
use crate::objects::{
    ContainerRole, ContainerSize, LimitRange, LimitType, PodSize, Resource, ResourceSize,
};

/// Kubernetes cannot compare larger amounts in thousandths, and no node is that large.
const MAX_LIMIT: Quantity = Quantity::from_nanos(i64::MAX as i128 * 1_000_000);
const MIN_MEMORY_REQUEST: Quantity = Quantity::from_nanos((1 << 20) * Quantity::ONE.nanos());

pub(super) struct Scaler<'a> {
    pub(super) class: &'a Class,
    pub(super) context: &'a PodContext,
    /// The pod before a resize.
    pub(super) old: Option<&'a PodSize>,
}

impl Scaler<'_> {
    pub(super) fn is_exempt(&self, pod: &PodSize) -> bool {
        let before = self.old.unwrap_or(pod);
        match self.class.guaranteed_exemption {
            SpareGuaranteed::None => false,
            SpareGuaranteed::WholeCores => before.is_guaranteed() && before.has_whole_cores(),
            SpareGuaranteed::All => before.is_guaranteed(),
        }
    }

    pub(super) fn scale_pod(&self, pod: &PodSize, warnings: &mut Vec<String>) -> PodSize {
        let mut scaled = pod.clone();
        for resource in Resource::ALL {
            for (container_index, container) in scaled.containers.iter_mut().enumerate() {
                let old = self.old.map(|old| old.containers.get(container_index));
                if let Some(request) = self.decide_container_request(container, old, resource) {
                    container.sizes[resource].request = Some(request);
                }
            }
            if let Some(request) = self.decide_pod_request(&scaled, resource) {
                scaled.pod_level.sizes[resource].request = Some(request);
            }
            if let Some(reason) = self.check_scaled_pod(pod, &scaled, resource) {
                warnings.push(format!("{} leaves {resource} unscaled: {reason}", self.class));
                let containers = scaled.containers.iter_mut().chain([&mut scaled.pod_level]);
                for (container, before) in containers.zip(pod.containers_and_pod_level()) {
                    container.sizes[resource] = before.sizes[resource];
                }
            }
        }
        // Kubernetes rejects a resize that changes the QoS class.
        match self.old {
            Some(old) if old.is_guaranteed() != scaled.is_guaranteed() => pod.clone(),
            _ => scaled,
        }
    }

    /// Resets scaled requests to their limits if that makes an otherwise rejected pod valid. A
    /// container injected after the first webhook invocation can invalidate the totals, and the
    /// original requests are no longer known. A later invocation does not scale them again, because
    /// the result would be rejected.
    pub(super) fn revert_if_rejected(&self, pod: &mut PodSize, warnings: &mut Vec<String>) {
        for resource in Resource::ALL {
            let Some(reason) = self.check_pod_totals(pod, resource) else { continue };
            let mut raised = pod.clone();
            for container in raised.containers.iter_mut().chain([&mut raised.pod_level]) {
                if self.has_scaled(container, resource) {
                    container.sizes[resource].request = container.sizes[resource].limit;
                }
            }
            if self.check_pod_totals(&raised, resource).is_none() {
                *pod = raised;
                let prefix = format!("{} leaves {resource} unscaled", self.class);
                if !warnings.iter().any(|warning| warning.starts_with(&prefix)) {
                    warnings.push(format!("{prefix}: {reason}"));
                }
            }
        }
    }

    /// Returns the class's request for a container or pod level with `limit`, or `None` if the
    /// class does not scale it.
    pub(super) fn compute_scaled_request(
        &self,
        container: &ContainerSize,
        resource: Resource,
        limit: Option<Quantity>,
    ) -> Option<Quantity> {
        let ratio = self.class.ratios[resource];
        let limit = limit.filter(|limit| limit.is_positive() && *limit <= MAX_LIMIT)?;
        if ratio == Ratio::ONE || self.is_autoscaled(container, resource) {
            return None;
        }
        let floor =
            if resource == Resource::Cpu { resource.granularity() } else { MIN_MEMORY_REQUEST };
        let ranges =
            self.context.limit_ranges.iter().filter(|_| container.role != ContainerRole::Pod);
        let bounds = ranges.flat_map(|range| range.list_bounds(LimitType::Container, resource));
        let min_request =
            bounds.map(|it| it.compute_min_request(resource, limit)).fold(floor, Quantity::max);
        Some(ratio.apply(resource, limit).max(min_request).min(limit).formatted_like(limit))
    }

    /// Vertical autoscalers do not set the requests of init containers, including sidecars.
    fn is_autoscaled(&self, container: &ContainerSize, resource: Resource) -> bool {
        let mut autoscalers = self.context.autoscalers.iter();
        container.role == ContainerRole::App
            && autoscalers.any(|it| it.writes_request(&container.name, resource))
    }

    /// `old` is `None` for a create. For a resize it holds the container at the same index, if
    /// there is one.
    fn decide_container_request(
        &self,
        container: &ContainerSize,
        old: Option<Option<&ContainerSize>>,
        resource: Resource,
    ) -> Option<Quantity> {
        let size @ ResourceSize { request, limit } = container.sizes[resource];
        let scaled_request = self.compute_scaled_request(container, resource, limit)?;
        if let Some(old) = old {
            // A resize cannot add or reorder containers, or change a non-sidecar init container.
            let old = old.filter(|old| {
                old.name == container.name && container.role != ContainerRole::Init
            })?;
            let before = old.sizes[resource];
            // Changing a container that the resize does not touch could restart it.
            if before == size {
                return None;
            }
            if request == before.request
                && request == self.compute_scaled_request(old, resource, before.limit)
            {
                return Some(scaled_request);
            }
        }
        // Leave a request above its limit unchanged, so that the API server reports it.
        let request = request.filter(|_| request <= limit)?;
        (scaled_request < request || self.class.strategy == OvercommitStrategy::Override)
            .then_some(scaled_request)
    }

    /// Returns the pod-level request. It must cover the containers' requests, including those of
    /// containers injected after an earlier invocation.
    fn decide_pod_request(&self, pod: &PodSize, resource: Resource) -> Option<Quantity> {
        let ResourceSize { request, limit } = pod.pod_level.sizes[resource];
        self.compute_scaled_request(&pod.pod_level, resource, limit)?;
        // The requests that an autoscaler will set are unknown, so the pod-level request must not
        // be lowered.
        if pod.app_containers().any(|container| self.is_autoscaled(container, resource)) {
            return None;
        }
        let pod_level_request = self.decide_container_request(
            &pod.pod_level,
            self.old.map(|old| Some(&old.pod_level)),
            resource,
        );
        let pod_level_request =
            pod_level_request.or(request.filter(|_| self.old.is_none() && request <= limit))?;
        Some(pod_level_request.max(pod.sum_requests(resource)).min(limit?).formatted_like(limit?))
    }

    /// Returns why `pod` would be rejected, if scaling changed `resource` from `before`.
    fn check_scaled_pod(
        &self,
        before: &PodSize,
        pod: &PodSize,
        resource: Resource,
    ) -> Option<String> {
        let is_same =
            |(a, b): (&ContainerSize, &ContainerSize)| a.sizes[resource] == b.sizes[resource];
        self.check_pod_totals(pod, resource).filter(|_| {
            !pod.containers_and_pod_level().zip(before.containers_and_pod_level()).all(is_same)
        })
    }

    /// Returns why the pod-level request or a LimitRange of type Pod would reject `pod`.
    fn check_pod_totals(&self, pod: &PodSize, resource: Resource) -> Option<String> {
        let (pod_level, ranges) = (pod.pod_level.sizes[resource], &self.context.limit_ranges);
        if pod_level.request.is_none() && ranges.is_empty() {
            return None;
        }
        let total = pod.sum_requests(resource);
        if let Some(request) = pod_level.request.filter(|request| *request < total) {
            let [request, total] = Unit::format_all([request, total]);
            return Some(format!(
                "its containers would request {total}, and the pod has {request}"
            ));
        }
        let request = pod_level.request.unwrap_or(total);
        let limit =
            pod_level.limit.unwrap_or_else(|| pod.compute_total(|it| it.sizes[resource].limit));
        let rejects = |range: &&Arc<LimitRange>| {
            range.list_bounds(LimitType::Pod, resource).any(|bounds| !bounds.allows(request, limit))
        };
        let name = &ranges.iter().find(rejects)?.name;
        Some(format!("LimitRange {name} would refuse a pod that requests {request}"))
    }
}
