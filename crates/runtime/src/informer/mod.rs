//! Informers. Each resource is watched once, and only while it has a subscriber.
//!
//! kube's watcher does not expose what the share protocol needs: the resource version of a list and
//! of each bookmark, the time at which a list was sent, and a relist on demand.

mod decode;
mod factory;
mod health;
mod informer_set;
mod list_parser;
mod list_reader;
mod list_response;
mod list_watch;
pub mod object_cache;
mod options;
mod pager;
mod shared_informer;
mod sink;
mod source;
pub mod store;
mod subscriber;

pub use factory::{InformerFactory, Subscription};
pub use health::WatchHandle;
pub use informer_set::{InformerSet, InformerStarter, SyncState};
pub use list_parser::PageMetadata;
pub use list_response::{find_by_name, visit_list};
pub use options::{CrdRole, InformerOptions};
pub use pager::ListPager;
pub use sink::{Item, MetadataObject, PartialMetadata, Sink, Versioned, WatchEvent};
pub use source::WatchSource;
