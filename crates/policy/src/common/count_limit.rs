//! The limit on the number of policies of one kind in a namespace.
//!
//! Concurrent creates can all pass the webhook. So only the oldest policies are enforced, and the
//! others are inactive until an older one is deleted.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// The reason of `Ready` for a policy that is over the limit.
pub(crate) const TOO_MANY: &str = "TooMany";

/// Whether `conditions` report that their policy is over the limit.
pub fn is_over_count_limit(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.reason == TOO_MANY)
}

pub struct CountLimit {
    pub max_count: usize,
    kind: &'static str,
}

pub const CUSTOM_QUOTAS: CountLimit = CountLimit { max_count: 32, kind: "CustomQuota" };
pub const TENANT_RESOURCES: CountLimit = CountLimit { max_count: 64, kind: "TenantResource" };

/// The creation time and the name of a policy.
pub type CreationOrder<'a> = (Option<Timestamp>, &'a str);

impl CountLimit {
    /// The denial message for a create in a `namespace` that is at the limit.
    pub fn describe_denial(&self, namespace: &str) -> String {
        let Self { max_count, kind } = self;
        format!(
            "namespace {namespace} has {max_count} {kind}s, the maximum for one namespace; delete one, or \
             use a Global{kind}"
        )
    }

    /// Returns the `Ready` message if `policy` is not among the `max_count` oldest of
    /// `namespace_policies`.
    pub fn check_position<'a>(
        &self,
        policy: CreationOrder<'a>,
        namespace_policies: impl Iterator<Item = CreationOrder<'a>>,
    ) -> Option<String> {
        let Self { max_count, kind } = self;
        (namespace_policies.filter(|other| *other < policy).count() >= *max_count).then(|| {
            format!(
                "Inactive: only the {max_count} oldest {kind}s of a namespace are active; delete one"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_are_within_the_limit_and_names_break_ties() {
        let to_timestamp = |second| Timestamp::from_second(second).ok();
        let namespace_policies = [
            (to_timestamp(2), "c"),
            (to_timestamp(3), "a"),
            (to_timestamp(1), "z"),
            (to_timestamp(2), "b"),
        ];
        let limit = CountLimit { max_count: 2, kind: "Thing" };
        let is_within_limit = namespace_policies
            .map(|policy| limit.check_position(policy, namespace_policies.into_iter()).is_none());
        assert_eq!(is_within_limit, [false, false, true, true]);
    }
}
