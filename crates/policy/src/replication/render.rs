//! Renders the objects of one target from the results of its reads.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Value, json};

use super::merge::{has_conflict, merge_json};
use super::object::{build_copy, parse_identity, sanitize_object};
use super::plan::ResourceGroup;
use super::source::Source;
use super::{
    DiscoveredKind, GroupVersionKind, MAX_BYTES, MAX_OBJECTS, ObjectKey, Plan, RenderedObject,
    SourceRead, SourceWatch, Target, estimate_weight, filters, ownership_metadata,
};
use crate::common::names::is_subdomain;

/// Renders a template with its variables, as [`super::render_template`] does.
pub type RenderFunction<'a> = &'a mut dyn FnMut(&str, &Value) -> Result<Vec<Value>, String>;

/// The result of each read. A missing named object yields an empty list.
pub type ReadResults = BTreeMap<SourceRead, Result<Arc<Vec<Value>>, String>>;

/// The objects of a target, before discovery has determined which kinds are cluster-scoped.
#[derive(Default)]
pub struct RenderedObjects {
    items: Vec<RenderedItem>,
    /// The named sources that do not exist.
    pub missing: Vec<SourceRead>,
    pub weight: usize,
}

struct RenderedItem {
    path: String,
    kind: GroupVersionKind,
    namespace: CompactString,
    name: CompactString,
    body: Value,
    source: Option<CompactString>,
}

impl Plan {
    fn list_target_groups(&self, target: &Target) -> impl Iterator<Item = &ResourceGroup> {
        let group_mask = target.group_mask;
        let groups = self.groups.iter().enumerate();
        groups.filter(move |(index, _)| group_mask & 1 << index != 0).map(|(_, group)| group)
    }

    /// `allowed_namespaces` comes from [`Plan::list_allowed_namespaces`].
    pub fn list_reads(
        &self,
        target: &Target,
        allowed_namespaces: Option<&BTreeSet<CompactString>>,
    ) -> Result<Vec<(SourceRead, SourceWatch)>, String> {
        let sources = (self.list_target_groups(target))
            .flat_map(|group| group.copies.iter().chain(group.context.iter().map(|(_, it)| it)));
        let reads = sources.map(|source| {
            let (read, watch) = source.resolve(&self.id.namespace, target)?;
            if allowed_namespaces.is_some_and(|namespaces| !namespaces.contains(&read.namespace)) {
                let (path, namespace) = (&source.path, &read.namespace);
                return Err(format!("{path}: namespace {namespace} is not in this Tenant"));
            }
            Ok((read, watch))
        });
        reads.collect()
    }

    /// Checks that the replication may read or write `kind` in `namespace`. Every read and write
    /// passes this check.
    pub fn check_scope(
        &self,
        kind: &GroupVersionKind,
        discovered: &DiscoveredKind,
        namespace: &str,
    ) -> Result<(), String> {
        let kind = &kind.kind;
        if !discovered.is_namespaced && !self.id.is_global() {
            Err(format!("{kind} is cluster-scoped, which only a GlobalTenantResource may use"))
        } else if discovered.is_namespaced && !is_subdomain(namespace) {
            // Any tenant could create a matching source if the namespace were unrestricted.
            Err(format!("a {kind} needs a namespace; give one"))
        } else {
            Ok(())
        }
    }

    pub fn render_target(
        &self,
        target: &Target,
        read_results: &ReadResults,
        render: RenderFunction<'_>,
    ) -> Result<RenderedObjects, String> {
        let (mut rendered, names) = (RenderedObjects::default(), target.placeholder_values());
        let own_key = ownership_metadata::build_owner_key(&self.id);
        for group in self.list_target_groups(target) {
            let metadata = json!({"metadata": names.expand_json(&group.metadata)});
            for source in &group.copies {
                let (read, objects_read) =
                    self.get_read_result(source, target, read_results, &mut rendered)?;
                let keys = source.list_selector_keys(names);
                for object in objects_read.into_iter().flatten() {
                    let source_namespace =
                        object["metadata"]["namespace"].as_str().unwrap_or_default();
                    let is_own_copy =
                        object["metadata"]["labels"][&own_key] == ownership_metadata::CREATED;
                    if source_namespace != names.namespace && !is_own_copy {
                        let body = build_copy(object, &read.kind, &keys);
                        rendered.add(&source.path, body, &metadata)?.source =
                            Some(source_namespace.into());
                    }
                }
            }
            for (path, item) in &group.raw_items {
                let item = serde_json::from_str(item)
                    .map(|item| names.expand_json(&item))
                    .map_err(|_| format!("{path}: the item is not valid JSON"))?;
                rendered.add(path, item, &metadata)?;
            }
            if group.templates.is_empty() {
                continue;
            }
            let mut context = Vec::new();
            for (name, source) in &group.context {
                context.push((
                    name.as_str(),
                    self.get_read_result(source, target, read_results, &mut rendered)?.1,
                ));
            }
            // The context may name one read many times, and each name gets its own copy.
            let mut objects = context.iter().flat_map(|(_, list)| list.iter().copied().flatten());
            if objects
                .try_fold(MAX_BYTES, |remaining, it| remaining.checked_sub(estimate_weight(it)))
                .is_none()
            {
                let (path, limit) = (&group.templates[0].0, MAX_BYTES >> 20);
                return Err(format!(
                    "{path}: the template's context has more than {limit} MiB; narrow it"
                ));
            }
            let variables = filters::build_variables(target, self.id.is_global(), &context);
            for (path, template) in &group.templates {
                let documents = render(&template.source, &variables);
                for document in documents.map_err(|reason| format!("{path}: {reason}"))? {
                    rendered.add(path, document, &metadata)?;
                }
            }
        }
        Ok(rendered)
    }

