//! Lists the objects of one kind as complete manifests.

use anyhow::Result;

use plimsoll_policy::pluralize_kind;
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde_json::Value;

use super::KindDefinition;
use super::kinds::{self, Kind};
use crate::session::Session;

/// A list of one kind, in one namespace or in all.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ListRequest {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: Option<String>,
    pub is_metadata_only: bool,
}

impl ListRequest {
    pub(super) fn new(api_version: &str, kind: &str, namespace: Option<&str>) -> Self {
        let (plural, namespace) = (pluralize_kind(kind), namespace.map(Into::into));
        let is_metadata_only = kind == kinds::NAMESPACE.name;
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural,
            namespace,
            is_metadata_only,
        }
    }

    pub(super) fn from_definition(
        definition: &KindDefinition,
        namespace: &str,
        is_metadata_only: bool,
    ) -> Self {
        let request = Self::new(&definition.get_api_version(), &definition.kind, Some(namespace));
        Self { plural: definition.plural.clone(), is_metadata_only, ..request }
    }

    pub(super) fn for_kind(kind: Kind, namespace: Option<&str>) -> Self {
        Self::new(kind.api_version, kind.name, namespace)
    }

    pub(super) async fn visit_objects(
        &self,
        session: &Session,
        mut visit: impl FnMut(Value),
    ) -> Result<()> {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let mut endpoint = ResourceEndpoint::new(group, version, &self.plural)
            .in_optional_namespace(self.namespace.as_deref().unwrap_or_default());
        endpoint.is_metadata_only = self.is_metadata_only;
        let add_type_fields = |mut object: serde_json::Map<String, Value>| {
            object.insert("apiVersion".into(), self.api_version.clone().into());
            object.insert("kind".into(), self.kind.clone().into());
            // A workload keeps its `managedFields`, which show the template fields that an apply
            // would remove.
            if object.get("spec").is_none_or(|spec| spec["template"].is_null()) {
                object
                    .get_mut("metadata")
                    .and_then(|it| it.as_object_mut()?.remove("managedFields"));
            }
            visit(object.into());
        };
        session.visit_list(&endpoint, ListParams::default(), add_type_fields).await.map(drop)
    }

    pub(super) async fn list_objects(&self, session: &Session) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        self.visit_objects(session, |object| objects.push(object)).await?;
        Ok(objects)
    }
}
