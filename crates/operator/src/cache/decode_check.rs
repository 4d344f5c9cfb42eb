//! Keeps a replica from starting while a stored policy cannot be decoded, as after a rollback.
//!
//! A running replica keeps the last value that it decoded. A starting replica has no such value, so
//! it would use the default configuration, or treat the policy as deleted.

use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::ListPager;
use serde::de::DeserializeOwned;
use serde_json::Value;

const PAGE_SIZE: usize = 50;

/// The check of one kind. Only cluster-scoped kinds may have one, so that no team's object can keep
/// a replica from starting.
pub(crate) struct DecodeCheck {
    endpoint: ResourceEndpoint,
    find_object_error: fn(&Value) -> Option<String>,
    /// Whether a failed list passes the check.
    pub ignores_list_errors: bool,
}

impl DecodeCheck {
    pub(crate) fn for_type<K: kube::Resource<DynamicType = ()> + DeserializeOwned>() -> Self {
        let find_object_error = |object: &Value| {
            let error = serde_path_to_error::deserialize::<_, K>(object).err()?;
            let (kind, name) = (K::kind(&()), &object["metadata"]["name"]);
            Some(format!(
                "{kind} {name} cannot be decoded: {error}; correct that field, or run the version of Plimsoll that accepted it"
            ))
        };
        let endpoint = ResourceEndpoint::for_type::<K>();
        Self { endpoint, find_object_error, ignores_list_errors: false }
    }

    /// Lists the kind, and describes the first object that cannot be decoded.
    pub(crate) async fn find_error(&self, client: &ApiClient) -> Result<Option<String>, ApiError> {
        let mut pager = ListPager::new(client, self.endpoint.clone(), PAGE_SIZE);
        loop {
            let objects = match pager.read_page::<Value>().await {
                Ok(Some(objects)) => objects,
                Err(error) if !error.is_not_found() && !self.ignores_list_errors => {
                    return Err(error);
                }
                _ => return Ok(None),
            };
            if let Some(error) = objects.iter().find_map(self.find_object_error) {
                return Ok(Some(error));
            }
        }
    }
}
