//! The chart's dashboard and alerts on a real Prometheus, and its objects on a real API server.

use std::collections::BTreeSet;
use std::fs;

use plimsoll_sandbox::{
    Endpoint, HttpRequest, Port, Process, TempDirectory, Tool, build_local_command,
};

use crate::harness::*;

const DASHBOARD: &str = include_str!("../../../../../charts/plimsoll/monitoring/dashboard.json");
const OPERATIONS_PAGE: &str = include_str!("../../../../../docs/operate.md");
const RUNBOOK: &str = include_str!("../../../../../docs/runbook.md");
const EVERY_OPTION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/every-option.yaml");

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(the_chart_on_a_monitored_cluster, start_cluster(), {
        a_scrape_needs_an_authorized_token_and_tls,
        every_panel_has_data_in_prometheus {
            every_alert_evaluates_and_has_a_runbook_section,
            every_queried_metric_is_served_and_every_served_one_is_documented,
        },
        the_pod_passes_the_restricted_profile,
        the_api_server_accepts_every_option,
        only_viewers_of_the_whole_cluster_see_quotas after [every_panel_has_data_in_prometheus],
        the_api_server_counts_failed_calls_as_the_alert_expects after [
            every_panel_has_data_in_prometheus,
        ],
    })]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(2).with_value("tenancy.enabled=true").with_node().start().await
}

async fn a_scrape_needs_an_authorized_token_and_tls(cluster: &mut Cluster) -> Result<()> {
    let (replica, ca_pem) = (&cluster.replicas[0], cluster.get_stored_ca().await?);
    let anonymous =
        Endpoint::https(replica.get_metrics_address(), WEBHOOK_HOST, ca_pem.as_bytes())?;
    let check_scrape = async |endpoint: &Endpoint, code: u16, expected: &str| {
        let response = endpoint.send(HttpRequest::get("/metrics")).await?;
        ensure_equal(response.code, code)?;
        ensure_contains(&response.text(), expected)
    };
    check_scrape(&anonymous, 401, "send a bearer token").await?;
    check_scrape(&anonymous.clone().with_token("invalid")?, 401, "send a bearer token").await?;
    let token = run_kubectl(cluster, "create token default --namespace=default").await?;
    let account = anonymous.with_token(token.trim())?;
    check_scrape(&account, 403, "plimsoll-metrics-reader").await?;
    let binding = "--clusterrole=plimsoll-metrics-reader --serviceaccount=default:default";
    run_kubectl(cluster, &format!("create clusterrolebinding scraper {binding}")).await?;
    wait_until(async || check_scrape(&account, 200, "plimsoll_build_info").await).await?;

    let probes = Endpoint::http(replica.health_address())?.with_token(token.trim())?;
    check_scrape(&probes, 404, "over HTTPS").await?;
    ensure_equal(
        (replica.probe_liveness().await?.code, replica.probe_readiness().await?.code),
        (200, 200),
    )
}

fn list_panel_queries(dashboard: &Value) -> Result<Vec<&str>> {
    let targets =
        get_items(&dashboard["panels"]).iter().flat_map(|panel| get_items(&panel["targets"]));
    let queries: Vec<_> = targets.map(|target| get_text(&target["expr"])).collect();
    ensure!(queries.len() >= get_items(&dashboard["panels"]).len(), "a panel has no query");
    Ok(queries)
}

async fn every_panel_has_data_in_prometheus(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 2)).await?;
    let pool = Object::new(API_VERSION, "ResourcePool").named("spare").hard("pods", 1);
    let policies = [pool, build_overcommit_class("dense"), build_vpa_crd(VPA_GROUP)];
    cluster.api.create_all(&policies).await?;
    let replication = Object::new(API_VERSION, "GlobalTenantResource").named("idle");
    cluster.api.create(&replication.with("spec/resources", json!([]))).await?;
    let tenant = build_tenant("store");
    cluster.api.create(&tenant.with("spec/namespaceOptions/quota", 3)).await?;
    let prometheus = Prometheus::start(cluster).await?;
    for _ in 0..2 {
        cluster.api.create(&build_pod("shop-0")).await?;
    }

    let dashboard: Value = serde_json::from_str(DASHBOARD)?;
    for query in list_panel_queries(&dashboard)? {
        let query = query.replace("$quota", ".+").replace("$__rate_interval", "1m");
        wait_until(async || {
            // `rate()` needs the counter to increase between two scrapes.
            cluster.api.try_create(&build_pod("shop-0")).await?.ensure_denied("exceeded quota")?;
            let series = prometheus.run_query(&query).await?;
            ensure!(series.iter().any(|it| it["value"][1] != "NaN"), "no data for {query}");
            Ok(())
        })
        .await?;
    }

    Ok(())
}

