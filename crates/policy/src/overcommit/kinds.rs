//! Registers the kinds of overcommit for validation without a cluster.

use plimsoll_api::{OvercommitClass, PlimsollConfiguration};

use super::{Class, Settings};
use crate::common::kind_validator::{KindValidator, validate_decoded};

pub(crate) const VALIDATORS: &[KindValidator] = &[
    KindValidator::new("OvercommitClass", |object| {
        validate_decoded(object, |class: OvercommitClass| {
            Class::compile(&class).validate_update(None, None)
        })
    }),
    KindValidator::new("PlimsollConfiguration", |object| {
        validate_decoded(object, |configuration: PlimsollConfiguration| {
            Settings::compile(&configuration.spec).list_added_errors(None)
        })
    }),
];
