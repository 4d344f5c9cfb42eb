//! `usage` and `why` on the workloads and policies that the warning tests create.

use std::os::unix::fs::symlink;

use plimsoll_sandbox::{Process, Tool};

use super::support::*;
use crate::harness::*;

/// A user who has the role `view` in the first namespace of each team only.
pub(super) const AS_VIEWER: &str = "--as viewer";

fn ensure_contains_none(text: &str, substrings: &[&str]) -> Result<()> {
    ensure!(
        !substrings.iter().any(|substring| text.contains(substring)),
        "{text} contains one of {substrings:?}"
    );
    Ok(())
}

pub(super) async fn usage_shows_a_team_the_limit_the_total_and_its_own_usage(
    cluster: &mut Cluster,
) -> Result<()> {
    for namespace in ["shop-0", "blog-0", "lab-0"] {
        cluster.grant_viewer(namespace).await?;
    }
    let arguments = format!("usage -n shop-0 {AS_VIEWER}");
    let report = wait_until(async || {
        cluster.run_plimsoll(&format!("{arguments} -o json")).await?.parse_json()
    })
    .await?;
    let limit = &report["policies"][0]["limits"][0];
    ensure_equal([&limit["hard"], &limit["used"], &limit["own"]].map(get_text), ["10", "10", "2"])?;
    let output = cluster.run_plimsoll(&arguments).await?.ensure_exit_code(0)?;
    ensure_contains(&output, "Largest: Deployment web (20%)")?;
    ensure_contains_none(&(output + &report.to_string()), &["shop-1", "secret-project", "blog"])?;
    Ok(())
}

pub(super) async fn usage_shows_a_team_its_part_of_a_pool(cluster: &mut Cluster) -> Result<()> {
    let pool_output = cluster
        .run_plimsoll(&format!("usage lab -n lab-0 {AS_VIEWER}"))
        .await?
        .ensure_exit_code(0)?;
    ensure_contains(&pool_output, "ResourcePool lab in 2 namespaces")?;
    ensure_contains(&pool_output, "ResourceQuota plimsoll-pool-lab in lab-0")?;
    ensure_contains_none(&pool_output, &["lab-1"])?;
    Ok(())
}

pub(super) async fn usage_denies_a_team_other_namespaces(cluster: &mut Cluster) -> Result<()> {
    for forbidden in ["usage -n shop-1", "usage -A"] {
        ensure_contains(
            &cluster.run_plimsoll(&format!("{forbidden} {AS_VIEWER}")).await?.stderr,
            "is forbidden",
        )?;
    }
    ensure_contains(
        &cluster.run_plimsoll(&format!("usage {AS_VIEWER}")).await?.stderr,
        "namespaces with -n",
    )?;
    Ok(())
}

pub(super) async fn a_usage_review_is_answered_and_never_stored(
    cluster: &mut Cluster,
) -> Result<()> {
    let review = build_usage_review("shop-0");
    let response = cluster.api.dry_run(&review).await?.body["spec"].take();
    ensure_equal(&response["plimsollNamespace"], NAMESPACE)?;
    ensure_equal(&response["tenancy"], &json!(true))?;
    cluster.api.try_create(&review.with("spec/answered", true)).await?.ensure_denied("never stored")
}

