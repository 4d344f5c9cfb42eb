//! The HTTPS server, with its limits on size, number and time.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::http_error::HttpError;
use super::nesting;
use super::tls::{self, TlsConfig};
use plimsoll_runtime::throttled_log::log_failure;

/// Fits a request of 3 MiB and a stored object of 1.5 MiB, each six times larger from JSON escapes.
const MAX_REVIEW_BYTES: usize = 32 << 20;
/// Reviews above `SMALL_REVIEW_BYTES` share this much memory, and wait until it is available.
const LARGE_REVIEW_MEMORY_BYTES: usize = 2 * MAX_REVIEW_BYTES;
const SMALL_REVIEW_BYTES: usize = 64 << 10;
/// Two threads handle far more reviews than API servers send.
const MAX_THREADS: usize = 2;
const MAX_CONNECTIONS: usize = 4096;
/// For a TLS handshake or a request body. The API server's own timeout has expired by then.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 s, so that it never reuses a connection that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) trait Handler: Send + Sync + 'static {
    fn handle_review(
        &self,
        caller: IpAddr,
        uri: &Uri,
        review: &[u8],
    ) -> impl Future<Output = Result<Vec<u8>, HttpError>> + Send;

    /// Returns None to reject the connection, or a token whose cancellation closes it.
    fn accept_connection(&self, _caller: IpAddr) -> Option<CancellationToken> {
        Some(CancellationToken::new())
    }

    /// Runs for as long as the server does.
    fn monitor_connections(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Called for each connection past `MAX_CONNECTIONS`.
    fn count_dropped_connection(&self) {}

    fn record_error(&self, _error: &HttpError) {}
}

pub(crate) struct Server<H> {
    handler: H,
    tls: watch::Receiver<TlsConfig>,
    client_names: Vec<String>,
    /// While set, each response closes its connection, so that callers move to other replicas.
    is_draining: Arc<AtomicBool>,
    memory: Semaphore,
    max_connections: usize,
}

impl<H: Handler> Server<H> {
    pub(crate) fn new(
        handler: H,
        tls: watch::Receiver<TlsConfig>,
        client_names: Vec<String>,
        is_draining: Arc<AtomicBool>,
    ) -> Self {
        let memory = Semaphore::new(LARGE_REVIEW_MEMORY_BYTES);
        Self { handler, tls, client_names, is_draining, memory, max_connections: MAX_CONNECTIONS }
    }

