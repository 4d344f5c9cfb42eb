//! The webhook configurations, the certificate and break-glass.

use k8s_openapi::ByteString;

use super::*;

pub(crate) const VALIDATING_CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/plimsoll";
pub(crate) const MUTATING_CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/plimsoll";
pub(crate) const WEBHOOK_HOST: &str = "plimsoll.plimsoll-system.svc";

pub(crate) fn get_certificate_secret_path() -> String {
    format!("/api/v1/namespaces/{NAMESPACE}/secrets/plimsoll-certificate")
}

pub(crate) fn get_leases_path() -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")
}

/// The AdmissionReview that the API server sends for a create of `pod`.
pub(crate) fn build_admission_review(pod: &Object) -> String {
    let pod = pod.clone().named("posted").with("metadata/uid", "made-up");
    let request = json!({
        "uid": "1",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": pod.json["metadata"]["namespace"],
        "operation": "CREATE",
        "object": pod.json,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
}

pub(crate) fn decode_base64(base64: &Value) -> Result<String> {
    Ok(String::from_utf8(serde_json::from_value::<ByteString>(base64.clone())?.0)?)
}

impl Cluster {
    pub(crate) async fn list_webhook_names(&self, configuration_path: &str) -> Result<Vec<String>> {
        let stored = self.api.get(configuration_path).await?;
        let get_name = |webhook: &Value| {
            get_text(&webhook["name"]).trim_end_matches(".plimsoll.dev").to_owned()
        };
        Ok(get_items(&stored["webhooks"]).iter().map(get_name).collect())
    }

    pub(crate) async fn get_stored_ca(&self) -> Result<String> {
        decode_base64(&self.api.get(&get_certificate_secret_path()).await?["data"]["ca.crt"])
    }

    pub(crate) async fn get_ca_bundle(&self) -> Result<String> {
        decode_base64(
            &self.api.get(VALIDATING_CONFIGURATION).await?["webhooks"][0]["clientConfig"]["caBundle"],
        )
    }

    pub(crate) async fn enable_break_glass(&self) -> Result<()> {
        self.run_runbook_command("kubectl patch").await
    }

    pub(crate) async fn clear_break_glass(&self) -> Result<()> {
        self.run_runbook_command("kubectl annotate").await
    }

    /// Stores a `policy` that the webhook would reject, as can happen with concurrent creates.
    pub(crate) async fn create_bypassing_webhook(&self, policy: &Object) -> Result<()> {
        self.run_under_break_glass(async || self.api.create(policy).await).await
    }

    /// Suspends the webhooks, repeats `operation` until it passes, and resumes the webhooks.
    pub(crate) async fn run_under_break_glass<T>(
        &self,
        operation: impl AsyncFn() -> Result<T>,
    ) -> Result<()> {
        self.enable_break_glass().await?;
        let result = wait_until(operation).await;
        self.clear_break_glass().await?;
        result.map(drop)
    }

    /// Runs the first command in the runbook that starts with `prefix`, verbatim.
    async fn run_runbook_command(&self, prefix: &str) -> Result<()> {
        const RUNBOOK: &str = include_str!("../../../../../docs/runbook.md");
        let line = RUNBOOK.lines().find(|line| line.starts_with(prefix));
        let words = line.context("the runbook has no such command")?.split(' ').skip(1);
        let args: Vec<_> = words.map(|word| word.trim_matches('\'')).collect();
        self.sandbox.run_kubectl(&args).await.map(drop)
    }
}
