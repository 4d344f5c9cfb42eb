//! Forwards requests through the fault proxy.

use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::core::Status;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, watch};
use tokio_rustls::Accept;

use super::request::{RecordedRequest, Verb};
use super::state::{Faults, ProxyState};
use crate::connection::Connection;

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

/// Serves one client connection over one connection to the API server. An error closes both.
pub(super) async fn serve_connection(
    handshake: Accept<TcpStream>,
    state: Arc<ProxyState>,
) -> Result<()> {
    let client = TokioIo::new(handshake.await?);
    let upstream = Mutex::new(state.api_server.connect().await?);
    let service = service_fn(|request| handle_request(request, &state, &upstream));
    Ok(http1::Builder::new().serve_connection(client, service).await?)
}

async fn handle_request(
    request: Request<Incoming>,
    state: &ProxyState,
    upstream: &Mutex<Connection>,
) -> Result<Response<Body>> {
    let recorded = RecordedRequest::new(request.method(), request.uri());
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    if !is_scrape_review(&recorded, &body) {
        state.recorded_requests.lock().push(recorded.clone());
    }
    let request = Request::from_parts(head, Full::new(body));

    let faults = state.faults.borrow().clone();
    if !faults.delay.is_zero() {
        tokio::time::sleep(faults.delay).await;
    }
    match recorded.verb {
        _ if faults.is_throttled => {
            return build_error_response(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests");
        }
        Verb::Watch if faults.disconnected_watches.contains(&recorded.resource) => {
            return build_unavailable_response();
        }
        Verb::List if faults.failed_lists.contains(&recorded.resource) => {
            return build_unavailable_response();
        }
        _ => {}
    }
    let response = upstream.lock().await.forward(request).await?;
    match recorded.verb {
        Verb::Write if faults.dropped_responses.contains(&recorded.resource) => {
            bail!("the fault proxy dropped the response")
        }
        Verb::Watch => {
            let faults = state.faults.subscribe();
            Ok(response.map(|events| {
                WatchRelay { events, faults, resource: recorded.resource }.into_body()
            }))
        }
        _ => Ok(response.map(|body| body.map_err(Into::into).boxed_unsync())),
    }
}

/// Whether the request authenticates or authorizes a metrics scrape. Tests cause these themselves,
/// so they are not recorded.
fn is_scrape_review(request: &RecordedRequest, body: &[u8]) -> bool {
    request.resource == "tokenreviews"
        || (request.resource == "subjectaccessreviews"
            && String::from_utf8_lossy(body).contains("nonResourceAttributes"))
}

fn build_unavailable_response() -> Result<Response<Body>> {
    build_error_response(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable")
}

fn build_error_response(code: StatusCode, reason: &str) -> Result<Response<Body>> {
    let mut status = serde_json::to_value(
        Status::failure("rejected by the fault proxy", reason).with_code(code.as_u16()),
    )?;
    status["kind"] = "Status".into();
    status["apiVersion"] = "v1".into();
    let body = Full::from(status.to_string()).map_err(Into::into).boxed_unsync();
    Ok(Response::builder()
        .status(code)
        .header(CONTENT_TYPE, "application/json")
        .header(RETRY_AFTER, 1)
        .body(body)?)
}

struct WatchRelay {
    events: Incoming,
    faults: watch::Receiver<Faults>,
    resource: String,
}

impl WatchRelay {
    fn into_body(self) -> Body {
        let frames = futures::stream::try_unfold(self, |mut relay| async move {
            Ok(relay.next_frame().await?.map(|frame| (frame, relay)))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        let is_disconnected =
            |faults: &Faults| faults.disconnected_watches.contains(&self.resource);
        let frame = tokio::select! {
            frame = self.events.frame() => frame,
            _ = self.faults.wait_for(is_disconnected) => bail!("the fault proxy disconnected the watch"),
        };
        // The end of the stream is withheld too, since a stalled client must receive nothing.
        let faults = self.faults.wait_for(|faults| {
            is_disconnected(faults) || !faults.stalled_watches.contains(&self.resource)
        });
        if is_disconnected(&*faults.await?) {
            bail!("the fault proxy disconnected the watch");
        }
        Ok(frame.transpose()?)
    }
}
