//! Writes a JSON Patch of only the changed paths, so that unknown fields are preserved.
//!
//! Class names and amounts contain no characters that JSON escapes.

use std::fmt::{Arguments, Write};

use super::Class;
use crate::common::well_known::OVERCOMMIT_ANNOTATION_KEYS;
use crate::objects::{ContainerRole, ContainerSize, PartialMetadata, PodSize, Resource};

/// Kubernetes' limit on all the annotations of an object.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const INITIAL_CAPACITY: usize = 512;

#[derive(Default)]
pub(super) struct Patch(String);

impl Patch {
    fn push(&mut self, operation: Arguments<'_>) {
        self.0.reserve(INITIAL_CAPACITY.saturating_sub(self.0.len()));
        self.0.push(if self.0.is_empty() { '[' } else { ',' });
        let _ = self.0.write_fmt(operation);
    }

    fn add(&mut self, path: Arguments<'_>, value: Arguments<'_>) {
        self.push(format_args!(r#"{{"op":"add","path":"{path}","value":{value}}}"#));
    }

    pub(super) fn set_requests(&mut self, before: &PodSize, after: &PodSize) {
        for (before, after) in
            before.containers_and_pod_level().zip(after.containers_and_pod_level())
        {
            if before.sizes != after.sizes {
                self.set_container_requests(before, after);
            }
        }
    }

    fn set_container_requests(&mut self, before: &ContainerSize, after: &ContainerSize) {
        let index = after.index;
        let parent_path = match after.role {
            ContainerRole::App => format_args!("/spec/containers/{index}"),
            ContainerRole::Sidecar | ContainerRole::Init => {
                format_args!("/spec/initContainers/{index}")
            }
            ContainerRole::Pod => format_args!("/spec"),
        };
        if !before.has_requests {
            self.add(format_args!("{parent_path}/resources/requests"), format_args!("{{}}"));
        }
        for resource in Resource::ALL {
            let request = after.sizes[resource].request;
            if let Some(amount) = request.filter(|_| request != before.sizes[resource].request) {
                let path = format_args!("{parent_path}/resources/requests/{resource}");
                self.add(path, format_args!("\"{amount}\""));
            }
        }
    }

    /// Sets the pod's annotations to the name and ratios of `class`, or removes them if `class` is
    /// `None`.
    pub(super) fn set_annotations(&mut self, pod: &PartialMetadata, class: Option<&Class>) {
        let current = &*pod.annotations;
        let values = class.map(|class| &class.annotation_values).filter(|values| {
            let bytes = OVERCOMMIT_ANNOTATION_KEYS
                .iter()
                .zip(*values)
                .map(|(key, value)| key.len() + value.len());
            current.other_bytes + bytes.sum::<usize>() <= MAX_ANNOTATION_BYTES
        });
        if let Some([class, cpu, memory]) = values.filter(|_| current.count == 0) {
            let [class_key, cpu_key, memory_key] = OVERCOMMIT_ANNOTATION_KEYS;
            let annotations = format_args!(
                r#"{{"{class_key}":"{class}","{cpu_key}":"{cpu}","{memory_key}":"{memory}"}}"#
            );
            return self.add(format_args!("/metadata/annotations"), annotations);
        }
        for (index, key) in OVERCOMMIT_ANNOTATION_KEYS.iter().enumerate() {
            let (domain, name) = key.split_once('/').unwrap_or_default();
            let path = format_args!("/metadata/annotations/{domain}~1{name}");
            match values.map(|values| &values[index]) {
                desired if desired == current.overcommit_values[index].as_ref() => {}
                Some(value) => self.add(path, format_args!("\"{value}\"")),
                None => self.push(format_args!(r#"{{"op":"remove","path":"{path}"}}"#)),
            }
        }
    }

    pub(super) fn finish(self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0 + "]")
    }
}
