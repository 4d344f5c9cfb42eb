//! Replication: the desired objects of each target, and the allowed actions on existing objects.
//!
//! A [`Plan`] is a compiled spec. It selects [`Target`]s from the [`TenantIndex`], lists the reads
//! that each target needs, and renders each target into objects. [`DesiredObjects`] indexes those
//! by kind, namespace and name, so the order of items is irrelevant.
//!
//! The inventory is the only authority on what a replication owns, and is stored before each write.
//! Ownership metadata on an object serves the watch and the webhook, and is trusted only together
//! with an inventory entry.

mod authorization;
mod dependency;
mod desired_objects;
mod digest;
mod filters;
mod id;
mod json_size;
pub(crate) mod kinds;
mod limits;
mod memory;
mod merge;
mod object;
mod ownership;
pub mod ownership_metadata;
mod placeholder;
mod plan;
mod prune;
mod redact;
mod render;
mod selector;
mod source;
mod spec_text;
pub mod status;
mod status_summary;
mod targets;
mod template;
mod tenant_index;
#[cfg(test)]
mod tests;
mod tracking;
pub mod webhook_rules;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use plimsoll_api::{
    AccountReference, GlobalTenantResource, ImpersonationSettings, Mode, ReplicationScope,
    ReplicationSpec, ReplicationStatus, TenantResource,
};

use crate::common::text::hash_text;
pub use authorization::{describe_impersonation_denial, format_username};
pub use dependency::find_blocking_dependency;
pub use desired_objects::DesiredObjects;
pub use digest::compute_digest;
pub use filters::estimate_weight;
pub use id::Id;
pub use json_size::{JsonSize, MAX_DEPTH, measure_json};
pub use object::{DiscoveredKind, GroupVersionKind, ObjectKey, RenderedObject};
pub use ownership::{
    ExistingObject, OwnershipDecision, OwnershipRequest, PruneAction, decide_ownership,
    decide_prune_action,
};
pub use placeholder::expand_sample_placeholders;
pub use plan::{Plan, validate_replication};
pub use prune::{PruneDecision, decide_pruning, is_source_selected};
pub use redact::redact_error;
pub use render::{ReadResults, RenderFunction, RenderedObjects};
pub use selector::ReplicationSelector;
pub use source::{SourceRead, SourceWatch};
pub use spec_text::SpecText;
pub use status_summary::StatusSummary;
pub use template::{Parser, render_template};
pub use tenant_index::{Namespace, Target, Tenant, TenantIndex};

/// Changing this annotation makes a replication reconcile every target again.
pub const REQUESTED_AT_ANNOTATION: &str = "plimsoll.dev/requested-at";
/// The limit for one target, on each list read and on the total of rendered objects.
pub const MAX_OBJECTS: usize = 500;
pub const MAX_BYTES: usize = 8 << 20;

/// A TenantResource or a GlobalTenantResource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replication {
    pub id: Id,
    pub uid: String,
    pub generation: i64,
    created_at: Option<Timestamp>,
    pub requested_at: Option<String>,
    /// Whether the object is being deleted and another controller's finalizer delays that.
    pub is_terminating: bool,
    /// Whether the object is being deleted with `--cascade=orphan`.
    is_orphaning: bool,
    /// The spec, with each entry's raw items moved to `raw_items`.
    pub spec: ReplicationSpec,
    /// The raw items of each entry of `spec.resources`, as JSON text.
    raw_items: Vec<Vec<Box<str>>>,
    explicit_account: Option<AccountReference>,
    tenant_selector: Option<LabelSelector>,
    scope: ReplicationScope,
    /// Hashes of the names in `spec.dependsOn`, which a summary does not keep.
    dependency_hashes: Box<[u64]>,
    pub status: StatusSummary,
}

