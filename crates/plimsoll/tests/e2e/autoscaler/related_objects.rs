//! Validation of VPAs against HPAs, LimitRanges, quotas, workloads and nodes.

use super::support::*;
use crate::harness::*;

const SAME_METRIC: &str = "HorizontalPodAutoscaler load scales Deployment web on cpu utilization";
pub(super) const ABOVE_RANGE: &str =
    "minAllowed[memory]: 6Gi is above the Container max of LimitRange bounds, 4Gi";
const ABOVE_QUOTA: &str =
    "one pod needs at least 6, above requests.cpu of ResourceQuota compute, 5";

pub(super) fn build_vpa_with_minimum(namespace: &str, resource: &str, amount: &str) -> Object {
    build_vpa(namespace).with_container_policy(
        json!({"controlledResources": [resource], "minAllowed": {resource: amount}}),
    )
}

async fn wait_for_warning_on_every_replica(
    cluster: &Cluster,
    object: &Object,
    expected: &str,
) -> Result<()> {
    wait_on_every_replica(cluster, object, |response| response.ensure_warning(expected)).await
}

pub(super) async fn a_vpa_is_flagged_beside_an_hpa_on_the_same_metric(
    cluster: &mut Cluster,
) -> Result<()> {
    create_namespace_with_deployment(cluster, "wide").await?;
    cluster.api.try_create(&build_hpa("wide").named("load")).await?.ensure_no_warnings()?;
    for vpa in build_both_vpas("wide") {
        wait_for_warning_on_every_replica(
            cluster,
            &vpa,
            &format!("Audit, not refused: spec.targetRef: {SAME_METRIC}"),
        )
        .await?;
        cluster
            .api
            .dry_run(&vpa.with_container_policy(json!({"controlledResources": ["memory"]})))
            .await?
            .ensure_no_warnings()?;
    }
    Ok(())
}

pub(super) async fn an_hpa_is_flagged_beside_a_vpa_on_the_same_metric(
    cluster: &mut Cluster,
) -> Result<()> {
    create_namespace_with_deployment(cluster, "tall").await?;
    cluster
        .api
        .create(
            &build_vpa("tall")
                .named("size")
                .with_container_policy(json!({"controlledResources": ["cpu"]})),
        )
        .await?;
    let hpa = build_hpa("tall").named("load");
    wait_for_warning_on_every_replica(
        cluster,
        &hpa,
        &format!("Audit, not refused: spec.metrics[0]: {SAME_METRIC}"),
    )
    .await?;
    cluster
        .api
        .dry_run(&hpa.clone().with("apiVersion", "autoscaling/v1"))
        .await?
        .ensure_warning(SAME_METRIC)?;
    let build_hpa_with_metric = |name: &str, target: Value| {
        hpa.clone().with(
            "spec/metrics",
            json!([{"type": "Resource", "resource": {"name": name, "target": target}}]),
        )
    };
    cluster
        .api
        .dry_run(&build_hpa_with_metric(
            "memory",
            json!({"type": "Utilization", "averageUtilization": 70}),
        ))
        .await?
        .ensure_no_warnings()?;
    let by_value =
        build_hpa_with_metric("cpu", json!({"type": "AverageValue", "averageValue": "1"}));
    cluster.api.dry_run(&by_value).await?.ensure_warning("both will react to the same load")
}

pub(super) async fn a_minimum_above_a_container_limit_range_is_flagged(
    cluster: &mut Cluster,
) -> Result<()> {
    for name in ["ranged", "summed", "capped"] {
        create_namespace_with_deployment(cluster, name).await?;
    }
    cluster
        .api
        .create(&build_limit_range(
            "ranged",
            json!({"type": "Container", "max": {"memory": "4Gi"}}),
        ))
        .await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_minimum("ranged", "memory", "6Gi"),
        ABOVE_RANGE,
    )
    .await?;
    Ok(())
}

