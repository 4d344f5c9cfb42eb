//! Usage increases by updates and subresources.

use http::Method;

use crate::harness::*;

const KEY: &str = "fast.storageclass.storage.k8s.io/requests.storage";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(updates_that_raise_usage, ClusterBuilder::with_replicas(2).start(), {
        a_resize_is_charged_the_difference,
        an_infeasible_resize_still_counts,
        a_status_write_is_counted_and_never_denied,
        a_deadline_moves_a_pod_into_the_terminating_scope,
        a_service_is_charged_for_a_new_type_or_port,
        a_create_through_the_status_of_a_service_is_charged,
        a_volume_claim_is_charged_for_its_expansion
        => setting_the_class_of_a_volume_claim_is_charged,
        a_device_claim_is_charged_for_its_devices,
    })]
}

async fn resize_cpu(cluster: &Cluster, pod: &Object, cpu: &str) -> Result<ApiResponse> {
    let mut stored = cluster.api.get(&pod.path()).await?;
    stored["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu.into();
    cluster.api.send_json(Method::PUT, &pod.subresource_path("resize"), &stored).await
}

async fn a_resize_is_charged_the_difference(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("resize").hard("requests.cpu", 2)).await?;
    let web = build_pod("resize-0").named("web").requests("cpu", "1500m");
    cluster.api.create(&web).await?;
    cluster.wait_for_replica_usage("resize", "requests.cpu", "1500m").await?;
    resize_cpu(cluster, &web, "2100m")
        .await?
        .ensure_denied("requested=600m, used=1500m, held=0, hard=2000m")?;
    for cpu in ["2", "500m"] {
        resize_cpu(cluster, &web, cpu).await?.ensure_admitted()?;
        cluster.wait_for_replica_usage("resize", "requests.cpu", cpu).await?;
    }
    Ok(())
}

fn build_container_statuses(cpu: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu}});
    json!([{"name": "app", "image": "app", "imageID": "", "ready": true, "restartCount": 0, "resources": resources}])
}

async fn an_infeasible_resize_still_counts(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("infeasible").hard("requests.cpu", 2)).await?;
    let web = build_pod("infeasible-0").named("web").requests("cpu", "1");
    cluster.api.create(&web).await?;
    let pending = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
    let status = json!({"status": {"conditions": pending, "containerStatuses": build_container_statuses("1")}});
    cluster.api.patch(&web.subresource_path("status"), status).await?;
    resize_cpu(cluster, &web, "50").await?.ensure_denied("requests.cpu: requested=49")
}

async fn a_status_write_is_counted_and_never_denied(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("status").hard("requests.cpu", 2)).await?;
    let web = build_pod("status-0").named("web").requests("cpu", "1");
    cluster.api.create(&web).await?;
    let raised = json!({"status": {"containerStatuses": build_container_statuses("3")}});
    cluster.api.patch(&web.subresource_path("status"), raised).await?;
    cluster.wait_for_status_usage("status", "requests.cpu", "3").await?;
    let next = build_pod("status-0").requests("cpu", "1");
    cluster.api.try_create(&next).await?.ensure_denied("used=3, held=0, hard=2")?;

    cluster
        .api
        .patch(&web.subresource_path("status"), json!({"status": {"phase": "Succeeded"}}))
        .await?;
    cluster.wait_for_replica_usage("status", "requests.cpu", "0").await?;
    cluster.api.create(&next).await.map(drop)
}

async fn a_deadline_moves_a_pod_into_the_terminating_scope(cluster: &mut Cluster) -> Result<()> {
    let batch =
        build_quota("batch").hard("pods", 1).with("spec/quota/scopes", json!(["Terminating"]));
    cluster.create_team_with_quota(1, batch).await?;
    let [first, second] = ["first", "second"].map(|name| build_pod("batch-0").named(name));
    cluster.api.create_all(&[first.clone(), second.clone()]).await?;
    let build_deadline_patch = |seconds| json!({"spec": {"activeDeadlineSeconds": seconds}});
    cluster.api.patch(&first.path(), build_deadline_patch(600)).await?;
    cluster.wait_for_replica_usage("batch", "pods", "1").await?;
    cluster
        .api
        .try_patch(&second.path(), build_deadline_patch(600))
        .await?
        .ensure_denied("exceeded quota: batch")?;
    cluster.api.patch(&first.path(), build_deadline_patch(300)).await.map(drop)
}

