//! Validates the Kubernetes objects that a Tenant embeds, so that an error is reported when the
//! Tenant is saved and not when the API server rejects the object in a namespace.

mod limit_range;
mod network_policy;
#[cfg(test)]
mod tests;

pub(super) use limit_range::{validate_limit_range, validate_limit_ranges_together};
pub(super) use network_policy::validate_network_policy;

use super::validator::Validator;
use crate::FieldError;

impl Validator {
    fn add_error(&mut self, path: &str, message: impl Into<String>) {
        self.errors.push(FieldError::new(path, message));
    }
}
