//! Denies an object of Plimsoll's kinds that is nested too deeply to decode. Without this, the API
//! server would report the handler's failure as an internal error.

use std::collections::BTreeMap;

use http::StatusCode;
use plimsoll_api::GROUP;
use plimsoll_policy::FieldError;
use plimsoll_policy::replication::{MAX_DEPTH, measure_json};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::http_error::HttpError;
use super::request::RawAdmissionRequest;
use super::response::AdmissionResponse;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectHeader {
    kind: String,
    metadata: plimsoll_policy::objects::cost::Metadata,
}

/// Replaces `error` with a 422 response if nesting caused it.
pub(super) fn explain_decode_error(body: &[u8], error: HttpError) -> Result<Vec<u8>, HttpError> {
    let review = (error.code == StatusCode::BAD_REQUEST)
        .then(|| RawAdmissionRequest::decode(body).ok())
        .flatten();
    let Some(review) = review.filter(|review| review.resource.qualified_name().ends_with(GROUP))
    else {
        return Err(error);
    };
    let mut objects = review.object.iter().chain(&review.old_object);
    let Some(object) = objects.find(|object| measure_json(object.get()).depth > MAX_DEPTH) else {
        return Err(error);
    };
    let ObjectHeader { kind, metadata } = serde_json::from_str(object.get()).unwrap_or_default();
    let message = format!("lists and maps may nest at most {MAX_DEPTH} levels deep");
    let errors = [FieldError { path: find_deepest_path(object), message }];
    AdmissionResponse::invalid(&kind, &metadata.name, &errors).encode(&review.uid)
}

/// The first two segments of the path to the deepest value, such as `spec.data`.
fn find_deepest_path(object: &RawValue) -> String {
    let (mut value, mut segments) = (object, Vec::new());
    while segments.len() < 2
        && let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(value.get())
        && let Some((name, field)) =
            fields.into_iter().max_by_key(|(_, field)| measure_json(field.get()).depth)
    {
        segments.push(name);
        value = field;
    }
    segments.join(".")
}
