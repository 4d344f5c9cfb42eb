//! The result of an explanation.

use plimsoll_api::LimitUsage;
use plimsoll_policy::forecast::{Diagnostic, Reason};
use plimsoll_quantity::{Quantity, ResourceList};
use serde::Serialize;

use crate::cluster_model::ObjectReference;
use crate::consumer::Consumer;

const MAX_HOLDERS: usize = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub object: ObjectReference,
    pub namespace: String,
    pub summary: String,
    /// Whether the object has all its desired pods, or its whole claim.
    pub is_satisfied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodTotals>,
    pub causes: Vec<Cause>,
    /// True if the limits could not be read.
    #[serde(skip)]
    pub lacks_limits: bool,
}

#[derive(Serialize)]
pub struct PodTotals {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired: Option<u64>,
    pub present: u64,
    pub ready: u64,
}

#[derive(Default, Serialize)]
pub struct Cause {
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    /// The limits that block the object.
    pub limits: Vec<LimitUsage>,
    pub holders: Vec<Consumer>,
    /// Ordered from the smallest change to the largest.
    pub remedies: Vec<String>,
}

impl From<Diagnostic> for Cause {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, ..Self::default() }
    }
}

impl Cause {
    pub(super) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Diagnostic::new(reason, message).into()
    }

    /// Adds the largest `consumers`, and one holder named `rest_name` for the remainder of `total`.
    pub(super) fn add_holders(
        &mut self,
        consumers: Vec<Consumer>,
        total: ResourceList,
        rest_name: &str,
    ) {
        let mut holders = Consumer::select_largest(consumers, &self.limits, MAX_HOLDERS);
        for holder in &mut holders {
            holder.used.retain(|key, _| total.contains_key(key));
        }
        let rest = total.into_iter().map(|(key, total)| {
            let listed_usage: Quantity = holders.iter().filter_map(|it| it.used.get(&key)).sum();
            (key, total - listed_usage)
        });
        let used: ResourceList = rest.filter(|(_, rest)| rest.is_positive()).collect();
        holders.extend((!used.is_empty()).then(|| Consumer { name: rest_name.into(), used }));
        self.holders.extend(holders);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn holders_are_sorted_by_usage_and_sum_to_the_total() {
        let limits = from_value(json!([{"key": "requests.cpu", "hard": 10, "used": 10}])).unwrap();
        let create_holder = |name: &str, cpu| Consumer {
            name: name.into(),
            used: from_value(json!({"requests.cpu": cpu, "pods": 1})).unwrap(),
        };
        let mut cause = Cause { limits, ..Cause::default() };
        let total = from_value(json!({"requests.cpu": 10})).unwrap();
        cause.add_holders(
            vec![create_holder("Deployment web", 2.0), create_holder("Job load", 2.5)],
            total,
            "the rest",
        );
        let expected = json!([
            {"name": "Job load", "used": {"requests.cpu": "2500m"}},
            {"name": "Deployment web", "used": {"requests.cpu": "2"}},
            {"name": "the rest", "used": {"requests.cpu": "5500m"}},
        ]);
        assert_eq!(json!(cause.holders), expected);
    }
}
