//! The API calls of the share protocol, and the leader's work for quotas.

mod custom_status;
pub(super) mod discovery;
pub(super) mod ledger_cleanup;
pub(super) mod ledger_driver;
mod reevaluation;
mod standard_status;
pub(super) mod status;
mod status_input;
