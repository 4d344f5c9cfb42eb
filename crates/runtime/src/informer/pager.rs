//! A paginated list that bypasses the informers, decoded as it streams.

use serde::de::DeserializeOwned;

use super::list_response::{ListResponse, SMALL_BATCH_BYTES};
use super::sink::Item;
use crate::client::{ApiClient, ApiError, ListParams, ResourceEndpoint};

/// Objects that cannot be decoded as `T` are logged and skipped.
pub struct ListPager<'a> {
    client: &'a ApiClient,
    endpoint: ResourceEndpoint,
    params: ListParams,
    has_more: bool,
    /// The page that has been read in part.
    response: Option<Box<ListResponse>>,
}

impl<'a> ListPager<'a> {
    pub fn new(client: &'a ApiClient, endpoint: ResourceEndpoint, page_size: usize) -> Self {
        let params = ListParams::default().limit(page_size.try_into().unwrap_or(u32::MAX));
        Self { client, endpoint, params, has_more: true, response: None }
    }

    pub fn with_label_selector(self, selector: &str) -> Self {
        Self { params: self.params.labels(selector), ..self }
    }

    /// Replaces both selectors with those of `params`.
    pub fn with_selectors(mut self, params: ListParams) -> Self {
        self.params.label_selector = params.label_selector;
        self.params.field_selector = params.field_selector;
        self
    }

    pub fn with_field_selector(self, field: &str, value: &str) -> Self {
        Self { params: self.params.fields(&format!("{field}={value}")), ..self }
    }

    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// Returns the objects of the next page. If the size of `T` grows with that of the object, use
    /// [`Self::read_batch`] or [`Self::visit_page`], which do not hold a whole page.
    pub async fn read_page<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>, ApiError> {
        let (has_page, mut objects) = (self.has_more, Vec::new());
        self.visit_page(|object| objects.push(object)).await?;
        Ok(has_page.then_some(objects))
    }

    /// Calls `visit` for each object of the next page, as it arrives.
    pub async fn visit_page<T: DeserializeOwned>(
        &mut self,
        mut visit: impl FnMut(T),
    ) -> Result<(), ApiError> {
        loop {
            self.visit_batch(&mut visit).await?;
            if self.response.is_none() {
                return Ok(());
            }
        }
    }

    /// Returns the objects in the next 64 KiB of JSON, or one larger object.
    pub async fn read_batch<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>, ApiError> {
        let (has_batch, mut objects) = (self.has_more, Vec::new());
        self.visit_batch(|object| objects.push(object)).await?;
        Ok(has_batch.then_some(objects))
    }

    async fn visit_batch<T: DeserializeOwned>(
        &mut self,
        mut visit: impl FnMut(T),
    ) -> Result<(), ApiError> {
        if !self.has_more {
            return Ok(());
        }
        let mut response = match self.response.take() {
            Some(response) => response,
            None => {
                let Self { client, endpoint, params, .. } = &*self;
                ListResponse::send_request(client, endpoint, params, SMALL_BATCH_BYTES)
                    .await?
                    .into()
            }
        };
        let (batch, metadata) = response.read_batch().await?;
        match metadata {
            Some(page) => {
                self.has_more = !page.r#continue.is_empty();
                self.params.continue_token = Some(page.r#continue);
            }
            None => self.response = Some(response),
        }
        batch.visit_items(|item: Item<T>| item.into_decoded().into_iter().for_each(&mut visit))
    }
}
