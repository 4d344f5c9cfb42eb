//! Validates a replication's spec and compiles it into a [`Plan`].

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{ReplicatedResources, ReplicationScope};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::limits::{check_sizes, measure_settings};
use super::object::parse_identity;
use super::placeholder::{PlaceholderValues, list_placeholders};
use super::source::Source;
use super::template::Template;
use super::{Id, Replication, measure_json, ownership_metadata};
use crate::FieldError;
use crate::common::field_error::list_added_errors;
use crate::common::names::{NAME_SYNTAX, is_label_value, is_subdomain};
use crate::common::selector::{Selector, check_label_key};
use crate::common::text::quote_text;

/// Equals the schema's limit. A target's `group_mask` has one bit for each group.
const MAX_RESOURCE_GROUPS: usize = 100;
/// Each source or generator costs every target one API call or one render.
const MAX_SOURCES_AND_GENERATORS: usize = 200;
/// Bounds the size of a denial.
const MAX_REPORTED_ERRORS: usize = 100;
const RESERVED_NAMES: [&str; 3] = ["tenant", "namespace", "context"];

pub struct Plan {
    pub(super) id: Id,
    pub(super) scope: ReplicationScope,
    pub(super) tenant_selector: Selector,
    pub(super) groups: Vec<ResourceGroup>,
    /// The names in `spec.dependsOn`.
    pub(super) dependencies: Vec<String>,
    /// Whether a template reads the `tenant` variable, which exposes more than the placeholder
    /// does.
    pub(super) reads_tenant: bool,
    pub(super) reads_namespace: bool,
    /// The weight of all raw items, and that of the other fields apart from templates.
    pub(super) raw_weight: usize,
    pub(super) settings_weight: usize,
}

/// One entry of `spec.resources`. Each item is paired with its field path.
pub(super) struct ResourceGroup {
    pub namespace_selector: Selector,
    pub copies: Vec<Source>,
    /// The items as JSON text, which is parsed for each render.
    pub raw_items: Vec<(String, Box<str>)>,
    pub templates: Vec<(String, Template)>,
    /// The context sources, each with its `index` name.
    pub context: Vec<(String, Source)>,
    /// `additionalMetadata`, in the form of an object's `metadata`.
    pub metadata: Value,
}

/// The fields of a raw item that identify it.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct ItemHeader {
    api_version: Value,
    kind: Value,
    metadata: Value,
}

/// Returns the errors that `new` has and `old` did not.
pub fn validate_replication(old: Option<&Replication>, new: &Replication) -> Vec<FieldError> {
    let list_errors = |it: &Replication| Plan::compile(it).err().unwrap_or_default();
    match list_errors(new) {
        new_errors if new_errors.is_empty() => new_errors,
        new_errors => {
            let mut errors =
                list_added_errors(&old.map(list_errors).unwrap_or_default(), &new_errors);
            errors.truncate(MAX_REPORTED_ERRORS);
            errors
        }
    }
}

impl Plan {
    pub fn has_templates(&self) -> bool {
        self.groups.iter().any(|group| !group.templates.is_empty())
    }

