//! Reads all pages of the list that starts a watch.

use super::list_parser::ItemBatch;
use super::list_response::ListResponse;
use crate::backoff;
use crate::client::{ApiClient, ApiError, ListParams, ResourceEndpoint};

const PAGE_SIZE: u32 = 500;
const MAX_PAGE_RETRIES: u32 = 8;
/// About one page of typical pods, so that the next page is requested before this one is decoded.
pub(super) const LARGE_BATCH_BYTES: usize = 2 << 20;

pub(super) struct ListReader<'a> {
    client: &'a ApiClient,
    endpoint: &'a ResourceEndpoint,
    /// Includes the continue token of the current page.
    params: ListParams,
    batch_bytes: usize,
    response: Option<ListResponse>,
    /// The items of the current page that were returned to the caller, and that were read from
    /// `response`. The counts differ after a retry, which repeats the page from its start.
    returned_count: usize,
    read_count: usize,
}

impl<'a> ListReader<'a> {
    pub(super) fn new(
        client: &'a ApiClient,
        endpoint: &'a ResourceEndpoint,
        selectors: ListParams,
        batch_bytes: usize,
    ) -> Self {
        let (params, response) = (selectors.limit(PAGE_SIZE), None);
        Self { client, endpoint, params, batch_bytes, response, returned_count: 0, read_count: 0 }
    }

    /// The last batch is returned with the list's resource version.
    ///
    /// A transient error on a later page is retried, so that the earlier pages are not lost. The
    /// continue token identifies a snapshot, so the retry has the same items in the same order.
    pub(super) async fn read_batch(&mut self) -> Result<(ItemBatch, Option<String>), ApiError> {
        let is_first_page = self.params.continue_token.is_none();
        let mut remaining_retries = if is_first_page { 0 } else { MAX_PAGE_RETRIES };
        let mut backoff = backoff::WATCH.start();
        loop {
            match self.try_read_batch().await {
                Err(error) if remaining_retries > 0 && error.is_resumable() => {
                    remaining_retries -= 1;
                }
                result => return result,
            }
            backoff.wait().await;
        }
    }

    async fn try_read_batch(&mut self) -> Result<(ItemBatch, Option<String>), ApiError> {
        let mut response = match self.response.take() {
            Some(response) => response,
            None => {
                self.read_count = 0;
                let Self { client, endpoint, params, batch_bytes, .. } = &*self;
                ListResponse::send_request(client, endpoint, params, *batch_bytes).await?
            }
        };
        loop {
            let (mut batch, metadata) = response.read_batch().await?;
            let repeated_count = self.returned_count - self.read_count;
            self.read_count += batch.count_items();
            self.returned_count = self.returned_count.max(self.read_count);
            batch.skip_items(repeated_count);
            if let Some(page) = metadata {
                let is_last_page = page.r#continue.is_empty();
                (self.params.continue_token, self.returned_count) = (Some(page.r#continue), 0);
                return Ok((batch, is_last_page.then_some(page.resource_version)));
            }
            if batch.count_items() > 0 {
                self.response = Some(response);
                return Ok((batch, None));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::informer::sink::Item;
    use crate::mock_server::{MockResponse, MockServer};

    #[tokio::test]
    async fn a_page_that_fails_midway_is_resumed_without_duplicates() {
        let build_page = |indexes: std::ops::Range<usize>, token: &str, sent_percentage| {
            let items = indexes.map(|index| json!({"index": index, "padding": "x".repeat(2000)}));
            let metadata = json!({"continue": token, "resourceVersion": "7"});
            let body = json!({"items": items.collect::<Value>(), "metadata": metadata});
            MockResponse { code: 200, body, sent_percentage }
        };
        let attempts = [60, 30, 100].map(|percentage| build_page(10..400, "", percentage));
        let server =
            MockServer::start([build_page(0..10, "next", 100)].into_iter().chain(attempts)).await;

        let endpoint = ResourceEndpoint::new("", "v1", "pods");
        let mut reader = ListReader::new(&server.client, &endpoint, ListParams::default(), 4096);
        let mut indexes = Vec::new();
        let version = loop {
            let (batch, version) = reader.read_batch().await.unwrap();
            let visit =
                |item: Item<Value>| indexes.push(item.into_decoded().unwrap()["index"].clone());
            batch.visit_items(visit).unwrap();
            if let Some(version) = version {
                break version;
            }
        };
        assert_eq!((indexes, version.as_str()), (Vec::from_iter((0..400).map(Value::from)), "7"));
        let requests = server.take_requests();
        let has_token = requests.iter().map(|request| request.head.contains("continue=next"));
        assert_eq!(Vec::from_iter(has_token), [false, true, true, true]);
    }
}
