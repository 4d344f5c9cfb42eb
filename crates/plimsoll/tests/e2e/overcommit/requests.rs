//! The requests that an OvercommitClass computes.

use plimsoll_sandbox::{CertificateAuthority, Port};

use super::support::*;
use crate::harness::*;

fn build_container(name: &str, limits: Value) -> Value {
    json!({"name": name, "image": "example.invalid/app", "resources": {"limits": limits}})
}

pub(super) fn build_sidecar(limits: Value) -> Value {
    let mut sidecar = build_container("proxy", limits);
    sidecar["restartPolicy"] = "Always".into();
    sidecar
}

pub(super) async fn requests_are_scaled_exactly_from_limits(cluster: &mut Cluster) -> Result<()> {
    cluster.replace_configuration(build_fail_closed_spec(json!({}))).await?;
    create_class_and_namespace(cluster, build_overcommit_class("dense")).await?;
    let limits = json!({"cpu": "1500m", "memory": "1Gi"});
    let pod_with_init_containers =
        build_pod("dense").with("spec/containers/0/resources/limits", limits.clone()).with(
            "spec/initContainers",
            json!([build_container("setup", limits.clone()), build_sidecar(limits.clone())]),
        );
    let stored = wait_for_requests(cluster, &pod_with_init_containers, "300m 768Mi")
        .await?
        .ensure_no_warnings()?;
    for init in get_items(&stored["spec"]["initContainers"]) {
        ensure_equal(format_requests(init), "300m 768Mi")?;
    }
    ensure_equal(&stored["spec"]["containers"][0]["resources"]["limits"], &limits)?;
    ensure_equal(format_annotations(&stored), "dense 0.2 0.75")?;
    Ok(())
}