    pub fn compile(replication: &Replication) -> Result<Self, Vec<FieldError>> {
        let (spec, scope) = (&replication.spec, replication.scope);
        let source_counts = spec.resources.iter().map(|entry| {
            let context = entry.context.as_ref().map_or(0, |context| context.resources.len());
            entry.namespaced_items.len() + entry.generators.len() + context
        });
        if spec.resources.len() > MAX_RESOURCE_GROUPS
            || source_counts.sum::<usize>() > MAX_SOURCES_AND_GENERATORS
        {
            let message = format!(
                "there may be at most {MAX_RESOURCE_GROUPS} entries, with {MAX_SOURCES_AND_GENERATORS} \
                 sources and generators in all; split the replication"
            );
            return Err(vec![FieldError::new("spec.resources", message)]);
        }
        let size_errors = check_sizes(replication);
        if !size_errors.is_empty() {
            return Err(size_errors);
        }

        let mut compiler =
            Compiler { is_global: replication.id.is_global(), scope, errors: Vec::new() };
        compiler.check_names(replication);
        let tenant_selector =
            compiler.compile_selector("spec.tenantSelector", &replication.tenant_selector);
        if scope == ReplicationScope::None && tenant_selector != Selector::default() {
            compiler.add_error("spec.tenantSelector", "scope None selects no Tenant; remove this");
        }
        let groups = spec.resources.iter().zip(&replication.raw_items).enumerate();
        let groups: Vec<_> = groups
            .map(|(index, (it, items))| {
                compiler.compile_group(&format!("spec.resources[{index}]"), it, items)
            })
            .collect();
        let reads = |name| groups.iter().flat_map(|it| &it.templates).any(|(_, it)| it.reads(name));
        let (reads_tenant, reads_namespace) = (reads("tenant"), reads("namespace"));
        let id = replication.id.clone();
        let raw_items = replication.raw_items.iter().flatten();
        let raw_weight = raw_items.map(|item| measure_json(item).weight).sum();
        let settings_weight = measure_settings(&spec.resources);
        let plan = Self {
            id,
            scope,
            tenant_selector,
            groups,
            dependencies: spec.depends_on.iter().map(|it| it.name.clone()).collect(),
            reads_tenant,
            reads_namespace,
            raw_weight,
            settings_weight,
        };
        if compiler.errors.is_empty() { Ok(plan) } else { Err(compiler.errors) }
    }
}

struct Compiler {
    is_global: bool,
    scope: ReplicationScope,
    errors: Vec<FieldError>,
}

impl Compiler {
    fn add_error(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.errors.push(FieldError::new(path, message));
    }

    fn check_names(&mut self, replication: &Replication) {
        let mut names = Vec::new();
        if let Some(account) = &replication.explicit_account {
            names.push(("spec.serviceAccount.name".into(), &account.name));
            names.push(("spec.serviceAccount.namespace".into(), &account.namespace));
        }
        for (index, dependency) in replication.spec.depends_on.iter().enumerate() {
            let path = format!("spec.dependsOn[{index}].name");
            if dependency.name == replication.id.name {
                self.add_error(&path, "a replication cannot depend on itself");
            }
            names.push((path, &dependency.name));
        }
        for (path, name) in names.into_iter().filter(|(_, name)| !is_subdomain(name)) {
            let reason = "is not a name; use lower-case letters, digits, '-' and '.'";
            self.add_error(path, format!("{} {reason}", quote_text(name)));
        }
    }

    fn compile_selector(&mut self, path: &str, source_spec: &Option<LabelSelector>) -> Selector {
        let compiled = source_spec.as_ref().map(|source_spec| Selector::compile(source_spec, path));
        compiled
            .and_then(|it| it.map_err(|errors| self.errors.extend(errors)).ok())
            .unwrap_or_default()
    }

