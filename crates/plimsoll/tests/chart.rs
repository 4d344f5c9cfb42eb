//! Tests what the chart renders and which values it rejects. These tests need no cluster.
#![cfg(feature = "sandbox")]

use anyhow::{Context, Result, ensure};
use clap::Parser;
use plimsoll_sandbox::{Tool, build_local_command};
use serde_json::{Value, json};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/plimsoll");
const EVERY_OPTION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/every-option.yaml");

/// Runs `helm template` with `args`. The error is Helm's stderr.
async fn render_manifests(args: &[&str]) -> Result<String> {
    let mut helm = build_local_command(Tool::Helm.locate().await?);
    helm.args(["template", "any-name", CHART, "--namespace=quotas"]).args(args);
    let output = helm.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

struct Release(Vec<Value>);

impl Release {
    async fn render(args: &[&str]) -> Result<Self> {
        Ok(Self(serde_saphyr::from_multiple(&render_manifests(args).await?)?))
    }

    fn get_by_kind(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|object| object["kind"] == kind).collect()
    }

    fn get(&self, kind: &str, name: &str) -> Result<&Value> {
        let object =
            self.get_by_kind(kind).into_iter().find(|object| object["metadata"]["name"] == name);
        object.with_context(|| format!("there is no {kind} {name}"))
    }

    fn get_spec(&self, kind: &str) -> Result<&Value> {
        Ok(&self.get(kind, "plimsoll")?["spec"])
    }

    fn get_pod_spec(&self) -> Result<&Value> {
        Ok(&self.get_spec("Deployment")?["template"]["spec"])
    }

    /// Returns the container's arguments, and fails unless the command line parser accepts them.
    fn parse_container_args(&self) -> Result<Vec<&str>> {
        let args: Vec<_> = iterate_items(&self.get_pod_spec()?["containers"][0]["args"])
            .filter_map(Value::as_str)
            .collect();
        plimsoll::Command::try_parse_from(["plimsoll"].iter().chain(&args))?;
        Ok(args)
    }

    fn find_rules(&self, kind: &str, resource: &str) -> Result<Vec<&Value>> {
        let rules = iterate_items(&self.get(kind, "plimsoll")?["rules"]);
        Ok(rules
            .filter(|rule| iterate_items(&rule["resources"]).any(|it| it == resource))
            .collect())
    }
}

fn iterate_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[tokio::test]
async fn rendering_is_deterministic_and_has_no_hooks() -> Result<()> {
    for args in [&[][..], &["--values", EVERY_OPTION]] {
        let manifests = render_manifests(args).await?;
        assert_eq!(manifests, render_manifests(args).await?);
        assert!(!manifests.contains("helm.sh/hook"));
    }
    Ok(())
}

#[test]
fn the_chart_version_equals_the_binary_version() -> Result<()> {
    let chart: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(format!("{CHART}/Chart.yaml"))?)?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

