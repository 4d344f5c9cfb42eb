//! The desired metadata of a namespace.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::NamespaceStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use plimsoll_api::{CORDONED_LABEL, NAME_LABEL, TENANT_LABEL};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::keys::{CREATED_BY_ANNOTATION, LAST_APPLIED_ANNOTATION, NODE_SELECTOR_ANNOTATION};
use super::metadata::is_tenant_reference;
use super::{
    LabelsAndAnnotations, MANAGED_KINDS_ANNOTATION, MetadataTarget, OPERATOR_KEYS,
    PROVISIONED_LABEL, Tenant,
};
use crate::Labels;

pub(super) const LAST_BINDINGS_DENIAL: &str =
    "keeps its RoleBindings until all else in the namespace is gone";
const REMAINING_CONTENT_CONDITIONS: [&str; 2] =
    ["NamespaceContentRemaining", "NamespaceFinalizersRemaining"];

/// The `metadata` of a namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespace {
    pub name: String,
    pub generate_name: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(flatten)]
    pub meta: LabelsAndAnnotations,
    pub owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<IgnoredAny>,
}

/// The reconciler's progress in one namespace.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProvisioningState {
    pub has_policies: bool,
    /// For each [`MetadataTarget`], whether any object may still have managed keys.
    pub has_propagated_metadata: [bool; MetadataTarget::ALL.len()],
}

