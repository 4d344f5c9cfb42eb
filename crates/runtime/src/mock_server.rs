//! A loopback HTTP server for unit tests, which sends scripted responses and records the requests.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::client::ApiClient;

pub(crate) struct MockResponse {
    pub code: u16,
    pub body: Value,
    /// The connection is closed after this percentage of the body.
    pub sent_percentage: usize,
}

impl MockResponse {
    pub(crate) fn new(code: u16, body: Value) -> Self {
        Self { code, body, sent_percentage: 100 }
    }
}

pub(crate) struct RecordedRequest {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
}

/// Serves one response for each connection, and refuses connections after the last response.
pub(crate) struct MockServer {
    pub client: ApiClient,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
    _task: AbortOnDropHandle<()>,
}

impl MockServer {
    pub(crate) async fn start(responses: impl IntoIterator<Item = MockResponse>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let client = ApiClient::connect(kube::Config::new(url.parse().unwrap())).unwrap();
        let requests = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let (responses, recorded) = (Vec::from_iter(responses), requests.clone());
        let task = tokio::spawn(async move {
            for MockResponse { code, body, sent_percentage } in responses {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let request = read_request(&mut stream).await;
                recorded.lock().push(request);
                let body = body.to_string();
                let (length, sent) = (body.len(), &body[..body.len() * sent_percentage / 100]);
                let response = format!(
                    "HTTP/1.1 {code} \r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{sent}"
                );
                stream.write_all(response.as_bytes()).await.unwrap();
            }
        });
        Self { client, requests, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) fn take_requests(&self) -> Vec<RecordedRequest> {
        std::mem::take(&mut self.requests.lock())
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> RecordedRequest {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(stream.read_line(&mut head).await.unwrap(), 0);
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.unwrap();
    RecordedRequest { head, body: serde_json::from_slice(&body).unwrap_or_default() }
}
