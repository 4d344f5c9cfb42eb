//! The interface through which an informer delivers decoded objects.

use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::ResourceEndpoint;
use crate::client::discovery::ResourceError;
use crate::{Name, ResourceVersion};

/// A type into which watched objects are decoded.
pub trait Versioned: DeserializeOwned + Send + 'static {
    fn raw_resource_version(&self) -> &str;
}

impl<K: kube::Resource + DeserializeOwned + Send + 'static> Versioned for K {
    fn raw_resource_version(&self) -> &str {
        self.meta().resource_version.as_deref().unwrap_or_default()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartialMetadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    pub resource_version: Name,
}

/// An object of any kind, reduced to the metadata that identifies it.
#[derive(Debug, Deserialize)]
pub struct MetadataObject {
    pub metadata: PartialMetadata,
}

impl Versioned for MetadataObject {
    fn raw_resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// One object of a list or watch. An undecodable object does not prevent delivery of the others.
pub enum Item<T> {
    Decoded(T),
    Undecodable(PartialMetadata),
}

impl<T> Item<T> {
    pub fn into_decoded(self) -> Option<T> {
        match self {
            Self::Decoded(object) => Some(object),
            Self::Undecodable(_) => None,
        }
    }
}

impl<T: kube::Resource> Item<T> {
    pub fn name(&self) -> &str {
        match self {
            Self::Decoded(object) => object.meta().name.as_deref().unwrap_or_default(),
            Self::Undecodable(metadata) => &metadata.name,
        }
    }
}

pub enum WatchEvent<T> {
    Changed(Item<T>),
    Deleted(Item<T>),
    Bookmark,
}

/// Receives a list, and then each change. `sent_at` is the time at which a list request was sent.
pub trait Sink: Send + Sync + 'static {
    type Object: Versioned;
    /// Accumulates the items of one list. It is dropped if the list fails.
    type Batch: Default + Send;

    fn on_list_item(&self, batch: &mut Self::Batch, item: Item<Self::Object>);
    fn on_list_done(&self, batch: Self::Batch, resource_version: ResourceVersion, sent_at: Instant);
    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<Self::Object>)>);
    /// The watch has delivered everything that a list sent at `sent_at` would contain.
    fn on_synced(&self, _sent_at: Instant) {}
    /// Called before each list.
    fn on_discovered(&self, _endpoint: &ResourceEndpoint) {}
    /// Called after each failed list.
    fn on_error(&self, _error: &ResourceError, _sent_at: Instant) {}
}
