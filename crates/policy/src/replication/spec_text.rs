//! Decodes a stored spec with its raw items left as JSON text, so that no parsed item stays in
//! memory.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{GlobalTenantResource, ReplicatedResources, ReplicationStatus, TenantResource};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Replication, compute_digest};
use crate::objects::truncate_name;

/// The spec of a replication of either kind.
#[derive(Deserialize)]
pub struct SpecText {
    resources: Vec<EntryText>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EntryText {
    #[serde(default)]
    raw_items: Vec<Box<RawValue>>,
    #[serde(flatten)]
    other_fields: ReplicatedResources,
}

impl Replication {
    pub fn from_stored(
        metadata: ObjectMeta,
        SpecText { resources, mut other_fields }: SpecText,
        status: Option<ReplicationStatus>,
    ) -> serde_json::Result<Self> {
        other_fields.insert("resources".into(), Value::Array(Vec::new()));
        let spec = Value::Object(other_fields);
        let mut replication: Self = if metadata.namespace.as_deref().is_none_or(str::is_empty) {
            GlobalTenantResource { metadata, spec: serde_json::from_value(spec)?, status }.into()
        } else {
            TenantResource { metadata, spec: serde_json::from_value(spec)?, status }.into()
        };
        for EntryText { raw_items, other_fields } in resources {
            replication.raw_items.push(raw_items.into_iter().map(Into::into).collect());
            replication.spec.resources.push(other_fields);
        }
        Ok(replication)
    }

    /// Drops the fields that only a [`super::Plan`] needs, and bounds the size of the others.
    pub fn into_summary(mut self) -> Self {
        (self.spec.resources, self.raw_items, self.tenant_selector) = Default::default();
        self.requested_at = self.requested_at.map(|text| compute_digest(text.as_bytes()));
        self.spec.depends_on = Vec::new();
        if let Some(account) = &mut self.explicit_account {
            account.name = truncate_name(&account.name).into();
        }
        self
    }
}