impl Namespace {
    /// Returns the value of the Tenant label, whether or not that Tenant exists.
    pub fn tenant(&self) -> Option<&str> {
        self.meta.label(TENANT_LABEL)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_cordoned(&self) -> bool {
        self.meta.label(CORDONED_LABEL) == Some("true")
    }

    pub fn is_provisioned(&self) -> bool {
        self.tenant().is_some() && self.meta.label(PROVISIONED_LABEL) == self.tenant()
    }

    pub fn is_created_by_owner(&self) -> bool {
        self.meta.annotations.contains_key(CREATED_BY_ANNOTATION)
    }

    pub fn with_creator(mut self, owner: Option<&str>) -> Self {
        self.meta.annotations.set(CREATED_BY_ANNOTATION, owner);
        self
    }

    /// Whether the namespace has a Tenant label, or any other metadata that a Tenant wrote.
    pub fn has_tenant_metadata(&self) -> bool {
        [TENANT_LABEL, PROVISIONED_LABEL].iter().any(|key| self.meta.label(key).is_some())
            || OPERATOR_KEYS[1]
                .iter()
                .any(|key| *key != CREATED_BY_ANNOTATION && self.meta.annotations.contains_key(key))
            || self.owner_references.iter().any(is_tenant_reference)
    }

    /// Whether an owner reference or the provisioning label names a Tenant other than the one in
    /// the Tenant label.
    pub fn has_other_tenant_metadata(&self) -> bool {
        let owners = self
            .owner_references
            .iter()
            .filter(|it| is_tenant_reference(it))
            .map(|it| it.name.as_str());
        owners.chain(self.meta.label(PROVISIONED_LABEL)).any(|name| Some(name) != self.tenant())
    }

    /// Drops kubectl's last-applied annotation, which is large and never read.
    pub fn without_last_applied(mut self) -> Self {
        self.meta.annotations.set(LAST_APPLIED_ANNOTATION, None);
        self
    }

    pub fn has_same_metadata(&self, other: &Self) -> bool {
        (&self.uid, &self.meta, &self.owner_references, self.is_terminating())
            == (&other.uid, &other.meta, &other.owner_references, other.is_terminating())
    }

    /// Whether the garbage collector would delete the namespace with `tenant`, although the spec of
    /// `tenant` does not ask for that.
    pub fn has_stale_owner_reference(&self, tenant: &Tenant) -> bool {
        self.owner_references.iter().any(|owner| owner.uid == tenant.uid)
            && !(tenant.deletes_namespaces && self.tenant() == Some(&tenant.name))
    }

    /// Returns the desired metadata as a member of `tenant`, or of no Tenant if that is `None`.
    pub fn build_desired_metadata(
        &self,
        tenant: Option<&Tenant>,
        provisioning: ProvisioningState,
    ) -> Self {
        let mut new = self.clone();
        new.meta = self.meta.with_managed_entries(
            &tenant.map(|it| it.compute_managed_metadata(self)).unwrap_or_default(),
        );
        if let Some(tenant) = tenant {
            let mut managed = new.meta.get_managed_entries();
            managed.labels.extend(new.get_default_label().map(|(key, level)| (key, level.name())));
            for (field_index, entries) in new.meta.maps_mut().into_iter().enumerate() {
                entries.retain(|key, _| {
                    managed.maps()[field_index].contains_key(key)
                        || tenant.allows_unmanaged_key(field_index, key)
                });
            }
        } else {
            new.remove_constraints();
        }
        let is_provisioned = provisioning.has_policies || self.is_provisioned();
        let provisioned = tenant.filter(|_| is_provisioned).map(|tenant| tenant.name.as_str());
        new.meta.labels.set(PROVISIONED_LABEL, provisioned);

        let managed_kinds = MetadataTarget::ALL.into_iter().filter(|&target| {
            provisioning.has_propagated_metadata[target as usize]
                || tenant.is_some_and(|it| !it.get_propagated_metadata(target).is_empty())
        });
        let managed_kinds = Vec::from_iter(managed_kinds.map(MetadataTarget::name)).join(",");
        new.meta.annotations.set(
            MANAGED_KINDS_ANNOTATION,
            Some(managed_kinds.as_str()).filter(|it| !it.is_empty()),
        );

        let owner =
            tenant.filter(|tenant| tenant.deletes_namespaces).map(Tenant::build_owner_reference);
        new.owner_references.retain(|it| !is_tenant_reference(it) || Some(it) == owner.as_ref());
        let missing = owner.filter(|owner| !new.owner_references.contains(owner));
        new.owner_references.extend(missing);
        new
    }

    /// Returns the metadata for creating the namespace in `tenant`. The request's provisioning
    /// label is discarded, because the request may be a copy of another namespace.
    pub fn build_initial_metadata(&self, tenant: &Tenant) -> Self {
        let mut new = self.clone();
        new.meta.labels.set(TENANT_LABEL, Some(&tenant.name));
        new.meta.labels.set(NAME_LABEL, Some(&self.name));
        new.meta.labels.set(PROVISIONED_LABEL, None);
        new.build_desired_metadata(
            Some(tenant),
            ProvisioningState {
                has_policies: !tenant.has_prerequisites(),
                ..ProvisioningState::default()
            },
        )
    }

    /// Returns the `metadata` of a merge patch from `self` to `new`, which is empty if they are
    /// equal.
    pub fn build_merge_patch(&self, new: &Self) -> Map<String, Value> {
        let mut patch = self.meta.build_merge_patch(&new.meta);
        if self.owner_references != new.owner_references {
            patch.insert("ownerReferences".into(), json!(new.owner_references));
        }
        patch
    }

    /// Returns the JSON Patch operations from `self` to `new`.
    pub fn build_json_patch(&self, new: &Self) -> Vec<Value> {
        let fields = [
            (self.name != new.name).then(|| ("name", json!(new.name))),
            (self.owner_references != new.owner_references)
                .then(|| ("ownerReferences", json!(new.owner_references))),
        ];
        let fields = fields.into_iter().flatten();
        let fields = fields.map(|(field, value)| {
            super::metadata::build_add_operation(&format!("/metadata/{field}"), value)
        });
        fields.chain(self.meta.build_json_patch(&new.meta)).collect()
    }

    /// Returns the keys of `self` that `new` lacks, excluding those under `plimsoll.dev/`.
    pub(super) fn list_dropped_keys<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = &'a str> {
        let removed = self
            .meta
            .list_changed_keys(&new.meta)
            .filter(|(field_index, key)| !new.meta.maps()[*field_index].contains_key(key));
        removed.map(|(_, key)| key).filter(|key| !is_plimsoll_key(key))
    }
}

