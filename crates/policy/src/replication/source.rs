//! Resolves references to existing objects into a read and a watch for each target.

use std::collections::BTreeSet;

use compact_str::{CompactString, ToCompactString};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::ObjectSource;
use serde_json::json;

use super::object::is_object_name;
use super::placeholder::{PlaceholderValues, list_placeholders};
use super::{GroupVersionKind, ObjectKey, Target};
use crate::FieldError;
use crate::common::names::is_subdomain;
use crate::common::selector::Selector;
use crate::common::text::quote_text;

/// One get or list request for source objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceRead {
    pub kind: GroupVersionKind,
    /// Ignored for a cluster-scoped kind.
    pub namespace: CompactString,
    /// The name of the object, or empty for a list request.
    pub name: CompactString,
    pub selector: Selector,
    /// Whether the objects are copied, as opposed to being template context.
    pub is_copied: bool,
    /// Whether the namespace, name or selector differs between targets.
    pub varies_by_target: bool,
}

/// A watch that covers a read. An empty field matches everything.
pub type SourceWatch = SourceRead;

impl SourceRead {
    pub fn covers(&self, object: &ObjectKey) -> bool {
        (self.kind.group(), &self.kind.kind) == (&object.group, &object.kind)
            && (object.namespace.is_empty() || object.namespace == self.namespace)
            && (self.name.is_empty() || self.name == object.name)
    }

    pub fn covers_any(&self, objects: &BTreeSet<ObjectKey>) -> bool {
        let find_first_in =
            |namespace| objects.range(ObjectKey::new(&self.kind, namespace, &self.name)..).next();
        !objects.is_empty()
            && [&self.namespace, ""].into_iter().filter_map(find_first_in).any(|it| self.covers(it))
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.kind, &self.namespace, &self.name)
    }

    pub fn format_label_selector(&self) -> String {
        Vec::from_iter(self.selector.format_terms().map(|(_, term)| term)).join(",")
    }
}

pub(super) struct Source {
    pub path: String,
    pub spec: ObjectSource,
    is_copied: bool,
}

impl Source {
    pub(super) fn new(path: String, spec: &ObjectSource, is_copied: bool) -> Self {
        Self { path, spec: spec.clone(), is_copied }
    }

    pub(super) fn validate(&self) -> Vec<FieldError> {
        let ObjectSource { api_version, kind, name, namespace, selector, .. } = &self.spec;
        let build_error = |field: &str, message: String| {
            FieldError::new(format!("{}.{field}", self.path), message)
        };
        let mut errors = Vec::new();
        errors.extend(
            GroupVersionKind::new(api_version, kind)
                .err()
                .map(|(field, reason)| build_error(field, reason.into())),
        );
        if !name.is_empty() && !is_object_name(&PlaceholderValues::SAMPLE.expand(name)) {
            errors.push(build_error(
                "name",
                format!("{} is not a name; {PLACEHOLDER_HINT}", quote_text(name)),
            ));
        }
        if !namespace.is_empty() && !is_subdomain(&PlaceholderValues::SAMPLE.expand(namespace)) {
            let message =
                format!("{} is not a namespace; {PLACEHOLDER_HINT}", quote_text(namespace));
            errors.push(build_error("namespace", message));
        }
        if !name.is_empty() && selector.is_some() {
            errors.push(build_error("selector", "give a name or a selector, not both".into()));
        }
        errors.extend(self.compile_selector(PlaceholderValues::SAMPLE).err().into_iter().flatten());
        errors
    }

    fn compile_selector(
        &self,
        placeholders: PlaceholderValues<'_>,
    ) -> Result<Selector, Vec<FieldError>> {
        let Some(spec) = &self.spec.selector else { return Ok(Selector::default()) };
        let path = format!("{}.selector", self.path);
        let expanded: LabelSelector =
            serde_json::from_value(placeholders.expand_json(&json!(spec)))
                .map_err(|error| vec![FieldError::new(&path, error.to_string())])?;
        match Selector::compile(&expanded, &path)? {
            selector if selector.can_match() => Ok(selector),
            _ => Err(vec![FieldError::new(
                path,
                "the selector's terms contradict each other; remove one",
            )]),
        }
    }

    /// Returns the read for `target`, and a watch that covers it and that all targets can share.
    ///
    /// `replication_namespace` is non-empty for a TenantResource, whose account can watch only
    /// single namespaces.
    pub(super) fn resolve(
        &self,
        replication_namespace: &str,
        target: &Target,
    ) -> Result<(SourceRead, SourceWatch), String> {
        let (spec, placeholders) = (&self.spec, target.placeholder_values());
        let is_templated = |text: &str| list_placeholders(text).next().is_some();
        let namespace = match spec.namespace.as_str() {
            "" if self.is_copied => replication_namespace.into(),
            "" => placeholders.namespace.into(),
            namespace => placeholders.expand(namespace).to_compact_string(),
        };
        let namespace_varies =
            is_templated(&spec.namespace) || (spec.namespace.is_empty() && !self.is_copied);
        let name_varies = is_templated(&spec.name);
        let selector_varies = is_templated(&json!(spec.selector).to_string());
        let selector = self
            .compile_selector(placeholders)
            .map_err(|errors| errors.first().map(ToString::to_string).unwrap_or_default())?;
        let read = SourceRead {
            kind: GroupVersionKind::new(&spec.api_version, &spec.kind)
                .map_err(|(_, reason)| reason)?,
            namespace,
            name: placeholders.expand(&spec.name).to_compact_string(),
            selector,
            is_copied: self.is_copied,
            varies_by_target: namespace_varies || name_varies || selector_varies,
        };
        let mut watch = SourceRead { is_copied: false, varies_by_target: false, ..read.clone() };
        if namespace_varies && replication_namespace.is_empty() {
            watch.namespace.clear();
        }
        if name_varies {
            watch.name.clear();
        }
        if selector_varies {
            watch.selector = Selector::default();
        }
        Ok((read, watch))
    }

    /// Returns the label keys to remove from a copy, so that the selector does not match the copy.
    pub(super) fn list_selector_keys(&self, placeholders: PlaceholderValues<'_>) -> Vec<String> {
        let selector = self.compile_selector(placeholders).unwrap_or_default();
        selector.terms().map(|(key, _)| key.to_owned()).collect()
    }
}

const PLACEHOLDER_HINT: &str = "the only placeholders are {{tenant.name}} and {{namespace}}";

impl Target {
    pub(super) fn placeholder_values(&self) -> PlaceholderValues<'_> {
        PlaceholderValues { tenant: self.tenant_name(), namespace: self.namespace_name() }
    }
}
