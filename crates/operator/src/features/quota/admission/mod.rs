//! Charges requests to quotas, and validates the quotas themselves.

mod capacity_request;
mod charge;
mod counted_kinds;
mod custom_evaluation;
mod custom_validation;
mod denials;
mod native_quotas;
mod next_action;
mod validation;

pub(super) use charge::{AUDIT_ROUTE, ENFORCE_ROUTE, review_object};
pub(crate) use counted_kinds::check_counted_kinds;
pub(super) use custom_validation::validate_custom_quota;
pub(super) use next_action::ChargeMode;
pub(super) use validation::validate_quota;
