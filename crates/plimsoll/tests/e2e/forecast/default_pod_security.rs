//! `check --cluster` in a cluster whose default Pod Security level is `restricted`.

use plimsoll_sandbox::TempDirectory;

use super::support::{build_web_deployment, wait_for_check_result};
use crate::harness::*;

const DENIAL: &str = "enforces Pod Security level restricted";
const UNKNOWN_LEVEL: &str = "the level of namespace plain-0 is unknown";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(check_finds_the_default_pod_security_level, start_restricted_cluster(), {
        a_namespace_without_a_label_has_the_default_level
        => a_viewer_is_warned_that_the_level_is_unknown
        => a_cluster_reader_gets_the_level_that_the_operator_recorded,
        an_exempt_namespace_with_a_quota_allows_every_pod,
        a_new_namespace_has_the_default_level_unless_it_sets_one,
    })]
}

async fn start_restricted_cluster() -> Result<Cluster> {
    let pod_security = json!({
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": "restricted"},
        "exemptions": {"namespaces": ["exempt-0"]},
    });
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "configuration": pod_security}],
    });
    // The API server reads the file only when it starts.
    let directory = TempDirectory::new()?;
    let path = directory.path().join("admission.json");
    std::fs::write(&path, admission.to_string())?;
    ClusterBuilder::with_replicas(1)
        .with_value("tenancy.enabled=true")
        .with_api_server_flag(&format!("--admission-control-config-file={}", path.display()))
        .start()
        .await
}

async fn a_namespace_without_a_label_has_the_default_level(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("plain").hard("requests.cpu", 9)).await?;
    let pod = build_pod("plain-0").requests("cpu", "1");
    cluster.api.wait_for_denial(&pod, "violates PodSecurity").await?;
    for object in [pod, build_web_deployment("plain-0", 1, "1")] {
        wait_for_check_result(cluster, &[object], "--cluster", 1, DENIAL).await?;
    }
    Ok(())
}

async fn a_viewer_is_warned_that_the_level_is_unknown(cluster: &mut Cluster) -> Result<()> {
    cluster.grant_viewer("plain-0").await?;
    let (pod, flags) =
        (build_pod("plain-0").requests("cpu", "1"), "--cluster --as viewer --strict");
    wait_for_check_result(cluster, std::slice::from_ref(&pod), flags, 1, UNKNOWN_LEVEL).await?;

    let context = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let restricted_pod = pod.with("spec/containers/0/securityContext", context);
    wait_for_check_result(cluster, &[restricted_pod], flags, 0, "0 warnings").await
}

async fn a_cluster_reader_gets_the_level_that_the_operator_recorded(
    cluster: &mut Cluster,
) -> Result<()> {
    run_kubectl(cluster, "create clusterrole reader --verb=get,list --resource=*.*").await?;
    run_kubectl(cluster, "create clusterrolebinding reader --clusterrole=reader --user=reader")
        .await?;
    let (deployment, flags) = ([build_web_deployment("plain-0", 1, "1")], "--cluster --as reader");
    wait_for_check_result(cluster, &deployment, flags, 0, UNKNOWN_LEVEL).await?;

    cluster.api.create(&build_tenant("recorded")).await?;
    let namespace = build_tenant_namespace("recorded-0", "recorded");
    wait_until(async || cluster.api.create(&namespace).await).await?;
    wait_for_check_result(cluster, &deployment, flags, 1, DENIAL).await
}

async fn an_exempt_namespace_with_a_quota_allows_every_pod(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("exempt").hard("requests.cpu", 9)).await?;
    let pod = build_pod("exempt-0").requests("cpu", "1").with("spec/hostPID", true);
    wait_until(async || cluster.api.dry_run(&pod).await?.ensure_admitted()).await?;
    wait_for_check_result(cluster, &[pod], "--cluster --strict", 0, "0 warnings").await
}

async fn a_new_namespace_has_the_default_level_unless_it_sets_one(
    cluster: &mut Cluster,
) -> Result<()> {
    let check = async |namespace: Object, code, expected| {
        let objects = [build_tenant("new"), namespace, build_web_deployment("fresh", 1, "1")];
        wait_for_check_result(cluster, &objects, "--cluster", code, expected).await
    };
    check(build_namespace("fresh"), 1, DENIAL).await?;
    check(build_tenant_namespace("fresh", "new"), 1, DENIAL).await?;
    check(build_namespace("fresh").label(plimsoll_api::ENFORCE_LABEL, "baseline"), 0, "0 errors")
        .await
}