pub(super) async fn usage_shows_an_administrator_every_policy(cluster: &mut Cluster) -> Result<()> {
    let output = cluster.run_plimsoll("usage").await?.ensure_exit_code(0)?;
    for (name, expected) in [
        ("shop", "Largest: shop-1 (80%), shop-0 (20%)"),
        ("trial", "trial in 1 namespace (Audit)"),
        ("lab", "lab-1 (50%)"),
    ] {
        ensure_contains(&output, name)?;
        ensure_contains(
            &cluster.run_plimsoll(&format!("usage {name}")).await?.ensure_exit_code(0)?,
            expected,
        )?;
    }
    ensure_contains_none(&output, &["stale"])?;
    ensure_contains_none(
        &cluster.run_plimsoll("usage grq/blog").await?.ensure_exit_code(0)?,
        &["shop"],
    )?;
    ensure_contains(&cluster.run_plimsoll("usage pool/blog").await?.stderr, "is named pool/blog")?;

    let mut command = cluster.sandbox.build_command(BINARY);
    command.args(["usage", "roomy", "--watch"]);
    let watch = Process::spawn("plimsoll", command, cluster.sandbox.directory().join("watch.log"))?;
    wait_until(async || ensure_contains(&watch.read_log_tail(), " 0%")).await?;
    cluster.api.create(&build_pod("roomy-0").requests("cpu", "37")).await?;
    wait_until(async || ensure_contains(&watch.read_log_tail(), " 37%")).await
}

pub(super) async fn why_names_the_consumers_and_a_fix(cluster: &mut Cluster) -> Result<()> {
    let admin_output =
        cluster.run_plimsoll("why deploy/web -n shop-0").await?.ensure_exit_code(0)?;
    for expected in [
        "Deployment web wants 3 pods, and has 2",
        "namespace shop-1",
        "Smallest change: Free 1 requests.cpu, or raise requests.cpu to 11 in GlobalResourceQuota shop.",
        "Or: Lower replicas to 2.",
    ] {
        ensure_contains(&admin_output, expected)?;
    }
    let viewer_output = cluster
        .run_plimsoll(&format!("why deployment web -n shop-0 {AS_VIEWER}"))
        .await?
        .ensure_exit_code(0)?;
    ensure_contains(&viewer_output, "other namespaces that share the quota")?;
    ensure_contains_none(&viewer_output, &["shop-1", "secret-project"])?;
    Ok(())
}

pub(super) async fn why_reports_a_missing_workload(cluster: &mut Cluster) -> Result<()> {
    ensure_contains(
        &cluster.run_plimsoll("why sts/web -n shop-0").await?.stderr,
        "has no StatefulSet web",
    )?;
    Ok(())
}

pub(super) async fn why_explains_a_stalled_rollout(cluster: &mut Cluster) -> Result<()> {
    cluster
        .wait_for_output("why deploy/web -n blog-0", "Nothing that Plimsoll can see is in its way")
        .await?;
    cluster.api.update(&build_web_deployment("blog-0", 2, "1500m")).await?.ensure_admitted()?;
    cluster
        .wait_for_output("why deploy/web -n blog-0", "Smallest change: Let an old pod go first")
        .await?;
    let unblock =
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}});
    cluster.api.patch(&build_web_deployment("blog-0", 2, "1").path(), unblock).await?;
    cluster.wait_for_status_usage("blog", "requests.cpu", "3").await?;
    Ok(())
}

pub(super) async fn why_reports_causes_other_than_quotas(cluster: &mut Cluster) -> Result<()> {
    let missing_account = build_web_deployment("roomy-0", 1, "1")
        .with("spec/template/spec/serviceAccountName", "nobody");
    let unschedulable = build_web_deployment("default", 1, "1")
        .with("spec/template/spec/nodeSelector", json!({"disk": "none"}));
    cluster.api.create_all(&[missing_account, unschedulable]).await?;
    cluster
        .wait_for_output("why deploy/web -n roomy-0", "serviceaccount \"nobody\" not found")
        .await?;
    cluster.wait_for_output("why deploy/web", "is not scheduled: 0/1 nodes are available").await
}

