//! Sends autoscaler reviews to each replica.

use crate::harness::*;

/// Creates the namespace `name` with the Deployment `web`, which has three replicas of the
/// container `app`.
pub(super) async fn create_namespace_with_deployment(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.api.create(&build_namespace(name)).await?;
    let template = build_pod(name).requests("memory", "100Mi").limits("memory", "1Gi");
    cluster.api.create(&build_deployment(&template, 3)).await?;
    wait_on_every_replica(cluster, &build_vpa(name), |response| {
        response.ensure_no_warnings().map(drop)
    })
    .await
}

/// Waits until a dry-run create of `object` passes `check` on each replica, and through the API
/// server.
pub(super) async fn wait_on_every_replica(
    cluster: &Cluster,
    object: &Object,
    check: impl Fn(ApiResponse) -> Result<()>,
) -> Result<()> {
    for index in 0..cluster.replicas.len() {
        wait_until(async || check(send_create_review(cluster, index, object, true).await?)).await?;
    }
    wait_until(async || check(cluster.api.dry_run(object).await?)).await
}

/// Sends the AdmissionReview for a create of `object` directly to the replica with index `replica`.
pub(super) async fn send_create_review(
    cluster: &Cluster,
    replica: usize,
    object: &Object,
    is_dry_run: bool,
) -> Result<ApiResponse> {
    let collection = object.collection_path();
    let parts: Vec<_> = collection.split('/').collect();
    let request = json!({
        "uid": "review",
        "resource": {"group": parts[2], "version": parts[3], "resource": parts[6]},
        "namespace": parts[5],
        "operation": "CREATE",
        "dryRun": is_dry_run,
        "object": object.json,
    });
    let (client, review) =
        (WebhookClient::new(&cluster.get_ca_bundle().await?), json!({"request": request}));
    let http_response =
        client.post(&cluster.replicas[replica], "/autoscalers", &review.to_string()).await?;
    let mut response_review: Value =
        serde_json::from_slice(&http_response.error_for_status()?.body)?;
    let response = response_review["response"].take();
    Ok(ApiResponse {
        code: response["status"]["code"].as_u64().unwrap_or(201).try_into()?,
        warnings: get_items(&response["warnings"])
            .iter()
            .map(|it| get_text(it).to_owned())
            .collect(),
        body: response["status"].clone(),
    })
}

pub(super) fn build_both_vpas(namespace: &str) -> [Object; 2] {
    [build_vpa(namespace), build_katalyst_vpa(namespace)]
}
