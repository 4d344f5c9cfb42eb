//! A minimal HTTP/1.1 client with one connection, no retries and low overhead per request.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use crate::pki;

/// The address, TLS settings and credentials of a server on loopback.
#[derive(Clone)]
pub struct Endpoint {
    address: SocketAddr,
    host: HeaderValue,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    authorization: Option<HeaderValue>,
}

impl Endpoint {
    pub fn http(address: SocketAddr) -> Result<Self> {
        ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
        Ok(Self { address, host: address.to_string().try_into()?, tls: None, authorization: None })
    }

    /// An endpoint whose certificate must be valid for `name` and signed by `ca_pem`.
    pub fn https(address: SocketAddr, name: &str, ca_pem: &[u8]) -> Result<Self> {
        let tls = (pki::build_client_config(ca_pem)?.into(), name.to_owned().try_into()?);
        Ok(Self { tls: Some(tls), ..Self::http(address)? })
    }

    pub fn with_token(self, token: &str) -> Result<Self> {
        Ok(Self { authorization: Some(format!("Bearer {token}").try_into()?), ..self })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn connect(&self) -> Result<Connection> {
        Ok(Connection { endpoint: self.clone(), sender: self.open_connection().await? })
    }

    /// Sends `request` on a new connection.
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        self.connect().await?.send(request).await
    }

    async fn open_connection(&self) -> Result<SendRequest<Full<Bytes>>> {
        let stream = TcpStream::connect(self.address).await;
        let stream = stream.with_context(|| format!("cannot connect to {}", self.address))?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((connector, name)) => {
                handshake(connector.connect(name.clone(), stream).await?).await
            }
            None => handshake(stream).await,
        }
    }
}

pub(crate) async fn send_to_socket(socket: &Path, request: HttpRequest) -> Result<HttpResponse> {
    let sender = handshake(UnixStream::connect(socket).await?).await?;
    Connection { endpoint: Endpoint::http((Ipv4Addr::LOCALHOST, 0).into())?, sender }
        .send(request)
        .await
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Full<Bytes>>> {
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(sender)
}

/// A request whose body, if any, is JSON.
#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: Method,
    pub path: String,
    pub body: Bytes,
}

impl HttpRequest {
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), body: Bytes::new() }
    }

    pub fn delete(path: impl Into<String>) -> Self {
        Self { method: Method::DELETE, ..Self::get(path) }
    }

    pub fn post(path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { method: Method::POST, path: path.into(), body: body.into() }
    }

    pub fn create_pod(namespace: &str, pod: &serde_json::Value) -> Self {
        Self::post(format!("/api/v1/namespaces/{namespace}/pods"), pod.to_string())
    }
}

#[derive(Clone, Debug)]
pub struct HttpResponse {
    pub code: u16,
    pub body: Bytes,
}

impl HttpResponse {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The message of a Kubernetes `Status`, or else the whole body.
    pub fn message(&self) -> String {
        let status = serde_json::from_slice::<kube::core::Status>(&self.body).ok();
        status
            .map(|status| status.message)
            .filter(|message| !message.is_empty())
            .unwrap_or_else(|| self.text())
    }

    /// Returns an error unless the status code is 2xx.
    pub fn error_for_status(self) -> Result<Self> {
        ensure!(self.is_success(), "HTTP {}: {}", self.code, self.message());
        Ok(self)
    }
}

/// One connection, which reconnects before a request if the server has closed it.
pub struct Connection {
    endpoint: Endpoint,
    sender: SendRequest<Full<Bytes>>,
}

impl Connection {
    pub async fn send(&mut self, http_request: HttpRequest) -> Result<HttpResponse> {
        let mut request = Request::builder()
            .method(http_request.method)
            .uri(http_request.path)
            .header(HOST, &self.endpoint.host)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(authorization) = &self.endpoint.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let response = self.forward(request.body(Full::new(http_request.body))?).await?;
        Ok(HttpResponse {
            code: response.status().as_u16(),
            body: response.into_body().collect().await?.to_bytes(),
        })
    }

    /// Sends `request` unmodified, and returns the response without reading its body.
    pub(crate) async fn forward(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>> {
        if self.sender.ready().await.is_err() {
            self.sender = self.endpoint.open_connection().await?;
        }
        Ok(self.sender.send_request(request).await?)
    }
}
