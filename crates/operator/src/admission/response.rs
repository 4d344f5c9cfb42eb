//! The response of an AdmissionReview.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};
use plimsoll_api::GROUP;
use plimsoll_policy::{AUDIT_PREFIX, FieldError, split_group_resource};
use serde::Serialize;

use super::http_error::HttpError;
use crate::metrics::Outcome;

/// The smallest value, since a controller's worker is blocked while its client retries.
const RETRY_AFTER_SECONDS: u32 = 1;

/// The default value admits the request.
#[derive(Debug, Default)]
pub(crate) struct AdmissionResponse {
    pub denial: Option<Box<Status>>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Mutation<'a> {
    /// A JSON Patch.
    pub patch: &'a str,
    /// The overcommit class for the audit annotation, or an empty string.
    pub class: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResponseEnvelope<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: EncodedResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EncodedResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a Status>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<AuditAnnotations<'a>>,
}

#[derive(Serialize)]
struct AuditAnnotations<'a> {
    class: &'a str,
}

fn build_details(group: &str, kind: &str, name: &str) -> StatusDetails {
    StatusDetails {
        name: name.into(),
        group: group.into(),
        kind: kind.into(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    }
}

impl AdmissionResponse {
    pub(crate) fn deny(status: Status) -> Self {
        Self { denial: Some(status.boxed()), warnings: Vec::new() }
    }

    pub(crate) fn forbid(message: &str) -> Self {
        Self::deny(Status::failure(message, "Forbidden").with_code(403))
    }

    /// Denies with 429. The API server turns `retryAfterSeconds` into a `Retry-After` header, on
    /// which client-go repeats the request up to ten times.
    pub(crate) fn retry_later(message: &str) -> Self {
        let details =
            StatusDetails { retry_after_seconds: RETRY_AFTER_SECONDS, ..build_details("", "", "") };
        Self::deny(Status::failure(message, "TooManyRequests").with_code(429).with_details(details))
    }

    /// Denies with the status that the API server gives to a create of an existing name.
    pub(crate) fn already_exists(group_resource: &str, name: &str) -> Self {
        let (plural, group) = split_group_resource(group_resource);
        let message = format!("{group_resource} {name:?} already exists");
        let status = Status::failure(&message, "AlreadyExists").with_code(409);
        Self::deny(status.with_details(build_details(group, plural, name)))
    }

    /// Denies an object of one of Plimsoll's kinds with 422.
    pub(crate) fn invalid(kind: &str, name: &str, errors: &[FieldError]) -> Self {
        Self::invalid_in(GROUP, kind, name, errors)
    }

    pub(crate) fn invalid_in(group: &str, kind: &str, name: &str, errors: &[FieldError]) -> Self {
        let causes = errors.iter().map(|error| StatusCause {
            reason: "FieldValueInvalid".into(),
            message: error.message.clone(),
            field: error.path.clone(),
        });
        let details =
            StatusDetails { causes: causes.collect(), ..build_details(group, kind, name) };
        let error_list = Vec::from_iter(errors.iter().map(ToString::to_string)).join("; ");
        let message = format!("{kind} {name:?} is invalid: {error_list}");
        Self::deny(Status::failure(&message, "Invalid").with_code(422).with_details(details))
    }

    /// Takes a reason and whether its policy is enforced. Denies if so, and otherwise warns.
    pub(crate) fn from_denial_reason(denial_reason: Option<(String, bool)>) -> (Outcome, Self) {
        match denial_reason {
            None => (Outcome::Admitted, Self::default()),
            Some((reason, true)) => (Outcome::Denied, Self::forbid(&reason)),
            Some((reason, false)) => {
                let warnings = vec![format!("{AUDIT_PREFIX}{reason}")];
                (Outcome::Audited, Self { denial: None, warnings })
            }
        }
    }

    /// Encodes the AdmissionReview that answers the request with this `uid`.
    pub(crate) fn encode(&self, uid: &str) -> Result<Vec<u8>, HttpError> {
        self.encode_with_mutation(uid, None)
    }

    pub(crate) fn encode_with_mutation(
        &self,
        uid: &str,
        mutation: Option<Mutation<'_>>,
    ) -> Result<Vec<u8>, HttpError> {
        let response = EncodedResponse {
            uid,
            allowed: self.denial.is_none(),
            status: self.denial.as_deref(),
            warnings: &self.warnings,
            patch_type: mutation.map(|_| "JSONPatch"),
            patch: mutation.map(|it| BASE64_STANDARD.encode(it.patch)),
            audit_annotations: mutation
                .filter(|it| !it.class.is_empty())
                .map(|it| AuditAnnotations { class: it.class }),
        };
        let envelope = ResponseEnvelope {
            api_version: "admission.k8s.io/v1",
            kind: "AdmissionReview",
            response,
        };
        let mut body = Vec::with_capacity(256 + mutation.map_or(0, |it| 2 * it.patch.len()));
        serde_json::to_writer(&mut body, &envelope).map_err(|error| {
            HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
        })?;
        Ok(body)
    }
}
