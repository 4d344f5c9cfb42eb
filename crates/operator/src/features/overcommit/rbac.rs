//! The permissions that overcommit classes need.

use plimsoll_api::GROUP;

use crate::rbac::{READ, RbacRules, Role, build_rule};

pub(crate) fn add_rules(rules: &mut RbacRules) {
    let cluster_rules = [
        build_rule(GROUP, &["overcommitclasses"], &["list", "watch"]),
        build_rule(GROUP, &["overcommitclasses/status"], &["patch"]),
    ];
    rules.add(Role::Cluster, cluster_rules);
    rules.add(Role::Viewer, [build_rule(GROUP, &["overcommitclasses"], READ)]);
}
