//! Decodes and mutates the objects in a Tenant's namespaces.

use serde::Deserialize;
use serde_json::{Value, json};

use super::metadata::build_add_operation;
use super::{Class, ClassKind, Denial, LabelsAndAnnotations, MetadataTarget, Tenant};
use crate::Labels;
use crate::common::well_known::STORAGE_CLASS_ANNOTATION;

const WAITED_ANNOTATION: &str = "plimsoll.dev/waited-for-policies";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadKind {
    Pod,
    Service,
    EndpointSlice,
    VolumeClaim,
    Gateway,
    DeviceClaim,
    DeviceClaimTemplate,
}

impl WorkloadKind {
    pub const ALL: [Self; 7] = [
        Self::Pod,
        Self::Service,
        Self::EndpointSlice,
        Self::VolumeClaim,
        Self::Gateway,
        Self::DeviceClaim,
        Self::DeviceClaimTemplate,
    ];

    /// Returns the API group and plural. Every kind is served at `v1`.
    pub fn group_and_plural(self) -> (&'static str, &'static str) {
        match self {
            Self::Pod => ("", "pods"),
            Self::Service => ("", "services"),
            Self::EndpointSlice => ("discovery.k8s.io", "endpointslices"),
            Self::VolumeClaim => ("", "persistentvolumeclaims"),
            Self::Gateway => ("gateway.networking.k8s.io", "gateways"),
            Self::DeviceClaim => ("resource.k8s.io", "resourceclaims"),
            Self::DeviceClaimTemplate => ("resource.k8s.io", "resourceclaimtemplates"),
        }
    }

    pub fn metadata_target(self) -> Option<MetadataTarget> {
        match self {
            Self::Pod => Some(MetadataTarget::Pods),
            Self::Service | Self::EndpointSlice => Some(MetadataTarget::Services),
            _ => None,
        }
    }

    /// Whether creating such an object waits until a new namespace is provisioned.
    pub fn is_gated(self) -> bool {
        matches!(self, Self::Pod | Self::Service | Self::VolumeClaim)
    }

    pub(super) fn class_kinds(self) -> &'static [ClassKind] {
        match self {
            Self::Pod => &[ClassKind::Priority, ClassKind::Runtime],
            Self::Service | Self::EndpointSlice => &[],
            Self::VolumeClaim => &[ClassKind::Storage],
            Self::Gateway => &[ClassKind::Gateway],
            Self::DeviceClaim | Self::DeviceClaimTemplate => &[ClassKind::Device],
        }
    }
}

/// The fields that Tenant rules read from an object of any [`WorkloadKind`].
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: LabelsAndAnnotations,
    pub(super) spec: Option<Spec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    priority_class_name: Option<String>,
    runtime_class_name: Option<String>,
    storage_class_name: Option<String>,
    gateway_class_name: Option<String>,
    pub(super) node_selector: Labels,
    devices: Option<Devices>,
    /// The nested spec of a ResourceClaimTemplate.
    pub(super) spec: Option<Box<Spec>>,
}

#[derive(Debug, Deserialize)]
struct Devices {
    requests: Option<Vec<DeviceRequest>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceRequest {
    device_class_name: Option<String>,
    exactly: Option<Box<Self>>,
    first_available: Option<Vec<Self>>,
}

impl Workload {
    /// Returns the names of the classes of `kind` that the object references.
    pub(super) fn list_class_names(&self, kind: ClassKind) -> Vec<&str> {
        let Some(spec) = &self.spec else { return Vec::new() };
        let names = match kind {
            ClassKind::Priority => vec![spec.priority_class_name.as_deref()],
            ClassKind::Runtime => vec![spec.runtime_class_name.as_deref()],
            ClassKind::Gateway => vec![spec.gateway_class_name.as_deref()],
            ClassKind::Storage => {
                vec![self.annotated_storage_class(), spec.storage_class_name.as_deref()]
            }
            ClassKind::Device => {
                let devices = &spec.spec.as_deref().unwrap_or(spec).devices;
                let requests = devices.iter().flat_map(|it| it.requests.iter().flatten());
                let subrequests = requests.flat_map(|request| {
                    request
                        .exactly
                        .as_deref()
                        .into_iter()
                        .chain(request.first_available.iter().flatten())
                });
                subrequests.map(|subrequest| subrequest.device_class_name.as_deref()).collect()
            }
        };
        names.into_iter().flatten().filter(|name| !name.is_empty()).collect()
    }

