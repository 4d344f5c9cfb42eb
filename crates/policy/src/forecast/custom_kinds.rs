//! Which kinds, apart from the built-in workloads, may create pods.
//!
//! A controller can create pods for any custom object, so a kind may unless it is listed here.

use crate::pluralize_kind;

/// Kubernetes' own API groups whose names have a dot. Other `*.k8s.io` groups belong to CRDs.
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// Widely used API groups in which no object describes pods to create.
const CONFIGURATION_GROUPS: [&str; 37] = [
    "acme.cert-manager.io",
    "apisix.apache.org",
    "appmesh.k8s.aws",
    "autoscaling.k8s.io",
    "autoscaling.katalyst.kubewharf.io",
    "bitnami.com",
    "capsule.clastix.io",
    "cert-manager.io",
    "cilium.io",
    "cloud.google.com",
    "configuration.konghq.com",
    "constraints.gatekeeper.sh",
    "crd.projectcalico.org",
    "elbv2.k8s.aws",
    "external-secrets.io",
    "externaldns.k8s.io",
    "getambassador.io",
    "image.toolkit.fluxcd.io",
    "instancetype.kubevirt.io",
    "k8s.cni.cncf.io",
    "kueue.x-k8s.io",
    "kyverno.io",
    "migrations.kubevirt.io",
    "networking.gke.io",
    "networking.istio.io",
    "notification.toolkit.fluxcd.io",
    "policy.linkerd.io",
    "projectcalico.org",
    "projectcontour.io",
    "route.openshift.io",
    "secrets-store.csi.x-k8s.io",
    "security.istio.io",
    "snapshot.storage.k8s.io",
    "source.toolkit.fluxcd.io",
    "telemetry.istio.io",
    "templates.gatekeeper.sh",
    "traefik.io",
];

/// The kinds that create no pods, in groups that also have kinds that do.
const CONFIGURATION_KINDS: [(&str, &[&str]); 7] = [
    (
        "argoproj.io",
        &[
            "AnalysisTemplate",
            "AppProject",
            "ClusterAnalysisTemplate",
            "ClusterWorkflowTemplate",
            "WorkflowTemplate",
        ],
    ),
    (
        "gateway.networking.k8s.io",
        &[
            "BackendTLSPolicy",
            "GRPCRoute",
            "GatewayClass",
            "HTTPRoute",
            "ReferenceGrant",
            "TCPRoute",
            "TLSRoute",
            "UDPRoute",
        ],
    ),
    ("kafka.strimzi.io", &["KafkaConnector", "KafkaTopic", "KafkaUser"]),
    ("keda.sh", &["ClusterTriggerAuthentication", "TriggerAuthentication"]),
    (
        "monitoring.coreos.com",
        &[
            "AlertmanagerConfig",
            "PodMonitor",
            "Probe",
            "PrometheusRule",
            "ScrapeConfig",
            "ServiceMonitor",
        ],
    ),
    (
        "postgresql.cnpg.io",
        &[
            "Backup",
            "ClusterImageCatalog",
            "Database",
            "DatabaseRole",
            "ImageCatalog",
            "Publication",
            "ScheduledBackup",
            "Subscription",
        ],
    ),
    ("tekton.dev", &["Pipeline", "Task"]),
];

/// False for the groups of CRDs and of aggregated API servers.
pub fn is_built_in_group(group: &str) -> bool {
    !group.contains('.') || BUILT_IN_GROUPS.contains(&group)
}

/// Whether the objects of a kind that is no built-in workload may create pods.
pub fn may_create_pods(group: &str, kind: &str) -> bool {
    is_candidate(group, |listed| listed == kind)
}

/// As [`may_create_pods`], for a kind that is known by its `plural`.
pub fn may_resource_create_pods(group: &str, plural: &str) -> bool {
    is_candidate(group, |listed| pluralize_kind(listed) == plural)
}

fn is_candidate(group: &str, is_same_kind: impl Fn(&str) -> bool) -> bool {
    let listed = CONFIGURATION_KINDS.iter().filter(|(listed, _)| *listed == group);
    !is_built_in_group(group)
        && group != plimsoll_api::GROUP
        && !CONFIGURATION_GROUPS.contains(&group)
        && !listed.flat_map(|(_, kinds)| *kinds).any(|kind| is_same_kind(kind))
}
