//! A client for single API server calls, and assertions on its responses.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{Method, Request};

use super::retry::RetryLimits;
use super::*;

/// Retries transient failures, as [`RetryLimits`] describes.
#[derive(Clone)]
pub(crate) struct ApiClient {
    pub client: kube::Client,
    retry_limits: RetryLimits,
}

#[derive(Debug)]
pub(crate) struct ApiResponse {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl ApiResponse {
    pub(crate) fn message(&self) -> &str {
        get_text(&self.body["message"])
    }

    /// Returns the stored object, and fails unless the status code is 2xx.
    pub(crate) fn ensure_admitted(self) -> Result<Value> {
        ensure!((200..300).contains(&self.code), "HTTP {}: {}", self.code, self.message());
        Ok(self.body)
    }

    pub(crate) fn ensure_failed(&self, code: u16, expected_message: &str) -> Result<()> {
        ensure!(
            self.code == code,
            "expected {code} {expected_message:?}, got {}: {}",
            self.code,
            self.message()
        );
        ensure_contains(self.message(), expected_message)
    }

    pub(crate) fn ensure_denied(&self, expected_message: &str) -> Result<()> {
        self.ensure_failed(403, expected_message)
    }

    pub(crate) fn ensure_warning(&self, expected_warning: &str) -> Result<()> {
        ensure!(self.code < 300, "HTTP {}: {}", self.code, self.message());
        // The header escapes quotes.
        ensure_contains(&self.warnings.join("\n").replace("\\\"", "\""), expected_warning)
    }
    /// Returns the stored object, and fails if the response has a warning.
    pub(crate) fn ensure_no_warnings(self) -> Result<Value> {
        ensure!(self.warnings.is_empty(), "unexpected warnings: {:?}", self.warnings);
        self.ensure_admitted()
    }

    pub(crate) fn ensure_invalid(&self, expected_message: &str) -> Result<()> {
        self.ensure_failed(422, expected_message)
    }

    /// Returns the text of each warning, without the code, agent and quotes of the `Warning`
    /// header.
    pub(crate) fn parse_warnings(&self) -> Result<Vec<String>> {
        ensure!(self.code < 300, "HTTP {}: {}", self.code, self.message());
        let texts = self.warnings.iter().filter_map(|it| it.split_once('"')?.1.strip_suffix('"'));
        Ok(texts.map(|text| text.replace("\\\"", "\"")).collect())
    }
}

impl ApiClient {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, retry_limits: RetryLimits::new(2) }
    }

    /// A client that sends each request once, for a test that asserts a 429 or counts responses.
    pub(crate) fn without_retry(&self) -> Self {
        Self { retry_limits: RetryLimits::NONE, ..self.clone() }
    }

    /// A PATCH is sent as a merge patch.
    pub(crate) async fn send_json(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<ApiResponse> {
        let is_patch = method == Method::PATCH;
        let content_type =
            if is_patch { "application/merge-patch+json" } else { "application/json" };
        self.send_request(method, path, content_type, body).await
    }

    pub(crate) async fn send_request(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<ApiResponse> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let mut retry_limits = self.retry_limits;
        loop {
            let request =
                Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type);
            let (head, response_body) =
                self.client.send(request.body(body.clone().into())?).await?.into_parts();
            let (warnings, bytes) =
                (head.headers.get_all(WARNING).iter(), response_body.collect_bytes().await?);
            let response = ApiResponse {
                code: head.status.as_u16(),
                body: serde_json::from_slice(&bytes)
                    .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
                warnings: warnings
                    .map(|it| String::from_utf8_lossy(it.as_bytes()).into())
                    .collect(),
            };
            let delay_seconds = match head.headers.get(RETRY_AFTER) {
                Some(header) => header.to_str()?.parse()?,
                // client-go does not retry a 429 that lacks the header.
                None if response.code == 429 => return Ok(response),
                None => 0,
            };
            if !retry_limits.take_retry(response.code, response.message()) {
                return Ok(response);
            }
            tokio::time::sleep(Duration::from_secs(delay_seconds)).await;
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.send_json(Method::GET, path, &Value::Null).await?.ensure_admitted()
    }

    pub(crate) async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(get_items(&self.get(path).await?["items"]).to_vec())
    }

    pub(crate) async fn ensure_absent(&self, path: &str) -> Result<()> {
        let code = self.send_json(Method::GET, path, &Value::Null).await?.code;
        ensure!(code == 404, "{path} should be absent, but GET returns {code}");
        Ok(())
    }

    pub(crate) async fn try_create(&self, object: &Object) -> Result<ApiResponse> {
        self.send_json(Method::POST, &object.collection_path(), &object.json).await
    }

    pub(crate) async fn create(&self, object: &Object) -> Result<Value> {
        self.try_create(object).await?.ensure_admitted()
    }

    /// Creates `objects` in order.
    pub(crate) async fn create_all(&self, objects: &[Object]) -> Result<()> {
        for object in objects {
            self.create(object).await?;
        }
        Ok(())
    }

    /// Merges the object's fields into the stored one.
    pub(crate) async fn update(&self, object: &Object) -> Result<ApiResponse> {
        self.send_json(Method::PATCH, &object.path(), &object.json).await
    }

    pub(crate) async fn dry_run(&self, object: &Object) -> Result<ApiResponse> {
        self.send_json(
            Method::POST,
            &format!("{}?dryRun=All", object.collection_path()),
            &object.json,
        )
        .await
    }

    pub(crate) async fn try_patch(&self, path: &str, patch: Value) -> Result<ApiResponse> {
        self.send_json(Method::PATCH, path, &patch).await
    }

    pub(crate) async fn patch(&self, path: &str, patch: Value) -> Result<Value> {
        self.try_patch(path, patch).await?.ensure_admitted()
    }

    /// Deletes an object, or a whole collection.
    pub(crate) async fn delete(&self, path: &str) -> Result<Value> {
        self.try_delete(path).await?.ensure_admitted()
    }

    pub(crate) async fn try_delete(&self, path: &str) -> Result<ApiResponse> {
        self.send_json(Method::DELETE, path, &Value::Null).await
    }

    pub(crate) async fn dry_run_patch(&self, path: &str, patch: &Value) -> Result<ApiResponse> {
        self.send_json(Method::PATCH, &format!("{path}?dryRun=All"), patch).await
    }

    /// Repeats a dry-run create until it is denied, for a policy that may not be enforced yet.
    pub(crate) async fn wait_for_denial(&self, object: &Object, expected: &str) -> Result<()> {
        wait_until(async || self.dry_run(object).await?.ensure_denied(expected)).await
    }

    /// As [`ApiClient::wait_for_denial`], for a dry-run `patch` of `path`.
    pub(crate) async fn wait_for_patch_denial(
        &self,
        path: &str,
        patch: Value,
        expected: &str,
    ) -> Result<()> {
        wait_until(async || self.dry_run_patch(path, &patch).await?.ensure_denied(expected)).await
    }

    /// Repeats a dry-run create until it gets the warning. The webhook omits a warning that exceeds
    /// its timeout, as can happen under CPU contention.
    pub(crate) async fn wait_for_warning(&self, object: &Object, expected: &str) -> Result<()> {
        wait_until(async || self.dry_run(object).await?.ensure_warning(expected)).await
    }

    /// As [`ApiClient::wait_for_warning`], for a dry-run `patch` of `path`.
    pub(crate) async fn wait_for_patch_warning(
        &self,
        path: &str,
        patch: Value,
        expected: &str,
    ) -> Result<()> {
        wait_until(async || self.dry_run_patch(path, &patch).await?.ensure_warning(expected)).await
    }
}
