//! Which clients may call the webhook, and the responses to malformed calls.

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(direct_calls_to_a_replica, start_cluster(), {
        callers_are_checked_with_no_policy,
        a_call_from_a_team_pod_takes_no_hold_and_gets_no_response,
        a_pod_whose_address_is_reported_late_loses_its_connection_and_holds,
        an_address_that_called_before_the_pod_existed_keeps_its_holds,
        malformed_reviews_get_a_clear_error after [
            a_call_from_a_team_pod_takes_no_hold_and_gets_no_response,
        ],
        an_oversized_review_is_rejected_before_it_is_read,
        a_review_of_seventeen_megabytes_is_decided,
        logs_are_structured after [callers_are_checked_with_no_policy],
    })]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_node().start().await
}

async fn callers_are_checked_with_no_policy(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("early", 1).await?;
    let (caller, replica) = (create_pod_client(cluster, "early-0").await?, &cluster.replicas[0]);
    // The API server's watch cache may not have the pod's IP address yet.
    wait_until(async || ensure_equal(caller.post(replica, "/replications", "{}").await?.code, 403))
        .await?;
    for path in ["/policies", "/policies/tenancy", "/usage", "/classes"] {
        let response = caller.post(replica, path, "{}").await?;
        assert_eq!(
            (response.code, &*response.text()),
            (403, "only the API server may call"),
            "{path}"
        );
    }
    ensure_equal(
        build_webhook_client(cluster).await?.post(replica, "/replications", "{}").await?.code,
        400,
    )?;
    let metrics = replica.get_metrics().await?;
    ensure!(metrics.contains(r#"watch="namespaces""#) && !metrics.contains(r#"watch="pods""#));
    Ok(())
}

async fn a_call_from_a_team_pod_takes_no_hold_and_gets_no_response(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 10)).await?;
    let (replica, review) = (&cluster.replicas[0], build_admission_review(&build_pod("shop-0")));
    let callers =
        [create_pod_client(cluster, "shop-0").await?, create_pod_client(cluster, "default").await?];
    let api_server_proxy = create_pod_client(cluster, "kube-system").await?;
    // Watch events are ordered, so a replica that has counted this pod has the addresses of the
    // earlier pods.
    cluster.api.create(&build_pod("shop-0")).await?;
    cluster.wait_for_replica_usage("shop", "pods", "2").await?;

    let count_rejections =
        async || replica.sum_metric("rejected_calls_total", &[("reason", "caller")]).await;
    let before = count_rejections().await?;
    for caller in callers {
        let response = caller.post(replica, "/quotas", &review).await;
        assert!(response.is_err(), "a pod got a response: {response:?}");
    }
    assert_eq!(count_rejections().await? - before, 2.0);
    assert_eq!(replica.get_quota_metric("held", "shop", "pods").await?, 0.0);

    let response = api_server_proxy.post(replica, "/quotas", &review).await?;
    ensure_contains(&response.text(), r#""allowed":true"#)
}

/// A pod that no node runs, so that only the test writes its status.
fn build_unscheduled_pod(namespace: &str) -> Object {
    build_pod(namespace).named("late").with("spec/schedulerName", "none")
}

async fn report_address(cluster: &Cluster, pod: &Object, address: &str) -> Result<()> {
    let status = json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}});
    cluster.api.patch(&pod.subresource_path("status"), status).await.map(drop)
}

