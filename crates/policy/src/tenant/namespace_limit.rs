//! The limit on the number of a Tenant's namespaces, as a quota in the share protocol.

use plimsoll_api::Mode;
use plimsoll_quantity::Quantity;

use crate::objects::cost::ObjectUsage;
use crate::quota::{QuotaKind, QuotaReference};

#[derive(PartialEq)]
pub struct NamespaceLimit {
    /// The name that is unique among the quotas of all kinds.
    pub name: String,
    pub mode: Mode,
    pub hard: Quantity,
    member_usage: ObjectUsage,
}

impl NamespaceLimit {
    pub const KEY: &str = "namespaces";

    pub fn new(tenant: &str, mode: Mode, max_namespaces: u32) -> Self {
        Self {
            name: QuotaReference { kind: QuotaKind::Tenant, namespace: "", name: tenant }
                .to_string(),
            mode,
            hard: Quantity::from_nanos(i128::from(max_namespaces) * Quantity::ONE.nanos()),
            member_usage: ObjectUsage::from_tenant_name(tenant),
        }
    }

    pub fn compute_cost(&self, namespace: &ObjectUsage) -> Quantity {
        if *namespace == self.member_usage { Quantity::ONE } else { Quantity::ZERO }
    }
}