pub(super) async fn minimums_above_a_pod_limit_range_are_flagged(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster
        .api
        .create(&build_limit_range("summed", json!({"type": "Pod", "max": {"memory": "300Mi"}})))
        .await?;
    let containers =
        ["app", "proxy"].map(|name| json!({"name": name, "image": "example.invalid/app"}));
    let two_container_patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    cluster
        .api
        .patch(&build_deployment(&build_pod("summed"), 3).path(), two_container_patch)
        .await?;
    let wildcard_vpa = build_vpa("summed")
        .with_container_policy(json!({"containerName": "*", "minAllowed": {"memory": "200Mi"}}));
    wait_for_warning_on_every_replica(
        cluster,
        &wildcard_vpa,
        "at least 400Mi of memory, above the Pod max of LimitRange bounds, 300Mi",
    )
    .await?;
    Ok(())
}

pub(super) async fn bounds_above_a_resource_quota_are_flagged(cluster: &mut Cluster) -> Result<()> {
    let hard = json!({"requests.cpu": "5", "limits.memory": "8Gi"});
    cluster.api.create(&build_resource_quota("capped", "compute", hard)).await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_minimum("capped", "cpu", "6"),
        ABOVE_QUOTA,
    )
    .await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_minimum("capped", "cpu", "2"),
        "3 replicas need at least 6, above requests.cpu",
    )
    .await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_minimum("capped", "cpu", "1"),
        "cpu has no maxAllowed",
    )
    .await?;
    let build_vpa_with_maximum = |memory| {
        build_vpa("capped")
            .with_container_policy(json!({"maxAllowed": {"cpu": "1", "memory": memory}}))
    };
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_maximum("1536Mi"),
        "memory limit could reach about 15Gi, above limits.memory of",
    )
    .await?;
    cluster.api.dry_run(&build_vpa_with_maximum("800Mi")).await?.ensure_no_warnings()?;
    Ok(())
}

pub(super) async fn a_minimum_above_a_global_quota_is_flagged(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("global").hard("requests.memory", "2Gi")).await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_minimum("global-0", "memory", "3Gi"),
        "above requests.memory of GlobalResourceQuota global, 2Gi",
    )
    .await
}

fn build_vpa_with_target(version: &str, kind: &str, name: &str) -> Object {
    build_vpa("aim")
        .with("spec/targetRef", json!({"apiVersion": version, "kind": kind, "name": name}))
}

pub(super) async fn a_missing_target_gets_a_warning(cluster: &mut Cluster) -> Result<()> {
    create_namespace_with_deployment(cluster, "aim").await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_target("apps/v1", "Deployment", "wbe"),
        "Deployment wbe does not exist",
    )
    .await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_target("apps/v1", "Deploymnet", "web"),
        "the cluster has no workload kind",
    )
    .await?;
    cluster
        .api
        .dry_run(&build_vpa_with_target("plimsoll.dev/v1alpha1", "QuantityLedger", "custom"))
        .await?
        .ensure_no_warnings()?;
    Ok(())
}

pub(super) async fn an_unknown_or_init_container_gets_a_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_vpa_for_container =
        |name| build_vpa("aim").with_container_policy(json!({"containerName": name}));
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_for_container("ap"),
        "unless it is injected; it has: app",
    )
    .await?;
    let web = build_deployment(&build_pod("aim"), 1);
    let init =
        json!({"spec": {"initContainers": [{"name": "setup", "image": "example.invalid/app"}]}});
    cluster.api.patch(&web.path(), json!({"spec": {"replicas": 1, "template": init}})).await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_for_container("setup"),
        "is an init container",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_target_with_one_replica_gets_a_warning(cluster: &mut Cluster) -> Result<()> {
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa("aim"),
        "nothing is evicted below 2 replicas, and Deployment web has 1",
    )
    .await?;
    cluster
        .api
        .dry_run(&build_vpa("aim").with("spec/updatePolicy/updateMode", "Initial"))
        .await?
        .ensure_no_warnings()?;
    Ok(())
}

