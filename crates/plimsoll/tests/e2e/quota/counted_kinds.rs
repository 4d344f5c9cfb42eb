//! Quota keys whose kinds are not countable when the quota is created.

use crate::harness::*;

const WIDGETS: &str = "count/widgets.example.com";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(keys_are_enforced_once_their_kinds_are_countable, start_cluster(), {
        a_kind_that_is_not_installed_is_reported
        => a_kind_is_counted_once_its_crd_is_created
        => a_kind_is_reported_again_when_its_crd_is_deleted,
        a_cluster_scoped_kind_is_reported,
        a_missing_permission_is_reported_until_an_upgrade_grants_it,
    })]
}

async fn start_cluster() -> Result<Cluster> {
    let kinds = "rbac.countedKinds={widgets.example.com,gadgets.example.com}";
    ClusterBuilder::with_replicas(2).with_value(kinds).start().await
}

fn build_example_crd(kind: &str, scope: &str) -> Object {
    build_crd("example.com", kind, &["v1"]).with("spec/scope", scope)
}

/// Stores `quota` without validation, as if its kind became uncountable later, and checks that the
/// status reports `key`.
async fn check_key_is_unenforced(
    cluster: &Cluster,
    quota: Object,
    key: &str,
    expected_message: &str,
) -> Result<()> {
    cluster.create_team(quota.name(), 2).await?;
    cluster.create_bypassing_webhook(&quota).await?;
    let status = cluster.wait_for_quota_condition(quota.name(), "KeysNotEnforced", key).await?;
    ensure_equal(&status["unenforcedKeys"][0]["key"], key)?;
    ensure_contains(get_text(&status["unenforcedKeys"][0]["reason"]), expected_message)
}

async fn a_kind_that_is_not_installed_is_reported(cluster: &mut Cluster) -> Result<()> {
    let quota = build_quota("shop").hard(WIDGETS, 2).hard("pods", 1);
    let warning = "does not serve widgets.example.com";
    cluster.api.wait_for_warning(&quota, warning).await?;
    check_key_is_unenforced(cluster, quota, WIDGETS, warning).await?;
    cluster.api.create(&build_pod("shop-0")).await?;
    cluster.api.try_create(&build_pod("shop-1")).await?.ensure_denied("exceeded quota: shop, pods")
}

async fn a_kind_is_counted_once_its_crd_is_created(cluster: &mut Cluster) -> Result<()> {
    let build_widget = |namespace| Object::new("example.com/v1", "Widget").in_namespace(namespace);
    // The limit also applies to creates that precede the Ready condition.
    let load =
        cluster.start_background_load(["shop-0", "shop-1", "shop-0", "shop-1"].map(build_widget));
    cluster.api.create(&build_example_crd("Widget", "Namespaced")).await?;
    load.wait_for_failures(1, "widgets.example.com: requested=1, used=2, held=0, hard=2").await?;
    assert_eq!(load.stop().await.admitted_count, 2);
    cluster.wait_for_quota_ready("shop").await?;
    cluster.wait_for_status_usage("shop", WIDGETS, "2").await.map(drop)
}

async fn a_kind_is_reported_again_when_its_crd_is_deleted(cluster: &mut Cluster) -> Result<()> {
    cluster.api.delete(&build_example_crd("Widget", "Namespaced").path()).await?;
    cluster.wait_for_quota_condition("shop", "KeysNotEnforced", WIDGETS).await?;
    cluster.wait_for_status_usage("shop", WIDGETS, "0").await.map(drop)
}

async fn a_cluster_scoped_kind_is_reported(cluster: &mut Cluster) -> Result<()> {
    const GADGETS: &str = "count/gadgets.example.com";
    cluster.api.create(&build_example_crd("Gadget", "Cluster")).await?;
    let (quota, reason) = (build_quota("global").hard(GADGETS, 0), "belong to no namespace");
    wait_until(async || cluster.api.dry_run(&quota).await?.ensure_invalid(reason)).await?;
    check_key_is_unenforced(cluster, quota, GADGETS, reason).await?;
    cluster.api.create(&Object::new("example.com/v1", "Gadget")).await.map(drop)
}

async fn a_missing_permission_is_reported_until_an_upgrade_grants_it(
    cluster: &mut Cluster,
) -> Result<()> {
    let secret = Object::new("v1", "Secret").in_namespace("vault-0");
    let expected_message = "add secrets to the chart value rbac.countedKinds";
    check_key_is_unenforced(
        cluster,
        build_quota("vault").hard("secrets", 1),
        "secrets",
        expected_message,
    )
    .await?;
    cluster.api.try_create(&secret).await?.ensure_denied(expected_message)?;

    cluster.run_helm("upgrade", &["--set", "rbac.countedKinds={secrets}"]).await?;
    cluster.wait_for_quota_ready("vault").await?;
    cluster.api.create(&secret).await?;
    cluster.api.try_create(&secret).await?.ensure_denied("exceeded quota: vault, secrets")
}
