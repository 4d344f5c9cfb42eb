//! The requests of a pod after a resize.

use super::requests::build_sidecar;
use super::support::*;
use crate::harness::*;

pub(super) async fn a_resize_follows_the_new_limit(cluster: &mut Cluster) -> Result<()> {
    let pod = build_pod_with_cpu_limit("dense", "1")
        .named("grows")
        .with("spec/initContainers", json!([build_sidecar(json!({"cpu": "500m"}))]));
    cluster.api.create(&pod).await?;
    let changes = [(CPU_LIMIT, "2"), ("/initContainers/0/resources/limits/cpu", "1")];
    let stored = resize_pod(cluster, &pod, "", &changes).await?.ensure_no_warnings()?;
    ensure_equal(
        [format_first_requests(&stored), format_requests(&stored["spec"]["initContainers"][0])],
        ["400m -", "200m -"],
    )?;
    ensure_equal(
        format_first_requests(
            &resize_pod(cluster, &pod, "", &[(CPU_LIMIT, "100m")]).await?.ensure_no_warnings()?,
        ),
        "20m -",
    )?;

    // A request that the user lowered is no longer scaled with the limit.
    resize_pod(cluster, &pod, "", &[(CPU_REQUEST, "10m")]).await?.ensure_no_warnings()?;
    ensure_equal(
        format_first_requests(
            &resize_pod(cluster, &pod, "", &[(CPU_LIMIT, "1")]).await?.ensure_no_warnings()?,
        ),
        "10m -",
    )?;
    let calls = [("class", "dense"), ("operation", "resize"), ("outcome", "scaled")];
    assert!(cluster.sum_metric("overcommit_calls_total", &calls).await? >= 2.0);
    Ok(())
}

pub(super) async fn a_resize_keeps_the_qos_class_and_other_resources(
    cluster: &mut Cluster,
) -> Result<()> {
    let burstable = build_pod_with_cpu_limit("default", "1")
        .limits("memory", "1Gi")
        .requests("memory", "1000Mi")
        .named("burstable");
    let guaranteed =
        build_pod_with_cpu_limit("default", "1").limits("memory", "1Gi").named("guaranteed");
    let class_label_patch = json!({"metadata": {"labels": {CLASS_LABEL: "dense"}}});
    for pod in [&burstable, &guaranteed] {
        cluster.api.create(pod).await?;
        cluster.api.patch(&pod.path(), class_label_patch.clone()).await?;
    }
    let doubled = [(CPU_LIMIT, "2"), (CPU_REQUEST, "2")];
    ensure_equal(
        format_first_requests(
            &resize_pod(cluster, &guaranteed, "", &doubled).await?.ensure_no_warnings()?,
        ),
        "2 1Gi",
    )?;
    ensure_equal(
        format_first_requests(
            &resize_pod(cluster, &burstable, "", &doubled).await?.ensure_no_warnings()?,
        ),
        "400m 1000Mi",
    )
}
