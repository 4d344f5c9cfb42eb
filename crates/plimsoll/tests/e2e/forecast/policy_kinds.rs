//! Custom quotas and Tenants in warnings, `check`, `usage` and `why`.

use super::support::*;
use crate::harness::*;

pub(super) async fn custom_quotas_count_in_warnings_and_check(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("shared", 2).await?;
    let source = json!({"kind": "Pod", "path": ".spec.containers[*].resources.requests.cpu"});
    let spec = json!({"limit": 3, "sources": [source]});
    let custom_quota = Object::new(API_VERSION, "GlobalCustomQuota")
        .named("cores")
        .with("spec", spec)
        .selecting_team("shared");
    cluster.api.create(&custom_quota).await?;
    cluster.wait_for_condition(&custom_quota, "Succeeded", "").await?;
    cluster
        .api
        .create_all(&[
            build_pod("shared-1").requests("cpu", "1"),
            build_web_deployment("shared-0", 1, "1"),
        ])
        .await?;
    wait_until(async || {
        ensure_equal(&cluster.api.get(&custom_quota.path()).await?["status"]["usage"]["used"], "2")
    })
    .await?;
    let (scaled_up, expected) = (
        build_web_deployment("shared-0", 3, "1"),
        "2 of 3 pods: GlobalCustomQuota cores is short of 1",
    );
    wait_until(async || {
        cluster
            .api
            .dry_run_patch(&scaled_up.path(), &scaled_up.json)
            .await?
            .ensure_warning(expected)
    })
    .await?;
    cluster.grant_viewer("shared-0").await?;
    for flags in ["--cluster", "--cluster --as viewer"] {
        ensure_contains(
            &cluster
                .run_check(std::slice::from_ref(&scaled_up), flags)
                .await?
                .ensure_exit_code(1)?,
            expected,
        )?;
    }
    Ok(())
}

pub(super) async fn usage_shows_a_custom_quota(cluster: &mut Cluster) -> Result<()> {
    ensure_contains(
        &cluster.run_plimsoll("usage cores").await?.ensure_exit_code(0)?,
        "shared-0 (33%), shared-1 (33%)",
    )?;
    let viewer_output =
        cluster.run_plimsoll("usage -n shared-0 --as viewer").await?.ensure_exit_code(0)?;
    ensure_contains(&viewer_output, "Largest: Deployment web (33%)")
}

fn build_sun_tenant(cpu_per_namespace: u32) -> Object {
    let spec = json!({
        "namespaceOptions": {"quota": 2},
        "rules": [{"quota": [{"name": "pods", "hard": {"pods": 4}}]}],
        "resourceQuotas": {"items": [{"hard": {"requests.cpu": cpu_per_namespace}}]},
    });
    build_tenant("sun").with("spec", spec)
}

pub(super) async fn tenant_limits_count_in_warnings(cluster: &mut Cluster) -> Result<()> {
    let build_sun_namespace = |name| build_namespace(name).label(TENANT_LABEL, "sun");
    cluster.api.create(&build_sun_tenant(2)).await?;
    cluster.wait_for_condition(&build_sun_tenant(2), "Succeeded", "").await?;
    cluster.api.create(&build_sun_namespace("sun-a")).await?;
    cluster
        .api
        .wait_for_warning(
            &build_web_deployment("sun-a", 3, "1"),
            "2 of 3 pods: ResourceQuota plimsoll-tenant-",
        )
        .await?;
    cluster
        .api
        .wait_for_warning(
            &build_web_deployment("sun-a", 5, "1m"),
            "4 of 5 pods: GlobalResourceQuota sun-pods",
        )
        .await?;
    Ok(())
}

pub(super) async fn check_applies_a_changed_tenant_and_new_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_sun_namespace = |name| build_namespace(name).label(TENANT_LABEL, "sun");
    let run_check = async |objects: &[Object], code| {
        cluster.run_check(objects, "--cluster").await?.ensure_exit_code(code)
    };
    ensure_contains(
        &run_check(&[build_sun_namespace("sun-b"), build_web_deployment("sun-b", 3, "1")], 1)
            .await?,
        "room for 2 of 3",
    )?;
    run_check(&[build_sun_tenant(4), build_web_deployment("sun-a", 3, "1")], 0).await?;
    run_check(
        &[
            build_sun_tenant(2).with("spec/resourceQuotas/items", json!([])),
            build_web_deployment("sun-a", 3, "1"),
        ],
        0,
    )
    .await?;
    ensure_contains(
        &run_check(&[build_sun_namespace("sun-b"), build_sun_namespace("sun-c")], 1).await?,
        "Namespace sun-c does not fit",
    )?;
    Ok(())
}

pub(super) async fn usage_shows_a_tenant_and_its_budgets(cluster: &mut Cluster) -> Result<()> {
    cluster.grant_viewer("sun-a").await?;
    for arguments in ["usage sun", "usage -n sun-a --as viewer"] {
        cluster.wait_for_output(arguments, "Tenant sun in 1 namespace").await?;
        let output = cluster.run_plimsoll(arguments).await?.ensure_exit_code(0)?;
        ensure_contains(&output, "GlobalResourceQuota sun-pods")?;
    }
    Ok(())
}

pub(super) async fn an_edit_of_a_tenant_budget_gets_a_warning(cluster: &mut Cluster) -> Result<()> {
    let raise = json!({"spec": {"quota": {"hard": {"pods": 9}}}});
    let edit = cluster.api.dry_run_patch(&build_quota("sun-pods").path(), &raise).await?;
    edit.ensure_warning("Tenant sun makes this quota, and undoes other edits")?;
    Ok(())
}

pub(super) async fn why_suggests_raising_the_budget_in_the_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.api.create(&build_web_deployment("sun-a", 5, "1m")).await?;
    for arguments in ["why deploy/web -n sun-a", "why deploy/web -n sun-a --as viewer"] {
        cluster.wait_for_output(arguments, "raise pods to 5 in the rules of Tenant sun.").await?;
    }
    Ok(())
}
