//! Two concurrent leaders with different stale caches.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::ResourceExt;
use kube::api::{WatchEvent, WatchParams};
use plimsoll_sandbox::{Replica, Verb};

use super::support::*;
use crate::harness::*;

const SECOND_LEADER_NAMESPACE: &str = "rival";
const TEAM_SIZE: usize = 4;
const POOL_SIZE: usize = 6;
const ITERATION_COUNT: usize = 6;

/// A replica in another namespace acquires a separate leader Lease. It may only read the webhook
/// configurations, so that the two leaders do not overwrite each other's.
async fn start_second_leader(cluster: &Cluster) -> Result<TestReplica> {
    let role = Object::new(RBAC_API_VERSION, "ClusterRole");
    let rules = remove_webhook_writes(&cluster.api.get(OPERATOR_ROLE).await?["rules"]);
    let build_binding = |kind: &str, role: &str| {
        let subject = json!({"kind": "ServiceAccount", "namespace": SECOND_LEADER_NAMESPACE, "name": SECOND_LEADER_NAMESPACE});
        Object::new(RBAC_API_VERSION, kind)
            .named(SECOND_LEADER_NAMESPACE)
            .with("roleRef", json!({"kind": "ClusterRole", "name": role}))
            .with("subjects", json!([subject]))
    };
    let objects = [
        build_namespace(SECOND_LEADER_NAMESPACE),
        role.named(SECOND_LEADER_NAMESPACE).with("rules", rules),
        build_binding("ClusterRoleBinding", SECOND_LEADER_NAMESPACE),
        build_binding("RoleBinding", "cluster-admin").in_namespace(SECOND_LEADER_NAMESPACE),
    ];
    cluster.api.create_all(&objects).await?;
    let kubeconfig = cluster
        .sandbox
        .create_service_account_kubeconfig(SECOND_LEADER_NAMESPACE, SECOND_LEADER_NAMESPACE)
        .await?;
    let proxy = cluster.sandbox.start_fault_proxy(&kubeconfig).await?;
    let replica =
        Replica::spawn(BINARY, proxy.kubeconfig(), &["--namespace", SECOND_LEADER_NAMESPACE])?;
    let second_leader = TestReplica {
        replica,
        proxy: Some(proxy),
        metrics_token: cluster.sandbox.read_admin_token()?,
    };
    wait_until(async || ensure_equal(second_leader.sum_metric("leader", &[]).await?, 1.0)).await?;
    Ok(second_leader)
}

/// Watches every revision of the pool's ResourceQuotas. Returns only with an error, when their sum
/// exceeds `POOL_SIZE`.
async fn watch_for_overcommit(cluster: &Cluster) -> Result<()> {
    let quotas = kube::Api::<ResourceQuota>::all(cluster.sandbox.client());
    let watch_params = WatchParams::default().fields("metadata.name=plimsoll-pool-torn");
    let mut version = quotas.list(&Default::default()).await?.metadata.resource_version;
    let mut granted = BTreeMap::new();
    loop {
        let start_version = version.clone().unwrap_or_default();
        let mut events = pin!(quotas.watch(&watch_params, &start_version).await?);
        while let Some(event) = events.try_next().await? {
            let quota = match event {
                WatchEvent::Added(quota) | WatchEvent::Modified(quota) => quota,
                WatchEvent::Bookmark(_) => continue,
                other => anyhow::bail!("the watch of the quotas gave {other:?}"),
            };
            let cpu = quota.spec.as_ref().and_then(|spec| spec.hard.as_ref()?.get(CPU));
            granted.insert(quota.namespace(), cpu.context("no cpu")?.0.parse::<usize>()?);
            ensure!(granted.values().sum::<usize>() <= POOL_SIZE, "overshoot: {granted:?}");
            version = quota.resource_version();
        }
    }
}

pub(super) async fn two_leaders_never_grant_more_than_the_pool(
    cluster: &mut Cluster,
) -> Result<()> {
    let pool =
        create_team_with_pool(cluster, TEAM_SIZE, build_pool("torn").hard(CPU, POOL_SIZE)).await?;
    let second_leader = start_second_leader(cluster).await?;
    let proxies = [cluster.replicas[0].proxy()?, second_leader.proxy()?];
    let build_claims = |iteration: usize| -> Vec<_> {
        let build_indexed_claim = |index: usize| {
            let namespace = format!("torn-{}", (iteration + index) % TEAM_SIZE);
            build_claim(&namespace, &format!("claim-{iteration}-{index}"), json!({CPU: 2}))
        };
        (0..POOL_SIZE / 2).map(build_indexed_claim).collect()
    };
    let iterations = async {
        for iteration in 0..ITERATION_COUNT {
            // One leader misses the deletion of the previous iteration's claims, or the other
            // leader's resulting writes.
            let lagging = ["resourcepoolclaims", "resourcepools", "resourcequotas"][iteration % 3];
            proxies[iteration % 2].stall_watches(lagging, true);
            cluster.api.create_all(&build_claims(iteration)).await?;
            for claim in iteration.checked_sub(1).map(build_claims).unwrap_or_default() {
                cluster.api.delete(&claim.path()).await?;
            }
            for claim in build_claims(iteration) {
                wait_for_reason(cluster, &claim, "Exhausted", "NoExhaustions").await?;
            }
            proxies[iteration % 2].clear_faults();
        }
        wait_for_field(
            cluster,
            &pool,
            "status/allocation/used",
            json!({CPU: POOL_SIZE.to_string()}),
        )
        .await
    };
    proxies.iter().for_each(|proxy| proxy.clear_requests());
    tokio::select! {
        result = iterations => result?,
        overshoot = watch_for_overcommit(cluster) => overshoot?,
    }
    for proxy in proxies {
        let write_count =
            proxy.count_requests(|it| it.verb == Verb::Write && it.resource == "resourcepools");
        ensure!(write_count > 0, "one leader wrote no pool status");
    }
    Ok(())
}
