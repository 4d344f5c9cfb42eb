//! The results that both handlers return.

use plimsoll_runtime::client::ApiError;

use crate::admission::{AdmissionResponse, HttpError, RawAdmissionRequest};
use crate::features::replication::state::Replications;
use crate::metrics::Outcome;

/// Also counts `outcome`, unless `request` is a dry run.
pub(super) fn encode_decision(
    replications: &Replications,
    request: &RawAdmissionRequest,
    outcome: Outcome,
    response: AdmissionResponse,
) -> Result<Vec<u8>, HttpError> {
    if request.dry_run != Some(true) {
        replications.counters.decisions.increment(outcome);
    }
    response.encode(&request.uid)
}

pub(super) fn build_authorization_error(error: ApiError) -> HttpError {
    HttpError::service_unavailable(&format!("cannot check the caller's permissions: {error}"))
}
