//! Registers the kinds of replication for validation without a cluster.

use plimsoll_api::{GlobalTenantResource, TenantResource};

use super::validate_replication;
use crate::common::kind_validator::{KindValidator, validate_decoded};

pub(crate) const VALIDATORS: &[KindValidator] = &[
    KindValidator::new("TenantResource", |object| {
        validate_decoded(object, |mut resource: TenantResource| {
            resource.metadata.namespace.get_or_insert_with(|| "default".into());
            validate_replication(None, &resource.into())
        })
    }),
    KindValidator::new("GlobalTenantResource", |object| {
        validate_decoded(object, |resource: GlobalTenantResource| {
            validate_replication(None, &resource.into())
        })
    }),
];
