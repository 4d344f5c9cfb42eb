//! Large and deeply nested objects cannot exhaust a replica's memory, or cause an internal error.

use std::time::Duration;

use futures::future::try_join_all;
use http::Request;

use super::support::*;
use crate::harness::*;

const MAX_PEAK_BYTES: u64 = 256 << 20;
/// The API server needs over a second of CPU time for each of 64 status writes.
const STATUS_WRITES_TIMEOUT: Duration = Duration::from_secs(600);

fn assert_peak_memory(cluster: &Cluster, description: &str) -> Result<()> {
    let peak_bytes = cluster.replicas[0].process().read_memory_usage()?.peak;
    log_line!("peak RSS {description}: {} MiB", peak_bytes >> 20);
    ensure!(peak_bytes < MAX_PEAK_BYTES, "peak RSS {description} is {} MiB", peak_bytes >> 20);
    Ok(())
}

/// Writes `object` directly to etcd, as if it was stored before the limits existed.
async fn store_in_etcd(cluster: &Cluster, prefix: &str, object: Object) -> Result<()> {
    let key = format!(
        "/registry/{prefix}/{}/{}",
        get_text(&object.json["metadata"]["namespace"]),
        object.name()
    );
    let object = object
        .with("metadata/uid", key.replace('/', "-"))
        .with("metadata/generation", 1)
        .with("metadata/creationTimestamp", "2020-01-01T00:00:00Z");
    put_etcd_value(cluster, &key, &object.json.to_string()).await.map(drop)
}

/// A resource group with one raw item that has `map_count` small maps, each accounted as 193 bytes.
fn build_group_of_maps(map_count: usize) -> Value {
    let mut raw_item = build_raw_item("maps", json!({}));
    raw_item["list"] = vec![json!({"a": 1}); map_count].into();
    json!({"rawItems": [raw_item]})
}

/// Posts `object` with the string "NESTED" replaced by maps nested `depth` levels deep.
async fn post_nested(cluster: &Cluster, object: &Object, depth: usize) -> Result<(u16, String)> {
    let nested = r#"{"f:a":"#.repeat(depth) + "{}" + &"}".repeat(depth);
    let body = object.json.to_string().replace("\"NESTED\"", &nested);
    let request = Request::post(format!("{}?dryRun=All", object.collection_path()))
        .header("content-type", "application/json")
        .body(body.into_bytes().into())?;
    let (head, body) = cluster.api.client.send(request).await?.into_parts();
    Ok((head.status.as_u16(), String::from_utf8_lossy(&body.collect_bytes().await?).into()))
}

pub(super) async fn oversized_items_get_422(cluster: &mut Cluster) -> Result<()> {
    create_tenant_with_account(cluster, "size", 1).await?;
    let oversized = build_local_replication("size-a-0", "oversized", build_group_of_maps(100_000));
    let reason = "spec.resources[0].rawItems: one target may get at most 500 objects and 8 MiB";
    wait_until(async || cluster.api.dry_run(&oversized).await?.ensure_failed(422, reason)).await?;
    cluster
        .api
        .dry_run(&build_local_replication("size-a-0", "fits", build_group_of_maps(40_000)))
        .await?
        .ensure_admitted()?;

    let resource_group = build_config_map_group("deep", json!("NESTED"));
    for replication in [
        build_local_replication("size-a-0", "deep", resource_group.clone()),
        build_global_replication("deep", resource_group),
    ] {
        for depth in [101, 3000] {
            let (code, body) = post_nested(cluster, &replication, depth).await?;
            ensure_contains(&body, "rawItems[0]: lists and maps may nest at most 100 levels deep")?;
            ensure_equal(code, 422)?;
        }
        ensure_equal(post_nested(cluster, &replication, 90).await?.0, 201)?;
    }
    Ok(())
}

