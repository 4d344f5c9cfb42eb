//! Standard status conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::text::truncate_text;
use crate::FieldError;

pub const READY: &str = "Ready";
pub(crate) const MAX_MESSAGE_CHARS: usize = 300;

/// The message of a policy that is Ready, or the reason and message of one that is not.
pub(crate) type Readiness = Result<String, (&'static str, String)>;

/// A cause outside its spec for which a policy is not Ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotReadyReason {
    /// The message says what the operator is waiting for.
    Reconciling(String),
    /// The break-glass annotation is on the webhook configuration.
    Suspended,
    /// The error from writing the webhook configuration.
    WebhookFailed(String),
}

impl NotReadyReason {
    /// The reason and message of `Ready`. `suspension_effect` describes the policy's state under
    /// break-glass.
    pub(crate) fn to_reason_and_message(&self, suspension_effect: &str) -> (&'static str, String) {
        match self {
            Self::Reconciling(message) => ("Reconciling", message.clone()),
            Self::Suspended => {
                let cause = "the webhook configuration has the annotation plimsoll.dev/break-glass";
                ("Suspended", format!("{suspension_effect}: {cause}"))
            }
            Self::WebhookFailed(cause) => {
                ("WebhookFailed", format!("Cannot write the webhook configuration: {cause}"))
            }
        }
    }
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    conditions.iter().any(|it| it.type_ == type_ && it.status == "True")
}

/// Builds the conditions of one status. A condition whose status is unchanged keeps its
/// `lastTransitionTime`.
pub(crate) struct ConditionBuilder<'a> {
    pub previous: &'a [Condition],
    pub generation: i64,
    pub now: Timestamp,
}

impl ConditionBuilder<'_> {
    pub(crate) fn build_ready(&self, readiness: Readiness) -> Condition {
        match readiness {
            Ok(message) => self.build(READY, true, "Succeeded", &message),
            Err((reason, message)) => self.build(READY, false, reason, &message),
        }
    }

    pub(crate) fn build(
        &self,
        type_: &str,
        is_satisfied: bool,
        reason: &str,
        message: &str,
    ) -> Condition {
        let status = if is_satisfied { "True" } else { "False" };
        let unchanged = self.previous.iter().find(|it| it.type_ == type_ && it.status == status);
        let last_transition_time = match unchanged {
            Some(unchanged) => unchanged.last_transition_time.clone(),
            // Kubernetes stores whole seconds.
            None => Time(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)),
        };
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: truncate_text(message, MAX_MESSAGE_CHARS),
            observed_generation: Some(self.generation),
            last_transition_time,
        }
    }
}

/// Returns the reason and message of `Ready` for a stored spec with `errors`, or None if there are
/// none.
pub(crate) fn describe_invalid_spec(errors: &[FieldError]) -> Option<(&'static str, String)> {
    let message = match errors {
        [] => return None,
        [only] => only.to_string(),
        [first, ..] => format!("{} errors, first {first}", errors.len()),
    };
    Some(("InvalidSpec", message))
}
