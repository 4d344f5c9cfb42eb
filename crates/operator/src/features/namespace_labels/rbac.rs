//! The permissions that the check of namespace labels needs.

use plimsoll_api::GROUP;

use crate::rbac::{RbacRules, Role, build_rule};

pub(crate) fn add_rules(rules: &mut RbacRules) {
    // A GlobalTenantResource selects namespaces by the labels of their Tenant.
    rules.add(Role::Cluster, [build_rule(GROUP, &["tenants"], &["get"])]);
}
