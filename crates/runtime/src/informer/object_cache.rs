//! The cache of one named object.

use std::time::Instant;

use tokio::sync::watch;

use super::sink::{Item, Sink, Versioned, WatchEvent};
use crate::ResourceVersion;

#[derive(Clone, Default)]
pub enum CachedObject<T> {
    /// The first list has not finished.
    #[default]
    Unknown,
    Absent,
    Present(T),
}

impl<T> From<Option<T>> for CachedObject<T> {
    fn from(object: Option<T>) -> Self {
        object.map_or(Self::Absent, Self::Present)
    }
}

impl<T> CachedObject<T> {
    pub fn as_present(&self) -> Option<&T> {
        match self {
            Self::Present(object) => Some(object),
            _ => None,
        }
    }
}

pub type ObjectCache<T> = watch::Sender<CachedObject<T>>;

impl<T: Versioned + Sync> Sink for ObjectCache<T> {
    type Object = T;
    type Batch = Option<T>;

    fn on_list_item(&self, batch: &mut Option<T>, item: Item<T>) {
        *batch = item.into_decoded();
    }

    fn on_list_done(&self, batch: Option<T>, _version: ResourceVersion, _sent_at: Instant) {
        self.send_replace(batch.into());
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<T>)>) {
        for (_, event) in events {
            match event {
                WatchEvent::Changed(item) => drop(self.send_replace(item.into_decoded().into())),
                WatchEvent::Deleted(_) => drop(self.send_replace(CachedObject::Absent)),
                WatchEvent::Bookmark => {}
            }
        }
    }
}
