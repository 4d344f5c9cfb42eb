//! A minimal HTTP server that handles one request on each connection.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::admission::server::accept_connection;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
pub(super) const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub(super) async fn accept_connections<F>(
    listener: TcpListener,
    serve_connection: impl Fn(TcpStream) -> F,
) where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = accept_connection(&listener).await;
        while connections.try_join_next().is_some() {}
        // If idle connections blocked the kubelet's probe, it would restart a healthy replica.
        if connections.len() >= MAX_CONNECTIONS {
            connections.shutdown().await;
        }
        connections.spawn(timeout(CONNECTION_TIMEOUT, serve_connection(stream)));
    }
}

/// Serves one request, and closes the connection.
pub(super) async fn serve_request<F: Future<Output = Response<Full<Bytes>>>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handle_request: impl Fn(Parts) -> F,
) {
    let service = service_fn(move |request: Request<_>| {
        handle_request(request.into_parts().0).map(Ok::<_, Infallible>)
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

pub(super) fn build_response(
    code: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
