//! A mounted serving certificate, and client certificates for the webhook.

use std::os::unix::fs::symlink;

use plimsoll_sandbox::{CertificateAuthority, TempDirectory};

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(mounted_certificates, Certificates::start(), {
        only_a_certificate_from_the_client_ca_gets_a_response,
        a_new_mounted_certificate_fails_no_request,
        an_added_client_ca_is_trusted_without_a_restart {
            an_invalid_client_ca_file_keeps_the_last_bundle,
            a_removed_client_ca_loses_its_connections,
        },
        a_certificate_with_another_name_gets_no_response,
    })]
}

struct Certificates {
    cluster: Cluster,
    volumes: TempDirectory,
    serving_ca: CertificateAuthority,
    /// Signs the API server's client certificate.
    client_ca: CertificateAuthority,
    second_client_ca: CertificateAuthority,
}

impl ClusterFixture for Certificates {
    fn cluster_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Certificates {
    async fn start() -> Result<Self> {
        let (volumes, serving_ca) = (TempDirectory::new()?, CertificateAuthority::new()?);
        let (client_ca, second_client_ca) =
            (CertificateAuthority::new()?, CertificateAuthority::new()?);
        mount_certificate(&volumes, &serving_ca, "first")?;
        std::fs::create_dir(volumes.path().join("client-ca"))?;
        volumes.write_file("client-ca/ca.crt", client_ca.cert_pem())?;
        let cluster = ClusterBuilder::with_replicas(2)
            .with_value("tls.existingSecret=own,callers.clientCAConfigMap=clients")
            .with_value("callers.clientNames={Plimsoll sandbox server}")
            .with_volumes(volumes.path())
            .with_api_server_flag(&write_client_certificate_flag(&volumes, &client_ca)?)
            .start()
            .await?;
        cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 100_000)).await?;
        cluster.api.ensure_absent(&get_certificate_secret_path()).await?;
        Ok(Self { cluster, volumes, serving_ca, client_ca, second_client_ca })
    }

    /// A client with a certificate that `ca` signed.
    fn build_client(&self, ca: &CertificateAuthority) -> Result<WebhookClient> {
        let certificate = ca.issue_certificate(&["api-server"])?;
        Ok(WebhookClient::new(&self.serving_ca.cert_pem()).with_client_certificate(certificate))
    }

    /// Atomically replaces the client CA file while pods are created. Fails if `check` or one of
    /// the creates fails.
    async fn replace_client_ca(
        &self,
        ca_bundle: String,
        check: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let load = self.cluster.start_background_load([build_pod("shop-0")]);
        let file = self.volumes.write_file("client-ca/next", ca_bundle)?;
        std::fs::rename(&file, file.with_file_name("ca.crt"))?;
        check.await?;
        load.wait_for_admissions(2).await?;
        load.stop().await.ensure_all_admitted()
    }
}

/// Issues a serving certificate from `ca`, and replaces all files of the volume atomically, as a
/// kubelet does.
fn mount_certificate(
    volumes: &TempDirectory,
    ca: &CertificateAuthority,
    version: &str,
) -> Result<()> {
    let identity = ca.issue_certificate(&[WEBHOOK_HOST])?;
    let directory = volumes.path();
    std::fs::create_dir(directory.join(version))?;
    volumes.write_file(&format!("{version}/ca.crt"), ca.cert_pem())?;
    volumes.write_file(&format!("{version}/tls.crt"), identity.cert_pem)?;
    volumes.write_file(&format!("{version}/tls.key"), identity.key_pem)?;
    symlink(version, directory.join("next"))?;
    Ok(std::fs::rename(directory.join("next"), directory.join("tls"))?)
}

/// Writes an admission configuration with a client certificate from `ca`, and returns the API
/// server flag that loads it.
fn write_client_certificate_flag(
    volumes: &TempDirectory,
    ca: &CertificateAuthority,
) -> Result<String> {
    let identity = ca.issue_certificate(&["api-server"])?;
    let user = json!({
        "client-certificate": volumes.write_file("client.crt", identity.cert_pem)?,
        "client-key": volumes.write_file("client.key", identity.key_pem)?,
    });
    let users = json!([{"name": format!("{WEBHOOK_HOST}:9443"), "user": user}]);
    let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "users": users});
    let plugin = json!({"name": "ValidatingAdmissionWebhook", "configuration": {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": volumes.write_file("webhooks.kubeconfig", kubeconfig.to_string())?,
    }});
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [plugin],
    });
    let file = volumes.write_file("admission.json", admission.to_string())?;
    Ok(format!("--admission-control-config-file={}", file.display()))
}