    /// Serves until `stop` is cancelled, and then until the requests in flight have responses.
    ///
    /// The server has threads of its own, so that no review waits behind a large list.
    pub(crate) fn start(
        self,
        listener: TcpListener,
        stop: CancellationToken,
    ) -> io::Result<oneshot::Receiver<()>> {
        let threads =
            thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener.into_std()?)?
        };
        let (done, stopped) = oneshot::channel();
        thread::Builder::new().name("webhook".into()).spawn(move || {
            runtime.block_on(self.run(listener, stop));
            drop(runtime);
            let _ = done.send(());
        })?;
        Ok(stopped)
    }

    async fn run(self, listener: TcpListener, stop: CancellationToken) {
        let (server, connections) = (Arc::new(self), TaskTracker::new());
        let monitored = server.clone();
        tokio::spawn(async move { monitored.handler.monitor_connections().await });
        while let Some((stream, caller)) =
            stop.run_until_cancelled(accept_connection(&listener)).await
        {
            if connections.len() >= server.max_connections {
                server.handler.count_dropped_connection();
                let reason = format_args!(
                    "{} are open; the newest came from {caller}",
                    server.max_connections
                );
                log_failure("dropped a connection past the maximum", &reason);
            } else if let Some(disconnect) = server.handler.accept_connection(caller) {
                let connection =
                    server.clone().serve_connection(stream, caller, stop.child_token());
                connections.spawn(disconnect.run_until_cancelled_owned(connection));
            }
        }
        drop(listener);
        connections.close();
        let _ = timeout(TRANSFER_TIMEOUT, connections.wait()).await;
    }

    async fn serve_connection(
        self: Arc<Self>,
        stream: TcpStream,
        caller: IpAddr,
        stop: CancellationToken,
    ) {
        let mut tls = self.tls.clone();
        let acceptor = TlsAcceptor::from(tls.borrow_and_update().server_config.clone());
        let Ok(Ok(stream)) = timeout(TRANSFER_TIMEOUT, acceptor.accept(stream)).await else {
            return;
        };
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
        if !tls::has_allowed_name(&chain, &self.client_names) {
            let reason = format_args!("the certificate of {caller} has no name in --client-name");
            return log_failure("refused a caller", &reason);
        }
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.build_response(self.handle_request(caller, request).await))
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .auto_date_header(false)
                .writev(false)
                .max_buf_size(SMALL_REVIEW_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            () = tls::wait_until_distrusted(tls, chain) => {}
            result = stop.run_until_cancelled(connection.as_mut()) => if result.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            },
        }
    }

    async fn handle_request(
        &self,
        caller: IpAddr,
        request: Request<Incoming>,
    ) -> Result<Vec<u8>, HttpError> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview"));
        }
        let build_size_error = || {
            let message = format!("the review is larger than {} MiB", MAX_REVIEW_BYTES >> 20);
            HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let size = body.size_hint().exact().unwrap_or(MAX_REVIEW_BYTES as u64);
        let size = u32::try_from(size).ok().filter(|size| *size as usize <= MAX_REVIEW_BYTES);
        let size = size.ok_or_else(build_size_error)?;
        let read = async {
            let permit = match size as usize > SMALL_REVIEW_BYTES {
                true => self.memory.acquire_many(size).await.ok(),
                false => None,
            };
            (permit, Limited::new(body, MAX_REVIEW_BYTES).collect().await)
        };
        let (_permit, body) = timeout(TRANSFER_TIMEOUT, read).await.map_err(|_| {
            HttpError::new(StatusCode::REQUEST_TIMEOUT, "the request body timed out")
        })?;
        let review = body.map_err(|error| match error.downcast::<hyper::Error>() {
            Ok(error) => HttpError::new(StatusCode::BAD_REQUEST, error.to_string()),
            Err(_) => build_size_error(),
        })?;
        let review = review.to_bytes();
        let result = self.handler.handle_review(caller, &head.uri, &review).await;
        result.or_else(|error| nesting::explain_decode_error(&review, error))
    }

    fn build_response(&self, result: Result<Vec<u8>, HttpError>) -> Response<Full<Bytes>> {
        let closes_connection = result.is_err() || self.is_draining.load(Ordering::Relaxed);
        let (code, content_type, body) = match result {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err(error) => {
                self.handler.record_error(&error);
                (error.code, "text/plain", error.message.into())
            }
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = code;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if closes_connection {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

pub(crate) async fn accept_connection(listener: &TcpListener) -> (TcpStream, IpAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, caller)) => {
                let _ = stream.set_nodelay(true);
                return (stream, caller.ip());
            }
            Err(error) => {
                // Most likely no file descriptor is free, and one soon will be.
                log_failure("cannot accept a connection", &error);
                sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::sync::mpsc;

    use super::*;

    struct DropCounter(mpsc::UnboundedSender<()>);

    impl Handler for DropCounter {
        async fn handle_review(&self, _: IpAddr, _: &Uri, _: &[u8]) -> Result<Vec<u8>, HttpError> {
            Ok(Vec::new())
        }

        fn count_dropped_connection(&self) {
            self.0.send(()).unwrap();
        }
    }

    #[tokio::test]
    async fn a_connection_past_the_maximum_is_closed_and_counted() {
        let (sender, drops) = mpsc::unbounded_channel();
        let tls = watch::Sender::new(TlsConfig::new(Arc::default(), None).unwrap());
        let server = Server::new(DropCounter(sender), tls.subscribe(), Vec::new(), Arc::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(
            Server { max_connections: 1, ..server }.run(listener, CancellationToken::new()),
        );

        let _first = TcpStream::connect(address).await.unwrap();
        let mut second = TcpStream::connect(address).await.unwrap();
        assert_eq!(second.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(drops.len(), 1);
    }
}
