//! The permissions that the validation of autoscalers needs.

use plimsoll_policy::autoscaler::Kind;

use crate::rbac::{READ, RbacRules, Role, build_rule};

pub(crate) fn add_rules(rules: &mut RbacRules) {
    // Workloads include `get`, which a quota that counts them needs.
    let cluster_rules = [
        build_rule("", &["limitranges", "replicationcontrollers", "resourcequotas"], READ),
        build_rule("", &["nodes"], &["list", "watch"]),
        build_rule("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"], READ),
        build_rule("autoscaling", &["horizontalpodautoscalers"], READ),
        build_rule("batch", &["cronjobs", "jobs"], READ),
        // A new leader lists the Events that were already emitted, so that it repeats none.
        build_rule("events.k8s.io", &["events"], &["list"]),
    ];
    rules.add(Role::Cluster, cluster_rules);
    rules
        .add(Role::Cluster, Kind::ALL.map(|kind| build_rule(kind.group(), &[kind.plural()], READ)));
}
