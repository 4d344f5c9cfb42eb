//! The permissions that Tenants need, and those that their owners get.

use k8s_openapi::api::rbac::v1::PolicyRule;
use plimsoll_api::{GROUP, NAMESPACE_OWNER_ROLE};
use plimsoll_policy::tenant::webhook_rules::build_static_policies;
use plimsoll_policy::tenant::{
    ADMINISTRATOR_ROLE, ADMINISTRATOR_VERB, CREATOR_ROLE, CREATOR_VERB, ClassKind, EDITOR_ROLE,
    ManagedKind, WorkloadKind,
};
use serde_json::{Value, json};

use crate::rbac::{RBAC_GROUP, READ, RbacRules, Role, build_rule, restrict_to_name};

/// The ClusterRoles that owners get in each of their namespaces.
pub(super) const OWNER_ROLES: [&str; 2] = [EDITOR_ROLE, NAMESPACE_OWNER_ROLE];
const MANAGE: &[&str] = &["list", "watch", "create", "patch", "delete"];

pub(crate) fn add_rules(rules: &mut RbacRules) {
    // Without `--tenancy`, a Tenant is still validated, and gets a status.
    let cluster_rules = [
        build_rule(GROUP, &["tenantowners", "tenants"], READ),
        build_rule(GROUP, &["tenantowners/status", "tenants/status"], &["patch"]),
    ];
    rules.add(Role::Cluster, cluster_rules);
    rules.add(Role::Viewer, [build_rule(GROUP, &["tenantowners", "tenants"], READ)]);
    let creator_rules = [
        build_rule("", &["namespaces"], &["create"]),
        build_rule(GROUP, &["tenants"], &[CREATOR_VERB]),
    ];
    rules.add(Role::Creator, creator_rules);
    rules.add(Role::Administrator, [build_rule(GROUP, &["tenants"], &[ADMINISTRATOR_VERB])]);
    rules.add(Role::Tenancy, build_tenancy_rules());
}

fn build_tenancy_rules() -> Vec<PolicyRule> {
    let mut rules = vec![
        // For the label by which selectors name a Tenant.
        build_rule(GROUP, &["tenants"], &["patch"]),
        // Some clusters require `delete` on an object to set its owner reference, and RBAC lets
        // the operator put in a role only the verbs that the operator has.
        build_rule("", &["namespaces"], &["update", "delete"]),
        // For the dry run that finds the cluster's default Pod Security level.
        build_rule("", &["namespaces", "pods"], &["create"]),
        build_rule("", &["serviceaccounts"], &["list", "watch"]),
        build_rule(RBAC_GROUP, &["clusterroles"], &["bind"]),
        // To deny an owner the namespace of a service account that has cluster-wide permissions.
        build_rule(RBAC_GROUP, &["clusterrolebindings"], &["list"]),
    ];
    let binding_rule =
        build_rule(RBAC_GROUP, &["clusterrolebindings"], &["list", "watch", "patch"]);
    rules.extend(
        [CREATOR_ROLE, ADMINISTRATOR_ROLE].map(|it| restrict_to_name(it, binding_rule.clone())),
    );
    let role_rule = build_rule(RBAC_GROUP, &["clusterroles"], MANAGE);
    rules.extend(OWNER_ROLES.map(|name| restrict_to_name(name, role_rule.clone())));
    for (group, _, plural) in ManagedKind::ALL.map(ManagedKind::group_version_plural) {
        rules.push(build_rule(group, &[plural], MANAGE));
    }
    let labeled_kinds = WorkloadKind::ALL.into_iter().filter(|it| it.metadata_target().is_some());
    for (group, plural) in labeled_kinds.map(WorkloadKind::group_and_plural) {
        rules.push(build_rule(group, &[plural], &["list", "watch", "patch"]));
    }
    for (group, plural) in ClassKind::ALL.map(ClassKind::group_and_plural) {
        rules.push(build_rule(group, &[plural], READ));
    }
    rules
}

/// Returns the rules of `role`, which is one of [`OWNER_ROLES`].
pub(super) fn build_owner_rules(role: &str) -> Vec<PolicyRule> {
    let mut rule = build_rule("", &["namespaces"], &["get", "patch", "update"]);
    rule.verbs.extend((role == NAMESPACE_OWNER_ROLE).then(|| "delete".into()));
    vec![rule]
}

/// Builds the objects that the chart installs for tenancy, for a cluster that has no chart.
pub fn build_tenancy_objects() -> Vec<Value> {
    let (mut rules, mut objects) = (RbacRules::default(), Vec::new());
    add_rules(&mut rules);
    for (name, role) in [(CREATOR_ROLE, Role::Creator), (ADMINISTRATOR_ROLE, Role::Administrator)] {
        let (api_version, metadata) = (format!("{RBAC_GROUP}/v1"), json!({"name": name}));
        objects.push(json!({
            "apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata,
            "rules": rules.list_rules(role),
        }));
        objects.push(json!({
            "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": name},
        }));
    }
    objects.extend(build_static_policies());
    objects
}
