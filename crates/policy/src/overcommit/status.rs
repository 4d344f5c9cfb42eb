//! The status of a class.

use jiff::Timestamp;
use plimsoll_api::OvercommitClassStatus;

use super::{Class, ClassSet};
use crate::common::condition::{
    ConditionBuilder, NotReadyReason, Readiness, describe_invalid_spec,
};

/// Builds the desired status, which equals `previous` if nothing has changed.
pub fn build_status(
    class_set: &ClassSet,
    (class, generation): (&Class, i64),
    not_ready_reason: Option<&NotReadyReason>,
    previous: Option<&OvercommitClassStatus>,
    now: Timestamp,
) -> OvercommitClassStatus {
    let previous = previous.map_or(&[][..], |previous| &previous.conditions);
    let ready = ConditionBuilder { previous, generation, now }.build_ready(compute_readiness(
        class_set,
        class,
        not_ready_reason,
    ));
    OvercommitClassStatus { observed_generation: generation, conditions: vec![ready] }
}

fn compute_readiness(
    class_set: &ClassSet,
    class: &Class,
    not_ready_reason: Option<&NotReadyReason>,
) -> Readiness {
    match (not_ready_reason, describe_invalid_spec(&class.errors)) {
        (Some(not_ready_reason @ NotReadyReason::Suspended), _)
        | (Some(not_ready_reason), None) => {
            return Err(not_ready_reason.to_reason_and_message("Scales nothing"));
        }
        (_, Some(invalid)) => return Err(invalid),
        (None, None) => {}
    }
    if let Some(error) = class_set.settings.errors.first() {
        return Err((
            "InvalidConfiguration",
            format!("The configuration is enforced except for {error}"),
        ));
    }
    if let Some(other) =
        class_set.default_class().filter(|it| class.is_default && *it != class.name)
    {
        let message = format!("Applies only where it is named, as {other} is an older default");
        return Err(("AnotherDefault", message));
    }
    Ok(if class_set.audits(class) { "Auditing, changes nothing" } else { "Enforced" }.into())
}
