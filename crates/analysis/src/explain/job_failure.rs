//! Whether a Job, or the last run of a CronJob, has failed.

use plimsoll_policy::objects::WorkloadKind;
use serde_json::Value;

use super::workload_state::{find_condition, get_text};

/// Describes the failure of the stored `object`, as a predicate that follows the object's name.
pub(super) fn describe_failure(kind: Option<WorkloadKind>, object: &Value) -> Option<String> {
    let status = &object["status"];
    match kind? {
        WorkloadKind::Job => {
            let conditions = ["Failed", "FailureTarget"].map(|it| find_condition(object, it));
            let condition = conditions.into_iter().flatten().find(|it| it["status"] == "True")?;
            let has_had_pods =
                ["active", "failed", "succeeded"].iter().any(|it| status[it].as_u64() > Some(0));
            let [reason, message] = ["reason", "message"].map(|field| get_text(&condition[field]));
            let pods = if has_had_pods { "" } else { " without ever having a pod" };
            Some(format!("failed{pods}: {reason}: {message}"))
        }
        WorkloadKind::CronJob => {
            // Timestamps in UTC compare as text.
            let [scheduled, succeeded] =
                ["lastScheduleTime", "lastSuccessfulTime"].map(|it| get_text(&status[it]));
            (status["active"].is_null() && scheduled > succeeded)
                .then(|| format!("did not succeed in its last run, scheduled at {scheduled}"))
        }
        _ => None,
    }
}
