//! Streams one list response in batches, so that memory is proportional to its largest object.

use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::list_parser::{ItemBatch, ListParser, PageMetadata};
use super::sink::Item;
use crate::client::{ApiClient, ApiError, ListParams, ResourceEndpoint};

/// For lists of which many may run at once, such as those of admission requests.
pub(super) const SMALL_BATCH_BYTES: usize = 64 << 10;
/// Above the largest object that an API server accepts, with every byte escaped as six.
const MAX_ITEM_BYTES: usize = 32 << 20;

pub(super) struct ListResponse {
    /// `None` once the whole body has been read.
    body: Option<Body>,
    parser: ListParser,
    batch_bytes: usize,
    deadline: Instant,
}

impl ListResponse {
    pub(super) async fn send_request(
        client: &ApiClient,
        endpoint: &ResourceEndpoint,
        params: &ListParams,
        batch_bytes: usize,
    ) -> Result<Self, ApiError> {
        let deadline = Instant::now() + client.list_timeout();
        let body = timeout_at(deadline, client.open_list(endpoint, params)).await;
        let body = Some(body.map_err(|_| ApiError::Timeout)??);
        Ok(Self { body, parser: ListParser::default(), batch_bytes, deadline })
    }

    /// Returns about `batch_bytes` of items, or one larger item. The last batch is returned with the
    /// list's metadata.
    pub(super) async fn read_batch(
        &mut self,
    ) -> Result<(ItemBatch, Option<PageMetadata>), ApiError> {
        loop {
            let pending_bytes = self.parser.count_buffered_bytes();
            if pending_bytes > MAX_ITEM_BYTES {
                let message = format!("a list item is larger than {} MiB", MAX_ITEM_BYTES >> 20);
                return Err(ApiError::Decode(message));
            }
            // An incomplete item is scanned again, so geometric growth keeps the total time linear.
            self.fill_buffer(self.batch_bytes.max(2 * pending_bytes)).await?;
            let batch = self.parser.take_batch()?;
            if self.body.is_none() {
                return Ok((batch, Some(self.parser.take_metadata()?)));
            }
            if batch.count_items() > 0 {
                return Ok((batch, None));
            }
        }
    }

    async fn fill_buffer(&mut self, target_bytes: usize) -> Result<(), ApiError> {
        while self.parser.count_buffered_bytes() < target_bytes
            && let Some(body) = &mut self.body
        {
            let frame = timeout_at(self.deadline, body.frame()).await;
            let frame = frame.map_err(|_| ApiError::Timeout)?;
            match frame.transpose().map_err(ApiError::from_transport_error)? {
                Some(frame) => self.parser.append_bytes(frame.data_ref().map_or(&[], |it| it)),
                None => self.body = None,
            }
        }
        Ok(())
    }
}

/// Sends one list request, and calls `visit` for each object as it arrives.
pub async fn visit_list<T: DeserializeOwned>(
    client: &ApiClient,
    endpoint: &ResourceEndpoint,
    params: &ListParams,
    mut visit: impl FnMut(Item<T>),
) -> Result<PageMetadata, ApiError> {
    let mut response =
        ListResponse::send_request(client, endpoint, params, SMALL_BATCH_BYTES).await?;
    loop {
        let (batch, metadata) = response.read_batch().await?;
        batch.visit_items(&mut visit)?;
        if let Some(metadata) = metadata {
            return Ok(metadata);
        }
    }
}

/// Reads the object `name` with a list request. Unlike a get, that needs only the `list` permission,
/// and returns a resource version even if the object does not exist.
pub async fn find_by_name<T: DeserializeOwned>(
    client: &ApiClient,
    endpoint: &ResourceEndpoint,
    name: &str,
) -> Result<(Option<T>, PageMetadata), ApiError> {
    let params = ListParams::default().fields(&format!("metadata.name={name}"));
    let mut object = None;
    let page = visit_list(client, endpoint, &params, |item| object = item.into_decoded()).await?;
    Ok((object, page))
}