pub(super) async fn deep_nesting_never_gives_500(cluster: &mut Cluster) -> Result<()> {
    let (claim, sources) = (json!({"pods": 1}), json!([{"kind": "Pod", "op": "count"}]));
    let selectors = json!([{"matchLabels": {"team": "none"}}]);
    let quota = json!({"hard": {"pods": 1}});
    let entry = json!({"manager": "other", "operation": "Apply", "apiVersion": "plimsoll.dev/v1alpha1", "fieldsType": "FieldsV1", "fieldsV1": "NESTED"});
    for (kind, namespace, spec) in [
        ("GlobalResourceQuota", None, json!({"namespaceSelectors": selectors, "quota": quota})),
        (
            "GlobalCustomQuota",
            None,
            json!({"namespaceSelectors": selectors, "limit": 1, "sources": sources}),
        ),
        ("CustomQuota", Some("size-a-0"), json!({"limit": 1, "sources": sources})),
        ("ResourcePool", None, json!({"selectors": selectors, "quota": quota})),
        ("ResourcePoolClaim", Some("size-a-0"), json!({"claim": claim})),
        ("OvercommitClass", None, json!({"cpuOvercommit": 1, "memoryOvercommit": 1})),
        ("PlimsollConfiguration", None, json!({})),
        ("Tenant", None, json!({})),
        ("Tenant", None, json!({"data": {"deep": "NESTED"}})),
        ("TenantOwner", None, json!({"kind": "User", "name": "owner"})),
        ("GlobalTenantResource", None, json!({"resources": []})),
        ("TenantResource", Some("size-a-0"), json!({"resources": []})),
        ("UsageReview", Some("size-a-0"), json!({})),
    ] {
        let object = Object::new(API_VERSION, kind).named("default").with("spec", spec);
        let object = object.with("metadata/namespace", namespace);
        let (code, body) =
            post_nested(cluster, &object.with("metadata/managedFields", json!([entry])), 200)
                .await?;
        log_line!("nested {kind}: {code}");
        ensure!(matches!(code, 201 | 422), "{kind} got {code}: {body}");
    }
    Ok(())
}

/// Small maps use the most memory for each byte of text, and reach the limit of 8 MiB.
pub(super) async fn specs_of_many_maps_stay_within_the_memory_limit(
    cluster: &mut Cluster,
) -> Result<()> {
    check_memory_of_full_namespace(cluster, build_group_of_maps(43_000)).await
}

/// Plain text makes the largest plans.
pub(super) async fn specs_of_long_text_stay_within_the_memory_limit(
    cluster: &mut Cluster,
) -> Result<()> {
    let resource_group = build_config_map_group("text", json!({"k": "x".repeat(1_000_000)}));
    check_memory_of_full_namespace(cluster, resource_group).await
}

async fn check_memory_of_full_namespace(cluster: &Cluster, resource_group: Value) -> Result<()> {
    let _cpu_permit = acquire_exclusive_cpu().await?;
    for suite in ["old", "full", "small"] {
        create_tenant_with_account(cluster, suite, 1).await?;
    }
    let build_replication = |index: usize| {
        build_local_replication("full-a-0", &format!("large-{index}"), resource_group.clone())
            .with("spec/mode", "Audit")
    };
    // The API server is slow to store these, so only four go through admission.
    let create_with_retry = async |index| {
        wait_until(async || cluster.api.create(&build_replication(index)).await).await
    };
    try_join_all((0..4).map(create_with_retry)).await?;
    for index in 4..64 {
        store_in_etcd(cluster, "plimsoll.dev/tenantresources", build_replication(index)).await?;
    }
    let build_oversized = |index| {
        build_local_replication("old-a-0", &format!("maps-{index}"), build_group_of_maps(50_000))
    };
    for index in 0..2 {
        store_in_etcd(cluster, "plimsoll.dev/tenantresources", build_oversized(index)).await?;
    }
    let small =
        build_local_replication("small-a-0", "small", build_config_map_group("small", json!({})));
    wait_until(async || cluster.api.create(&small).await).await?;
    wait_for_synced(cluster, &small, 1).await?;
    for index in 0..2 {
        wait_for_status(
            cluster,
            &build_oversized(index),
            "InvalidSpec",
            "at most 500 objects and 8 MiB",
        )
        .await?;
    }
    // A metric is polled, because each get of such an object is expensive for the API server too.
    wait_until_with_timeout(STATUS_WRITES_TIMEOUT, async || {
        let labels = [("kind", "TenantResource")];
        ensure_equal(cluster.sum_metric("replication_not_ready", &labels).await?, 2.0)
    })
    .await?;
    for index in 0..64 {
        wait_for_status(cluster, &build_replication(index), "Succeeded", "would change 1 object")
            .await?;
    }
    assert_peak_memory(cluster, "with 64 TenantResources at the size limit and 2 above it")
}