pub(super) async fn a_lower_request_is_kept_and_small_amounts_are_rounded(
    cluster: &mut Cluster,
) -> Result<()> {
    wait_for_requests(
        cluster,
        &build_pod_with_cpu_limit("dense", "2").requests("memory", "64Mi"),
        "400m 64Mi",
    )
    .await?
    .ensure_no_warnings()?;
    wait_for_requests(
        cluster,
        &build_pod_with_cpu_limit("dense", "3m").limits("memory", "1100Ki"),
        "1m 1Mi",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_pod_without_limits_is_skipped(cluster: &mut Cluster) -> Result<()> {
    ensure_equal(
        format_first_requests(
            &cluster.api.create(&build_pod("dense").requests("cpu", "50m")).await?,
        ),
        "50m -",
    )?;
    ensure_equal(
        cluster
            .sum_metric("overcommit_calls_total", &[("class", "dense"), ("outcome", "skipped")])
            .await?,
        1.0,
    )?;
    Ok(())
}

pub(super) async fn ratios_are_applied_exactly(cluster: &mut Cluster) -> Result<()> {
    for (name, [cpu, memory], [cpu_limit, memory_limit], expected) in [
        ("odd", [0.35, 0.29], ["700m", "100Mi"], "245m 29Mi"),
        ("bytes", [1.0, 0.7], ["700m", "1Gi"], "700m 751619276"),
    ] {
        cluster
            .create_ready_class(
                &build_overcommit_class(name)
                    .with("spec/cpuOvercommit", cpu)
                    .with("spec/memoryOvercommit", memory),
            )
            .await?;
        let pod = build_pod_with_cpu_limit("dense", cpu_limit).limits("memory", memory_limit);
        wait_for_requests(cluster, &pod.label(CLASS_LABEL, name), expected).await?;
    }
    Ok(())
}

pub(super) async fn a_request_that_was_set_lower_is_raised_only_by_override(
    cluster: &mut Cluster,
) -> Result<()> {
    let override_class = build_overcommit_class("forceful")
        .with("spec/strategy", "Override")
        .with("spec/memoryOvercommit", 1);
    cluster.create_ready_class(&override_class).await?;
    let low_request_pod = build_pod_with_cpu_limit("dense", "4")
        .requests("cpu", "100m")
        .limits("memory", "1Gi")
        .requests("memory", "256Mi");
    wait_for_requests(cluster, &low_request_pod, "100m 256Mi").await?.ensure_no_warnings()?;
    let raised =
        wait_for_requests(cluster, &low_request_pod.label(CLASS_LABEL, "forceful"), "800m 256Mi")
            .await?;
    raised.ensure_warning("replaced requests: cpu of app from 100m to 800m")?;

    let lowered = wait_for_requests(
        cluster,
        &build_pod_with_cpu_limit("dense", "1").requests("cpu", "900m"),
        "200m -",
    )
    .await?;
    lowered.ensure_warning(
        "OvercommitClass dense (cpu 0.2, memory 0.75) replaced requests: cpu of app from 900m",
    )?;
    ensure_equal(format_annotations(&lowered.body), "dense 0.2 0.75")
}

pub(super) async fn limit_ranges_bound_the_result(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_ready_class(&build_overcommit_class("half").with("spec/cpuOvercommit", 0.5))
        .await?;
    let build_ratio_item =
        |level, max_ratio| json!({"type": level, "maxLimitRequestRatio": {"cpu": max_ratio}});
    for (index, (class, item, limit, expected)) in [
        ("dense", json!({"type": "Container", "min": {"cpu": "100m"}}), "400m", "100m -"),
        ("dense", build_ratio_item("Container", "3"), "1", "334m -"),
        ("half", build_ratio_item("Container", "2"), "333m", "167m -"),
        ("dense", json!({"type": "Pod", "min": {"cpu": "300m"}}), "1", "1 -"),
        ("dense", build_ratio_item("Pod", "4"), "1", "1 -"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("ranged-{index}");
        cluster.sandbox.create_namespace(&name, &[(CLASS_LABEL, class)]).await?;
        cluster.api.create(&build_limit_range(&name, item.clone())).await?;
        let response =
            wait_for_requests(cluster, &build_pod_with_cpu_limit(&name, limit), expected).await?;
        if item["type"] == "Pod" {
            response.ensure_warning(
                "leaves cpu unscaled: LimitRange bounds would refuse a pod that requests 200m",
            )?;
        }
    }
    let stricter =
        build_limit_range("ranged-0", json!({"type": "Container", "min": {"cpu": "150m"}}));
    cluster.api.create(&stricter.named("stricter")).await?;
    wait_for_requests(cluster, &build_pod_with_cpu_limit("ranged-0", "400m"), "150m -")
        .await
        .map(drop)
}

pub(super) async fn guaranteed_pods_are_exempt_or_get_a_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster
        .create_ready_class(
            &build_overcommit_class("cores").with("spec/spareGuaranteed", "WholeCores"),
        )
        .await?;
    cluster
        .create_ready_class(&build_overcommit_class("gentle").with("spec/spareGuaranteed", "All"))
        .await?;
    let build_guaranteed_pod = |class, cpu| {
        build_pod_with_cpu_limit("dense", cpu).limits("memory", "1Gi").label(CLASS_LABEL, class)
    };
    wait_for_requests(cluster, &build_guaranteed_pod("dense", "2"), "400m 768Mi")
        .await?
        .ensure_warning("gets no exclusive cores")?;
    wait_for_requests(cluster, &build_guaranteed_pod("cores", "2"), "2 1Gi")
        .await?
        .ensure_no_warnings()?;
    wait_for_requests(cluster, &build_guaranteed_pod("cores", "500m"), "100m 768Mi")
        .await?
        .ensure_no_warnings()?;
    wait_for_requests(cluster, &build_guaranteed_pod("gentle", "500m"), "500m 1Gi")
        .await?
        .ensure_no_warnings()?;
    wait_for_requests(
        cluster,
        &build_pod_with_cpu_limit("dense", "2").label(CLASS_LABEL, "gentle"),
        "400m -",
    )
    .await?
    .ensure_no_warnings()
    .map(drop)
}

pub(super) async fn no_annotation_is_trusted(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_ready_class(
            &build_overcommit_class("picky").with("spec/excludedNamespaces", r"^de\w+e$"),
        )
        .await?;
    let forged =
        json!({"plimsoll.dev/overcommit-applied": "dense", "plimsoll.dev/overcommit-cpu": "1"});
    let pod = build_pod_with_cpu_limit("dense", "1").with("metadata/annotations", forged);
    ensure_equal(
        format_annotations(&wait_for_requests(cluster, &pod, "200m -").await?.body),
        "dense 0.2 0.75",
    )?;
    ensure_equal(
        format_annotations(
            &wait_for_requests(cluster, &pod.label(CLASS_LABEL, "picky"), "1 -").await?.body,
        ),
        "",
    )
}

pub(super) async fn a_sidecar_that_is_injected_later_is_scaled(
    cluster: &mut Cluster,
) -> Result<()> {
    let (ca, port) = (CertificateAuthority::new()?, Port::reserve()?);
    let identity = ca.issue_certificate(&["127.0.0.1"])?;
    let injected = build_container("injected", json!({"cpu": "500m"}));
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": injected}]).to_string();
    let (certificate, key) = (identity.cert_pem.as_bytes(), identity.key_pem.as_bytes());
    let injector = plimsoll_operator::serve_noop(port.address(), certificate, key, Some(&patch));

    let bundle = k8s_openapi::ByteString(ca.cert_pem().into());
    let webhook = json!({
        "name": "inject.example.com",
        "clientConfig": {"url": format!("https://{}", port.address()), "caBundle": bundle},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {"inject": "yes"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    // The API server calls webhook configurations in name order.
    let webhook_configuration =
        Object::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration").named("zz");
    cluster.api.create(&webhook_configuration.clone().with("webhooks", json!([webhook]))).await?;
    let pod = build_pod_with_cpu_limit("dense", "1").label("inject", "yes");
    let pod_with_limits = pod.clone().with("spec/resources/limits", json!({"cpu": "1"}));
    let check = wait_until(async || {
        let stored = cluster.api.dry_run(&pod).await?.ensure_admitted()?;
        ensure_equal(
            get_items(&stored["spec"]["containers"])
                .iter()
                .map(format_requests)
                .collect::<Vec<_>>(),
            ["200m -", "100m -"],
        )?;
        ensure_equal(
            format_requests(
                &cluster.api.dry_run(&pod_with_limits).await?.ensure_admitted()?["spec"],
            ),
            "300m -",
        )
    });
    tokio::select! {
        served = injector => served?,
        checked = check => checked?,
    }
    cluster.api.delete(&webhook_configuration.path()).await.map(drop)
}

pub(super) async fn pod_level_requests_cover_the_containers(cluster: &mut Cluster) -> Result<()> {
    let with_pod_resources = |pod: Object, resources| pod.with("spec/resources", resources);
    let limits = json!({"limits": {"cpu": "2", "memory": "2Gi"}});
    let get_pod_requests = async |pod| {
        anyhow::Ok(format_requests(&cluster.api.dry_run(&pod).await?.ensure_admitted()?["spec"]))
    };
    ensure_equal(
        get_pod_requests(with_pod_resources(build_pod("dense"), limits.clone())).await?,
        "400m 1536Mi",
    )?;
    ensure_equal(
        get_pod_requests(with_pod_resources(build_pod("dense").requests("cpu", "700m"), limits))
            .await?,
        "700m 1536Mi",
    )?;

    let low_request_pod = with_pod_resources(
        build_pod_with_cpu_limit("dense", "4").requests("cpu", "100m"),
        json!({"requests": {"cpu": "200m"}}),
    );
    let response =
        wait_for_requests(cluster, &low_request_pod.label(CLASS_LABEL, "forceful"), "100m -")
            .await?;
    response.ensure_warning("its containers would request 800m, and the pod has 200m")
}

pub(super) async fn quotas_charge_the_scaled_request(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(1, build_quota("spark").hard("requests.cpu", 3).hard("pods", 1000))
        .await?;
    let executor =
        build_pod_with_cpu_limit("spark-0", "4").requests("cpu", "4").label(CLASS_LABEL, "half");
    ensure_equal(format_first_requests(&cluster.api.create(&executor).await?), "2 -")?;
    cluster.wait_for_status_usage("spark", "requests.cpu", "2").await?;
    cluster.api.try_create(&executor).await?.ensure_denied("requested=2, used=2")?;

    // A change to a setting that quotas do not read keeps the replica's unused share.
    let get_unused_capacity =
        async || cluster.replicas[0].get_quota_metric("spare", "spark", "pods").await;
    assert!(get_unused_capacity().await? > 0.0);
    let mut changed = build_fail_closed_spec(json!({}));
    changed["autoscalers"] = json!({"quota": "Off"});
    cluster.replace_configuration(changed).await?;
    assert!(get_unused_capacity().await? > 0.0);
    cluster.api.delete(&build_quota("spark").path()).await.map(drop)
}
