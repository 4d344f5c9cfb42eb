//! The permissions that replication needs.

use plimsoll_api::GROUP;

use crate::rbac::{READ, RbacRules, Role, WRITE, build_rule};

pub(crate) fn add_rules(rules: &mut RbacRules) {
    // Without `--replication`, authors are still checked, and the status reports that it is off.
    let cluster_rules = [
        build_rule(GROUP, &["globaltenantresources", "tenantresources"], READ),
        build_rule(GROUP, &["globaltenantresources/status", "tenantresources/status"], &["patch"]),
    ];
    rules.add(Role::Cluster, cluster_rules);
    let inventory_verbs = ["list", "watch", "create", "update", "delete"];
    let replication_rules = [
        build_rule(GROUP, &["replicationinventories"], &inventory_verbs),
        build_rule(GROUP, &["tenants"], &["list", "watch"]),
    ];
    rules.add(Role::Replication, replication_rules);
    // Viewers get no permission, since a spec can contain a Secret.
    let author_rule = build_rule(GROUP, &["tenantresources"], &[READ, WRITE].concat());
    rules.add(Role::ReplicationAuthor, [author_rule]);
}
