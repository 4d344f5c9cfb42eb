//! The objects that are created before a subject starts. Both subjects get equivalent objects.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_sandbox::HttpRequest;
use serde_json::{Value, json};

use super::seed_pods::{PODS_PER_NAMESPACE, seed_pods};
use crate::autoscaler::create_autoscaler_crd;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::namespaces::{PLIMSOLL_NAMESPACE, format_namespace_name};
use crate::harness::pod::{PodSize, PodTemplate};

pub(super) const NAMESPACES_PER_TENANT: usize = 10;
const NAMESPACES_PER_QUOTA: usize = 5;
/// One namespace in this many is selected by the pool.
pub(super) const POOLED_NAMESPACE_INTERVAL: usize = 10;
const OBJECT_NAME: &str = "measured";

pub(super) struct Dataset<'a> {
    pub cluster: &'a BenchmarkCluster,
    /// The subject's API group and version.
    pub api: (&'static str, &'static str),
    pub namespace_count: usize,
}

impl Dataset<'_> {
    pub(super) fn build_pod_template(&self) -> PodTemplate {
        PodTemplate::new(PodSize::Typical, self.namespace_count)
    }

    /// The kinds that report `Ready`, each with its number of objects.
    pub(super) fn list_policy_counts(&self) -> [(&'static str, usize); 6] {
        [
            ("Tenant", self.namespace_count / NAMESPACES_PER_TENANT),
            ("GlobalResourceQuota", self.namespace_count / NAMESPACES_PER_QUOTA),
            ("GlobalCustomQuota", 1),
            ("ResourcePool", 1),
            ("ResourcePoolClaim", self.namespace_count / POOLED_NAMESPACE_INTERVAL),
            ("GlobalTenantResource", 1),
        ]
    }

    pub(super) async fn create(&self) -> Result<()> {
        let tenants = stream::iter(0..self.namespace_count / NAMESPACES_PER_TENANT);
        tenants.map(|it| self.create_tenant(it)).buffer_unordered(16).try_collect::<()>().await?;
        seed_pods(self.cluster, self.namespace_count * PODS_PER_NAMESPACE).await?;
        self.create_quotas_and_pool().await?;
        self.create_replication().await?;
        if self.cluster.capsule.is_none() {
            self.create_overcommit_class_and_autoscaler_crd().await?;
        }
        Ok(())
    }

    pub(super) fn build_create_request(
        &self,
        (kind, plural): (&str, &str),
        name: &str,
        spec: Value,
    ) -> HttpRequest {
        let api = format!("{}/{}", self.api.0, self.api.1);
        let object =
            json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec});
        HttpRequest::post(format!("/apis/{api}/{plural}"), object.to_string())
    }

    async fn create_tenant(&self, index: usize) -> Result<()> {
        let name = format!("tenant-{index:04}");
        let spec = json!({
            "owners": [{"kind": "User", "name": format!("owner-{index}")}],
            "namespaceOptions": {"quota": 2 * NAMESPACES_PER_TENANT},
            "limitRanges": {"items": [{"limits": [{"type": "Container", "max": {"cpu": "2"}}]}]},
            "networkPolicies": {"items": [{"podSelector": {}, "policyTypes": ["Ingress"]}]},
        });
        let tenant = self
            .cluster
            .send(self.build_create_request(("Tenant", "tenants"), &name, spec))
            .await?;
        for number in (index * NAMESPACES_PER_TENANT..).take(NAMESPACES_PER_TENANT) {
            let labels = json!({
                format!("{}/tenant", self.api.0): name,
                "budget": format!("budget-{}", number / NAMESPACES_PER_QUOTA),
                "pooled": number.is_multiple_of(POOLED_NAMESPACE_INTERVAL).to_string(),
            });
            let mut metadata = json!({"name": format_namespace_name(number), "labels": labels});
            if self.cluster.capsule.is_some() {
                let (api, uid) = (&tenant["apiVersion"], &tenant["metadata"]["uid"]);
                let owner = json!({"apiVersion": api, "kind": "Tenant", "name": name, "uid": uid});
                metadata["ownerReferences"] = json!([owner]);
            }
            self.cluster.create("/api/v1/namespaces", &json!({"metadata": metadata})).await?;
        }
        Ok(())
    }

    async fn create_quotas_and_pool(&self) -> Result<()> {
        let quota = |index: usize| {
            let name = format!("budget-{index}");
            let hard = json!({"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi"});
            let selectors = json!([{"matchLabels": {"budget": name}}]);
            let spec = json!({"namespaceSelectors": selectors, "quota": {"hard": hard}});
            self.build_create_request(("GlobalResourceQuota", "globalresourcequotas"), &name, spec)
        };
        self.cluster
            .send_setup_requests(self.namespace_count / NAMESPACES_PER_QUOTA, quota)
            .await?;

        let path = ".spec.containers[*].resources.limits.memory";
        let spec = json!({
            "limit": "1Ei",
            "namespaceSelectors": [{"matchExpressions": [{"key": "budget", "operator": "Exists"}]}],
            "sources": [{"apiVersion": "v1", "kind": "Pod", "op": "add", "path": path}],
        });
        self.cluster
            .send(self.build_create_request(
                ("GlobalCustomQuota", "globalcustomquotas"),
                OBJECT_NAME,
                spec,
            ))
            .await?;

        let selectors = json!([{"matchLabels": {"pooled": "true"}}]);
        let spec = json!({"selectors": selectors, "quota": {"hard": {"limits.cpu": "1M"}}});
        self.cluster
            .send(self.build_create_request(("ResourcePool", "resourcepools"), OBJECT_NAME, spec))
            .await?;
        let claim = |index: usize| {
            let claims = format!(
                "namespaces/{}/resourcepoolclaims",
                format_namespace_name(index * POOLED_NAMESPACE_INTERVAL)
            );
            let spec = json!({"pool": OBJECT_NAME, "claim": {"limits.cpu": "100"}});
            self.build_create_request(("ResourcePoolClaim", &claims), OBJECT_NAME, spec)
        };
        self.cluster
            .send_setup_requests(self.namespace_count / POOLED_NAMESPACE_INTERVAL, claim)
            .await
    }

    async fn create_replication(&self) -> Result<()> {
        let secret =
            json!({"metadata": {"name": OBJECT_NAME}, "stringData": {"key": "x".repeat(1024)}});
        self.cluster.create("/api/v1/namespaces/default/secrets", &secret).await?;
        let item = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "default", "name": OBJECT_NAME});
        let mut spec = json!({"resources": [{"namespacedItems": [item]}]});
        if self.cluster.capsule.is_none() {
            spec["serviceAccount"] = json!({"namespace": PLIMSOLL_NAMESPACE, "name": "replicator"});
        }
        let kind = ("GlobalTenantResource", "globaltenantresources");
        self.cluster.send(self.build_create_request(kind, OBJECT_NAME, spec)).await.map(drop)
    }

    /// Only for Plimsoll, since Capsule has no overcommit or autoscaler checks.
    async fn create_overcommit_class_and_autoscaler_crd(&self) -> Result<()> {
        let spec = json!({"cpuOvercommit": 0.02, "memoryOvercommit": 0.2, "isDefault": true});
        self.cluster
            .send(self.build_create_request(
                ("OvercommitClass", "overcommitclasses"),
                OBJECT_NAME,
                spec,
            ))
            .await?;
        create_autoscaler_crd(self.cluster).await
    }
}