#[tokio::test]
async fn crds_match_the_binary_and_survive_an_uninstall() -> Result<()> {
    let release = Release::render(&[]).await?;
    for crd in plimsoll_api::crds() {
        let name = crd.metadata.name.context("a CRD has no name")?;
        let rendered = release.get("CustomResourceDefinition", &name)?;
        assert_eq!(crd.spec, serde_json::from_value(rendered["spec"].clone())?);
        assert_eq!(rendered["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    Ok(())
}

#[tokio::test]
async fn default_values_need_no_other_software_and_grant_no_other_secret() -> Result<()> {
    let release = Release::render(&[]).await?;
    assert!(release.parse_container_args()?.contains(&"--namespace=quotas"));
    assert_eq!(release.get_spec("Deployment")?["replicas"], 2);
    assert_eq!(release.get_spec("PodDisruptionBudget")?["maxUnavailable"], 1);
    assert_eq!(release.get_pod_spec()?["priorityClassName"], "plimsoll");
    release.get("PriorityClass", "plimsoll")?;
    let ports =
        [json!(9443), json!("webhook")].map(|port| json!({"port": port, "protocol": "TCP"}));
    assert_eq!(release.get_spec("NetworkPolicy")?["ingress"], json!([{"ports": ports}]));
    for kind in ["Certificate", "Issuer", "ServiceMonitor", "PrometheusRule", "Secret"] {
        assert!(release.get_by_kind(kind).is_empty(), "{kind}");
    }

    assert!(release.find_rules("ClusterRole", "secrets")?.is_empty());
    for rule in release.find_rules("Role", "secrets")? {
        let is_limited_by_name = rule["resourceNames"] == json!(["plimsoll-certificate"]);
        assert!(is_limited_by_name || rule["verbs"] == json!(["create"]), "{rule}");
    }
    for role in release.get_by_kind("ClusterRole").into_iter().chain(release.get_by_kind("Role")) {
        assert!(!role["rules"].to_string().contains('*'), "{role}");
    }
    Ok(())
}

#[tokio::test]
async fn every_option_is_applied_to_the_pod() -> Result<()> {
    let release = Release::render(&["--values", EVERY_OPTION]).await?;
    let args = release.parse_container_args()?;
    for arg in [
        "--listen=[::]:10250",
        "--service-port=9443",
        "--metrics-listen=[::]:9090",
        "--health-listen=[::]:9091",
        "--shutdown-delay=20s",
        "--log-level=warn,plimsoll_operator=debug",
        "--log-format=text",
        "--tls-dir=/etc/plimsoll/tls",
        "--client-ca=/etc/plimsoll/client-ca/ca.crt",
        "--client-name=kube: apiserver",
    ] {
        assert!(args.contains(&arg), "{arg} is not in {args:?}");
    }
    let template = &release.get_spec("Deployment")?["template"];
    for (path, expected) in [
        ("/metadata/labels/tier", json!("platform")),
        ("/metadata/labels/app.kubernetes.io~1name", json!("plimsoll")),
        ("/metadata/annotations/note", json!("1")),
        ("/spec/containers/0/image", json!("registry.example:5000/plimsoll:next")),
        ("/spec/containers/0/imagePullPolicy", json!("Always")),
        ("/spec/containers/0/resources/limits/memory", json!("2Gi")),
        ("/spec/containers/0/volumeMounts/0/mountPath", json!("/etc/plimsoll/tls")),
        ("/spec/containers/0/volumeMounts/1/mountPath", json!("/etc/plimsoll/client-ca")),
        (
            "/spec/volumes/0/secret/secretName",
            release.get_spec("Certificate")?["secretName"].clone(),
        ),
        ("/spec/volumes/1/configMap/name", json!("api-server-ca")),
        ("/spec/imagePullSecrets/0/name", json!("registry")),
        ("/spec/priorityClassName", json!("system-cluster-critical")),
        ("/spec/terminationGracePeriodSeconds", json!(50)),
        ("/spec/topologySpreadConstraints/0/topologyKey", json!("rack")),
        ("/spec/affinity", json!({"nodeAffinity": {}})),
        ("/spec/nodeSelector/pool", json!("system")),
        ("/spec/tolerations/0/key", json!("system")),
    ] {
        assert_eq!(template.pointer(path), Some(&expected), "{path}");
    }
    assert_eq!(template.pointer("/spec/securityContext/runAsUser"), None);
    Ok(())
}

#[tokio::test]
async fn every_option_is_applied_to_the_other_objects() -> Result<()> {
    let release = Release::render(&["--values", EVERY_OPTION]).await?;
    assert!(release.0.iter().all(|object| object["metadata"]["labels"]["owner"] == "platform"));
    assert!(release.get_by_kind("PriorityClass").is_empty());
    assert_eq!(release.get_spec("Service")?["ports"][0]["port"], 9443);
    assert_eq!(release.get_spec("Service")?["ports"][0]["targetPort"], "webhook");
    assert_eq!(release.get_pod_spec()?["containers"][0]["ports"][0]["containerPort"], 10250);
    assert_eq!(release.get_spec("PodDisruptionBudget")?["maxUnavailable"], 2);
    assert_eq!(release.get_spec("Certificate")?["dnsNames"], json!(["plimsoll.quotas.svc"]));
    assert_eq!(release.get_spec("Certificate")?["issuerRef"]["name"], "plimsoll");
    assert_eq!(release.get_spec("Issuer")?, &json!({"selfSigned": {}}));
    assert_eq!(release.get_spec("NetworkPolicy")?["ingress"][1]["ports"][0]["port"], 9090);

    for (group, plural) in [("", "secrets"), ("networking.k8s.io", "ingresses")] {
        let read_verbs = ["get", "list", "watch"];
        let expected = json!({"apiGroups": [group], "resources": [plural], "verbs": read_verbs});
        assert_eq!(release.find_rules("ClusterRole", plural)?, [&expected]);
    }
    assert!(release.find_rules("Role", "secrets")?.is_empty());
    assert!(!release.get("ClusterRole", "plimsoll-viewer")?.to_string().contains("aggregate"));

    assert_eq!(release.get_spec("ServiceMonitor")?["endpoints"][0]["interval"], "1m");
    let ca_secret =
        &release.get_spec("ServiceMonitor")?["endpoints"][0]["tlsConfig"]["ca"]["secret"];
    assert_eq!(ca_secret["name"], release.get_spec("Certificate")?["secretName"]);
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        assert_eq!(release.get(kind, "plimsoll")?["metadata"]["labels"]["release"], "prometheus");
    }
    let alerts = release.get_spec("PrometheusRule")?.to_string();
    assert!(alerts.contains("(plimsoll_admitting) < 5") && alerts.contains(">= 0.75"), "{alerts}");
    let dashboard = &release.get("ConfigMap", "plimsoll-dashboard")?["data"]["plimsoll.json"];
    let dashboard: Value = serde_json::from_str(dashboard.as_str().unwrap_or_default())?;
    assert_eq!(dashboard["uid"], "plimsoll");
    Ok(())
}

#[tokio::test]
async fn mutually_exclusive_options_render() -> Result<()> {
    let digest = format!("sha256:{}", "0".repeat(64));
    let release = Release::render(&[
        "--set=tls.existingSecret=own,callers.allowAny=true,hostNetwork=true",
        &format!("--set=podDisruptionBudget.enabled=false,image.digest={digest}"),
    ])
    .await?;
    assert!(release.parse_container_args()?.contains(&"--allow-any-caller"));
    assert!(
        release.get_by_kind("PodDisruptionBudget").is_empty()
            && release.get_by_kind("NetworkPolicy").is_empty()
    );
    let pod_spec = release.get_pod_spec()?;
    assert_eq!(pod_spec["volumes"][0]["secret"]["secretName"], "own");
    assert_eq!(pod_spec["containers"][0]["image"], format!("localhost/plimsoll@{digest}"));
    assert_eq!(pod_spec["hostNetwork"], true);

    let release = Release::render(&[
        "--set=tls.certManager.enabled=true,tls.certManager.issuerRef.name=company",
        "--set=networkPolicy.enabled=true,networkPolicy.webhookFrom[0].ipBlock.cidr=192.0.2.0/28",
    ])
    .await?;
    assert_eq!(release.get_spec("Certificate")?["issuerRef"], json!({"name": "company"}));
    assert!(release.get_by_kind("Issuer").is_empty());
    // An ingress rule for the metrics port with no peers would allow every source.
    assert_eq!(iterate_items(&release.get_spec("NetworkPolicy")?["ingress"]).count(), 1);
    Ok(())
}

#[tokio::test]
async fn invalid_values_are_rejected_with_the_reason() -> Result<()> {
    let peer = "networkPolicy.enabled=true,networkPolicy.webhookFrom[0].ipBlock.cidr=192.0.2.0/28";
    for (values, reason) in [
        ("replica=3", "'replica' not allowed"),
        ("tls.certmanager.enabled=true", "'certmanager' not allowed"),
        ("replicas=0", "'/replicas': minimum"),
        ("rbac.countedKinds={*}", "'*' does not match"),
        ("rbac.countedKinds={*.apps}", "'*.apps' does not match"),
        ("rbac.countedKinds={nodes/proxy}", "'nodes/proxy' does not match"),
        ("rbac.countedKinds={Deployment}", "'Deployment' does not match"),
        ("image.repository=team/plimsoll:1", "'/image/repository'"),
        ("ports.webhook=443", "'/ports/webhook': minimum"),
        ("ports.webhook=8080", "must differ"),
        ("ports.metrics=8080", "must differ"),
        ("log.level=verbose", "'/log/level'"),
        ("monitoring.alerts.nearlyFull=90", "'/monitoring/alerts/nearlyFull': maximum"),
        ("podDisruptionBudget.maxUnavailable=0", "'/podDisruptionBudget/maxUnavailable'"),
        ("tls.existingSecret=own,tls.certManager.enabled=true", "only one of tls.existingSecret"),
        ("tls.certManager.issuerRef.name=company", "needs tls.certManager.enabled"),
        ("callers.allowAny=true,callers.clientCAConfigMap=ca", "only one of callers.allowAny"),
        ("callers.clientNames={apiserver}", "needs callers.clientCAConfigMap"),
        ("monitoring.serviceMonitor.enabled=true", "must name your Prometheus"),
        (&format!("{peer},networkPolicy.enabled=false"), "need networkPolicy.enabled"),
        (&format!("{peer},hostNetwork=true"), "does not protect pods with hostNetwork"),
    ] {
        let result = render_manifests(&["--set", values]).await;
        let error = result.err().with_context(|| format!("{values} was accepted"))?;
        assert!(error.to_string().contains(reason), "{values}: {error}");
    }
    Ok(())
}