async fn a_pod_whose_address_is_reported_late_loses_its_connection_and_holds(
    cluster: &mut Cluster,
) -> Result<()> {
    const ADDRESS: &str = "127.200.0.1";
    cluster.create_team_with_quota(1, build_quota("late").hard("pods", 10)).await?;
    let (replica, unscheduled_pod) = (&cluster.replicas[0], build_unscheduled_pod("late-0"));
    cluster.api.create(&unscheduled_pod).await?;
    cluster.wait_for_replica_usage("late", "pods", "1").await?;
    let caller = build_webhook_client(cluster).await?.with_source_address(ADDRESS.parse()?);
    let connection_closed =
        caller.keep_connection_open(replica, &build_admission_review(&build_pod("late-0"))).await?;
    ensure_equal(replica.get_quota_metric("held", "late", "pods").await?, 1.0)?;

    report_address(cluster, &unscheduled_pod, ADDRESS).await?;
    connection_closed.await?;
    let log_line = format!(r#"released its holds","address":"{ADDRESS}""#);
    replica.wait_for_log(&log_line).await?;
    ensure_equal(replica.get_quota_metric("held", "late", "pods").await?, 0.0)
}

async fn an_address_that_called_before_the_pod_existed_keeps_its_holds(
    cluster: &mut Cluster,
) -> Result<()> {
    const ADDRESS: &str = "127.200.0.2";
    cluster.create_team_with_quota(1, build_quota("reused").hard("pods", 10)).await?;
    let (replica, unscheduled_pod) = (&cluster.replicas[0], build_unscheduled_pod("reused-0"));
    let api_server = build_webhook_client(cluster).await?.with_source_address(ADDRESS.parse()?);
    api_server.post(replica, "/quotas", &build_admission_review(&build_pod("reused-0"))).await?;
    // `creationTimestamp` has a resolution of one second.
    let called_at = jiff::Timestamp::now().as_second();
    wait_until(async || ensure_equal(jiff::Timestamp::now().as_second() > called_at, true)).await?;

    cluster.api.create(&unscheduled_pod).await?;
    report_address(cluster, &unscheduled_pod, ADDRESS).await?;
    let log_line = format!(r#"an API server may have used","address":"{ADDRESS}""#);
    replica.wait_for_log(&log_line).await?;
    ensure_equal(replica.get_quota_metric("held", "reused", "pods").await?, 1.0)
}

async fn malformed_reviews_get_a_clear_error(cluster: &mut Cluster) -> Result<()> {
    let (caller, replica) = (build_webhook_client(cluster).await?, &cluster.replicas[0]);
    let valid_review = build_admission_review(&build_pod("shop-0"));
    let bodies = [
        String::new(),
        "not JSON".into(),
        "{}".into(),
        "[".repeat(100_000),
        valid_review[..valid_review.len() / 2].into(),
        valid_review.replace("CREATE", "UPDATE"),
        build_admission_review(&build_pod("shop-0").requests("cpu", "plenty")),
        build_admission_review(&build_pod("shop-0").with("spec/containers", 3)),
    ];
    for body in &bodies {
        for path in ["/quotas", "/audit", "/policies"] {
            let response = caller.post(replica, path, body).await?;
            assert_eq!(response.code, 400, "{path} {body:.200}: {}", response.text());
            ensure_contains(&response.text(), "the AdmissionReview cannot be read: ")?;
        }
    }
    assert_eq!(caller.post(replica, "/other", &valid_review).await?.code, 404);
    ensure_equal(caller.send(replica, "GET /quotas", "Content-Length: 0", "").await?.code, 405)
}

async fn an_oversized_review_is_rejected_before_it_is_read(cluster: &mut Cluster) -> Result<()> {
    const BODY_BYTES: usize = (32 << 20) + 1;
    let (caller, replica) = (build_webhook_client(cluster).await?, &cluster.replicas[0]);
    let with_content_length = (format!("Content-Length: {BODY_BYTES}"), String::new());
    let chunked = (
        "Transfer-Encoding: chunked".into(),
        format!("{BODY_BYTES:x}\r\n{}", " ".repeat(BODY_BYTES)),
    );
    for (framing, body) in [with_content_length, chunked] {
        let response = caller.send(replica, "POST /quotas", &framing, &body).await?;
        assert_eq!((response.code, &*response.text()), (413, "the review is larger than 32 MiB"));
    }
    ensure_equal(replica.sum_metric("rejected_calls_total", &[("reason", "too_large")]).await?, 2.0)
}

async fn a_review_of_seventeen_megabytes_is_decided(cluster: &mut Cluster) -> Result<()> {
    let batch =
        build_quota("batch").hard("pods", 0).with("spec/quota/scopes", json!(["Terminating"]));
    cluster.create_team_with_quota(1, batch).await?;
    // The API server encodes each `<` as six bytes, and the review of an update contains the pod
    // twice.
    let large = build_pod("batch-0").named("large").with("spec/schedulerName", "none");
    let large = large.with("spec/containers/0/args", json!(["<".repeat(1_420_000)]));
    let _cpu_permit = acquire_exclusive_cpu().await?;
    cluster.api.create(&large).await?;
    let deadline = json!({"spec": {"activeDeadlineSeconds": 60}});
    cluster
        .api
        .try_patch(&large.path(), deadline)
        .await?
        .ensure_denied("exceeded quota: batch, pods")
}

async fn logs_are_structured(cluster: &mut Cluster) -> Result<()> {
    let log = std::fs::read_to_string(cluster.replicas[0].process().log_path())?;
    let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let denial = lines.iter().find(|line| line["message"] == "refused a caller");
    ensure_contains(
        get_text(&denial.context("the refusal was not logged")?["error"]),
        "is a pod in early-0",
    )
}
