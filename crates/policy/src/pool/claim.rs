//! Validates and compiles a ResourcePoolClaim.

use jiff::Timestamp;
use plimsoll_api::{ResourcePoolClaim, ResourcePoolClaimStatus};
use plimsoll_quantity::{Quantity, ResourceList};

use super::amounts;
use crate::FieldError;
use crate::quota::standard::compile_unscoped_keys;

/// The annotation that releases a claim's grant even though workloads use it.
pub const RELEASE_ANNOTATION: &str = "plimsoll.dev/release";
const CLAIM_PATH: &str = "spec.claim";

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub requests_release: bool,
    /// The stored status. It is only compared with the desired status, and never affects planning.
    pub status: Option<ResourcePoolClaimStatus>,
    pub(super) created_at: Timestamp,
    pub(super) pool: Option<String>,
    pub(super) requested: ResourceList,
    pub(super) errors: Vec<FieldError>,
}

impl From<ResourcePoolClaim> for Claim {
    fn from(ResourcePoolClaim { metadata, spec, status }: ResourcePoolClaim) -> Self {
        let mut errors = Vec::new();
        if spec.claim.is_empty() {
            let message = "at least one amount is needed, such as requests.cpu: 2";
            errors.push(FieldError::new(CLAIM_PATH, message));
        }
        let release = metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(RELEASE_ANNOTATION));
        Self {
            requests_release: release.is_some_and(|value| value.eq_ignore_ascii_case("true")),
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created_at: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            pool: Some(spec.pool).filter(|name| !name.is_empty()),
            requested: amounts::collect_limits(&compile_unscoped_keys(
                CLAIM_PATH,
                &spec.claim,
                &mut errors,
            )),
            errors,
            status,
        }
    }
}

impl Claim {
    /// Whether the planner treats `self` and `other` identically. A status change needs no new
    /// plan.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        (&self.uid, self.generation, self.requests_release)
            == (&other.uid, other.generation, other.requests_release)
    }

    /// The sort key of the queue. A lower key is granted first.
    pub(super) fn creation_order(&self) -> (Timestamp, &str, &str) {
        (self.created_at, &self.name, &self.namespace)
    }

    pub(super) fn may_use(&self, pool: &str) -> bool {
        self.pool.as_ref().is_none_or(|name| name == pool)
    }

    /// Returns `granted`, with each key limited to the amount that the claim now requests.
    pub(super) fn clamp_grant(&self, granted: &ResourceList) -> ResourceList {
        let clamp = |(key, amount): (&String, &Quantity)| {
            Some((key.clone(), *amount.min(self.requested.get(key)?)))
        };
        granted.iter().filter_map(clamp).collect()
    }
}
