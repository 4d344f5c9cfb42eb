//! The API calls that a replication makes as its service account.

use futures::{StreamExt, stream};
use plimsoll_api::{AccountReference, InventoryEntry};
use plimsoll_policy::replication::{
    ExistingObject, GroupVersionKind, Id, MAX_BYTES, MAX_OBJECTS, SourceRead, estimate_weight,
    format_username, measure_json, ownership_metadata, redact_error,
};
use serde_json::Value;
use serde_json::value::RawValue;

use super::memory::BatchMemory;
use crate::features::replication::cache::PartialObject;
use plimsoll_runtime::client::{ApiClient, ApiError, PatchType, ResourceEndpoint};
use plimsoll_runtime::informer::ListPager;

const PAGE_SIZE: usize = 100;

pub(super) struct ImpersonatingClient {
    pub id: Id,
    pub account: AccountReference,
    pub client: ApiClient,
}

/// An empty `namespace` selects a cluster-scoped resource, or all namespaces.
pub(super) fn build_endpoint(
    kind: &GroupVersionKind,
    plural: &str,
    namespace: &str,
) -> ResourceEndpoint {
    let version = kind.api_version.rsplit('/').next().unwrap_or_default();
    ResourceEndpoint::new(kind.group(), version, plural).in_optional_namespace(namespace)
}

pub(super) fn build_entry_endpoint(entry: &InventoryEntry) -> ResourceEndpoint {
    build_endpoint(&entry.into(), &entry.resource, &entry.namespace)
}

impl ImpersonatingClient {
    pub(super) fn new(operator_client: &ApiClient, id: &Id, account: AccountReference) -> Self {
        Self {
            id: id.clone(),
            client: operator_client.impersonate(&format_username(&account)),
            account,
        }
    }

    pub(super) fn max_concurrency(&self) -> usize {
        if self.id.is_global() { 32 } else { 4 }
    }

    /// The outputs are in completion order.
    pub(super) async fn run_concurrently<F: Future>(&self, calls: Vec<F>) -> Vec<F::Output> {
        stream::iter(calls).buffer_unordered(self.max_concurrency()).collect().await
    }

    /// Fetches only the object's metadata.
    pub(super) async fn get_existing_object(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
    ) -> Result<Option<ExistingObject>, ApiError> {
        let object: Option<PartialObject> =
            self.client.get(&endpoint.clone().metadata_only(), name).await?;
        Ok(object.map(|object| ExistingObject::new(object.metadata, &self.id)))
    }

    /// Sources are never cached, so that a revoked permission takes effect at once. Subtracts the
    /// weight of the objects from `remaining_weight`.
    pub(super) async fn read_sources(
        &self,
        endpoint: &ResourceEndpoint,
        read: &SourceRead,
        remaining_weight: &mut usize,
        memory: &BatchMemory,
    ) -> Result<Vec<Value>, String> {
        let mut pager = ListPager::new(&self.client, endpoint.clone(), PAGE_SIZE)
            .with_label_selector(&read.format_label_selector());
        let mut objects = Vec::new();
        loop {
            // Objects are parsed one at a time, since a `Value` can take many times the memory of its text.
            let page: Result<Vec<Box<RawValue>>, _> = match read.name.as_str() {
                "" => pager.read_batch().await.map(Option::unwrap_or_default),
                name => self.client.get(endpoint, name).await.map(Vec::from_iter),
            };
            for text in page.map_err(|error| self.describe_read_error(&error))? {
                // `managedFields` is dropped after parsing, and has about the weight of the rest.
                let text_weight = measure_json(text.get()).weight;
                if text_weight > 2 * MAX_BYTES || objects.len() == MAX_OBJECTS {
                    return Err(describe_read_limit());
                }
                memory.add_read_weight(text_weight).await;
                let mut object: Value = serde_json::from_str(text.get())
                    .map_err(|error| self.describe_read_error(&error.into()))?;
                if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                    metadata.remove("managedFields");
                }
                *remaining_weight = remaining_weight
                    .checked_sub(estimate_weight(&object))
                    .ok_or_else(describe_read_limit)?;
                objects.push(object);
            }
            if !read.name.is_empty() || !pager.has_more() {
                return Ok(objects);
            }
        }
    }

    pub(super) async fn apply(
        &self,
        endpoint: &ResourceEndpoint,
        name: &str,
        body: &Value,
        force: bool,
    ) -> Result<PartialObject, ApiError> {
        let patch = PatchType::ApplyAs {
            manager: &ownership_metadata::build_field_manager(&self.id),
            force,
        };
        self.client.patch(endpoint, name, patch, body).await
    }

    /// Omits the object's values, which the API server quotes when it rejects a write.
    pub(super) fn describe_write_error(&self, error: &ApiError) -> String {
        match error {
            ApiError::Status(status) => redact_error(status.code, &status.message),
            other => self.describe_read_error(other),
        }
    }

    /// Returns a message without object content, for the status, Events and logs.
    pub(super) fn describe_read_error(&self, error: &ApiError) -> String {
        match error {
            ApiError::ImpersonationDenied(_) => {
                let AccountReference { namespace, name } = &self.account;
                let scope = if self.id.is_global() { "global" } else { "tenant" };
                format!(
                    "Plimsoll may not act as the service account {namespace}/{name}; add it to the \
                     chart value replication.{scope}ServiceAccounts"
                )
            }
            ApiError::Decode(_) => "the API server's answer could not be read".into(),
            other => other.to_string(),
        }
    }
}

fn describe_read_limit() -> String {
    let limit = MAX_BYTES >> 20;
    format!("a list may have {MAX_OBJECTS} objects, and all reads {limit} MiB; narrow the selector")
}
