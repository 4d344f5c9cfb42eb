//! The API requests of one command, on the client of `plimsoll_runtime`.
//!
//! Unlike a controller, a command has no later reconcile. So a session retries throttled requests,
//! fails on an object that it cannot decode, and words its errors for a terminal.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::core::Status;
use plimsoll_runtime::backoff;
use plimsoll_runtime::client::discovery::{self, DiscoveredResource};
use plimsoll_runtime::client::{ApiClient, ApiError, ListParams, ResourceEndpoint};
use plimsoll_runtime::informer::ListPager;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

const PAGE_SIZE: usize = 500;
const REQUEST_CONCURRENCY: usize = 8;
const MAX_THROTTLED_RETRIES: usize = 4;

pub struct Session {
    client: ApiClient,
    /// The namespace of the command, and of manifests that name none.
    pub namespace: String,
    server: String,
    request_timeout: Duration,
    progress_handler: Box<dyn Fn(String) + Send + Sync>,
}

/// An error status from the API server.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
struct StatusError(Box<Status>);

/// Returns the API server's status, if that is the cause of `error`.
pub(crate) fn find_status(error: &anyhow::Error) -> Option<&Status> {
    error.downcast_ref::<StatusError>().map(|error| &*error.0)
}

/// Whether `error` is a 403 status.
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    find_status(error).is_some_and(|status| status.code == 403)
}

/// For an optional read: a 403 gives the default value, and any other error is kept.
pub fn ignore_forbidden<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if is_forbidden(&error) { Ok(T::default()) } else { Err(error) })
}

/// Rejects a `name` that no namespace or workload can have, which would otherwise be reported as
/// not found.
pub fn validate_name(name: &str) -> Result<&str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
    let is_valid = name.bytes().all(is_allowed) && !name.trim_matches('.').is_empty();
    ensure!(is_valid, "{name:?} is not a valid name");
    Ok(name)
}

impl Session {
    /// Opens no connection until the first request.
    pub fn connect(
        config: kube::Config,
        namespace: String,
        request_timeout: Duration,
    ) -> Result<Self> {
        let (server, progress_handler) = (config.cluster_url.to_string(), Box::new(drop));
        let client = ApiClient::connect(config)?.with_request_timeout(request_timeout);
        Ok(Self { client, namespace, server, request_timeout, progress_handler })
    }

    /// `handler` receives a message such as `Reading pods: 3 of 40` after each concurrent request.
    pub fn with_progress_handler(self, handler: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { progress_handler: Box::new(handler), ..self }
    }

    /// Calls `request` concurrently for each of `inputs`, and returns the results in their order.
    pub(crate) async fn map_concurrently<I, T>(
        &self,
        activity: &str,
        inputs: impl IntoIterator<Item = I>,
        request: impl AsyncFn(I) -> Result<T>,
    ) -> Result<Vec<T>> {
        let inputs = Vec::from_iter(inputs);
        let total = inputs.len();
        let responses =
            stream::iter(inputs).map(|input| request(input)).buffered(REQUEST_CONCURRENCY);
        let report_progress = |(index, response): (usize, _)| {
            (self.progress_handler)(format!("{activity}: {} of {total}", index + 1));
            response
        };
        responses.enumerate().map(report_progress).try_collect().await
    }

    /// Returns `None` for a 404 status.
    async fn send_request<T>(
        &self,
        mut request: impl AsyncFnMut() -> Result<T, ApiError>,
    ) -> Result<Option<T>> {
        let (mut backoff, mut result) = (backoff::API_CALL.start(), request().await);
        for _ in 0..MAX_THROTTLED_RETRIES {
            if !result.as_ref().is_err_and(|error| error.code() == Some(429)) {
                break;
            }
            backoff.wait().await;
            result = request().await;
        }
        let Self { server, request_timeout, .. } = self;
        match result {
            Ok(response) => Ok(Some(response)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(ApiError::Status(status)) => Err(StatusError(status).into()),
            Err(ApiError::Timeout) => Err(anyhow!(
                "{server} did not answer within the request timeout of {request_timeout:?}"
            )),
            Err(ApiError::Transport(cause)) => Err(anyhow!("cannot reach {server}: {cause}")),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns `None` if the object or its resource does not exist.
    pub async fn get<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
    ) -> Result<Option<T>> {
        let name = validate_name(name)?;
        Ok(self.send_request(async || self.client.get(endpoint, name).await).await?.flatten())
    }

    /// Returns no objects if the cluster does not serve the resource.
    pub async fn list<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        selectors: ListParams,
    ) -> Result<Vec<T>> {
        let mut objects = Vec::new();
        self.visit_list(endpoint, selectors, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Calls `visit` for each object as it arrives. Returns false if the cluster does not serve the
    /// resource.
    pub async fn visit_list<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        selectors: ListParams,
        mut visit: impl FnMut(T),
    ) -> Result<bool> {
        let mut pager =
            ListPager::new(&self.client, endpoint.clone(), PAGE_SIZE).with_selectors(selectors);
        while pager.has_more() {
            // The pager would skip an object that is not a valid `T`, which would lower a total.
            let batch =
                self.send_request(async || pager.read_batch::<Box<RawValue>>().await).await?;
            let Some(batch) = batch else { return Ok(false) };
            for json in batch.into_iter().flatten() {
                let object = serde_json::from_str(json.get());
                visit(object.with_context(|| {
                    format!("cannot decode an item of {}", endpoint.display_name())
                })?);
            }
        }
        Ok(true)
    }

    /// Returns the object that a create would store, or `None` if the resource or the namespace
    /// does not exist.
    pub(crate) async fn create_dry_run<T: Serialize + DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        object: &T,
    ) -> Result<Option<T>> {
        self.send_request(async || self.client.dry_run_create_as(endpoint, object).await).await
    }

    pub(crate) async fn list_groups(&self) -> Result<Vec<String>> {
        Ok(self
            .send_request(async || discovery::list_groups(&self.client).await)
            .await?
            .unwrap_or_default())
    }

    /// Returns the resources of every version of `group`, starting with the preferred version.
    pub async fn list_group_resources(&self, group: &str) -> Result<Vec<DiscoveredResource>> {
        let resources =
            self.send_request(async || discovery::list_group_resources(&self.client, group).await);
        Ok(resources
            .await
            .with_context(|| format!("cannot discover API group {group:?}"))?
            .unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_with_url_syntax_are_invalid() {
        assert_eq!(validate_name("system:web-1.a").unwrap(), "system:web-1.a");
        for name in ["..", "a/b", "a?watch=1", "a%2f", ""] {
            assert!(validate_name(name).unwrap_err().to_string().contains("is not a valid name"));
        }
    }
}
