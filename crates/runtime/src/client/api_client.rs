//! Single API requests, each with a timeout and without automatic retries.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT, WARNING};
use http::{HeaderValue, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::Status;
use kube::core::params::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams,
};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::time::timeout;

use super::endpoint::ResourceEndpoint;
use super::error::ApiError;
use crate::ResourceVersion;

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server's own timeout of 60 s.
const DEFAULT_LIST_TIMEOUT: Duration = Duration::from_secs(65);
/// One year, so that computing a deadline cannot overflow.
const MAX_REQUEST_TIMEOUT: Duration = Duration::from_hours(365 * 24);
const WATCH_OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server waits up to 10 s for a webhook by default.
const MIN_DRY_RUN_TIMEOUT: Duration = Duration::from_secs(15);
/// For an error response that is not a `Status`, such as a proxy's HTML page.
const MAX_ERROR_BODY_CHARACTERS: usize = 200;

const FIELD_MANAGER: &str = "plimsoll";
const USER_AGENT_VALUE: &str = concat!("plimsoll/", env!("CARGO_PKG_VERSION"));

type Request = http::Request<Vec<u8>>;

#[derive(Clone, Copy)]
pub enum PatchType<'a> {
    Merge,
    Json,
    /// A forced server-side apply with the client's own field manager.
    Apply,
    ApplyAs {
        manager: &'a str,
        force: bool,
    },
}

