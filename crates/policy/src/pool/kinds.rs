//! Registers the kinds of pools for validation without a cluster.

use plimsoll_api::{ResourcePool, ResourcePoolClaim};

use super::validation::{validate_claim, validate_pool};
use crate::common::kind_validator::{KindValidator, validate_decoded};

pub(crate) const VALIDATORS: &[KindValidator] = &[
    KindValidator::new("ResourcePool", |object| {
        validate_decoded(object, |pool: ResourcePool| validate_pool(None, &pool.into()))
    })
    .with_label_name(),
    KindValidator::new("ResourcePoolClaim", |object| {
        validate_decoded(object, |claim: ResourcePoolClaim| validate_claim(None, &claim.into()))
    }),
];