pub(super) async fn why_explains_a_queued_claim(cluster: &mut Cluster) -> Result<()> {
    cluster.api.create(&build_cpu_claim("burst", 3)).await?;
    cluster.wait_for_condition(&build_cpu_claim("burst", 3), "Succeeded", "Waiting").await?;
    let admin_output =
        cluster.run_plimsoll("why claim/burst -n lab-0").await?.ensure_exit_code(0)?;
    for expected in [
        "number 1 in the queue",
        "namespace lab-1",
        "Raise requests.cpu to 8",
        "claim's requests.cpu to 1",
    ] {
        ensure_contains(&admin_output, expected)?;
    }
    let viewer_output = cluster
        .run_plimsoll(&format!("why claim/burst -n lab-0 {AS_VIEWER}"))
        .await?
        .ensure_exit_code(0)?;
    ensure_contains(&viewer_output, "Raise requests.cpu to 8")?;
    ensure_contains_none(&viewer_output, &["lab-1"])?;
    ensure_contains(
        &cluster.run_plimsoll("why claim/base -n lab-0").await?.ensure_exit_code(0)?,
        "does not wait",
    )?;
    cluster.api.delete(&build_cpu_claim("burst", 3).path()).await.map(drop)
}

pub(super) async fn the_binary_works_as_a_kubectl_plugin_with_completion(
    cluster: &mut Cluster,
) -> Result<()> {
    let directory = cluster.sandbox.directory();
    for name in ["kubectl-plimsoll", "kubectl_complete-plimsoll"] {
        symlink(BINARY, directory.join(name))?;
    }
    let run_kubectl_with_plugin = async |arguments: &str| {
        let mut command = tokio::process::Command::from(
            cluster.sandbox.build_command(Tool::Kubectl.locate().await?),
        );
        anyhow::Ok(String::from_utf8(
            command.env("PATH", directory).args(arguments.split(' ')).output().await?.stdout,
        )?)
    };
    ensure_contains(
        &run_kubectl_with_plugin("plimsoll usage shop").await?,
        "GlobalResourceQuota shop",
    )?;
    ensure_contains(
        &run_kubectl_with_plugin("plimsoll why --help").await?,
        "Usage: kubectl plimsoll why",
    )?;
    ensure_contains(
        &run_kubectl_with_plugin("__complete plimsoll check --clu").await?,
        "--cluster\n",
    )?;
    ensure_contains(&run_kubectl_with_plugin("__complete plimsoll usage -o y").await?, "yaml\n")?;
    ensure_contains(&cluster.run_plimsoll("completion bash").await?.stdout, "--all-namespaces")?;
    Ok(())
}

pub(super) async fn kubeconfig_context_and_output_flags_follow_kubectl(
    cluster: &mut Cluster,
) -> Result<()> {
    let file = cluster.sandbox.kubeconfig().display().to_string();
    let yaml = cluster
        .run_plimsoll(&format!("usage shop -o yaml --kubeconfig {file}"))
        .await?
        .ensure_exit_code(0)?;
    ensure_equal(&serde_saphyr::from_str::<Value>(&yaml)?["policies"][0]["name"], "shop")?;
    ensure_contains(&cluster.run_plimsoll("usage --context elsewhere").await?.stderr, "elsewhere")?;
    let run = cluster
        .run_check(&[build_web_deployment("shop-0", 1, "1")], "--cluster --context elsewhere")
        .await?;
    run.ensure_exit_code(2)?;
    Ok(())
}

pub(super) async fn control_characters_in_events_are_escaped(cluster: &mut Cluster) -> Result<()> {
    let event = json!({"kind": "Deployment", "name": "web", "namespace": "roomy-0"});
    let event = Object::new("v1", "Event").in_namespace("roomy-0").with("involvedObject", event);
    let event = event.with("reason", "FailedCreate").with("lastTimestamp", "2999-01-01T00:00:00Z");
    cluster.api.create(&event.with("message", "\u{1b}]0;title\u{7}\u{9b}2J")).await?;
    for format in ["", " -o json", " -o yaml"] {
        let output = cluster
            .run_plimsoll(&format!("why deploy/web -n roomy-0{format}"))
            .await?
            .ensure_exit_code(0)?;
        ensure_contains(&output, "0;title")?;
        ensure_contains_none(&output, &["\u{1b}", "\u{7}", "\u{9b}"])?;
    }
    Ok(())
}