    /// The returned list is `None` for a missing optional object.
    fn get_read_result<'a>(
        &self,
        source: &Source,
        target: &Target,
        read_results: &'a ReadResults,
        rendered: &mut RenderedObjects,
    ) -> Result<(SourceRead, Option<&'a [Value]>), String> {
        let (path, (read, _)) = (&source.path, source.resolve(&self.id.namespace, target)?);
        let result =
            read_results.get(&read).ok_or_else(|| format!("{path}: the source was not read"))?;
        let objects_read = result.as_ref().map_err(|reason| format!("{path}: {reason}"))?;
        if !objects_read.is_empty() || read.name.is_empty() {
            return Ok((read, Some(objects_read)));
        }
        if !source.spec.optional {
            return Err(format!("{path}: {} does not exist", read.key()));
        }
        rendered.missing.push(read.clone());
        Ok((read, None))
    }

    /// Assigns each object its namespace, and merges objects with the same key.
    pub fn resolve_objects(
        &self,
        target: &Target,
        rendered: RenderedObjects,
        discover: impl Fn(&GroupVersionKind) -> Result<DiscoveredKind, String>,
    ) -> Result<Vec<RenderedObject>, String> {
        let mut objects = BTreeMap::<ObjectKey, RenderedObject>::new();
        for RenderedItem { path, kind, namespace, name, mut body, source } in rendered.items {
            let namespace = target.namespace.as_ref().map_or(&namespace, |(name, _)| name);
            let discovered = discover(&kind)
                .and_then(|discovered| {
                    self.check_scope(&kind, &discovered, namespace).map(|()| discovered)
                })
                .map_err(|reason| format!("{path}: {reason}"))?;
            // A cluster-scoped source would be copied onto itself.
            if !discovered.is_namespaced && source.is_some() {
                return Err(format!(
                    "{path}: {} is cluster-scoped, and so has no copies",
                    kind.kind
                ));
            }
            let key =
                ObjectKey::new(&kind, if discovered.is_namespaced { namespace } else { "" }, &name);
            if discovered.is_namespaced {
                body["metadata"]["namespace"] = namespace.as_str().into();
            }
            match objects.entry(key.clone()) {
                Entry::Vacant(entry) => {
                    entry.insert(RenderedObject {
                        key,
                        kind,
                        plural: discovered.plural,
                        body,
                        source,
                    });
                }
                Entry::Occupied(existing) if has_conflict(&existing.get().body, &body) => {
                    return Err(format!(
                        "{path}: another item gives a field of {key} another value"
                    ));
                }
                Entry::Occupied(existing) => {
                    let existing = existing.into_mut();
                    merge_json(&mut existing.body, body);
                    existing.source = existing.source.take().or(source);
                }
            }
        }
        // Skip an object whose source is missing. Applying only its other items would remove the
        // copied fields.
        for read in rendered.missing.iter().filter(|read| read.is_copied) {
            objects.remove(&ObjectKey::new(&read.kind, target.namespace_name(), &read.name));
        }
        Ok(objects.into_values().collect())
    }
}

impl RenderedObjects {
    pub fn kinds(&self) -> impl Iterator<Item = &GroupVersionKind> {
        self.items.iter().map(|item| &item.kind)
    }

    fn add(
        &mut self,
        path: &str,
        mut body: Value,
        metadata: &Value,
    ) -> Result<&mut RenderedItem, String> {
        let format_error = |(field, reason)| format!("{path}: {field}: {reason}");
        let (kind, namespace, name) = parse_identity(&body).map_err(format_error)?;
        let (namespace, name) = (namespace.into(), name.into());
        merge_json(&mut body, metadata.clone());
        sanitize_object(&mut body, &kind).map_err(format_error)?;
        self.weight += estimate_weight(&body);
        if self.items.len() == MAX_OBJECTS || self.weight > MAX_BYTES {
            let limit = format!("{MAX_OBJECTS} objects and {} MiB", MAX_BYTES >> 20);
            return Err(format!("{path}: one target may get at most {limit}"));
        }
        let path = path.into();
        Ok(self.items.push_mut(RenderedItem { path, kind, namespace, name, body, source: None }))
    }
}
