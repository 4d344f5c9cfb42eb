//! The usage of policies, as `-o json` prints it.

use plimsoll_api::{LimitUsage, Mode, PolicyUsage};
use plimsoll_policy::pool::parse_pool_name;
use plimsoll_quantity::{Quantity, ResourceList};
use serde::Serialize;

use crate::consumer::{Consumer, compute_fraction};

const MAX_CONSUMERS: usize = 10;

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The namespace that the report is for, or `None` for the whole cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The error of a UsageReview, if the operator does not respond.
    #[serde(rename = "problem", skip_serializing_if = "Option::is_none")]
    pub outage_message: Option<String>,
    pub policies: Vec<Policy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphaned_namespaces: Vec<OrphanedNamespace>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The Tenant whose rules generate this policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    pub mode: Mode,
    pub namespace_count: u32,
    pub is_ready: bool,
    /// Why the policy is not Ready.
    #[serde(rename = "problem", skip_serializing_if = "Option::is_none")]
    pub not_ready_message: Option<String>,
    /// The key of the limit with the highest utilization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding_key: Option<String>,
    pub limits: Vec<Limit>,
    /// For a pool, the sum of its `defaults` over all its namespaces, which adds to its limits.
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub defaults: ResourceList,
    pub consumers: Vec<ConsumerUsage>,
}

#[derive(PartialEq, Serialize)]
pub struct Limit {
    #[serde(flatten)]
    pub usage: LimitUsage,
    /// The amount that is not used, held or retained.
    pub free: Quantity,
}

#[derive(PartialEq, Serialize)]
pub struct ConsumerUsage {
    #[serde(flatten)]
    pub consumer: Consumer,
    /// The parts of the consumer's `name`, which for a workload is `KIND NAME`.
    pub object: ObjectReference,
}

#[derive(PartialEq, Serialize)]
pub struct ObjectReference {
    pub kind: String,
    pub name: String,
}

/// A namespace whose Tenant label names no existing Tenant.
#[derive(PartialEq, Serialize)]
pub struct OrphanedNamespace {
    pub name: String,
    pub tenant: String,
    /// The Tenant's GlobalResourceQuotas that still select the namespace.
    pub budgets: Vec<String>,
}

impl Limit {
    /// The fraction of the limit that is used, held or retained. Infinite for any use of a limit of zero.
    pub fn get_utilization(&self) -> f64 {
        compute_fraction(self.usage.sum_committed(), self.usage.hard)
    }
}

impl Policy {
    pub fn new(usage: PolicyUsage, consumers: impl IntoIterator<Item = Consumer>) -> Self {
        let PolicyUsage { kind, name, tenant, mode, namespace_count, limits, .. } = usage;
        let consumers = Consumer::select_largest(consumers, &limits, MAX_CONSUMERS).into_iter();
        let consumers = consumers.map(|consumer| {
            let (kind, name) =
                consumer.name.split_once(' ').unwrap_or(("Namespace", &consumer.name));
            ConsumerUsage {
                object: ObjectReference { kind: kind.into(), name: name.into() },
                consumer,
            }
        });
        let limits = limits.into_iter().map(|usage| {
            let free = (usage.hard - usage.sum_committed()).max(Quantity::ZERO);
            Limit { free: free.formatted_like(usage.hard), usage }
        });
        let mut policy = Self {
            kind,
            name,
            namespace: None,
            tenant,
            mode,
            namespace_count,
            is_ready: true,
            not_ready_message: None,
            binding_key: None,
            limits: limits.collect(),
            defaults: ResourceList::new(),
            consumers: consumers.collect(),
        };
        policy.binding_key = policy.sort_limits().first().map(|limit| limit.usage.key.clone());
        policy
    }

    pub fn with_not_ready_message(self, message: Option<String>) -> Self {
        Self { is_ready: message.is_none(), not_ready_message: message, ..self }
    }

    /// The limits, from the highest utilization to the lowest.
    pub fn sort_limits(&self) -> Vec<&Limit> {
        let mut limits = Vec::from_iter(&self.limits);
        limits.sort_by(|left, right| right.get_utilization().total_cmp(&left.get_utilization()));
        limits
    }

    /// The highest utilization of any limit.
    pub fn get_utilization(&self) -> f64 {
        self.limits.iter().map(Limit::get_utilization).fold(0.0, f64::max)
    }

    /// Whether the policy can deny a workload. A Tenant limits namespaces, and a pool limits
    /// claims.
    pub fn limits_workloads(&self) -> bool {
        self.mode == Mode::Enforce && !["Tenant", "ResourcePool"].contains(&self.kind.as_str())
    }

    /// A Tenant's name also matches its budgets, and a pool's name matches its ResourceQuotas.
    pub(super) fn matches_name(&self, kind: Option<&str>, name: &str) -> bool {
        let names = [
            (self.kind.as_str(), Some(self.name.as_str())),
            ("ResourcePool", parse_pool_name(&self.name)),
            ("Tenant", self.tenant.as_deref()),
        ];
        names.into_iter().any(|(named_kind, candidate)| {
            candidate == Some(name)
                && kind.is_none_or(|kind| kind == named_kind || kind == self.kind)
        })
    }
}
