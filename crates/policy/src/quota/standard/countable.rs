//! Which resources a `count/` key may name.
//!
//! A resource in a named group may be installed later, so only those that can never be counted are
//! rejected.

use std::sync::LazyLock;

use crate::common::names::is_subdomain;
use crate::split_group_resource;

/// The core group cannot be extended, so this lists all of its countable resources.
const CORE_RESOURCES: [&str; 11] = [
    "configmaps",
    "endpoints",
    "limitranges",
    "persistentvolumeclaims",
    "pods",
    "podtemplates",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "serviceaccounts",
    "services",
];

const CLUSTER_SCOPED_BUILT_IN_RESOURCES: [&str; 12] = [
    "clusterrolebindings.rbac.authorization.k8s.io",
    "clusterroles.rbac.authorization.k8s.io",
    "componentstatuses",
    "customresourcedefinitions.apiextensions.k8s.io",
    "deviceclasses.resource.k8s.io",
    "ingressclasses.networking.k8s.io",
    "namespaces",
    "nodes",
    "persistentvolumes",
    "priorityclasses.scheduling.k8s.io",
    "runtimeclasses.node.k8s.io",
    "storageclasses.storage.k8s.io",
];

fn is_cluster_scoped(group_resource: &str) -> bool {
    // Building the CRDs generates their schemas, so it is left until a key names Plimsoll's group.
    static OWN_RESOURCES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let crds = plimsoll_api::crds().into_iter().filter(|crd| crd.spec.scope == "Cluster");
        crds.filter_map(|crd| crd.metadata.name).collect()
    });
    match split_group_resource(group_resource) {
        (_, plimsoll_api::GROUP) => OWN_RESOURCES.iter().any(|name| name == group_resource),
        _ => CLUSTER_SCOPED_BUILT_IN_RESOURCES.contains(&group_resource),
    }
}

pub(super) fn check_countable(group_resource: &str) -> Result<(), String> {
    let reject = |reason: &str| Err(format!("{reason}; remove the key"));
    match group_resource {
        _ if CORE_RESOURCES.contains(&group_resource) => Ok(()),
        _ if is_cluster_scoped(group_resource) => {
            reject("objects of this kind are in no namespace")
        }
        "events" | "events.events.k8s.io" => reject("events are never counted"),
        "leases" | "leases.coordination.k8s.io" => {
            reject("leases are never intercepted, so that an outage cannot stop leader election")
        }
        "quantityledgers.plimsoll.dev" => reject("ledgers are internal to Plimsoll"),
        _ if !is_subdomain(group_resource) => {
            Err("a kind is its lower-case plural and its group, as in count/deployments.apps"
                .into())
        }
        _ if group_resource.contains('.') => Ok(()),
        _ => Err(format!(
            "the core group has no kind {group_resource} that can be counted; give the plural and the group \
             that `kubectl api-resources -o name` prints, as in count/deployments.apps"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_namespaced_plimsoll_resources_are_countable() {
        assert!(
            check_countable("tenants.plimsoll.dev").is_err_and(|it| it.contains("no namespace"))
        );
        assert_eq!(check_countable("customquotas.plimsoll.dev"), Ok(()));
    }
}