async fn every_alert_evaluates_and_has_a_runbook_section(cluster: &mut Cluster) -> Result<()> {
    let prometheus = Prometheus::start(cluster).await?;
    let alerts = wait_until(async || {
        let alerts = prometheus.list_alerts().await?;
        ensure!(alerts.iter().all(|alert| alert["health"] == "ok"), "{alerts:?}");
        let active = alerts.iter().filter(|alert| alert["state"] != "inactive");
        let active: Vec<_> = active.map(|alert| get_text(&alert["name"])).collect();
        ensure_equal(active, ["PlimsollQuotaNearlyFull"])?;
        Ok(alerts)
    })
    .await?;
    for alert in &alerts {
        ensure_contains(RUNBOOK, &format!("## {}\n", get_text(&alert["name"])))?;
    }
    Ok(())
}

/// An alert on a misspelt metric would be healthy and never fire.
async fn every_queried_metric_is_served_and_every_served_one_is_documented(
    cluster: &mut Cluster,
) -> Result<()> {
    let prometheus = Prometheus::start(cluster).await?;
    let dashboard: Value = serde_json::from_str(DASHBOARD)?;
    let served = wait_until(async || {
        let series = prometheus.run_query(r#"{__name__=~"plimsoll_.+"}"#).await?;
        let pods = BTreeSet::from_iter(series.iter().map(|it| get_text(&it["metric"]["pod"])));
        ensure_equal(pods.len(), cluster.replicas.len())?;
        Ok(BTreeSet::from_iter(
            series.iter().map(|it| get_text(&it["metric"]["__name__"]).to_owned()),
        ))
    })
    .await?;
    let alerts = prometheus.list_alerts().await?;
    ensure!(!alerts.is_empty(), "Prometheus has loaded no alert");
    let variables = get_items(&dashboard["templating"]["list"]).iter();
    let other_queries = alerts.iter().chain(variables).map(|it| get_text(&it["query"]));
    for name in other_queries.chain(list_panel_queries(&dashboard)?).flat_map(extract_metric_names)
    {
        assert!(served.contains(name), "no replica serves {name}");
    }
    let is_histogram_series =
        |name: &&str| ["_bucket", "_sum", "_count"].iter().any(|it| name.ends_with(it));
    for name in served.iter().map(String::as_str).filter(|name| !is_histogram_series(name)) {
        ensure_contains(OPERATIONS_PAGE, &format!("`{name}`"))?;
    }
    Ok(())
}

fn extract_metric_names(query: &str) -> impl Iterator<Item = &str> {
    let words = query.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with("plimsoll_"))
}

async fn the_pod_passes_the_restricted_profile(cluster: &mut Cluster) -> Result<()> {
    let restrict = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace_path = build_namespace(NAMESPACE).path();
    cluster.api.patch(&namespace_path, json!({"metadata": {"labels": restrict}})).await?;
    cluster.api.wait_for_denial(&build_pod(NAMESPACE), "restricted").await?;

    let deployment = Object::new("apps/v1", "Deployment").in_namespace(NAMESPACE).named("plimsoll");
    let template = cluster.api.get(&deployment.path()).await?["spec"]["template"].take();
    let replica_pod = build_pod(NAMESPACE).with("spec", template["spec"].clone());
    let replica_pod = replica_pod.with("metadata/labels", template["metadata"]["labels"].clone());
    let admitted = cluster.api.dry_run(&replica_pod).await?.ensure_admitted()?;
    ensure_equal(&admitted["spec"]["priority"], &json!(1_000_000_000))
}

async fn the_api_server_accepts_every_option(cluster: &mut Cluster) -> Result<()> {
    let mut objects = render_chart(cluster, &["--values", EVERY_OPTION]).await?;
    // The sandbox has neither cert-manager's kinds nor the Prometheus Operator's.
    let third_party_kinds = ["Certificate", "Issuer", "PrometheusRule", "ServiceMonitor"];
    objects.retain(|object| !third_party_kinds.contains(&get_text(&object["kind"])));
    let apply = ["apply", "--server-side", "--field-manager=helm", "--dry-run=server", "-f", "-"];
    let report =
        cluster.sandbox.run_kubectl_with_input(&apply, &plimsoll::to_yaml(&objects)?).await?;
    ensure_equal(report.lines().count(), objects.len())
}

async fn only_viewers_of_the_whole_cluster_see_quotas(cluster: &mut Cluster) -> Result<()> {
    run_kubectl(cluster, "create clusterrolebinding auditor --clusterrole=view --user=auditor")
        .await?;
    run_kubectl(cluster, "create rolebinding member -n shop-0 --clusterrole=admin --user=member")
        .await?;
    wait_until(async || run_kubectl(cluster, "get grq shop --as=auditor").await).await?;
    wait_until(async || run_kubectl(cluster, "get pods -n shop-0 --as=member").await).await?;
    for line in ["get grq shop --as=member", "delete grq shop --as=auditor"] {
        let denial = run_kubectl(cluster, line)
            .await
            .err()
            .with_context(|| format!("kubectl {line} succeeded"))?;
        ensure_contains(&format!("{denial:#}"), "forbidden")?;
    }
    Ok(())
}

