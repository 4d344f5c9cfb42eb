//! The kinds that the model interprets.

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
}

impl Kind {
    pub(super) fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

const fn core_kind(name: &'static str) -> Kind {
    Kind { api_version: "v1", name }
}

const fn plimsoll_kind(name: &'static str) -> Kind {
    Kind { api_version: "plimsoll.dev/v1alpha1", name }
}

pub(super) const NAMESPACE: Kind = core_kind("Namespace");
pub(super) const NODE: Kind = core_kind("Node");
pub(super) const LIMIT_RANGE: Kind = core_kind("LimitRange");
pub(super) const VOLUME_CLAIM: Kind = core_kind("PersistentVolumeClaim");
pub(super) const NATIVE_QUOTA: Kind = core_kind("ResourceQuota");
pub(super) const HORIZONTAL_AUTOSCALER: Kind =
    Kind { api_version: "autoscaling/v2", name: "HorizontalPodAutoscaler" };
pub(super) const ARGO_ROLLOUT: Kind = Kind { api_version: "argoproj.io/v1alpha1", name: "Rollout" };
pub(super) const DEPLOYMENT: Kind = Kind { api_version: "apps/v1", name: "Deployment" };
pub(super) const CONFIGURATION: Kind = plimsoll_kind("PlimsollConfiguration");
pub(super) const GLOBAL_QUOTA: Kind = plimsoll_kind("GlobalResourceQuota");
pub(super) const POOL: Kind = plimsoll_kind("ResourcePool");
pub(super) const POOL_CLAIM: Kind = plimsoll_kind("ResourcePoolClaim");
pub(super) const OVERCOMMIT_CLASS: Kind = plimsoll_kind("OvercommitClass");
pub(super) const TENANT: Kind = plimsoll_kind("Tenant");
pub(super) const TENANT_OWNER: Kind = plimsoll_kind("TenantOwner");
pub(super) const REPLICATION: Kind = plimsoll_kind("TenantResource");
pub(super) const GLOBAL_REPLICATION: Kind = plimsoll_kind("GlobalTenantResource");
pub(super) const CUSTOM_QUOTA: Kind = plimsoll_kind("CustomQuota");
pub(super) const GLOBAL_CUSTOM_QUOTA: Kind = plimsoll_kind("GlobalCustomQuota");

/// The cluster-scoped policies that affect capacity.
pub(super) const POLICIES: [Kind; 6] =
    [CONFIGURATION, GLOBAL_QUOTA, GLOBAL_CUSTOM_QUOTA, POOL, OVERCOMMIT_CLASS, TENANT];

const CLUSTER_SCOPED: [&str; 26] = [
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "GlobalCustomQuota",
    "GlobalResourceQuota",
    "GlobalTenantResource",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "OvercommitClass",
    "PersistentVolume",
    "PlimsollConfiguration",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourcePool",
    "RuntimeClass",
    "StorageClass",
    "TenantOwner",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttributesClass",
];

/// Covers only the kinds of Kubernetes and of Plimsoll.
pub(super) fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    let is_known = !group.contains('.') || group.ends_with(".k8s.io") || group == TENANT.group();
    kind.starts_with("ClusterRole")
        || (is_known && (kind == TENANT.name || CLUSTER_SCOPED.contains(&kind)))
}