/// Requires `replication.memoryMiB=16`, which allows one Tenant 128 TenantResources.
pub(super) async fn the_tenant_resources_of_a_tenant_are_limited_across_its_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant_with_account(cluster, "many", 3).await?;
    create_tenant_with_account(cluster, "few", 1).await?;
    let build_replication = |namespace: &str, index: usize| {
        let resource_group = build_config_map_group("settings", json!({}));
        build_local_replication(namespace, &format!("paused-{index}"), resource_group)
            .with("spec/cordoned", true)
    };
    for index in 0..128 {
        let replication = build_replication(&format!("many-a-{}", index % 3), index);
        wait_until(async || cluster.api.create(&replication).await).await?;
    }
    let excess = build_replication("many-a-0", 128);
    cluster.api.wait_for_denial(&excess, "128 TenantResources, and the limit is 128").await?;
    cluster.api.dry_run(&build_replication("few-a-0", 0)).await?.ensure_admitted()?;
    cluster.api.delete(&build_replication("many-a-1", 1).path()).await?;
    wait_until(async || cluster.api.create(&excess).await).await.map(drop)
}

/// Requires `replication.memoryMiB=16`, of which one Tenant may use 4 MiB.
pub(super) async fn one_tenant_cannot_use_all_replication_memory(
    cluster: &mut Cluster,
) -> Result<()> {
    for suite in ["large", "other"] {
        create_tenant_with_account(cluster, suite, 1).await?;
    }
    let build_replication = |suite: &str, index: usize| {
        let (name, data) = (format!("text-{index}"), json!({"k": "x".repeat(900_000)}));
        build_local_replication(&format!("{suite}-a-0"), &name, build_config_map_group(&name, data))
    };
    for index in 0..4 {
        create_synced(cluster, build_replication("large", index), 1).await?;
    }
    let excess = build_replication("large", 4);
    cluster.api.create(&excess).await?;
    wait_for_status(
        cluster,
        &excess,
        "MemoryLimit",
        "4 MiB of memory for the TenantResources of one Tenant",
    )
    .await?;
    create_synced(cluster, build_replication("other", 0), 1).await?;
    cluster.api.delete(&build_replication("large", 0).path()).await?;
    wait_for_synced(cluster, &excess, 1).await.map(drop)
}

pub(super) async fn large_pods_stay_within_the_memory_limit(cluster: &mut Cluster) -> Result<()> {
    let _cpu_permit = acquire_exclusive_cpu().await?;
    cluster.create_team_with_quota(1, build_quota("large").hard("pods", 205)).await?;
    // The API server encodes `<` as six bytes.
    let build_large_pod = |index: usize| {
        let value = if index.is_multiple_of(4) { "<" } else { "x" }.repeat(1_000_000);
        let variables = json!([{"name": "TEXT", "value": value}]);
        build_pod("large-0").named(&format!("pod-{index}")).with("spec/containers/0/env", variables)
    };
    cluster.stop_replica(0).await?;
    for index in 0..200 {
        store_in_etcd(cluster, "pods", build_large_pod(index)).await?;
    }
    cluster.add_replicas(1).await?;
    cluster.wait_for_replica_usage("large", "pods", "200").await?;
    assert_peak_memory(cluster, "after listing 200 pods of 1 MB")?;

    let escaped_pods = Vec::from_iter((0..5).map(|index| build_large_pod(200 + 4 * index)));
    let create_with_retry =
        async |object| wait_until(async || cluster.api.create(object).await).await.map(drop);
    try_join_all(escaped_pods.iter().map(create_with_retry)).await?;
    cluster.api.try_create(&build_pod("large-0")).await?.ensure_denied("exceeded quota: large")?;
    assert_peak_memory(cluster, "after concurrent reviews of 6 MB")
}