async fn ensure_no_response(client: &WebhookClient, replica: &TestReplica) -> Result<()> {
    let response =
        client.post(replica, "/quotas", &build_admission_review(&build_pod("shop-0"))).await;
    ensure!(response.is_err(), "an untrusted client got a response: {response:?}");
    Ok(())
}

async fn only_a_certificate_from_the_client_ca_gets_a_response(
    fixture: &mut Certificates,
) -> Result<()> {
    let anonymous = WebhookClient::new(&fixture.serving_ca.cert_pem());
    for client in [anonymous, fixture.build_client(&fixture.serving_ca)?] {
        ensure_no_response(&client, &fixture.cluster.replicas[0]).await?;
    }
    ensure_equal(fixture.cluster.sum_metric("quota_held", &[]).await?, 0.0)
}

async fn a_new_mounted_certificate_fails_no_request(fixture: &mut Certificates) -> Result<()> {
    let load = fixture.cluster.start_background_load(vec![build_pod("shop-0"); 2]);
    load.wait_for_admissions(4).await?;
    fixture.serving_ca = CertificateAuthority::new()?;
    mount_certificate(&fixture.volumes, &fixture.serving_ca, "second")?;
    let client = fixture.build_client(&fixture.client_ca)?;
    for replica in &fixture.cluster.replicas {
        wait_until(async || client.post(replica, "/", "").await).await?;
    }
    load.wait_for_admissions(4).await?;
    load.stop().await.ensure_all_admitted()?;
    fixture.cluster.route_to_all().await?;
    fixture.cluster.api.create(&build_pod("shop-0")).await.map(drop)
}

async fn an_added_client_ca_is_trusted_without_a_restart(fixture: &mut Certificates) -> Result<()> {
    let (client, replica) =
        (fixture.build_client(&fixture.second_client_ca)?, &fixture.cluster.replicas[0]);
    ensure_no_response(&client, replica).await?;
    let ca_bundle = fixture.client_ca.cert_pem() + &fixture.second_client_ca.cert_pem();
    let check = wait_until(async || client.post(replica, "/", "").await.map(drop));
    fixture.replace_client_ca(ca_bundle, check).await
}

async fn an_invalid_client_ca_file_keeps_the_last_bundle(fixture: &mut Certificates) -> Result<()> {
    let (client, replica) =
        (fixture.build_client(&fixture.second_client_ca)?, &fixture.cluster.replicas[0]);
    let check = async {
        replica.wait_for_log("keeping the last client CA").await?;
        client.post(replica, "/", "").await.map(drop)
    };
    fixture.replace_client_ca("garbage".into(), check).await
}

async fn a_removed_client_ca_loses_its_connections(fixture: &mut Certificates) -> Result<()> {
    let (client, replica) =
        (fixture.build_client(&fixture.second_client_ca)?, &fixture.cluster.replicas[0]);
    let review = build_admission_review(&build_pod("default"));
    let connection_closed = client.keep_connection_open(replica, &review).await?;
    fixture.replace_client_ca(fixture.client_ca.cert_pem(), connection_closed).await?;
    ensure_no_response(&client, replica).await
}

async fn a_certificate_with_another_name_gets_no_response(
    fixture: &mut Certificates,
) -> Result<()> {
    let client = fixture.build_client(&fixture.client_ca)?;
    let cluster = &mut fixture.cluster;
    cluster
        .run_helm("upgrade", &["--reuse-values", "--set", "callers.clientNames={other}"])
        .await?;
    cluster.add_replicas(1).await?;
    ensure_no_response(&client, &cluster.replicas[2]).await?;
    cluster.replicas[2].wait_for_log("no name in --client-name").await
}