/// Returns the namespace controller's description of the content that remains in a terminating
/// namespace.
pub fn describe_remaining_content(status: &NamespaceStatus) -> Option<String> {
    let conditions = status.conditions.iter().flatten();
    let blocking_conditions = conditions.filter(|condition| {
        condition.status == "True"
            && REMAINING_CONTENT_CONDITIONS.contains(&condition.type_.as_str())
    });
    Some(Vec::from_iter(blocking_conditions.filter_map(|it| it.message.as_deref())).join("; "))
        .filter(|it| !it.is_empty())
}

/// Whether the namespace controller has deleted everything but the RoleBindings. It also reports no
/// remaining content while it waits for pods, so a condition must quote [`LAST_BINDINGS_DENIAL`] as
/// proof that it tried every kind.
pub fn has_only_role_bindings_left(status: &NamespaceStatus) -> bool {
    let mut messages = status.conditions.iter().flatten().filter_map(|it| it.message.as_deref());
    messages.any(|message| message.contains(LAST_BINDINGS_DENIAL))
        && describe_remaining_content(status).is_none()
}

fn is_plimsoll_key(key: &str) -> bool {
    key.starts_with("plimsoll.dev/")
}

impl Tenant {
    /// Renders each entry of `additionalMetadataList` for `namespace`, with `None` for an entry
    /// that does not select it.
    ///
    /// For a key that any entry sets, a selector sees only the value from earlier entries, never
    /// the namespace's own. Therefore no entry can toggle itself on every reconcile.
    pub(super) fn render_templates(
        &self,
        namespace: &Namespace,
    ) -> Vec<Option<LabelsAndAnnotations>> {
        let rendered: Vec<_> = self.templates.iter().map(|it| it.render(&namespace.name)).collect();
        let terms = self.templates.iter().flat_map(|it| it.selector.terms());
        let selector_keys = BTreeSet::from_iter(terms.map(|(key, _)| key));
        let mut visible_labels = namespace.meta.labels.clone();
        visible_labels.retain(|key, _| {
            selector_keys.contains(key)
                && !rendered.iter().any(|meta| meta.labels.contains_key(key))
        });
        let selected = self.templates.iter().zip(rendered).map(|(template, meta)| {
            template.selector.matches(&visible_labels).then(|| {
                insert_missing(
                    &mut visible_labels,
                    meta.labels.iter().filter(|(key, _)| selector_keys.contains(key)),
                );
                meta
            })
        });
        selected.collect()
    }

    pub(super) fn compute_managed_metadata(&self, namespace: &Namespace) -> LabelsAndAnnotations {
        let mut managed = LabelsAndAnnotations::default();
        managed.labels.set(CORDONED_LABEL, self.is_cordoned.then_some("true"));
        if !self.node_selector.is_empty() {
            let terms = Vec::from_iter(
                self.node_selector.iter().map(|(key, value)| format!("{key}={value}")),
            );
            managed.annotations.set(NODE_SELECTOR_ANNOTATION, Some(&terms.join(",")));
        }
        let rendered = self.render_templates(namespace);
        let iter_reversed = || rendered.iter().rev().flatten();
        insert_missing(&mut managed.labels, iter_reversed().flat_map(|it| it.labels.iter()));
        insert_missing(
            &mut managed.annotations,
            iter_reversed().flat_map(|it| it.annotations.iter()),
        );
        managed
    }

    /// Whether a namespace may keep the unmanaged `key`.
    pub(super) fn allows_unmanaged_key(&self, field_index: usize, key: &str) -> bool {
        let Some(selector_keys) = &self.retained_labels else { return true };
        is_plimsoll_key(key)
            || self.key_rules.required[field_index].contains_key(key)
            || [key == NAME_LABEL || selector_keys.contains(key), key == LAST_APPLIED_ANNOTATION]
                [field_index]
    }
}

fn insert_missing<'a>(map: &mut Labels, entries: impl Iterator<Item = (&'a str, &'a str)>) {
    map.extend(Vec::from_iter(entries.filter(|(key, _)| !map.contains_key(key))));
}
