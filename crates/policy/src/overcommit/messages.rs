//! The warnings and Event messages that describe a class's changes.

use plimsoll_quantity::{Quantity, Unit};

use super::scale::Scaler;
use crate::common::text::{format_list, truncate_text};
use crate::objects::{ContainerRole, ContainerSize, PerResource, PodSize, Resource};

const MAX_CHANGES: usize = 4;

/// One request that scaling changes.
struct RequestChange<'a> {
    container: &'a ContainerSize,
    container_index: usize,
    resource: Resource,
    from: Quantity,
    to: Quantity,
}

fn list_request_changes<'a>(
    before: &'a PodSize,
    after: &'a PodSize,
) -> impl Iterator<Item = RequestChange<'a>> {
    before.containers_and_pod_level().zip(after.containers_and_pod_level()).enumerate().flat_map(
        |(container_index, (container, scaled))| {
            Resource::ALL.into_iter().filter_map(move |resource| {
                let (from, to) =
                    container.sizes[resource].request.zip(scaled.sizes[resource].request)?;
                (from != to).then_some(RequestChange {
                    container,
                    container_index,
                    resource,
                    from,
                    to,
                })
            })
        },
    )
}

/// Lists `changes`, with one unit for each resource.
fn describe_changes<'a>(changes: impl Iterator<Item = RequestChange<'a>>) -> String {
    let changes = Vec::from_iter(changes);
    let units = PerResource::new(|resource| {
        let matching = changes.iter().filter(|change| change.resource == resource);
        let amounts = Vec::from_iter(matching.flat_map(|change| [change.to, change.from]));
        Unit::find_common(amounts.first().copied().unwrap_or_default(), &amounts)
    });
    let describe_change = |&RequestChange { container, resource, from, to, .. }| {
        let owner = match container.role {
            ContainerRole::Pod => "the pod".into(),
            _ => truncate_text(&container.name, 63),
        };
        let [from, to] = [from, to].map(|amount| units[resource].format(amount));
        format!("{resource} of {owner} from {from} to {to}")
    };
    let descriptions = Vec::from_iter(changes.iter().map(describe_change));
    format_list(descriptions.iter().map(String::as_str), MAX_CHANGES)
}

impl Scaler<'_> {
    pub(super) fn describe_pending_change(&self, before: &PodSize, after: &PodSize) -> String {
        format!(
            "{} would change requests: {}",
            self.class,
            describe_changes(list_request_changes(before, after))
        )
    }

    /// Adds warnings about changes that the pod's author may not expect.
    pub(super) fn add_warnings(
        &self,
        before: &PodSize,
        after: &PodSize,
        warnings: &mut Vec<String>,
    ) {
        let class = self.class;
        // The API server copies a limit into a missing request, so only a different request is
        // explicit. It may also have computed a pod-level request as the sum of the containers'.
        let is_explicit =
            |RequestChange { container, container_index, resource, from, .. }: &RequestChange<
                '_,
            >| {
                let old = self
                    .old
                    .map(|old| old.containers.get(*container_index).unwrap_or(&old.pod_level));
                Some(*from) != container.sizes[*resource].limit
                    && old.is_none_or(|old| old.sizes[*resource].request != Some(*from))
                    && (container.role != ContainerRole::Pod
                        || *from != before.sum_requests(*resource))
            };
        let mut explicit_changes =
            list_request_changes(before, after).filter(is_explicit).peekable();
        if explicit_changes.peek().is_some() {
            warnings
                .push(format!("{class} replaced requests: {}", describe_changes(explicit_changes)));
        }
        let is_demoted = self.old.is_none() && before.is_guaranteed() && !after.is_guaranteed();
        if is_demoted && before.has_whole_cores() {
            warnings.push(format!(
                "{class} made this Guaranteed pod Burstable, so it gets no exclusive cores; \
                 spareGuaranteed: WholeCores on the class would prevent that"
            ));
        }
        warnings.extend(self.warn_about_utilization_metric(after));
    }

    /// Whether the request of `container` equals the class's scaled request and is below the limit.
    pub(super) fn has_scaled(&self, container: &ContainerSize, resource: Resource) -> bool {
        let size = container.sizes[resource];
        size.request < size.limit
            && self.compute_scaled_request(container, resource, size.limit) == size.request
    }

    /// Utilization is usage divided by request, so a lower request makes a HorizontalPodAutoscaler
    /// scale out sooner.
    pub(super) fn warn_about_utilization_metric(&self, pod: &PodSize) -> Option<String> {
        self.context.horizontal_autoscalers.iter().find_map(|horizontal| {
            let metric = horizontal.metrics.iter().find(|metric| {
                let mut containers = pod
                    .containers_and_pod_level()
                    .filter(|it| it.role != ContainerRole::Init && metric.reads(it));
                metric.is_utilization
                    && containers.any(|container| self.has_scaled(container, metric.resource))
            })?;
            Some(format!(
                "HorizontalPodAutoscaler {} reads {} utilization against requests that {} \
                 lowers, and will scale out sooner; give it an AverageValue target",
                horizontal.name, metric.resource, self.class
            ))
        })
    }
}
