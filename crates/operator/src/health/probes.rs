//! `/healthz` and `/readyz`.

use std::sync::Arc;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use plimsoll_runtime::informer::InformerFactory;
use tokio::net::TcpListener;

use super::http_server::{PLAIN_TEXT, accept_connections, build_response, serve_request};
use super::readiness::Readiness;

pub(crate) async fn serve_probes(
    listener: TcpListener,
    readiness: Arc<Readiness>,
    informers: InformerFactory,
) {
    accept_connections(listener, |stream| {
        let (readiness, informers) = (readiness.clone(), informers.clone());
        serve_request(stream, move |request| {
            std::future::ready(handle_probe(request.uri.path(), &readiness, &informers))
        })
    })
    .await;
}

fn handle_probe(
    path: &str,
    readiness: &Readiness,
    informers: &InformerFactory,
) -> Response<Full<Bytes>> {
    let not_ready_reason = match path {
        // A restart does not fix a stalled watch, so the body names one but the probe passes.
        "/healthz" => None,
        "/readyz" => readiness.find_not_ready_reason(),
        _ => {
            let hint =
                "try /healthz or /readyz; /metrics is served over HTTPS at --metrics-listen\n";
            return build_response(StatusCode::NOT_FOUND, PLAIN_TEXT, hint);
        }
    };
    let (code, mut body) = match not_ready_reason {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {reason}\n")),
    };
    body.extend(informers.list_handles().into_iter().filter_map(|(name, handle)| {
        Some(format!("the watch of {name} is stalled: {}\n", handle.get_stall_reason()?))
    }));
    build_response(code, PLAIN_TEXT, body)
}
