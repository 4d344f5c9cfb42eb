//! Policies that cannot be enforced are rejected, and a degraded replica keeps its last valid
//! state.

use std::time::Duration;

use plimsoll_sandbox::Replica;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(invalid_policies_are_rejected_when_saved, start_tenancy_cluster(), {
            a_key_on_an_unlistable_kind_is_rejected,
            an_update_is_rejected_only_for_an_added_kind,
            embedded_objects_are_validated_as_by_the_api_server,
            contradictory_limit_ranges_are_rejected,
        }),
        scenario!(a_degraded_replica_keeps_its_policies, start_proxied_cluster(), {
            a_failed_list_is_named_in_a_usage_review,
            a_slow_live_read_falls_back_to_the_cached_class,
            an_undecodable_configuration_is_rejected
            => an_undecodable_configuration_is_not_replaced_by_defaults
            => a_starting_replica_is_not_ready_with_an_undecodable_configuration,
        }),
    ]
}

async fn start_tenancy_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_value("tenancy.enabled=true").start().await
}

async fn start_proxied_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_fault_proxies().start().await
}

fn build_budget_tenant(name: &str, hard: Value) -> Object {
    build_tenant(name).with("spec/rules", json!([{"quota": [{"name": "objects", "hard": hard}]}]))
}

async fn a_key_on_an_unlistable_kind_is_rejected(cluster: &mut Cluster) -> Result<()> {
    // The last kind has no CRD. Once it has one, every create of that kind would be denied.
    for (key, kind) in [
        ("secrets", "secrets"),
        ("count/ingresses.networking.k8s.io", "ingresses.networking.k8s.io"),
        ("count/widgets.example.com", "widgets.example.com"),
    ] {
        for (policy, path) in [
            (build_quota("objects").hard(key, 1), "spec.quota"),
            (build_budget_tenant("objects", json!({key: 1})), "spec.rules[0].quota[0]"),
        ] {
            let response = cluster.api.try_create(&policy).await?;
            response.ensure_invalid(&format!("{path}.hard[{key}]: "))?;
            response.ensure_invalid(&format!("add {kind} to the chart value rbac.countedKinds"))?;
        }
    }
    let listable = build_budget_tenant("objects", json!({"count/jobs.batch": 1}));
    let listable = listable.with("spec/resourceQuotas/items", json!([{"hard": {"secrets": 1}}]));
    cluster.api.dry_run(&listable).await?.ensure_admitted().map(drop)
}

async fn an_update_is_rejected_only_for_an_added_kind(cluster: &mut Cluster) -> Result<()> {
    let builders: [fn(Value) -> Object; 2] = [
        |hard| build_quota("stored").with("spec/quota/hard", hard),
        |hard| build_budget_tenant("stored", hard),
    ];
    let set_counted_kinds = async |kinds: &str| {
        cluster
            .run_helm(
                "upgrade",
                &["--reuse-values", "--set-json", &format!("rbac.countedKinds={kinds}")],
            )
            .await
    };
    set_counted_kinds(r#"["secrets"]"#).await?;
    for build in builders {
        wait_until(async || cluster.api.create(&build(json!({"secrets": 1}))).await).await?;
    }
    set_counted_kinds("[]").await?;
    for build in builders {
        let response = cluster.api.update(&build(json!({"secrets": 2}))).await?;
        response.ensure_warning("add secrets to the chart value")?;
        let response = cluster.api.update(&build(json!({"secrets": 2, "configmaps": 1}))).await?;
        response.ensure_invalid("add configmaps to the chart value")?;
        ensure_equal(get_items(&response.body["details"]["causes"]).len(), 1)?;
    }
    Ok(())
}

/// Each case is a kind, and the spec of one object or the labels of a namespace.
const EMBEDDED_CASES: &str = include_str!("validation-cases.yaml");

async fn embedded_objects_are_validated_as_by_the_api_server(cluster: &mut Cluster) -> Result<()> {
    let cases: Value = serde_saphyr::from_str(EMBEDDED_CASES)?;
    for (kind, api_version, field) in [
        ("LimitRange", "v1", "limitRanges/items"),
        ("NetworkPolicy", "networking.k8s.io/v1", "networkPolicies/items"),
        ("ResourceQuota", "v1", "resourceQuotas/items"),
        ("Namespace", "v1", "namespaceOptions/additionalMetadataList"),
    ] {
        for (validity, expected_code) in [("valid", 201), ("invalid", 422)] {
            let specs = get_items(&cases[kind][validity]);
            ensure!(!specs.is_empty(), "there are no {validity} cases of {kind}");
            for spec in specs {
                let native = match kind {
                    "Namespace" => {
                        build_namespace("embedded").with("metadata/labels", spec["labels"].clone())
                    }
                    _ => Object::new(api_version, kind)
                        .in_namespace("default")
                        .with("spec", spec.clone()),
                };
                let tenant = build_tenant("embedded").with(&format!("spec/{field}"), json!([spec]));
                for object in [native, tenant] {
                    let response = cluster.api.dry_run(&object).await?;
                    let describe_case = || format!("{}: {}", object.json, response.message());
                    ensure_equal(response.code, expected_code).with_context(describe_case)?;
                }
            }
        }
    }
    Ok(())
}

async fn contradictory_limit_ranges_are_rejected(cluster: &mut Cluster) -> Result<()> {
    let ranges = [("min", "512Mi"), ("max", "256Mi")].map(
        |(field, memory)| json!({"limits": [{"type": "Container", field: {"memory": memory}}]}),
    );
    let tenant = build_tenant("lab").with("spec/limitRanges/items", json!(ranges));
    let expected =
        "items[0].limits[0].min[memory]: 512Mi is greater than the Container max of 256Mi";
    cluster.api.try_create(&tenant).await?.ensure_invalid(expected)
}

async fn a_failed_list_is_named_in_a_usage_review(cluster: &mut Cluster) -> Result<()> {
    let proxy = cluster.replicas[0].proxy()?;
    proxy.fail_lists("runtimeclasses", true);
    cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 1)).await?;
    let review = build_usage_review("shop-0");
    let result = wait_until(async || {
        cluster.api.without_retry().dry_run(&review).await?.ensure_failed(429, "runtimeclasses")
    })
    .await;
    proxy.clear_faults();
    result?;
    wait_until(async || cluster.api.dry_run(&review).await?.ensure_admitted()).await.map(drop)
}

