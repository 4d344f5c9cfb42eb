//! Replaces an API version in the inventory that is no longer served. A request in that version
//! would return 404, as if the object had been deleted.

use std::collections::BTreeMap;

use plimsoll_api::InventoryEntry;
use plimsoll_policy::replication::GroupVersionKind;

use plimsoll_runtime::client::ApiClient;
use plimsoll_runtime::client::discovery::{ResourceError, find_resource, resolve_kind};

/// Maps each recorded kind to the API version to request.
#[derive(Default)]
pub(super) struct ServedVersionCache(BTreeMap<GroupVersionKind, Result<String, String>>);

impl ServedVersionCache {
    /// Leaves `entry` unchanged if no version of its kind is served.
    pub(super) async fn update_api_version(
        &mut self,
        client: &ApiClient,
        entry: &mut InventoryEntry,
    ) -> Result<(), String> {
        let kind = GroupVersionKind::from(&*entry);
        if !self.0.contains_key(&kind) {
            self.0.insert(kind.clone(), find_served_version(client, &kind).await);
        }
        self.0[&kind].clone().map(|version| entry.api_version = version)
    }
}

async fn find_served_version(
    client: &ApiClient,
    recorded: &GroupVersionKind,
) -> Result<String, String> {
    let GroupVersionKind { api_version, kind } = recorded;
    let discovered = match resolve_kind(client, api_version, kind).await {
        Err(ResourceError::NotFound) => {
            let other =
                find_resource(client, recorded.group(), |it| it.kind == kind.as_str()).await;
            other.map(|it| format!("{}/{}", recorded.group(), it.version))
        }
        result => result.map(|_| api_version.to_string()),
    };
    match discovered {
        Ok(version) => Ok(version),
        Err(ResourceError::Transient(error)) => Err(format!("cannot look up {kind}: {error}")),
        Err(ResourceError::Forbidden) => {
            Err(format!("cannot look up {kind}: discovery is forbidden"))
        }
        Err(ResourceError::NotFound | ResourceError::Unsupported(_)) => Ok(api_version.to_string()),
    }
}
