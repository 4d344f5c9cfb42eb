//! Validates a replication, and checks that its author may impersonate its service account.

use k8s_openapi::api::core::v1::ServiceAccount;
use plimsoll_api::AccountReference;
use plimsoll_policy::FieldError;
use plimsoll_policy::replication::status::{describe_disabled, describe_missing_account};
use plimsoll_policy::replication::{
    Replication, describe_impersonation_denial, validate_replication,
};
use plimsoll_runtime::client::ResourceEndpoint;
use tokio::task::spawn_blocking;

use super::count_limit::check_count_limits;
use super::response::{build_authorization_error, encode_decision};
use crate::admission::{
    AdmissionResponse, HttpError, ObjectVersions, RawAdmissionRequest, build_malformed_error,
    decode_user_info,
};
use crate::features::replication::cache::StoredReplication;
use crate::features::replication::state::Replications;
use crate::metrics::Outcome;

/// A larger request needs `Replications::large_spec_permit`.
const LARGE_REQUEST_BYTES: usize = 64 << 10;

struct ValidatedSpec {
    summary: Replication,
    errors: Vec<FieldError>,
    is_create: bool,
    is_cordon_only_edit: bool,
}

fn validate_spec(request: &RawAdmissionRequest) -> Result<ValidatedSpec, HttpError> {
    let ObjectVersions { old, new } = request.decode_objects::<StoredReplication>()?;
    let new = new.ok_or_else(|| build_malformed_error("request.object is missing"))?.replication;
    let old = old.map(|old| old.replication);
    Ok(ValidatedSpec {
        errors: validate_replication(old.as_ref(), &new),
        is_create: old.is_none(),
        is_cordon_only_edit: old.is_some_and(|old| new.only_pauses(&old)),
        summary: new.into_summary(),
    })
}

/// Returns the request without its objects, which are large and no longer needed.
async fn decode_and_validate(
    replications: &Replications,
    body: &[u8],
) -> Result<(RawAdmissionRequest, ValidatedSpec), HttpError> {
    let permit = match body.len() > LARGE_REQUEST_BYTES {
        true => replications.large_spec_permit.clone().acquire_owned().await.ok(),
        false => None,
    };
    let mut request = RawAdmissionRequest::decode(body)?;
    let task = spawn_blocking(move || {
        let (_permit, validated) = (permit, validate_spec(&request)?);
        (request.object, request.old_object) = (None, None);
        Ok((request, validated))
    });
    task.await.map_err(|_| HttpError::service_unavailable("the validation task was cancelled"))?
}

pub(in crate::features::replication) async fn review_replication(
    replications: &Replications,
    body: &[u8],
) -> Result<Vec<u8>, HttpError> {
    let (request, validated) = decode_and_validate(replications, body).await?;
    let ValidatedSpec { summary, errors, is_create, is_cordon_only_edit } = validated;
    let (context, id) = (&replications.context, &summary.id);
    if is_create
        && !id.is_global()
        && let Some(denial) = check_count_limits(replications, id).await?
    {
        return encode_decision(replications, &request, Outcome::Denied, denial);
    }
    if !errors.is_empty() {
        return AdmissionResponse::invalid(id.kind(), &id.name, &errors).encode(&request.uid);
    }
    if !context.configuration.handle.has_synced() {
        return Err(HttpError::service_unavailable("the configuration is still being read"));
    }

    let account = replications.resolve_account(&summary);
    let mut warnings = Vec::new();
    warnings.extend(account.is_none().then(|| describe_missing_account().1));
    warnings.extend((!replications.is_enabled()).then(|| describe_disabled().1));
    // Without an account, the author must be allowed to impersonate any that may become the default.
    let any_account = AccountReference { name: String::new(), namespace: id.namespace.to_string() };
    let account = account.unwrap_or(any_account);
    let endpoint =
        ResourceEndpoint::for_type::<ServiceAccount>().in_optional_namespace(&account.namespace);
    let author = decode_user_info(body)?;
    let access_review = context.client.is_allowed(&author, "impersonate", &endpoint, &account.name);
    if is_cordon_only_edit || access_review.await.map_err(build_authorization_error)? {
        let response = AdmissionResponse { denial: None, warnings };
        return encode_decision(replications, &request, Outcome::Admitted, response);
    }
    let denial = AdmissionResponse::forbid(&describe_impersonation_denial(id, &account));
    encode_decision(replications, &request, Outcome::Denied, denial)
}
