//! What release 0.1.0 stored keeps working in this build, and its public names still exist.

mod fixtures;
mod public_names;

use fixtures::{Upgrade, assert_has_fields, load_fixtures};
use public_names::released_public_names_exist;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(upgrade_from_the_first_release, start_upgrade(), {
        no_stored_field_is_pruned,
        replicas_use_the_stored_certificate
        => stored_policies_become_ready {
            copies_are_updated_in_place_and_guarded,
            pool_grants_are_unchanged,
            stored_limits_are_enforced,
            managed_objects_are_kept,
            released_public_names_exist after [
                copies_are_updated_in_place_and_guarded,
                pool_grants_are_unchanged,
                stored_limits_are_enforced,
            ],
            stored_shares_are_released,
        },
    })]
}

async fn start_upgrade() -> Result<Upgrade> {
    let values = [
        "tenancy.enabled=true",
        // For the quota in activity.yaml.
        "rbac.countedKinds[0]=absent.example.com",
        "replication.enabled=true",
        "replication.aggregateToAdmin=true",
        "replication.globalServiceAccounts[0].namespace=default",
        "replication.globalServiceAccounts[0].name=platform",
    ];
    let cluster = values
        .into_iter()
        .fold(ClusterBuilder::with_replicas(0), ClusterBuilder::with_value)
        .start()
        .await?;
    let upgrade = Upgrade { fixtures: load_fixtures(&cluster).await?, cluster };
    Ok(upgrade)
}

async fn no_stored_field_is_pruned(Upgrade { cluster, fixtures }: &mut Upgrade) -> Result<()> {
    for fixture in fixtures {
        let path = fixture.get_api_path();
        assert_has_fields(&cluster.api.get(&path).await?, &fixture.object, &path)?;
    }
    Ok(())
}

async fn replicas_use_the_stored_certificate(upgrade: &mut Upgrade) -> Result<()> {
    let cluster = &mut upgrade.cluster;
    let authority = cluster.get_stored_ca().await?;
    cluster.add_replicas(1).await?;
    cluster.ensure_replicas_use_ca(&authority).await?;
    wait_until(async || ensure_contains(&cluster.get_ca_bundle().await?, authority.trim())).await
}

/// The stored statuses are Ready already, so this reads the metrics and waits for the webhooks.
async fn stored_policies_become_ready(Upgrade { cluster, .. }: &mut Upgrade) -> Result<()> {
    for (metric, expected) in [
        ("pool_ready", 1.0),
        ("tenant_ready", 1.0),
        ("overcommit_class_ready", 1.0),
        ("replication_objects", 6.0),
        ("replication_not_ready", 0.0),
    ] {
        wait_until(async || {
            ensure_equal(cluster.sum_metric(metric, &[]).await?, expected).context(metric)
        })
        .await?;
    }
    for name in ["shop", "store-compute"] {
        cluster.wait_for_quota_ready(name).await?;
    }
    Ok(())
}

async fn copies_are_updated_in_place_and_guarded(upgrade: &mut Upgrade) -> Result<()> {
    upgrade.wait_for_recorded_fields(&["Secret", "ConfigMap"], &["/metadata/uid", "/data"]).await?;
    let cluster = &upgrade.cluster;
    let build_pull_secret = |namespace| build_secret(namespace, "pull");
    // The release copied the tracking metadata of Argo CD and Flux.
    for copy in ["store-dev", "store-prod"].map(build_pull_secret) {
        wait_until(async || {
            let metadata = cluster.api.get(&copy.path()).await?["metadata"].take();
            let keys = json!([metadata["labels"], metadata["annotations"]]).to_string();
            let tools = ["argocd", "fluxcd", "app.kubernetes.io/instance"];
            ensure!(!tools.iter().any(|tool| keys.contains(tool)), "tracking metadata in {keys}");
            ensure_equal(&metadata["labels"]["purpose"], "registry")
        })
        .await?;
    }
    // Only those two copies differ from what this build renders.
    ensure_equal(cluster.sum_metric("replication_writes_total", &[]).await?, 2.0)?;

    let (owner, copy) =
        (cluster.impersonate_user("store-owner", &[]).await?, build_pull_secret("store-dev"));
    let patch = json!({"data": {"token": "bmV3"}});
    owner.wait_for_patch_denial(&copy.path(), patch.clone(), "GlobalTenantResource basics").await?;
    cluster.api.patch(&build_pull_secret("default").path(), patch.clone()).await?;
    wait_until(async || ensure_equal(&cluster.api.get(&copy.path()).await?["data"], &patch["data"]))
        .await
}