    pub(super) fn annotated_storage_class(&self) -> Option<&str> {
        self.metadata.annotations.get(STORAGE_CLASS_ANNOTATION)
    }
}

/// Looks up a class by its name.
pub(super) type ClassLookup<'a> = &'a dyn Fn(ClassKind, &str) -> Option<Class>;

impl Tenant {
    /// Whether the Tenant mutates new objects of `kind`.
    pub(crate) fn mutates(&self, kind: WorkloadKind) -> bool {
        self.propagates_metadata_to(kind)
            || self.applies_node_selector_to(kind)
            || kind.class_kinds().iter().any(|&class| self.default_class(class).is_some())
    }

    pub(crate) fn propagates_metadata_to(&self, kind: WorkloadKind) -> bool {
        kind.metadata_target()
            .is_some_and(|target| !self.get_propagated_metadata(target).is_empty())
    }

    /// Whether the Tenant may deny objects of `kind`.
    pub(crate) fn validates(&self, kind: WorkloadKind) -> bool {
        self.applies_node_selector_to(kind)
            || kind.class_kinds().iter().any(|&class| self.restricts(class))
    }

    fn applies_node_selector_to(&self, kind: WorkloadKind) -> bool {
        kind == WorkloadKind::Pod && !self.node_selector.is_empty()
    }

    /// Returns every class that admission of `object` may look up.
    pub fn list_referenced_classes<'a>(
        &'a self,
        kind: WorkloadKind,
        object: &'a Workload,
    ) -> Vec<(ClassKind, &'a str)> {
        let restricted = kind.class_kinds().iter().copied().filter(|&class| self.restricts(class));
        let mut references: Vec<_> = restricted
            .flat_map(|class| {
                object
                    .list_class_names(class)
                    .into_iter()
                    .chain(self.default_class(class))
                    .map(move |name| (class, name))
            })
            .collect();
        references.sort_unstable();
        references.dedup();
        references
    }

    /// Returns the JSON Patch that restores the propagated metadata of an updated object.
    pub fn build_update_patch(&self, kind: WorkloadKind, object: &Workload) -> Vec<Value> {
        object.metadata.build_json_patch(&self.apply_propagated_metadata(kind, object))
    }

    fn apply_propagated_metadata(
        &self,
        kind: WorkloadKind,
        object: &Workload,
    ) -> LabelsAndAnnotations {
        match kind.metadata_target() {
            Some(target) => {
                object.metadata.with_managed_entries(self.get_propagated_metadata(target))
            }
            None => object.metadata.clone(),
        }
    }

    /// Returns the JSON Patch for a new object. `has_waited` is whether its admission waited for the
    /// namespace to be provisioned.
    pub fn build_create_patch(
        &self,
        kind: WorkloadKind,
        object: &Workload,
        has_waited: bool,
        find_class: ClassLookup<'_>,
    ) -> Result<Vec<Value>, Denial> {
        let mut meta = self.apply_propagated_metadata(kind, object);
        // Any mutation makes the API server rerun LimitRanger, whose first run preceded the
        // namespace's LimitRanges.
        if has_waited && kind == WorkloadKind::Pod {
            meta.annotations.set(WAITED_ANNOTATION, Some("true"));
        }
        let mut patch = object.metadata.build_json_patch(&meta);
        let Some(spec) = &object.spec else { return Ok(patch) };
        if self.applies_node_selector_to(kind) {
            // The pod's own value wins, so that validation denies it and names the key.
            let merged: Labels =
                self.node_selector.iter().chain(spec.node_selector.iter()).collect();
            patch.extend(
                (merged != spec.node_selector)
                    .then(|| build_add_operation("/spec/nodeSelector", json!(merged))),
            );
        }
        for &class in kind.class_kinds() {
            let Some(default) = self.default_class(class) else { continue };
            // Kubernetes has already applied the cluster's default class, so that class counts as
            // unset.
            let is_explicit = |name: &&str| {
                *name == default || !find_class(class, name).is_some_and(|it| it.is_default)
            };
            if object.list_class_names(class).iter().any(is_explicit)
                || (class == ClassKind::Storage && object.annotated_storage_class().is_some())
            {
                continue;
            }
            patch.push(build_add_operation(
                &format!("/spec/{}", class.field_name()),
                json!(default),
            ));
            if class == ClassKind::Priority {
                let missing_message = format!(
                    "has the default PriorityClass {default}, which does not exist; ask an administrator to create it"
                );
                let existing_class =
                    find_class(class, default).ok_or_else(|| self.deny_always(&missing_message))?;
                let preemption =
                    existing_class.preemption_policy.unwrap_or("PreemptLowerPriority".into());
                patch.extend([
                    build_add_operation("/spec/priority", json!(existing_class.value)),
                    build_add_operation("/spec/preemptionPolicy", json!(preemption)),
                ]);
            }
        }
        Ok(patch)
    }
}
