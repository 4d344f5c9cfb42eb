//! The ResourceQuota through which Kubernetes enforces a namespace's grants.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaSpec, ScopeSelector};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use plimsoll_api::{GROUP, MANAGED_BY_LABEL, PoolReference, VERSION};
use plimsoll_quantity::{Quantity, ResourceList};

use super::Pool;
use super::amounts::get_amount;
use crate::common::text::hash_text;
use crate::common::well_known::QUOTA_PREFIX;

const POOL_LABEL: &str = "plimsoll.dev/pool";
const REVISION_ANNOTATION: &str = "plimsoll.dev/pool-revision";
const POOL_KIND: &str = "ResourcePool";
/// A revision annotation this far ahead of the pool's status was not written by Plimsoll, and is
/// ignored.
const MAX_REVISION_LEAD: i64 = 1 << 32;

#[derive(Clone, Debug, Default, PartialEq)]
struct Limits {
    hard: ResourceList,
    scopes: Vec<String>,
    scope_selector: Option<ScopeSelector>,
}

/// A projection of a stored ResourceQuota.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NativeQuota {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// The UID of the pool that owns the quota.
    pub owner: Option<String>,
    pool_label: Option<String>,
    revision: i64,
    limits: Limits,
    /// `status.hard`, which admission enforces. Kubernetes copies it from the spec after counting
    /// usage.
    enforced: ResourceList,
    pub(super) used: ResourceList,
}

impl From<ResourceQuota> for NativeQuota {
    fn from(ResourceQuota { metadata, spec, status }: ResourceQuota) -> Self {
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let mut owners = metadata.owner_references.into_iter().flatten();
        let revision =
            metadata.annotations.and_then(|entries| entries.get(REVISION_ANNOTATION)?.parse().ok());
        Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            owner: owners
                .find(|it| it.kind == POOL_KIND && it.controller == Some(true))
                .map(|it| it.uid),
            pool_label: metadata.labels.and_then(|mut entries| entries.remove(POOL_LABEL)),
            revision: revision.unwrap_or_default(),
            limits: Limits {
                hard: parse_amounts(spec.hard),
                scopes: spec.scopes.unwrap_or_default(),
                scope_selector: normalize_scope_selector(spec.scope_selector),
            },
            enforced: parse_amounts(status.hard),
            used: parse_amounts(status.used),
        }
    }
}

/// The API server has checked the syntax, so only an amount that is too large does not parse.
fn parse_amounts(list: Option<BTreeMap<String, Text>>) -> ResourceList {
    let parse = |(key, Text(text))| (key, text.parse().unwrap_or(Quantity::MAX));
    list.into_iter().flatten().map(parse).collect()
}

/// Removes empty lists, as the API server does.
fn normalize_scope_selector(selector: Option<ScopeSelector>) -> Option<ScopeSelector> {
    let mut terms = selector?.match_expressions.filter(|terms| !terms.is_empty())?;
    terms.iter_mut().for_each(|term| drop(term.values.take_if(|values| values.is_empty())));
    Some(ScopeSelector { match_expressions: Some(terms) })
}

impl NativeQuota {
    pub fn is_counted(&self) -> bool {
        self.enforced == self.limits.hard
    }

    /// Whether Kubernetes has counted the quota's usage at least once. Until then the quota limits
    /// nothing.
    pub(super) fn was_ever_counted(&self) -> bool {
        self.is_counted() || !self.enforced.is_empty()
    }

    /// Returns the usage of `key`, or `None` if the quota does not enforce it. A missing usage
    /// counts as zero: Kubernetes reports none for a kind that it does not serve, and admits
    /// nothing against an uncounted limit.
    pub(super) fn get_usage(&self, key: &str) -> Option<Quantity> {
        self.enforced.contains_key(key).then(|| get_amount(&self.used, key))
    }

    /// Whether all fields other than `resource_version` are equal.
    pub fn has_same_content(&self, other: &Self) -> bool {
        *self == Self { resource_version: self.resource_version.clone(), ..other.clone() }
    }

