//! The permissions that quotas need.

use plimsoll_api::GROUP;

use crate::rbac::{READ, RbacRules, Role, build_rule};

const QUOTAS: &[&str] = &["customquotas", "globalcustomquotas", "globalresourcequotas"];

pub(crate) fn add_rules(rules: &mut RbacRules) {
    let statuses =
        ["customquotas/status", "globalcustomquotas/status", "globalresourcequotas/status"];
    let cluster_rules = [
        build_rule(GROUP, QUOTAS, READ),
        build_rule(GROUP, &statuses, &["patch"]),
        // A Tenant's limit on namespaces is enforced as a quota.
        build_rule(GROUP, &["tenants"], READ),
        // The resources that have a cost model. The chart's `rbac.countedKinds` adds others.
        build_rule("", &["persistentvolumeclaims", "pods", "services"], READ),
        build_rule("resource.k8s.io", &["resourceclaims"], READ),
        // A request that a native ResourceQuota denies takes no hold.
        build_rule("", &["resourcequotas"], READ),
    ];
    rules.add(Role::Cluster, cluster_rules);
    let ledger_verbs = ["get", "list", "watch", "create", "update", "delete"];
    rules.add(Role::Namespace, [build_rule(GROUP, &["quantityledgers"], &ledger_verbs)]);
    let viewer_rules =
        [build_rule(GROUP, QUOTAS, READ), build_rule(GROUP, &["quantityledgers"], READ)];
    rules.add(Role::Viewer, viewer_rules);
}
