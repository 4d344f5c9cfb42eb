//! The fields of an AdmissionReview's request that the webhooks read.

use compact_str::{CompactString, format_compact};
use http::StatusCode;
use k8s_openapi::api::authentication::v1::UserInfo;
use plimsoll_policy::common::administrator::Caller;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::http_error::HttpError;

const MAX_ERROR_MESSAGE_BYTES: usize = 500;

#[derive(Deserialize)]
struct RequestEnvelope<T> {
    request: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdmissionRequest<T> {
    pub uid: CompactString,
    pub resource: GroupResource,
    pub sub_resource: Option<CompactString>,
    #[serde(default)]
    pub namespace: CompactString,
    pub operation: Operation,
    pub object: Option<T>,
    pub old_object: Option<T>,
    pub dry_run: Option<bool>,
}

#[derive(Deserialize)]
pub(crate) struct GroupResource {
    #[serde(default)]
    group: CompactString,
    resource: CompactString,
}

impl GroupResource {
    /// Returns `RESOURCE.GROUP`, or only the resource for the core group.
    pub(crate) fn qualified_name(&self) -> CompactString {
        match self.group.as_str() {
            "" => self.resource.clone(),
            group => format_compact!("{}.{group}", self.resource),
        }
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

pub(crate) fn build_malformed_error(reason: impl std::fmt::Display) -> HttpError {
    let mut message = format!("the AdmissionReview cannot be read: {reason}");
    message.truncate(message.floor_char_boundary(MAX_ERROR_MESSAGE_BYTES));
    HttpError::new(StatusCode::BAD_REQUEST, message)
}

impl<T: DeserializeOwned> AdmissionRequest<T> {
    pub(crate) fn decode(body: &[u8]) -> Result<Self, HttpError> {
        // One UTF-8 validation of the body is faster than one for each JSON string.
        let text = str::from_utf8(body).map_err(build_malformed_error)?;
        let envelope = serde_json::from_str(text).map_err(build_malformed_error);
        envelope.map(|RequestEnvelope { request }| request)
    }
}

/// A request whose objects are still JSON text.
pub(crate) type RawAdmissionRequest = AdmissionRequest<Box<RawValue>>;

pub(crate) struct ObjectVersions<T> {
    pub old: Option<T>,
    pub new: Option<T>,
}

impl RawAdmissionRequest {
    /// An old object that cannot be decoded is None, so that it does not block its own repair.
    pub(crate) fn decode_objects<T: DeserializeOwned>(
        &self,
    ) -> Result<ObjectVersions<T>, HttpError> {
        let [old, new] = [&self.old_object, &self.object]
            .map(|raw| raw.as_ref().map(|raw| serde_json::from_str(raw.get())));
        let new = new.transpose().map_err(build_malformed_error)?;
        Ok(ObjectVersions { old: old.and_then(Result::ok), new })
    }
}

/// Decodes `userInfo` in a pass of its own, since the reviews of pods do not need it.
pub(crate) fn decode_user_info(body: &[u8]) -> Result<UserInfo, HttpError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct UserRequest {
        user_info: UserInfo,
    }
    let envelope: RequestEnvelope<UserRequest> =
        serde_json::from_slice(body).map_err(build_malformed_error)?;
    Ok(envelope.request.user_info)
}

pub(crate) fn to_caller(user: &UserInfo) -> Caller<'_> {
    Caller {
        username: user.username.as_deref().unwrap_or_default(),
        groups: user.groups.as_deref().unwrap_or_default(),
    }
}