/// What must be true of the stored object for a status write to succeed.
#[derive(Clone, Copy)]
pub enum Precondition<'a> {
    Uid(&'a str),
    /// Any later change of the object, including its spec, makes the write fail with a conflict.
    ResourceVersion(&'a str),
}

pub struct DryRunResponse {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct ApiClient {
    kube_client: kube::Client,
    impersonated_user: Option<Arc<str>>,
    request_timeout: Duration,
    list_timeout: Duration,
}

impl ApiClient {
    /// Opens no connection until the first request. Requires a Tokio runtime.
    pub fn connect(mut config: kube::Config) -> Result<Self, kube::Error> {
        config.default_retry = false;
        Ok(Self {
            kube_client: config.try_into()?,
            impersonated_user: None,
            request_timeout: DEFAULT_REQUEST_TIMEOUT,
            list_timeout: DEFAULT_LIST_TIMEOUT,
        })
    }

    /// Sets the timeout of single requests and of each page of a list.
    pub fn with_request_timeout(self, request_timeout: Duration) -> Self {
        let request_timeout = request_timeout.min(MAX_REQUEST_TIMEOUT);
        Self { request_timeout, list_timeout: request_timeout, ..self }
    }

    /// Returns a client that shares the connection pool and has only the permissions of `username`.
    pub fn impersonate(&self, username: &str) -> Self {
        Self { impersonated_user: Some(username.into()), ..self.clone() }
    }

    pub(crate) fn is_impersonating(&self) -> bool {
        self.impersonated_user.is_some()
    }

    pub(crate) fn list_timeout(&self) -> Duration {
        self.list_timeout
    }

    /// Returns `None` if the object or its resource does not exist.
    pub async fn get<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let (builder, params) = (endpoint.to_request_builder(), GetParams::default());
        let request = match endpoint.is_metadata_only {
            true => builder.get_metadata(name, &params),
            false => builder.get(name, &params),
        };
        ignore_not_found(self.execute(request?).await)
    }

    pub(super) async fn get_path<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<T>, ApiError> {
        let request = http::Request::get(path).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest)?;
        ignore_not_found(self.execute(request).await)
    }

    /// The caller applies [`Self::list_timeout`] to this call and to reading the body.
    pub(crate) async fn open_list(
        &self,
        endpoint: &ResourceEndpoint,
        params: &ListParams,
    ) -> Result<Body, ApiError> {
        let request = match endpoint.is_metadata_only {
            true => endpoint.to_request_builder().list_metadata(params),
            false => endpoint.to_request_builder().list(params),
        };
        self.open_response_body(request?).await
    }

    pub(crate) async fn open_watch(
        &self,
        endpoint: &ResourceEndpoint,
        params: &WatchParams,
        resource_version: ResourceVersion,
    ) -> Result<Body, ApiError> {
        let (builder, version) = (endpoint.to_request_builder(), resource_version.to_string());
        let request = match endpoint.is_metadata_only {
            true => builder.watch_metadata(params, &version),
            false => builder.watch(params, &version),
        };
        let response = timeout(WATCH_OPEN_TIMEOUT, self.open_response_body(request?)).await;
        response.map_err(|_| ApiError::Transport("the watch did not open in time".into()))?
    }

    pub async fn create<T: Serialize + DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        object: &T,
    ) -> Result<T, ApiError> {
        self.create_as(endpoint, object).await
    }

    /// Creates `object`, and decodes the response as `T`.
    pub async fn create_as<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.execute(build_create_request(endpoint, object, false)?).await
    }

    /// Returns the object that a create would store.
    pub async fn dry_run_create_as<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.execute(build_create_request(endpoint, object, true)?).await
    }

    /// Returns the denial and the warnings that admission gives a create of `object`.
    pub async fn dry_run_create(
        &self,
        endpoint: &ResourceEndpoint,
        object: &impl Serialize,
    ) -> Result<DryRunResponse, ApiError> {
        let request = build_create_request(endpoint, object, true)?;
        let call = async {
            let response = self.send_request(request).await?;
            let headers = response.headers().get_all(WARNING).iter();
            let warnings =
                headers.map(|it| String::from_utf8_lossy(it.as_bytes()).into()).collect();
            let denial = check_status(response).await.err();
            let denial = denial.map(|status| ApiError::Status(status).to_string());
            Ok(DryRunResponse { denial, warnings })
        };
        let dry_run_timeout = self.request_timeout.max(MIN_DRY_RUN_TIMEOUT);
        timeout(dry_run_timeout, call).await.map_err(|_| ApiError::Timeout)?
    }

    /// Fails with a conflict unless the stored object has the resource version of `object`.
    pub async fn replace<T: Serialize + DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
        object: &T,
    ) -> Result<T, ApiError> {
        let (builder, body) = (endpoint.to_request_builder(), serde_json::to_vec(object)?);
        self.execute(builder.replace(name, &PostParams::default(), body)?).await
    }

    pub async fn patch<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
        patch_type: PatchType<'_>,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        let builder = endpoint.to_request_builder();
        let build_merge = || builder.patch(name, &PatchParams::default(), &Patch::Merge(patch));
        let build_apply = |manager, force| {
            let params = PatchParams { force, ..PatchParams::apply(manager) };
            builder.patch(name, &params, &Patch::Apply(patch))
        };
        let request = match patch_type {
            PatchType::Merge => build_merge(),
            PatchType::Json => build_merge().map(mark_as_json_patch),
            PatchType::Apply => build_apply(FIELD_MANAGER, true),
            PatchType::ApplyAs { manager, force } => build_apply(manager, force),
        };
        self.execute(request?).await
    }

    /// Replaces the whole status, unless the object has been recreated with another UID.
    pub async fn replace_status(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
        uid: &str,
        status: &impl Serialize,
    ) -> Result<(), ApiError> {
        let result = self.replace_status_if(endpoint, name, Precondition::Uid(uid), status).await;
        result.map(|IgnoredAny| ())
    }

    /// Replaces the whole status, and returns the stored object.
    pub async fn replace_status_if<T: DeserializeOwned>(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
        precondition: Precondition<'_>,
        status: &impl Serialize,
    ) -> Result<T, ApiError> {
        let (operation, path, value) = match precondition {
            Precondition::Uid(uid) => ("test", "/metadata/uid", uid),
            Precondition::ResourceVersion(version) => {
                ("replace", "/metadata/resourceVersion", version)
            }
        };
        let patch = Patch::Merge(json!([
            {"op": operation, "path": path, "value": value},
            {"op": "add", "path": "/status", "value": status},
        ]));
        let builder = endpoint.to_request_builder();
        let request = builder.patch_subresource("status", name, &PatchParams::default(), &patch)?;
        self.execute(mark_as_json_patch(request)).await
    }

    /// Succeeds if the object does not exist.
    pub async fn delete(&self, endpoint: &ResourceEndpoint, name: &str) -> Result<(), ApiError> {
        self.delete_if(endpoint, name, Preconditions::default()).await
    }

    /// Succeeds if the object does not exist. Fails with a conflict if `preconditions` do not hold.
    pub async fn delete_if(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
        preconditions: Preconditions,
    ) -> Result<(), ApiError> {
        let params = DeleteParams::default().preconditions(preconditions);
        let request = endpoint.to_request_builder().delete(name, &params)?;
        ignore_not_found(self.execute::<IgnoredAny>(request).await).map(drop)
    }

    async fn execute<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        let call = async {
            // Chunks are copied, because a retained chunk pins a whole buffer of its connection.
            let mut chunks = self.open_response_body(request).await?.into_data_stream();
            let mut buffer = Vec::new();
            while let Some(chunk) =
                chunks.try_next().await.map_err(ApiError::from_transport_error)?
            {
                buffer.extend_from_slice(&chunk);
            }
            Ok(serde_json::from_slice(&buffer)?)
        };
        timeout(self.request_timeout, call).await.map_err(|_| ApiError::Timeout)?
    }

    async fn open_response_body(&self, request: Request) -> Result<Body, ApiError> {
        let uri = request.uri().clone();
        check_status(self.send_request(request).await?).await.map_err(|status| {
            match self.is_impersonation_denial(uri.path(), &status) {
                true => ApiError::ImpersonationDenied(status),
                false => ApiError::Status(status),
            }
        })
    }

    /// The details of an impersonation denial name the service account. If the request is for a
    /// service account of that name, the two denials cannot be told apart.
    fn is_impersonation_denial(&self, request_path: &str, status: &Status) -> bool {
        let account_name = self.impersonated_user.as_deref().and_then(|it| it.rsplit(':').next());
        status.code == 403
            && status.details.as_ref().zip(account_name).is_some_and(|(details, name)| {
                details.kind == "serviceaccounts"
                    && details.name == name
                    && !request_path.ends_with(&format!("/serviceaccounts/{name}"))
            })
    }

    async fn send_request(&self, mut request: Request) -> Result<Response<Body>, ApiError> {
        let headers = request.headers_mut();
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(USER_AGENT_VALUE));
        if let Some(username) = &self.impersonated_user {
            let value = HeaderValue::from_str(username).map_err(ApiError::from_transport_error)?;
            headers.insert("impersonate-user", value);
        }
        self.kube_client.send(request.map(Body::from)).await.map_err(ApiError::from_transport_error)
    }
}

fn build_create_request(
    endpoint: &ResourceEndpoint,
    object: &impl Serialize,
    dry_run: bool,
) -> Result<Request, ApiError> {
    let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) };
    Ok(endpoint.to_request_builder().create(&params, serde_json::to_vec(object)?)?)
}

/// kube's `Patch::Json` accepts only the types of the `json-patch` crate, and not any `Serialize`.
fn mark_as_json_patch(mut request: Request) -> Request {
    let content_type = HeaderValue::from_static("application/json-patch+json");
    request.headers_mut().insert(CONTENT_TYPE, content_type);
    request
}

fn ignore_not_found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

/// Returns the body of a successful response, or else the `Status` of the failure.
async fn check_status(response: Response<Body>) -> Result<Body, Box<Status>> {
    let code = response.status();
    if code.is_success() {
        return Ok(response.into_body());
    }
    let body = response.into_body().collect_bytes().await.unwrap_or_default();
    let status = serde_json::from_slice(&body).unwrap_or_else(|_| {
        let text = String::from_utf8_lossy(&body);
        let message = text.trim().chars().take(MAX_ERROR_BODY_CHARACTERS).collect();
        Status { message, ..Status::default() }
    });
    Err(Box::new(Status { code: code.as_u16(), ..status }))
}