pub(super) async fn a_controlled_replica_set_as_target_gets_a_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    let web = build_deployment(&build_pod("aim"), 1);
    let stored = cluster.api.get(&web.path()).await?;
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": stored["metadata"]["uid"], "controller": true});
    let replica_set = Object::new("apps/v1", "ReplicaSet")
        .in_namespace("aim")
        .named("web-1")
        .with("spec", web.json["spec"].clone());
    cluster.api.create(&replica_set.with("metadata/ownerReferences", json!([owner]))).await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_target("apps/v1", "ReplicaSet", "web-1"),
        "so it is ignored; target Deployment web",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_minimum_above_every_node_gets_a_warning(cluster: &mut Cluster) -> Result<()> {
    let node = Object::new("v1", "Node")
        .named("small")
        .with("status/allocatable", json!({"cpu": "4", "memory": "16Gi"}));
    cluster.api.create(&node).await?;
    wait_for_warning_on_every_replica(
        cluster,
        &build_vpa_with_minimum("aim", "cpu", "5"),
        "no node has that much",
    )
    .await
}

fn build_rule_modes(mode: &str) -> Value {
    let rules = [
        "names",
        "policy",
        "overlap",
        "horizontal",
        "limitRange",
        "quota",
        "target",
        "capacity",
        "overcommit",
    ];
    json!({"autoscalers": rules.iter().map(|rule| (*rule, mode)).collect::<Value>()})
}

fn build_rule_violations() -> [(Object, &'static str); 7] {
    [
        (
            build_vpa("fields")
                .with("spec/updatePolicy/updateMode", "Off")
                .with_container_policy(json!({"containerName": ""})),
            "containerName: is empty",
        ),
        (build_vpa_with_minimum("ranged", "cpu", "-1"), "-1 is negative"),
        (build_vpa("shop"), "heir acts on Deployment web already"),
        (build_vpa("wide"), SAME_METRIC),
        (build_hpa("tall").named("load"), SAME_METRIC),
        (build_vpa_with_minimum("ranged", "memory", "6Gi"), ABOVE_RANGE),
        (build_vpa_with_minimum("capped", "cpu", "6"), ABOVE_QUOTA),
    ]
}

pub(super) async fn rules_in_enforce_mode_reject(cluster: &mut Cluster) -> Result<()> {
    let cases = build_rule_violations();
    cluster.replace_configuration(build_rule_modes("Enforce")).await?;
    for (object, expected_message) in &cases {
        cluster.api.dry_run(object).await?.ensure_invalid(expected_message)?;
    }
    cluster
        .api
        .dry_run(&build_vpa_with_minimum("capped", "cpu", "2"))
        .await?
        .ensure_warning("3 replicas need")?;
    cluster.api.dry_run(&build_vpa("default")).await?.ensure_warning("does not exist")?;
    cluster.replace_configuration(json!({})).await
}

pub(super) async fn rules_in_audit_mode_warn(cluster: &mut Cluster) -> Result<()> {
    let cases = build_rule_violations();
    let mut cluster_audit = build_rule_modes("Enforce");
    cluster_audit["mode"] = "Audit".into();
    for audit in [cluster_audit, build_rule_modes("Audit")] {
        cluster.replace_configuration(audit).await?;
        for (object, expected_message) in &cases {
            let response = cluster.api.dry_run(object).await?;
            response
                .ensure_warning(expected_message)
                .and(response.ensure_warning("Audit, not refused"))?;
        }
    }
    cluster.replace_configuration(json!({})).await
}

pub(super) async fn rules_that_are_off_do_nothing(cluster: &mut Cluster) -> Result<()> {
    let cases = build_rule_violations();
    let mut only_target_rule = build_rule_modes("Off");
    only_target_rule["autoscalers"]["target"] = "Audit".into();
    cluster.replace_configuration(only_target_rule).await?;
    for (object, _) in &cases {
        cluster.api.dry_run(object).await?.ensure_no_warnings()?;
    }
    cluster.replace_configuration(json!({})).await
}
