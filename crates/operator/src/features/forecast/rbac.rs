//! The permissions that warnings and UsageReviews need.

use plimsoll_api::GROUP;

use crate::rbac::{RbacRules, Role, build_rule};

pub(crate) fn add_rules(rules: &mut RbacRules) {
    let cluster_rules = [
        build_rule("", &["limitranges", "nodes", "resourcequotas"], &["list", "watch"]),
        // A scale request and an autoscaler contain only the name of their target.
        build_rule("argoproj.io", &["rollouts"], &["get"]),
        // These classes add defaults to pods and volume claims.
        build_rule("node.k8s.io", &["runtimeclasses"], &["list", "watch"]),
        build_rule("scheduling.k8s.io", &["priorityclasses"], &["list", "watch"]),
        build_rule("storage.k8s.io", &["storageclasses"], &["list", "watch"]),
    ];
    rules.add(Role::Cluster, cluster_rules);
    // Only a dry-run create is admitted. `kubectl get plimsoll` needs `list`.
    rules.add(Role::Viewer, [build_rule(GROUP, &["usagereviews"], &["create", "list"])]);
}
