//! The error of an API request, classified by the typed fields of its `Status`.

use kube::core::Status;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Status(Box<Status>),
    /// The client may not impersonate the service account that the request was sent as.
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    ImpersonationDenied(Box<Status>),
    #[error("the request is invalid: {0}")]
    InvalidRequest(#[from] kube::core::request::Error),
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the API server could not be reached: {0}")]
    Transport(String),
    #[error("the API server's answer could not be read: {0}")]
    Decode(String),
}

impl ApiError {
    pub fn from_code(code: u16, message: impl Into<String>) -> Self {
        Self::Status(Box::new(Status { code, message: message.into(), ..Status::default() }))
    }

    pub fn from_transport_error(error: impl Into<anyhow::Error>) -> Self {
        Self::Transport(error.into().root_cause().to_string())
    }

    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) | Self::ImpersonationDenied(status) => Some(status),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    /// Whether a server-side apply failed because another field manager owns a field.
    pub fn is_field_manager_conflict(&self) -> bool {
        self.has_cause("FieldManagerConflict")
    }

    /// Whether a retry will probably fail in the same way, so that a status should report the error.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::InvalidRequest(_))
            || !(matches!(self.code(), None | Some(404 | 409 | 429))
                || self.is_namespace_terminating())
    }

    /// Whether a list or watch can resume with the same request. A 401 ends when the client
    /// reloads its token.
    pub(crate) fn is_resumable(&self) -> bool {
        matches!(self, Self::Transport(_)) || matches!(self.code(), Some(401 | 429 | 500..=503))
    }

    fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Decode(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_error(code: u16, cause: &str) -> ApiError {
        let status = json!({"code": code, "details": {"causes": [{"reason": cause}]}});
        ApiError::Status(serde_json::from_value(status).unwrap())
    }

    #[test]
    fn errors_are_classified_by_cause_and_not_by_message() {
        assert!(!build_error(403, "NamespaceTerminating").is_permanent());
        assert!(ApiError::from_code(403, "the namespace is being terminated").is_permanent());
        assert!(build_error(409, "FieldManagerConflict").is_field_manager_conflict());
        assert!(!ApiError::from_code(409, "Apply failed").is_field_manager_conflict());
    }
}
