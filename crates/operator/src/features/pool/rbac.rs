//! The permissions that pools need.

use plimsoll_api::GROUP;

use crate::rbac::{READ, RbacRules, Role, WRITE, build_rule};

pub(crate) fn add_rules(rules: &mut RbacRules) {
    let cluster_rules = [
        build_rule(GROUP, &["resourcepools"], &["list", "watch"]),
        // `patch` removes the release annotation, and `delete` is for `deleteBoundResources`.
        build_rule(GROUP, &["resourcepoolclaims"], &["list", "watch", "patch", "delete"]),
        build_rule(GROUP, &["resourcepools/status", "resourcepoolclaims/status"], &["patch"]),
        build_rule("", &["resourcequotas"], &["get", "list", "watch", "create", "patch", "delete"]),
        // For the label that marks a namespace as having the quotas of its pools.
        build_rule("", &["namespaces"], &["patch"]),
    ];
    rules.add(Role::Cluster, cluster_rules);
    rules.add(Role::Viewer, [build_rule(GROUP, &["resourcepools", "resourcepoolclaims"], READ)]);
    // Claimants get no permission on the status, which records the grant.
    rules
        .add(Role::Claimant, [build_rule(GROUP, &["resourcepoolclaims"], &[READ, WRITE].concat())]);
}
