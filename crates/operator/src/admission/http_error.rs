//! The failure of a webhook call.

use http::StatusCode;

/// An HTTP error, as opposed to an admission response that denies the request.
#[derive(Debug)]
pub(crate) struct HttpError {
    pub code: StatusCode,
    pub message: String,
}

impl HttpError {
    pub(crate) fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// A transient inability to decide. The client gets 429, unless the webhook fails open.
    pub(crate) fn service_unavailable(reason: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("Plimsoll cannot decide now: {reason}"))
    }
}
