//! The RBAC rules of the chart's roles. Each feature adds the permissions that it needs.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use plimsoll_api::GROUP;

use crate::names::{CERTIFICATE_SECRET, WEBHOOK_CONFIGURATION};

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
pub(crate) const READ: &[&str] = &["get", "list", "watch"];
pub(crate) const WRITE: &[&str] = &["create", "patch", "update", "delete", "deletecollection"];

/// A set of rules that the chart puts in a Role or a ClusterRole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// For the configuration's `administrators`, in all namespaces.
    Administrator,
    /// For the operator in its own namespace, unless the certificate is mounted.
    Certificate,
    /// For the administrators of a namespace, to manage ResourcePoolClaims.
    Claimant,
    /// For the operator, in all namespaces.
    Cluster,
    /// For the owners of Tenants, in all namespaces.
    Creator,
    /// For the operator, in its own namespace.
    Namespace,
    /// For the operator with `--replication`. The chart adds the impersonation rules.
    Replication,
    /// For the authors of TenantResources.
    ReplicationAuthor,
    /// For the operator with `--tenancy`.
    Tenancy,
    /// For users who may read the policies.
    Viewer,
}

pub(crate) fn build_rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let to_strings = |items: &[&str]| items.iter().map(ToString::to_string).collect();
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(to_strings(resources)),
        verbs: to_strings(verbs),
        ..PolicyRule::default()
    }
}

pub(crate) fn restrict_to_name(name: &str, rule: PolicyRule) -> PolicyRule {
    PolicyRule { resource_names: Some(vec![name.into()]), ..rule }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RuleTarget {
    group: String,
    resource: String,
    resource_names: Option<Vec<String>>,
}

/// The verbs that each role grants on each resource.
#[derive(Default)]
pub struct RbacRules(BTreeMap<Role, BTreeMap<RuleTarget, BTreeSet<String>>>);

impl RbacRules {
    /// Starts with the permissions that belong to no feature. `owner_cluster_role` is the value of
    /// `--owner-cluster-role`.
    pub(crate) fn new(owner_cluster_role: &str) -> Self {
        let mut rules = Self::default();
        let all_verbs = ["get", "list", "watch", "create", "patch", "update", "delete"];
        let webhook_configurations = build_rule(
            "admissionregistration.k8s.io",
            &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"],
            // Some clusters require `delete` on an object to set its owner reference.
            &all_verbs,
        );
        let cluster_rules = [
            build_rule(GROUP, &["plimsollconfigurations"], READ),
            build_rule("", &["namespaces", "pods"], READ),
            build_rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["list", "watch"]),
            build_rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
            build_rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
            build_rule("events.k8s.io", &["events"], &["create"]),
            restrict_to_name(WEBHOOK_CONFIGURATION, webhook_configurations),
            restrict_to_name(
                owner_cluster_role,
                build_rule(RBAC_GROUP, &["clusterroles"], &["get"]),
            ),
        ];
        rules.add(Role::Cluster, cluster_rules);
        rules.add(Role::Namespace, [build_rule("coordination.k8s.io", &["leases"], &all_verbs)]);
        let certificate_rules = [
            // RBAC cannot restrict `create` to one name.
            build_rule("", &["secrets"], &["create"]),
            restrict_to_name(
                CERTIFICATE_SECRET,
                build_rule("", &["secrets"], &["list", "watch", "update"]),
            ),
        ];
        rules.add(Role::Certificate, certificate_rules);
        rules.add(Role::Viewer, [build_rule(GROUP, &["plimsollconfigurations"], READ)]);
        rules
    }

    pub(crate) fn add(&mut self, role: Role, rules: impl IntoIterator<Item = PolicyRule>) {
        let grants = self.0.entry(role).or_default();
        for PolicyRule { api_groups, resources, resource_names, verbs, .. } in rules {
            for group in api_groups.iter().flatten() {
                for resource in resources.iter().flatten() {
                    let target = RuleTarget {
                        group: group.clone(),
                        resource: resource.clone(),
                        resource_names: resource_names.clone(),
                    };
                    grants.entry(target).or_default().extend(verbs.iter().cloned());
                }
            }
        }
    }

    /// Lists the rules of `role`. Resources of one group that have equal verbs share a rule.
    pub fn list_rules(&self, role: Role) -> Vec<PolicyRule> {
        let mut merged = BTreeMap::<_, Vec<String>>::new();
        for (target, verbs) in self.0.get(&role).into_iter().flatten() {
            let key = (&target.group, &target.resource_names, verbs);
            merged.entry(key).or_default().push(target.resource.clone());
        }
        let rules = merged.into_iter().map(|((group, names, verbs), resources)| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(resources),
            resource_names: names.clone(),
            verbs: verbs.iter().cloned().collect(),
            ..PolicyRule::default()
        });
        rules.collect()
    }

    pub fn list_rules_by_role(&self) -> BTreeMap<Role, Vec<PolicyRule>> {
        self.0.keys().map(|role| (*role, self.list_rules(*role))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_rules_are_merged_without_widening_a_named_rule() {
        let mut rules = RbacRules::default();
        let named_rule = restrict_to_name("web", build_rule("", &["pods"], &["delete"]));
        rules.add(
            Role::Cluster,
            [build_rule("", &["nodes", "pods"], &["list"]), named_rule.clone()],
        );
        rules.add(Role::Cluster, [build_rule("", &["pods", "services"], &["get", "list"])]);
        let expected = [
            build_rule("", &["pods", "services"], &["get", "list"]),
            build_rule("", &["nodes"], &["list"]),
            named_rule,
        ];
        assert_eq!(rules.list_rules(Role::Cluster), expected);
        assert_eq!(rules.list_rules(Role::Viewer), []);
    }
}