async fn a_service_is_charged_for_a_new_type_or_port(cluster: &mut Cluster) -> Result<()> {
    let quota =
        build_quota("ports").hard("services.nodeports", 2).hard("services.loadbalancers", 0);
    cluster.create_team_with_quota(1, quota).await?;
    let web = build_service("ports-0").named("web");
    cluster.api.create(&web).await?;
    let with_ports = |count: u16| {
        let ports = (1..=count).map(|port| json!({"name": format!("p{port}"), "port": port}));
        web.clone().with("spec/type", "NodePort").with("spec/ports", ports.collect::<Value>())
    };
    for count in [1, 2] {
        cluster.api.update(&with_ports(count)).await?.ensure_admitted()?;
        cluster.wait_for_replica_usage("ports", "services.nodeports", &count.to_string()).await?;
    }
    cluster
        .api
        .update(&with_ports(3))
        .await?
        .ensure_denied("services.nodeports: requested=1, used=2")?;
    let load_balancer = with_ports(2).with("spec/type", "LoadBalancer");
    cluster
        .api
        .update(&load_balancer)
        .await?
        .ensure_denied("services.loadbalancers: requested=1, used=0")
}

async fn a_create_through_the_status_of_a_service_is_charged(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("sly").hard("services", 1)).await?;
    let put_status = async |name| {
        let missing = build_service("sly-0").named(name);
        cluster.api.send_json(Method::PUT, &missing.subresource_path("status"), &missing.json).await
    };
    put_status("first").await?.ensure_admitted()?;
    cluster.wait_for_replica_usage("sly", "services", "1").await?;
    put_status("second").await?.ensure_denied("exceeded quota: sly, services")?;
    put_status("first").await?.ensure_admitted().map(drop)
}

async fn a_volume_claim_is_charged_for_its_expansion(cluster: &mut Cluster) -> Result<()> {
    let class = Object::new("storage.k8s.io/v1", "StorageClass").named("fast");
    let class = class.with("provisioner", "example.com/fast").with("allowVolumeExpansion", true);
    cluster.api.create(&class).await?;
    cluster.create_team_with_quota(1, build_quota("disk").hard(KEY, "3Gi")).await?;
    let build_data_claim = |size| {
        build_volume_claim("disk-0", size).named("data").with("spec/storageClassName", "fast")
    };
    cluster.api.create(&build_data_claim("1Gi")).await?;
    let bound = json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}});
    cluster.api.patch(&build_data_claim("1Gi").subresource_path("status"), bound).await?;
    wait_until(async || cluster.api.update(&build_data_claim("3Gi")).await?.ensure_admitted())
        .await?;
    cluster.wait_for_replica_usage("disk", KEY, "3Gi").await?;
    cluster
        .api
        .update(&build_data_claim("4Gi"))
        .await?
        .ensure_denied("requested=1Gi, used=3Gi, held=0, hard=3Gi")?;
    Ok(())
}

async fn setting_the_class_of_a_volume_claim_is_charged(cluster: &mut Cluster) -> Result<()> {
    // `storageClassName` can be set later on a claim that has none.
    let classless = build_volume_claim("disk-0", "1Gi").named("classless");
    cluster.api.create(&classless).await?;
    cluster.api.update(&classless.with("spec/storageClassName", "fast")).await?.ensure_denied(KEY)
}

async fn a_device_claim_is_charged_for_its_devices(cluster: &mut Cluster) -> Result<()> {
    const KEY: &str = "gpu.deviceclass.resource.k8s.io/devices";
    cluster.create_team_with_quota(1, build_quota("devices").hard(KEY, 3)).await?;
    let request = json!({"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": 2}});
    let claim = Object::new("resource.k8s.io/v1", "ResourceClaim").in_namespace("devices-0");
    let claim = claim.with("spec/devices/requests", json!([request]));
    cluster.api.create(&claim).await?;
    cluster.wait_for_replica_usage("devices", KEY, "2").await?;
    cluster
        .api
        .try_create(&claim)
        .await?
        .ensure_denied("devices: requested=2, used=2, held=0, hard=3")
}
