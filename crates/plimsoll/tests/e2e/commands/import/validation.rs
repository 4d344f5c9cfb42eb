//! Exit code 0 means that the cluster accepts the output.

use super::support::run_import;
use crate::harness::*;

const CAPSULE_API_VERSION: &str = "capsule.clastix.io/v1beta2";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(import_reports_what_the_cluster_would_reject, start_cluster(), {
        invalid_output_is_reported_and_omitted,
        native_quotas_are_read_from_the_cluster,
        an_unlistable_kind_is_reported_with_the_chart_value,
    })]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_value("tenancy.enabled=true").start().await
}

fn build_source(kind: &str, name: &str, spec: Value) -> Object {
    Object::new(CAPSULE_API_VERSION, kind).named(name).with("spec", spec)
}

async fn invalid_output_is_reported_and_omitted(cluster: &mut Cluster) -> Result<()> {
    let build_capsule_quota =
        |name, hard| build_source("GlobalResourceQuota", name, json!({"quota": {"hard": hard}}));
    let selectors = json!([{"celExpressions": ["object.spec.unheardOf('a')"]}]);
    let claim = build_source(
        "ResourcePoolClaim",
        "{{namespace}}",
        json!({"pool": "a", "claim": {"cpus": 1}}),
    );
    let account = json!({"namespace": "default", "name": "default"});
    let range = json!({"limits": [{"type": "Pod", "default": {"cpu": 1}}]});
    let valid = build_source(
        "Tenant",
        "valid",
        json!({"resourceQuotas": {"items": [{"hard": {"pods": 1}}]}}),
    );
    for (source, expected) in [
        (
            build_source("Tenant", "shop.eu", json!({})),
            "metadata.name: \"shop.eu\" is not a valid name",
        ),
        (build_source("Tenant", "valid", json!({})), "a different object of this name"),
        (
            build_source("Tenant", "a", json!({"namespaceOptions": {"quota": 0}})),
            "quota: must be at least 1",
        ),
        (
            build_source("Tenant", "a", json!({"limitRanges": {"items": [range]}})),
            "takes no defaults",
        ),
        (
            build_source("TenantOwner", "a", json!({"kind": "ServiceAccount", "name": "a"})),
            "is not a service account",
        ),
        (
            build_source(
                "CapsuleConfiguration",
                "default",
                json!({"protectedNamespaceRegex": "("}),
            ),
            "not a regular expression",
        ),
        (build_source("ResourcePool", "a.b", json!({"quota": {"hard": {"pods": 1}}})), "no dot"),
        (build_capsule_quota("a", json!({"count/events": 1})), "events are never counted"),
        (build_capsule_quota("valid-quota-0", json!({"pods": 1})), "a budget of Tenant valid"),
        (
            build_resource_quota("default", "limits", json!({"limits.example.com/gpu": 1})),
            "nothing counts this key",
        ),
        (
            build_source(
                "GlobalCustomQuota",
                "a",
                json!({"limit": 1, "sources": [{"kind": "Pod", "op": "count", "selectors": selectors}]}),
            ),
            "unheardOf",
        ),
        (
            build_source(
                "GlobalTenantResource",
                "a",
                json!({"serviceAccount": account, "resources": [{"rawItems": [claim.json]}]}),
            ),
            "spec.resources[0].rawItems[0].spec.claim[cpus]",
        ),
    ] {
        let sources = [valid.clone(), source];
        run_import(cluster, &["-f", "-"], &sources).await?.ensure_failure(1, expected)?;
        let output = run_import(cluster, &["-f", "-", "--accept-loss"], &sources)
            .await?
            .ensure_exit_code(0)?;
        let created = cluster
            .sandbox
            .run_kubectl_with_input(&["create", "--dry-run=server", "-o=name", "-f", "-"], &output)
            .await?;
        ensure_equal(created.trim(), "tenant.plimsoll.dev/valid")?;
    }
    Ok(())
}

async fn native_quotas_are_read_from_the_cluster(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_tenant("shop");
    cluster.api.create(&tenant.with("spec/preventDeletion", true)).await?;
    for name in ["shop-web", "shop-db"] {
        wait_until(async || {
            cluster.api.create(&build_namespace(name).label(TENANT_LABEL, "shop")).await
        })
        .await?;
        cluster.api.create(&build_resource_quota(name, "limits", json!({"services": 2}))).await?;
    }
    let apply_import = async |args: &[&str]| {
        let output = run_import(cluster, args, &[]).await?.ensure_exit_code(0)?;
        cluster
            .sandbox
            .run_kubectl_with_input(&["apply", "--server-side", "-f", "-"], &output)
            .await
    };
    apply_import(&["--cluster"]).await?;
    ensure_equal(
        &cluster.wait_for_quota_ready("shop-web.limits").await?["namespaces"],
        &json!(["shop-web"]),
    )?;

    let grouped = ["--cluster", "--group-by=plimsoll.dev/tenant", "--accept-loss"];
    run_import(cluster, &grouped[..2], &[])
        .await?
        .ensure_failure(1, "one namespace can use the whole sum")?;
    apply_import(&grouped).await?;
    ensure_equal(
        &cluster.wait_for_quota_ready("shop-shared").await?["total"]["hard"],
        &json!({"services": "4"}),
    )?;
    run_import(cluster, &["--cluster", "--skip-native-quotas"], &[])
        .await?
        .ensure_failure(2, "found no objects")
}

async fn an_unlistable_kind_is_reported_with_the_chart_value(cluster: &mut Cluster) -> Result<()> {
    let source = [build_resource_quota("default", "limits", json!({"secrets": 9}))];
    let expected = "Add secrets to the chart value rbac.countedKinds";
    let from_file = run_import(cluster, &["-f", "-"], &source).await?;
    ensure_contains(&from_file.stderr, expected)?;
    from_file.ensure_exit_code(0)?;

    cluster.api.create_all(&source).await?;
    run_import(cluster, &["--cluster"], &[]).await?.ensure_failure(1, expected)?;
    cluster
        .run_helm("upgrade", &["--reuse-values", "--set", "rbac.countedKinds={secrets}"])
        .await?;
    run_import(cluster, &["--cluster"], &[]).await?.ensure_exit_code(0).map(drop)
}
