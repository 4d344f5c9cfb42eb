//! Applies and prunes the objects that a controller manages in users' namespaces.
//!
//! An object is written only if it differs from the desired state. The write requires the compared
//! resource version, or only the UID if just the exclusive fields differ. A delete requires the
//! recorded UID, so that an unrelated object with the same name is never deleted.

use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{ApiClient, ApiError, PatchType, Preconditions, ResourceEndpoint};
use crate::informer::store::{Projection, Store};

/// Compares the cached projection `V` of a managed object with its desired state.
pub trait ManagedObject<V = Self>: Projection<V> {
    type Desired: Sync;

    /// The top-level fields from which additions by other writers are removed.
    const EXCLUSIVE_FIELDS: &'static [&'static str];

    fn identity(observed: &V) -> ObjectIdentity<'_>;

    fn matches_desired(observed: &V, desired: &Self::Desired) -> bool;

    /// Whether only the exclusive fields can differ, so that one JSON patch repairs the object.
    fn has_desired_metadata(_observed: &V, _desired: &Self::Desired) -> bool {
        false
    }

    /// False if an immutable field differs, so that the object must be recreated.
    fn can_update_to(observed: &V, desired: &Self::Desired) -> bool;
}

#[derive(Clone, Copy)]
pub struct ObjectIdentity<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    /// If set, a write or delete fails with a conflict once the object has changed.
    pub resource_version: Option<&'a str>,
}

/// Writes the objects of one resource in one namespace. After a conflict, the caller reconciles again.
pub struct ManagedObjectWriter<'a, V, P = V> {
    pub client: &'a ApiClient,
    pub resource: ResourceEndpoint,
    /// Receives each response, so that the next reconcile does not repeat the write.
    pub store: &'a Store<V, P>,
}

impl<V: PartialEq, P: ManagedObject<V>> ManagedObjectWriter<'_, V, P> {
    /// Makes the object `name` match `desired`. `observed` is the cached state that the caller read.
    pub async fn apply(
        &self,
        name: &str,
        observed: Option<&V>,
        desired: &P::Desired,
        manifest: impl Serialize,
    ) -> Result<(), ApiError> {
        let base = match observed {
            Some(observed) if P::matches_desired(observed, desired) => return Ok(()),
            Some(observed) if !P::can_update_to(observed, desired) => {
                prune_object(self.client, &self.resource, P::identity(observed)).await?;
                None
            }
            observed => observed.map(P::identity),
        };
        let mut manifest = serde_json::to_value(manifest)?;
        let has_desired_metadata = observed.is_some_and(|it| P::has_desired_metadata(it, desired));
        let precondition = match base.filter(|_| has_desired_metadata) {
            // The drift may have caused a status write, which would fail a resource version check.
            Some(base) => build_operation("test", "/metadata/uid", &base.uid.into()),
            None => {
                let response = self.create_or_merge(name, base, &mut manifest).await?;
                let Some(version) = self.record_response(response, desired) else { return Ok(()) };
                build_operation("add", "/metadata/resourceVersion", &version.into())
            }
        };

        // A merge patch keeps the entries that another writer added, so the fields are replaced.
        let replacements = (P::EXCLUSIVE_FIELDS.iter())
            .map(|field| build_operation("add", &format!("/{field}"), &manifest[field]));
        let patch = Value::from_iter(replacements.chain([precondition]));
        let response = self.client.patch(&self.resource, name, PatchType::Json, &patch).await?;
        match self.record_response(response, desired) {
            None => Ok(()),
            Some(_) => Err(ApiError::from_code(
                422,
                format!("{name} was not stored as it was sent; look for a webhook that changes it"),
            )),
        }
    }

    /// A server-side apply would have the same result, but costs the API server much more CPU time.
    async fn create_or_merge(
        &self,
        name: &str,
        base: Option<ObjectIdentity<'_>>,
        manifest: &mut Value,
    ) -> Result<P::Object, ApiError> {
        let Some(base) = base else { return self.client.create_as(&self.resource, manifest).await };
        manifest["metadata"]["resourceVersion"] = base.resource_version.into();
        manifest["metadata"]["uid"] = base.uid.into();
        self.client.patch(&self.resource, name, PatchType::Merge, manifest).await
    }

    /// Returns the resource version of `response` if the object still differs from `desired`.
    fn record_response(&self, response: P::Object, desired: &P::Desired) -> Option<String> {
        let stored = self.store.upsert_from_response(response)?;
        let resource_version = P::identity(&stored).resource_version.unwrap_or_default();
        (!P::matches_desired(&stored, desired)).then(|| resource_version.into())
    }
}

fn build_operation(operation: &str, path: &str, value: &Value) -> Value {
    json!({"op": operation, "path": path, "value": value})
}

/// Succeeds if the object does not exist. Without a resource version, it also succeeds if the name
/// now belongs to an object with another UID.
pub async fn prune_object(
    client: &ApiClient,
    endpoint: &ResourceEndpoint,
    object: ObjectIdentity<'_>,
) -> Result<(), ApiError> {
    let preconditions = Preconditions {
        uid: Some(object.uid.into()),
        resource_version: object.resource_version.map(Into::into),
    };
    match client.delete_if(endpoint, object.name, preconditions).await {
        Err(error) if error.is_conflict() && object.resource_version.is_none() => Ok(()),
        result => result,
    }
}
