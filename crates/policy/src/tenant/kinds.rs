//! Registers the kinds of Tenants for validation without a cluster.

use plimsoll_api::{PlimsollConfiguration, TenantOwner};

use super::{CompiledTenantOwner, Settings, Tenant};
use crate::common::kind_validator::{KindValidator, validate_decoded};

pub(crate) const VALIDATORS: &[KindValidator] = &[
    KindValidator::new("Tenant", |object| {
        validate_decoded(object, |tenant: plimsoll_api::Tenant| {
            Tenant::compile(&tenant.metadata, &tenant.spec).list_added_errors(None)
        })
    })
    .with_label_name(),
    KindValidator::new("TenantOwner", |object| {
        validate_decoded(object, |owner: TenantOwner| {
            CompiledTenantOwner::compile(&owner).list_added_errors(None)
        })
    }),
    KindValidator::new("PlimsollConfiguration", |object| {
        validate_decoded(object, |configuration: PlimsollConfiguration| {
            Settings::compile(&configuration.spec, "").list_added_errors(None)
        })
    }),
];
