//! Validation of an autoscaler's own fields.

use super::support::*;
use crate::harness::*;

const POLICIES: &str = "spec/resourcePolicy/containerPolicies";

pub(super) async fn valid_autoscalers_are_admitted(cluster: &mut Cluster) -> Result<()> {
    create_namespace_with_deployment(cluster, "fields").await?;
    let equal_bounds = json!({"controlledResources": ["memory"], "minAllowed": {"memory": "1Gi"}, "maxAllowed": {"memory": "1024Mi"}});
    for object in build_both_vpas("fields") {
        cluster.api.dry_run(&object).await?.ensure_no_warnings()?;
        cluster
            .api
            .dry_run(&object.with_container_policy(equal_bounds.clone()))
            .await?
            .ensure_no_warnings()?;
    }
    let [upstream, katalyst] =
        build_both_vpas("fields").map(|it| it.with("spec/updatePolicy", json!({})));
    cluster
        .api
        .dry_run(&upstream)
        .await?
        .ensure_invalid("spec.updatePolicy.updateMode: is missing")?;
    cluster.api.dry_run(&katalyst).await?.ensure_no_warnings()?;
    let without_update_policy = katalyst.with("spec/updatePolicy", Value::Null);
    cluster.api.dry_run(&without_update_policy).await?.ensure_warning("only new pods get resources")
}

pub(super) async fn invalid_fields_are_rejected_in_both_kinds(cluster: &mut Cluster) -> Result<()> {
    let build_bounds = |resource: &str, min: &str, max: &str| json!([{"containerName": "app", "minAllowed": {resource: min}, "maxAllowed": {resource: max}}]);
    for (policies, expected_error) in [
        (json!([{}]), "containerPolicies[0].containerName: is empty"),
        (json!([{"containerName": ""}]), "containerPolicies[0].containerName: is empty"),
        (
            json!([{"containerName": "app"}, {"containerName": "app"}]),
            r#"[1].containerName: "app" has a policy already"#,
        ),
        (build_bounds("cpu", "1500m", "1"), "minAllowed[cpu]: 1500m is above maxAllowed, 1000m"),
        (
            build_bounds("memory", "1Gi", "1G"),
            "minAllowed[memory]: 1073741824 is above maxAllowed, 1000000000",
        ),
        (build_bounds("cpu", "0.0005", "1"), "minAllowed[cpu]: 500u is not whole millicores"),
        (build_bounds("memory", "0", "512m"), "maxAllowed[memory]: 512m is not whole bytes"),
        (build_bounds("cpu", "-1", "1"), "minAllowed[cpu]: -1 is negative"),
        (
            build_bounds("cpu", "0", "0"),
            "maxAllowed[cpu]: 0 allows the container none of the resource",
        ),
        (
            json!([{"containerName": "app", "controlledResources": ["ephemeral-storage"]}]),
            r#"controlledResources[0]: "ephemeral-storage" cannot be scaled"#,
        ),
    ] {
        for object in build_both_vpas("fields") {
            cluster
                .api
                .dry_run(&object.with(POLICIES, policies.clone()))
                .await?
                .ensure_invalid(expected_error)?;
        }
    }
    Ok(())
}

pub(super) async fn all_field_errors_are_reported_in_either_katalyst_version(
    cluster: &mut Cluster,
) -> Result<()> {
    let resource_policies = json!([{"resourceName": "cpu", "minAllowed": "2", "maxAllowed": 1}, {"resourceName": "gpu"}]);
    let invalid =
        build_katalyst_vpa("fields").with("apiVersion", format!("{KATALYST_GROUP}/v1alpha2"));
    let invalid = invalid.with_container_policy(
        json!({"containerName": "", "controlledResourcesPolicies": resource_policies}),
    );
    let denial = cluster.api.try_create(&invalid).await?;
    denial.ensure_invalid("KatalystVerticalPodAutoscaler")?;
    let fields =
        get_items(&denial.body["details"]["causes"]).iter().map(|cause| get_text(&cause["field"]));
    let fields: Vec<_> = fields
        .map(|it| it.trim_start_matches("spec.resourcePolicy.containerPolicies[0]."))
        .collect();
    ensure_equal(
        fields,
        [
            "containerName",
            "controlledResourcesPolicies[0].minAllowed",
            "controlledResourcesPolicies[1].resourceName",
        ],
    )?;
    Ok(())
}

pub(super) async fn the_check_metric_excludes_dry_runs(cluster: &mut Cluster) -> Result<()> {
    for (rule, outcome_label, count) in [
        ("names", "refused", 1.0),
        ("policy", "refused", 1.0),
        ("overlap", "passed", 1.0),
        ("names", "passed", 0.0),
    ] {
        let labels =
            [("kind", "KatalystVerticalPodAutoscaler"), ("rule", rule), ("outcome", outcome_label)];
        ensure_equal(cluster.sum_metric("autoscaler_checks_total", &labels).await?, count)?;
    }
    Ok(())
}

pub(super) async fn an_update_is_rejected_only_for_an_error_that_it_adds(
    cluster: &mut Cluster,
) -> Result<()> {
    let invalid_policy = json!({"controlledResources": ["ephemeral-storage"]});
    let stored = build_vpa("fields").named("old").with_container_policy(invalid_policy);
    cluster.replace_configuration(json!({"autoscalers": {"policy": "Audit"}})).await?;
    cluster
        .api
        .try_create(&stored)
        .await?
        .ensure_warning("Audit, not refused: spec.resourcePolicy")?;
    cluster.replace_configuration(json!({})).await?;

    let patch_update_policy = async |mode: Value| {
        cluster.api.try_patch(&stored.path(), json!({"spec": {"updatePolicy": mode}})).await
    };
    patch_update_policy(json!({"updateMode": "Initial"}))
        .await?
        .ensure_warning("cannot be scaled")?;
    let denial = patch_update_policy(json!({"minReplicas": 0})).await?;
    denial.ensure_invalid("minReplicas: 0 is too low")?;
    ensure_equal(get_items(&denial.body["details"]["causes"]).len(), 1)
}
