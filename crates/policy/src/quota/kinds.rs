//! Registers the kinds of quotas for validation without a cluster.

use plimsoll_api::{GlobalCustomQuota, GlobalResourceQuota};

use super::{custom, standard};
use crate::common::kind_validator::{KindValidator, validate_decoded};

pub(crate) const VALIDATORS: &[KindValidator] = &[
    KindValidator::new("GlobalResourceQuota", |object| {
        validate_decoded(object, |quota: GlobalResourceQuota| {
            standard::Quota::compile(&quota.metadata.name.unwrap_or_default(), &quota.spec).1
        })
    }),
    KindValidator::new("GlobalCustomQuota", |object| {
        validate_decoded(object, |quota: GlobalCustomQuota| {
            custom::Quota::compile("", &quota.metadata.name.unwrap_or_default(), &quota.spec).1
        })
    }),
    // A CustomQuota decodes as the global kind. If it has no namespace, kubectl supplies one.
    KindValidator::new("CustomQuota", |object| {
        validate_decoded(object, |quota: GlobalCustomQuota| {
            let namespace = quota.metadata.namespace.as_deref().unwrap_or("default");
            custom::Quota::compile(namespace, &quota.metadata.name.unwrap_or_default(), &quota.spec)
                .1
        })
    }),
];