    /// Reports each variable in `used` that has no value in the replication's scope.
    fn check_variables<'a>(&mut self, path: &str, used: impl Iterator<Item = &'a str>) {
        for name in used.collect::<BTreeSet<_>>() {
            let is_known = match name {
                "namespace" => self.scope == ReplicationScope::Namespace,
                _ => self.scope != ReplicationScope::None,
            };
            if !is_known {
                self.add_error(
                    path,
                    format!("{name} has no value with scope {}", self.scope.as_str()),
                );
            }
        }
    }

    fn validate_source(&mut self, source: Source) -> Source {
        self.errors.extend(source.validate());
        self.check_variables(&source.path, list_placeholders(&json!(source.spec).to_string()));
        source
    }

    fn compile_group(
        &mut self,
        path: &str,
        source_spec: &ReplicatedResources,
        raw_items: &[Box<str>],
    ) -> ResourceGroup {
        let namespace_selector = self.compile_selector(
            &format!("{path}.namespaceSelector"),
            &source_spec.namespace_selector,
        );
        for (field, is_set) in [
            ("namespaceSelector", namespace_selector != Selector::default()),
            ("namespacedItems", !source_spec.namespaced_items.is_empty()),
        ] {
            if is_set && self.scope != ReplicationScope::Namespace {
                self.add_error(
                    format!("{path}.{field}"),
                    "this field needs scope Namespace; remove it",
                );
            }
        }
        let copies = source_spec.namespaced_items.iter().enumerate().map(|(index, it)| {
            let path = format!("{path}.namespacedItems[{index}]");
            if self.is_global && it.namespace.is_empty() {
                let reason =
                    "give the source's namespace, or any tenant could create a matching source";
                self.add_error(format!("{path}.namespace"), reason);
            }
            self.validate_source(Source::new(path, it, true))
        });
        ResourceGroup {
            namespace_selector,
            copies: copies.collect(),
            raw_items: self.compile_raw_items(path, raw_items),
            templates: self.compile_templates(path, source_spec),
            context: self.compile_context(path, source_spec),
            metadata: self.compile_metadata(&format!("{path}.additionalMetadata"), source_spec),
        }
    }

    fn compile_raw_items(&mut self, path: &str, items: &[Box<str>]) -> Vec<(String, Box<str>)> {
        let items = items.iter().enumerate().map(|(index, item)| {
            let path = format!("{path}.rawItems[{index}]");
            let header: ItemHeader = serde_json::from_str(item).unwrap_or_default();
            if let Err((field, reason)) =
                parse_identity(&PlaceholderValues::SAMPLE.expand_json(&json!(header)))
            {
                self.add_error(format!("{path}.{field}"), reason);
            }
            self.check_variables(&path, list_placeholders(item));
            (path, item.clone())
        });
        items.collect()
    }

    fn compile_templates(
        &mut self,
        path: &str,
        source_spec: &ReplicatedResources,
    ) -> Vec<(String, Template)> {
        let templates =
            source_spec.generators.iter().enumerate().filter_map(|(index, generator)| {
                let path = format!("{path}.generators[{index}].template");
                let template = Template::compile(&generator.template)
                    .map_err(|reason| self.add_error(&path, reason))
                    .ok()?;
                self.check_variables(
                    &path,
                    ["tenant", "namespace"].into_iter().filter(|it| template.reads(it)),
                );
                Some((path, template))
            });
        templates.collect()
    }

    fn compile_context(
        &mut self,
        path: &str,
        source_spec: &ReplicatedResources,
    ) -> Vec<(String, Source)> {
        let entries = source_spec.context.as_ref().map_or(&[][..], |context| &context.resources);
        if !entries.is_empty() && source_spec.generators.is_empty() {
            self.add_error(
                format!("{path}.context"),
                "only generators read the context; add a generator or remove the context",
            );
        }
        let mut used_names = BTreeSet::from(RESERVED_NAMES);
        let sources = entries.iter().enumerate().map(|(index, entry)| {
            let path = format!("{path}.context.resources[{index}]");
            if !entry.index.is_empty() && !used_names.insert(&entry.index) {
                let message = format!(
                    "{} is reserved or already used; choose another name",
                    quote_text(&entry.index)
                );
                self.add_error(format!("{path}.index"), message);
            }
            (entry.index.clone(), self.validate_source(Source::new(path, &entry.source, false)))
        });
        sources.collect()
    }

    fn compile_metadata(&mut self, path: &str, source_spec: &ReplicatedResources) -> Value {
        let additional = source_spec.additional_metadata.clone().unwrap_or_default();
        for (field, entries) in
            [("labels", &additional.labels), ("annotations", &additional.annotations)]
        {
            for (key, value) in entries {
                let (path, key) =
                    (format!("{path}.{field}"), PlaceholderValues::SAMPLE.expand(key));
                self.errors
                    .extend(check_label_key(&key).map(|reason| FieldError::new(&path, reason)));
                if ownership_metadata::is_ownership_key(&key) {
                    self.add_error(
                        &path,
                        format!("{} is set by Plimsoll; remove it", quote_text(&key)),
                    );
                }
                if field == "labels" && !is_label_value(&PlaceholderValues::SAMPLE.expand(value)) {
                    let reason =
                        format!("{} is not a label value; use {NAME_SYNTAX}", quote_text(value));
                    self.add_error(path, reason);
                }
            }
        }
        let metadata = json!(additional);
        self.check_variables(path, list_placeholders(&metadata.to_string()));
        metadata
    }
}
