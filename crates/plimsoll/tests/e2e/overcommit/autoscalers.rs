//! Overcommit beside VPAs and HPAs.

use super::support::*;
use crate::harness::*;

fn build_workload_pod() -> Object {
    build_pod_with_cpu_limit("scaled", "1").limits("memory", "1Gi")
}

/// Waits for the pod of the Deployment `web`. Returns it, and a new pod with the same owner.
async fn wait_for_workload_pod(cluster: &Cluster) -> Result<(Value, Object)> {
    let path = build_workload_pod().collection_path();
    let stored =
        wait_until(async || cluster.api.list(&path).await?.pop().context("no pod")).await?;
    let owners = stored["metadata"]["ownerReferences"].clone();
    Ok((stored, build_workload_pod().with("metadata/ownerReferences", owners)))
}

pub(super) async fn a_vpa_on_scaled_pods_gets_a_warning(cluster: &mut Cluster) -> Result<()> {
    cluster.api.create(&build_vpa_crd(VPA_GROUP)).await?;
    cluster.sandbox.create_namespace("scaled", &[(CLASS_LABEL, "dense")]).await?;
    cluster.api.create(&build_deployment(&build_workload_pod(), 1)).await?;
    let (stored, _) = wait_for_workload_pod(cluster).await?;
    ensure_equal(format_first_requests(&stored), "200m 768Mi")?;

    let vpa = build_vpa("scaled").named("web");
    let vpa = vpa.with_container_policy(
        json!({"controlledResources": ["cpu"], "controlledValues": "RequestsOnly"}),
    );
    let expected_warning = "OvercommitClass dense (cpu 0.2, memory 0.75) covers the same pods";
    cluster.api.wait_for_warning(&vpa, expected_warning).await?;
    cluster.api.create(&vpa).await?;
    Ok(())
}

pub(super) async fn resources_that_a_vpa_controls_are_not_scaled(
    cluster: &mut Cluster,
) -> Result<()> {
    let (stored, sibling) = wait_for_workload_pod(cluster).await?;
    wait_for_requests(cluster, &sibling.requests("cpu", "450m"), "450m 768Mi").await?;
    let running = build_workload_pod().named(get_text(&stored["metadata"]["name"]));
    ensure_equal(
        format_first_requests(
            &resize_pod(cluster, &running, "", &[(CPU_REQUEST, "450m")])
                .await?
                .ensure_no_warnings()?,
        ),
        "450m 768Mi",
    )
}

pub(super) async fn a_forged_vpa_annotation_exempts_no_pod(cluster: &mut Cluster) -> Result<()> {
    let forged = build_workload_pod()
        .with("metadata/annotations", json!({"vpaUpdates": "Pod resources updated by web"}));
    wait_for_requests(cluster, &forged, "200m 768Mi").await?;

    Ok(())
}

pub(super) async fn an_inactive_vpa_exempts_no_pod(cluster: &mut Cluster) -> Result<()> {
    let (_, sibling) = wait_for_workload_pod(cluster).await?;
    let vpa = build_vpa("scaled").named("web");
    cluster
        .api
        .patch(&vpa.path(), json!({"spec": {"updatePolicy": {"updateMode": "Off"}}}))
        .await?;
    wait_for_requests(cluster, &sibling, "200m 768Mi").await?;
    Ok(())
}

pub(super) async fn an_hpa_on_scaled_requests_gets_a_warning(cluster: &mut Cluster) -> Result<()> {
    let (_, sibling) = wait_for_workload_pod(cluster).await?;
    cluster.api.create(&build_hpa("scaled").named("web")).await?;
    let hpa_warning = "HorizontalPodAutoscaler web reads cpu utilization against requests that";
    cluster.api.wait_for_warning(&sibling, hpa_warning).await?;
    cluster.api.delete(&build_vpa_crd(VPA_GROUP).path()).await.map(drop)
}