async fn a_slow_live_read_falls_back_to_the_cached_class(cluster: &mut Cluster) -> Result<()> {
    cluster.create_ready_class(&build_overcommit_class("dense")).await?;
    // A label that names a missing class makes the webhook read the classes live.
    let labelled_pod = build_pod_with_cpu_limit("default", "1").label(CLASS_LABEL, "missing");
    let check_denial =
        async || cluster.api.dry_run(&labelled_pod).await?.ensure_denied("OvercommitClass");
    wait_until(check_denial).await?;
    let proxy = cluster.replicas[0].proxy()?;
    proxy.set_delay(Duration::from_secs(3));
    let result = wait_until(check_denial).await;
    proxy.clear_faults();
    result
}

async fn set_failure_policy(cluster: &Cluster, value: &str) -> Result<ApiResponse> {
    cluster.api.update(&build_configuration(json!({"overcommit": {"failurePolicy": value}}))).await
}

async fn an_undecodable_configuration_is_rejected(cluster: &mut Cluster) -> Result<()> {
    cluster.replace_configuration(json!({"mode": "Audit"})).await?;
    cluster.create_team_with_quota(1, build_quota("audited").hard("pods", 0)).await?;
    let remove_enum = r#"[{"op": "remove", "path":
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/overcommit/properties/failurePolicy/enum"}]"#;
    let crd = "crd/plimsollconfigurations.plimsoll.dev";
    cluster.sandbox.run_kubectl(&["patch", crd, "--type=json", "-p", remove_enum]).await?;
    wait_until(async || {
        set_failure_policy(cluster, "Later").await?.ensure_invalid("unknown variant `Later`")
    })
    .await?;
    Ok(())
}

async fn an_undecodable_configuration_is_not_replaced_by_defaults(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.enable_break_glass().await?;
    wait_until(async || set_failure_policy(cluster, "Later").await?.ensure_admitted()).await?;
    cluster.clear_break_glass().await?;
    // A replica that rejoins lists the configuration again.
    let list_replica_leases = async || {
        let mut names = Vec::from_iter(
            cluster
                .api
                .list(&get_leases_path())
                .await?
                .iter()
                .map(|it| get_text(&it["metadata"]["name"]).to_owned()),
        );
        names.retain(|name| name.starts_with("plimsoll-replica-"));
        anyhow::Ok(names)
    };
    let former_leases = list_replica_leases().await?;
    for name in &former_leases {
        cluster.api.delete(&format!("{}/{name}", get_leases_path())).await?;
    }
    wait_until(async || {
        ensure!(
            list_replica_leases().await?.iter().any(|name| !former_leases.contains(name)),
            "no new Lease"
        );
        ensure_equal(cluster.replicas[0].sum_metric("admitting", &[]).await?, 1.0)
    })
    .await?;
    cluster.api.wait_for_warning(&build_pod("audited-0"), "Audit").await?;
    Ok(())
}

async fn a_starting_replica_is_not_ready_with_an_undecodable_configuration(
    cluster: &mut Cluster,
) -> Result<()> {
    let kubeconfig =
        cluster.sandbox.create_service_account_kubeconfig(NAMESPACE, "plimsoll").await?;
    let args = cluster.get_chart_args().await?;
    let starting_replica =
        Replica::spawn(BINARY, kubeconfig, &Vec::from_iter(args.iter().map(String::as_str)))?;
    let expected = "cannot be decoded: spec.overcommit.failurePolicy: unknown variant `Later`";
    wait_until(async || {
        let response = starting_replica.probe_readiness().await?;
        ensure_equal(response.code, 503)?;
        ensure_contains(&response.text(), expected)
    })
    .await?;
    set_failure_policy(cluster, "Ignore").await?.ensure_admitted()?;
    starting_replica.wait_ready().await
}