impl Replication {
    fn new(
        metadata: ObjectMeta,
        mut spec: ReplicationSpec,
        status: Option<ReplicationStatus>,
    ) -> Self {
        let raw_items = spec.resources.iter_mut().map(|entry| {
            let items = std::mem::take(&mut entry.raw_items).into_iter();
            items.map(|item| serde_json::Value::from(item.0).to_string().into()).collect()
        });
        let ObjectMeta { namespace, name, annotations, finalizers, .. } = metadata;
        let is_terminating = metadata.deletion_timestamp.is_some();
        Self {
            id: Id::new(&namespace.unwrap_or_default(), &name.unwrap_or_default()),
            uid: metadata.uid.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created_at: metadata.creation_timestamp.map(|time| time.0),
            requested_at: annotations
                .and_then(|mut annotations| annotations.remove(REQUESTED_AT_ANNOTATION)),
            is_terminating,
            is_orphaning: is_terminating && finalizers.iter().flatten().any(|it| it == "orphan"),
            raw_items: raw_items.collect(),
            dependency_hashes: spec.depends_on.iter().map(|it| hash_text(&it.name)).collect(),
            spec,
            status: status.as_ref().map(StatusSummary::from).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Returns the service account to impersonate. There is no fallback to the operator's own
    /// permissions.
    pub fn resolve_account(&self, defaults: &ImpersonationSettings) -> Option<AccountReference> {
        self.explicit_account.clone().or_else(|| {
            let (name, namespace) = match self.id.is_global() {
                true => (
                    defaults.global_default_service_account.clone()?,
                    defaults.global_default_service_account_namespace.clone()?,
                ),
                false => (
                    defaults.tenant_default_service_account.clone()?,
                    self.id.namespace.to_string(),
                ),
            };
            Some(AccountReference { name, namespace })
        })
    }

    pub fn is_enforced(&self, cluster_mode: Mode) -> bool {
        self.spec.mode.enforces_under(cluster_mode)
    }

    pub fn prunes_on_delete(&self) -> bool {
        self.spec.pruning_on_delete && self.spec.mode == Mode::Enforce && !self.is_orphaning
    }

    /// Whether the update from `old` only sets `cordoned`, which cannot make the account do more.
    pub fn only_pauses(&self, old: &Self) -> bool {
        let paused = ReplicationSpec { cordoned: true, ..old.spec.clone() };
        (&self.spec, &self.raw_items) == (&paused, &old.raw_items)
            && (&self.explicit_account, &self.tenant_selector, self.scope)
                == (&old.explicit_account, &old.tenant_selector, old.scope)
    }

    /// Whether the fields that this replication's reconcile depends on are equal.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        let get_spec_state = |replication: &Self| {
            (replication.generation, replication.is_terminating, replication.is_orphaning)
        };
        (&self.uid, &self.requested_at, get_spec_state(self))
            == (&other.uid, &other.requested_at, get_spec_state(other))
    }

    /// Whether the fields that dependent replications read are equal.
    pub fn has_same_readiness(&self, other: &Self) -> bool {
        (&self.uid, self.generation, self.is_terminating, self.status.find_ready_condition())
            == (
                &other.uid,
                other.generation,
                other.is_terminating,
                other.status.find_ready_condition(),
            )
    }

    pub fn is_ready(&self) -> bool {
        self.status.observed_generation == self.generation
            && self.status.find_ready_condition().is_some_and(|it| it.status == "True")
    }

    pub fn depends_on(&self, other: &Id) -> bool {
        self.id.namespace == other.namespace
            && self.dependency_hashes.contains(&hash_text(&other.name))
    }
}

impl From<TenantResource> for Replication {
    fn from(TenantResource { metadata, spec, status }: TenantResource) -> Self {
        let common = Self::new(metadata, spec.replication, status);
        let namespace = common.id.namespace.to_string();
        let explicit_account =
            spec.service_account.map(|it| AccountReference { name: it.name, namespace });
        Self { explicit_account, ..common }
    }
}

impl From<GlobalTenantResource> for Replication {
    fn from(GlobalTenantResource { metadata, spec, status }: GlobalTenantResource) -> Self {
        Self {
            explicit_account: spec.service_account,
            tenant_selector: spec.tenant_selector,
            scope: spec.scope,
            ..Self::new(metadata, spec.replication, status)
        }
    }
}
