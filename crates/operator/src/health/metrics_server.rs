//! `/metrics`, over HTTPS with the webhook's certificate.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::Full;
use plimsoll_runtime::client::ApiClient;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsAcceptor;

use super::http_server::{
    CONNECTION_TIMEOUT, PLAIN_TEXT, accept_connections, build_response, serve_request,
};
use super::scrape_access::{Access, METRICS_PATH, ScrapeAuthorizer};
use crate::metrics::MetricsWriter;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The minimum interval between renderings is this multiple of the last rendering's duration, since
/// the controllers share the thread.
const RENDER_INTERVAL_FACTOR: u32 = 10;

pub(crate) type MetricsCollector = Box<dyn Fn(&mut MetricsWriter) + Send + Sync>;

struct Rendering {
    started_at: Instant,
    next_at: Instant,
    text: Bytes,
}

struct MetricsServer {
    client: ApiClient,
    collectors: Vec<MetricsCollector>,
    tls: TlsAcceptor,
    authorizer: ScrapeAuthorizer,
    last_rendering: Mutex<Rendering>,
}

pub(crate) async fn serve_metrics(
    listener: TcpListener,
    tls: TlsAcceptor,
    client: ApiClient,
    collectors: Vec<MetricsCollector>,
) {
    let now = Instant::now();
    let last_rendering =
        Mutex::new(Rendering { started_at: now, next_at: now, text: Bytes::new() });
    let authorizer = ScrapeAuthorizer::default();
    let server = Arc::new(MetricsServer { client, collectors, tls, authorizer, last_rendering });
    accept_connections(listener, |stream| {
        let server = server.clone();
        async move {
            if let Ok(stream) = server.tls.accept(stream).await {
                serve_request(stream, |request| server.handle_request(request)).await;
            }
        }
    })
    .await;
}

fn find_bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

impl MetricsServer {
    async fn handle_request(&self, request: Parts) -> Response<Full<Bytes>> {
        if request.method != Method::GET || request.uri.path() != METRICS_PATH {
            return build_response(StatusCode::NOT_FOUND, PLAIN_TEXT, "try GET /metrics\n");
        }
        let access = match find_bearer_token(&request) {
            Some(token) => self.authorizer.check_token(&self.client, token).await,
            None => Access::Unauthenticated,
        };
        let (code, header, message) = match access {
            Access::Allowed => {
                return match self.render_metrics().await {
                    Ok(text) => build_response(StatusCode::OK, OPEN_METRICS, text),
                    Err(error) => build_response(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        PLAIN_TEXT,
                        error.to_string(),
                    ),
                };
            }
            Access::Unauthenticated => (
                StatusCode::UNAUTHORIZED,
                Some((WWW_AUTHENTICATE, "Bearer")),
                "send a bearer token that the API server accepts\n",
            ),
            Access::Forbidden => (
                StatusCode::FORBIDDEN,
                None,
                "this user may not get /metrics; bind the ClusterRole plimsoll-metrics-reader with a ClusterRoleBinding\n",
            ),
            Access::RateLimited => (
                StatusCode::TOO_MANY_REQUESTS,
                Some((RETRY_AFTER, "1")),
                "the rate limit of token reviews is exceeded\n",
            ),
            Access::ReviewFailed => (
                StatusCode::SERVICE_UNAVAILABLE,
                Some((RETRY_AFTER, "1")),
                "the token review failed; the replica's log has the error\n",
            ),
        };
        let mut response = build_response(code, PLAIN_TEXT, message);
        let header = header.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(header);
        response
    }

    /// Concurrent scrapes share the next rendering.
    async fn render_metrics(&self) -> Result<Bytes, std::fmt::Error> {
        let requested_at = Instant::now();
        let mut rendering = self.last_rendering.lock().await;
        if rendering.started_at <= requested_at {
            sleep_until(rendering.next_at).await;
            let (started_at, mut writer) = (Instant::now(), MetricsWriter::default());
            self.collectors.iter().for_each(|collect| collect(&mut writer));
            let text = writer.into_text()?.into();
            let interval = started_at.elapsed() * RENDER_INTERVAL_FACTOR;
            let next_at = started_at + interval.min(CONNECTION_TIMEOUT / 2);
            *rendering = Rendering { started_at, next_at, text };
        }
        Ok(rendering.text.clone())
    }
}
