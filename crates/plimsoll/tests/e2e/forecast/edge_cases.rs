//! `check` and `why` with failed Jobs, terminating namespaces, Pod Security and an outage.

use super::support::*;
use crate::harness::*;

pub(super) async fn a_failed_job_is_explained(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("jobs").hard("requests.cpu", 1)).await?;
    let pod = build_pod("jobs-0").requests("cpu", "2").with("spec/restartPolicy", "Never");
    let job =
        Object::new("batch/v1", "Job").in_namespace("jobs-0").named("late").with_pod_template(pod);
    cluster.api.create(&job).await?;
    wait_until(async || {
        ensure_contains(&run_kubectl(cluster, "get events -n jobs-0").await?, "exceeded quota")
    })
    .await?;
    cluster.api.patch(&job.path(), json!({"spec": {"activeDeadlineSeconds": 1}})).await?;
    let cause = wait_for_cause(cluster, "job/late -n jobs-0", "JobFailed").await?;
    ensure_contains(
        get_text(&cause["message"]),
        "Job late failed without ever having a pod: DeadlineExceeded",
    )?;
    ensure_equal(
        &wait_for_cause(cluster, "job/late -n jobs-0", "PodCreationFailed").await?["policy"]["name"],
        "jobs",
    )?;
    cluster
        .wait_for_output("why job/late -n jobs-0", "A new Job late has room for 0 of 1 pods")
        .await
}

pub(super) async fn a_terminating_namespace_gets_no_grant(cluster: &mut Cluster) -> Result<()> {
    let terminating = build_namespace("closing")
        .label("team", "closing")
        .with("metadata/finalizers", json!(["example.test/hold"]));
    let pool = build_pool("closing").hard("pods", 9);
    cluster.api.create(&terminating).await?;
    cluster.api.delete(&terminating.path()).await?;

    let input = [pool, build_claim("closing", "a", json!({"pods": 1}))];
    let report = cluster.run_check(&input, "--cluster").await?.ensure_exit_code(1)?;
    ensure_contains(&report, "namespace closing is terminating")?;
    ensure!(
        !report.contains("plimsoll-pool-closing"),
        "a terminating namespace got a grant: {report}"
    );
    Ok(())
}

pub(super) async fn an_update_fails_only_for_an_error_that_it_adds(
    cluster: &mut Cluster,
) -> Result<()> {
    let invalid = build_configuration(json!({"protectedNamespaceRegex": "("}));
    wait_for_check_result(
        cluster,
        std::slice::from_ref(&invalid),
        "--cluster",
        1,
        "is invalid: spec.protectedNamespaceRegex",
    )
    .await?;
    // No replica is left to restore the webhooks, so the invalid value can be stored.
    cluster.api.delete(VALIDATING_CONFIGURATION).await?;
    wait_until(async || cluster.api.update(&invalid).await?.ensure_admitted()).await?;
    wait_for_check_result(
        cluster,
        &[invalid.clone().with("spec/forceTenantPrefix", false)],
        "--cluster",
        0,
        "0 errors",
    )
    .await?;
    cluster.api.delete(&invalid.path()).await.map(drop)
}

pub(super) async fn a_kustomization_is_rendered(cluster: &mut Cluster) -> Result<()> {
    let directory = cluster.sandbox.directory().join("overlay");
    std::fs::create_dir_all(&directory)?;
    std::fs::write(
        directory.join("web.json"),
        build_web_deployment("fleet-0", 1, "1").json.to_string(),
    )?;
    std::fs::write(
        directory.join("kustomization.yaml"),
        "{resources: [web.json], replicas: [{name: web, count: 7}]}",
    )?;
    let check_kustomization = async |argument: &str| {
        let mut command = tokio::process::Command::from(cluster.sandbox.build_command(BINARY));
        command
            .env("PATH", cluster.sandbox.binaries().directory())
            .current_dir(cluster.sandbox.directory());
        anyhow::Ok(command.args(["check", "--cluster", "-k", argument]).output().await?)
    };
    ensure_contains(
        &String::from_utf8(check_kustomization("overlay").await?.stdout)?,
        "Deployment web has room for 2 of 7 pods",
    )?;
    let failed = check_kustomization("missing").await?;
    ensure_equal(failed.status.code(), Some(2))?;
    ensure_contains(&String::from_utf8(failed.stderr)?, "<kubectl kustomize missing> failed")
}

/// Each case changes one field of a pod that the `restricted` level allows.
pub(super) async fn pod_security_agrees_with_the_api_server(cluster: &mut Cluster) -> Result<()> {
    let cases: Vec<(String, Value)> =
        serde_saphyr::from_str(include_str!("pod-security-cases.yaml"))?;
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    for level in ["baseline", "restricted"] {
        cluster.create_team(level, 1).await?;
        let name = format!("{level}-0");
        cluster
            .api
            .update(&build_namespace(&name).label("pod-security.kubernetes.io/enforce", level))
            .await?
            .ensure_admitted()?;
        let base = build_pod(&name)
            .with(
                "spec/securityContext",
                json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}),
            )
            .with("spec/containers/0/securityContext", context.clone());
        cluster
            .api
            .wait_for_denial(&base.clone().with("spec/hostPID", true), "PodSecurity")
            .await?;
        let build_case = |(index, (path, value)): (usize, &(String, Value))| {
            base.clone().named(&format!("case-{index}")).with(path, value.clone())
        };
        let pods: Vec<_> = cases.iter().enumerate().map(build_case).collect();
        let report = cluster.run_check(&pods, "--cluster -o json").await?.parse_json()?;
        for (pod, case) in pods.iter().zip(&cases) {
            let response = cluster.api.dry_run(pod).await?;
            let is_denied = response.message().contains("violates PodSecurity");
            ensure!(is_denied || response.code < 300, "{case:?}: {}", response.message());
            let is_predicted = get_items(&report["notes"])
                .iter()
                .any(|it| it["object"]["name"] == pod.name() && it["reason"] == "Denied");
            ensure!(
                is_denied == is_predicted,
                "{level}, {case:?}: denied is {is_denied}, and predicted is {is_predicted}"
            );
        }
    }
    Ok(())
}

pub(super) async fn why_names_an_outage(cluster: &mut Cluster) -> Result<()> {
    cluster.replicas.clear();
    let viewer_output =
        cluster.run_plimsoll("why deploy/web -n auto-0 --as viewer").await?.ensure_exit_code(1)?;
    ensure_contains(&viewer_output, "Deployment web wants 2 pods, and has 2")?;
    ensure_contains(&viewer_output, "Plimsoll is not responding")?;
    ensure_contains(
        &cluster.run_plimsoll("why deploy/web -n auto-0").await?.ensure_exit_code(0)?,
        "Plimsoll is not responding",
    )
}