async fn the_api_server_counts_failed_calls_as_the_alert_expects(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.route_to([]).await?;
    cluster
        .api
        .try_create(&build_pod("shop-0"))
        .await?
        .ensure_failed(500, "failed calling webhook")?;
    let metrics = cluster.api.get("/metrics").await?;
    let parts = [
        "apiserver_admission_webhook_rejection_count{",
        r#"error_type="calling_webhook_error""#,
        r#".plimsoll.dev""#,
    ];
    assert!(get_text(&metrics).lines().any(|line| parts.iter().all(|part| line.contains(part))));
    Ok(())
}

async fn render_chart(cluster: &Cluster, args: &[&str]) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&cluster.run_helm("template", args).await?)?)
}

/// Resolves a ServiceMonitor's reference to a key of a Secret, as the Prometheus Operator does.
async fn read_secret_key(cluster: &Cluster, reference: &Value) -> Result<String> {
    let secret =
        Object::new("v1", "Secret").in_namespace(NAMESPACE).named(get_text(&reference["name"]));
    wait_until(async || {
        let value =
            cluster.api.get(&secret.path()).await?["data"][get_text(&reference["key"])].take();
        ensure!(value.is_string(), "{reference} has no value yet");
        decode_base64(&value)
    })
    .await
}

struct Prometheus {
    endpoint: Endpoint,
    process: Process,
    _port: Port,
    _directory: TempDirectory,
}

impl Prometheus {
    /// Starts Prometheus with the chart's rules, and the credentials and target labels of the
    /// chart's ServiceMonitor.
    async fn start(cluster: &Cluster) -> Result<Self> {
        let (port, directory) = (Port::reserve()?, TempDirectory::new()?);
        let values = "--set=monitoring.alerts.enabled=true,monitoring.serviceMonitor.enabled=true,\
            networkPolicy.enabled=false";
        let objects = render_chart(cluster, &[values]).await?;
        let mut reader = objects.clone();
        reader.retain(|object| object["metadata"]["name"] == "plimsoll-metrics-reader");
        reader.sort_by_key(|object| object["kind"] == "Secret");
        cluster.sandbox.apply_manifests(&plimsoll::to_yaml(&reader)?).await?;
        let monitor = objects.iter().find(|object| object["kind"] == "ServiceMonitor");
        let monitor = &monitor.context("the chart has no ServiceMonitor")?["spec"]["endpoints"][0];
        let token = read_secret_key(cluster, &monitor["authorization"]["credentials"]).await?;
        let ca_pem = read_secret_key(cluster, &monitor["tlsConfig"]["ca"]["secret"]).await?;
        fs::write(directory.path().join("ca.crt"), ca_pem)?;
        let rules = objects.iter().find(|object| object["kind"] == "PrometheusRule");
        let rules = &rules.context("the chart has no PrometheusRule")?["spec"];
        fs::write(directory.path().join("rules.yaml"), rules.to_string())?;

        let targets = cluster.replicas.iter().enumerate().map(|(index, replica)| {
            let labels = json!({
                "namespace": NAMESPACE,
                "pod": format!("plimsoll-{index}"),
                "service": "plimsoll",
                "container": "plimsoll",
                "endpoint": "metrics",
            });
            json!({"targets": [replica.get_metrics_address()], "labels": labels})
        });
        let configuration = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{
                "job_name": "plimsoll",
                "scheme": monitor["scheme"],
                "authorization": {"credentials": token},
                "tls_config": {"ca_file": "ca.crt", "server_name": monitor["tlsConfig"]["serverName"]},
                "static_configs": Vec::from_iter(targets),
            }],
        });
        fs::write(directory.path().join("prometheus.yml"), configuration.to_string())?;

        let mut command = build_local_command(Tool::Prometheus.locate().await?);
        command
            .current_dir(directory.path())
            .arg(format!("--web.listen-address={}", port.address()));
        let process =
            Process::spawn("prometheus", command, directory.path().join("prometheus.log"))?;
        let endpoint = Endpoint::http(port.address())?;
        let is_ready =
            || async { Ok(endpoint.send(HttpRequest::get("/-/ready")).await?.is_success()) };
        process.wait_ready(WAIT_TIMEOUT, is_ready).await?;
        Ok(Self { endpoint, process, _port: port, _directory: directory })
    }

    async fn get(&self, path: &str) -> Result<Value> {
        self.process.check_running()?;
        let response = self.endpoint.send(HttpRequest::get(format!("/api/v1/{path}"))).await?;
        ensure!(response.is_success(), "{}", response.text());
        Ok(serde_json::from_slice::<Value>(&response.body)?["data"].take())
    }

    async fn run_query(&self, query: &str) -> Result<Vec<Value>> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Ok(get_items(&self.get(&format!("query?query={escaped}")).await?["result"]).to_vec())
    }

    async fn list_alerts(&self) -> Result<Vec<Value>> {
        Ok(get_items(&self.get("rules").await?["groups"][0]["rules"]).to_vec())
    }
}