async fn pool_grants_are_unchanged(upgrade: &mut Upgrade) -> Result<()> {
    // The status of a new claim shows that this build has planned the pool.
    let claim = build_claim("research-a", "new", json!({"requests.cpu": 5}));
    wait_until(async || upgrade.cluster.api.create(&claim).await).await?;
    let message = wait_for_reason(&upgrade.cluster, &claim, "Exhausted", "PoolExhausted").await?;
    ensure_contains(&message, "available=4")?;
    upgrade
        .wait_for_recorded_fields(&["ResourcePool"], &["/status/claims", "/status/allocation"])
        .await?;
    upgrade.wait_for_recorded_fields(&["ResourcePoolClaim"], &["/status/granted"]).await
}

async fn stored_limits_are_enforced(upgrade: &mut Upgrade) -> Result<()> {
    let (cluster, api) = (&upgrade.cluster, &upgrade.cluster.api);
    let build_pod_with_cpu = |namespace, cpu| build_pod(namespace).requests("cpu", cpu);
    let volumes = json!([{"name": "scratch", "emptyDir": {"sizeLimit": "3Gi"}}]);
    for (object, reason) in [
        (build_pod_with_cpu("shop", "3100m"), "exceeded quota: shop"),
        (build_pod_with_cpu("store-dev", "1100m"), "exceeded quota: store-compute"),
        (build_pod_with_cpu("shop", "1").label("app", "notebook"), "CustomQuota/shop/notebooks"),
        (
            build_pod_with_cpu("shop", "1").with("spec/volumes", volumes),
            "GlobalCustomQuota/scratch",
        ),
        (build_pod_with_cpu("research-a", "1"), "exceeded quota: plimsoll-pool-research"),
    ] {
        api.wait_for_denial(&object, reason).await?;
    }
    let owner = cluster.impersonate_user("store-owner", &[]).await?;
    let third = build_namespace("store-third");
    owner.wait_for_denial(&third, "exceeded quota: Tenant/store").await?;

    for object in [build_pod_with_cpu("shop", "100m"), build_pod_with_cpu("research-b", "6")] {
        wait_until(async || api.create(&object).await).await?;
    }
    let scaled = api.create(&build_pod("ci").limits("cpu", "1").limits("memory", "1Gi")).await?;
    ensure_equal(&scaled["spec"]["containers"][0]["resources"]["requests"]["cpu"], "200m")
}

async fn managed_objects_are_kept(upgrade: &mut Upgrade) -> Result<()> {
    let kinds = [
        "ResourceQuota",
        "LimitRange",
        "NetworkPolicy",
        "RoleBinding",
        "GlobalResourceQuota",
        "Namespace",
    ];
    let pointers = ["/metadata/uid", "/metadata/labels", "/spec", "/subjects", "/roleRef"];
    upgrade.wait_for_recorded_fields(&kinds, &pointers).await?;
    upgrade
        .wait_for_recorded_fields(&["QuantityLedger", "ReplicationInventory"], &["/metadata/uid"])
        .await
}

/// The recorded ledgers have shares of a replica that no longer exists.
async fn stored_shares_are_released(Upgrade { cluster, .. }: &mut Upgrade) -> Result<()> {
    let remainder = build_pod("store-dev").requests("cpu", "1");
    wait_until_with_timeout(2 * WAIT_TIMEOUT, async || cluster.api.create(&remainder).await)
        .await?;
    let excess = build_pod("store-dev").requests("cpu", "1m");
    cluster.api.try_create(&excess).await?.ensure_denied("exceeded quota: store-compute")
}