    /// Returns the pool status revision that the quota was last written from, or 0 if the
    /// annotation is implausible or another pool owns the quota.
    pub(super) fn get_trusted_revision(&self, pool_uid: &str, revision: i64) -> i64 {
        let is_plausible = self.revision < revision.saturating_add(MAX_REVISION_LEAD);
        if is_plausible && self.owner.as_deref() == Some(pool_uid) { self.revision } else { 0 }
    }
}

/// The desired state of a pool's ResourceQuota in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredQuota {
    pub name: String,
    pub(super) pool: PoolReference,
    limits: Limits,
    /// A quota with an older revision is rewritten even if its limits match, to fence a stale
    /// leader's increase.
    min_revision: i64,
}

impl DesiredQuota {
    pub(super) fn new(pool: &Pool, hard: ResourceList, min_revision: i64) -> Self {
        let (scopes, scope_selector) = (
            pool.quota_spec.scopes.clone(),
            normalize_scope_selector(pool.quota_spec.scope_selector.clone()),
        );
        let limits = Limits { hard, scopes, scope_selector };
        Self { name: pool.build_quota_name(), pool: pool.reference(), limits, min_revision }
    }

    pub fn matches(&self, quota: &NativeQuota) -> bool {
        quota.name == self.name
            && quota.limits == self.limits
            && quota.owner.as_ref() == Some(&self.pool.uid)
            && quota.pool_label.as_ref() == Some(&self.pool.name)
            && quota.revision >= self.min_revision
    }

    pub(super) fn is_enforced_by(&self, quota: &NativeQuota) -> bool {
        self.matches(quota) && quota.is_counted()
    }

    /// Whether `quota` can be updated to this state. Its scopes are immutable.
    pub fn can_update_in_place(&self, quota: &NativeQuota) -> bool {
        quota.limits.scopes == self.limits.scopes
    }

    /// `revision` is the revision of the pool status that this quota was derived from.
    pub fn build_manifest(&self, revision: i64) -> ResourceQuota {
        let (Limits { hard, scopes, scope_selector }, PoolReference { name, uid }) =
            (self.limits.clone(), self.pool.clone());
        let labels = [(POOL_LABEL, name.as_str()), MANAGED_BY_LABEL];
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
            annotations: Some([(REVISION_ANNOTATION.into(), revision.to_string())].into()),
            owner_references: Some(vec![OwnerReference {
                api_version: format!("{GROUP}/{VERSION}"),
                kind: POOL_KIND.into(),
                name,
                uid,
                controller: Some(true),
                block_owner_deletion: None,
            }]),
            ..ObjectMeta::default()
        };
        let hard = hard.into_iter().map(|(key, amount)| (key, Text(amount.to_string()))).collect();
        let scopes = Some(scopes).filter(|scopes| !scopes.is_empty());
        let spec = ResourceQuotaSpec { hard: Some(hard), scopes, scope_selector };
        ResourceQuota { metadata, spec: Some(spec), status: None }
    }
}

impl Pool {
    /// The name includes a hash of the scopes, so that after a scope change the new quota is
    /// enforced before the old one is deleted.
    pub fn build_quota_name(&self) -> String {
        let terms = self
            .quota_spec
            .scope_selector
            .iter()
            .flat_map(|it| it.match_expressions.iter().flatten());
        let tokens = terms.flat_map(|term| {
            [&term.scope_name, &term.operator].into_iter().chain(term.values.iter().flatten())
        });
        let tokens: Vec<_> =
            self.quota_spec.scopes.iter().chain(tokens).map(String::as_str).collect();
        if tokens.is_empty() {
            return format!("{QUOTA_PREFIX}{}", self.name());
        }
        format!("{QUOTA_PREFIX}{}.{:08x}", self.name(), hash_text(&tokens.join(",")) >> 32)
    }
}
