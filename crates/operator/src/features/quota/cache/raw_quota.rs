//! A quota of any kind, as the API server stores it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{
    CustomQuotaSpec, GROUP, GlobalCustomQuotaSpec, GlobalResourceQuotaStatus, TenantStatus, VERSION,
};
use plimsoll_ledger::QuotaId;
use plimsoll_policy::FieldError;
use plimsoll_policy::quota::{QuotaKind, custom, standard};
use plimsoll_policy::tenant::NamespaceLimit;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::Versioned;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::compiled_quota::{CompiledCustomQuota, QuotaVariant, ResolvedTargets};
use super::status_digest::{QuotaStatus, StatusDigest};

/// A spec with more undecodable values than this is treated as empty.
const MAX_DECODE_ERRORS: usize = 16;

pub(crate) fn build_quota_endpoint(kind: QuotaKind) -> ResourceEndpoint {
    ResourceEndpoint::new(GROUP, VERSION, kind.plural())
}

/// The spec and the status are decoded separately, so that an error in one does not lose the other.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RawQuota {
    #[serde(deserialize_with = "plimsoll_runtime::metadata::deserialize_without_managed_fields")]
    pub metadata: ObjectMeta,
    spec: Value,
    status: Value,
}

impl Versioned for RawQuota {
    fn raw_resource_version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

impl RawQuota {
    pub(crate) fn uid(&self) -> QuotaId {
        self.metadata.uid.as_deref().unwrap_or_default().into()
    }

    pub(crate) fn has_had_ledger(&self) -> bool {
        self.status["ledger"].is_string()
    }

    /// Returns a Tenant's limit on its number of namespaces.
    pub(crate) fn get_namespace_limit(&self) -> Option<u32> {
        decode_value(&self.spec["namespaceOptions"]["quota"])
    }

    pub(crate) fn decode_status(&self, kind: QuotaKind) -> Option<StatusDigest> {
        let status = match kind {
            QuotaKind::Resource => QuotaStatus::Standard(decode_value(&self.status)?),
            QuotaKind::Custom | QuotaKind::GlobalCustom => {
                QuotaStatus::Custom(decode_value(&self.status)?)
            }
            QuotaKind::Tenant => {
                let TenantStatus { observed_generation, conditions, ledger, .. } =
                    decode_value(&self.status)?;
                QuotaStatus::Standard(GlobalResourceQuotaStatus {
                    observed_generation,
                    conditions,
                    ledger,
                    ..Default::default()
                })
            }
        };
        Some(StatusDigest::new(status))
    }

    /// Compiles the valid parts of the spec, and returns the errors of the others.
    pub(crate) fn compile(
        &self,
        kind: QuotaKind,
        resolved: ResolvedTargets,
    ) -> (QuotaVariant, Vec<FieldError>) {
        let [namespace, name] = [&self.metadata.namespace, &self.metadata.name]
            .map(|text| text.as_deref().unwrap_or_default());
        let mut errors = Vec::new();
        let (variant, compile_errors) = match kind {
            QuotaKind::Resource => {
                let spec = decode_spec(&self.spec, &mut errors);
                let (quota, errors) = standard::Quota::compile(name, &spec);
                (QuotaVariant::Standard(quota), errors)
            }
            QuotaKind::Custom | QuotaKind::GlobalCustom => {
                let spec = decode_custom_spec(&self.spec, &mut errors);
                let (quota, errors) = custom::Quota::compile(namespace, name, &spec);
                let created_at = self.metadata.creation_timestamp.as_ref().map(|time| time.0);
                (
                    QuotaVariant::Custom(CompiledCustomQuota::new(quota, resolved, created_at)),
                    errors,
                )
            }
            QuotaKind::Tenant => {
                let mode = decode_value(&self.spec["mode"]).unwrap_or_default();
                let max_count = self.get_namespace_limit().unwrap_or_default();
                (
                    QuotaVariant::NamespaceLimit(NamespaceLimit::new(name, mode, max_count)),
                    Vec::new(),
                )
            }
        };
        errors.extend(compile_errors);
        (variant, errors)
    }
}

fn decode_value<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// Decodes `spec` without its undecodable values, which it adds to `errors`. A later version of
/// Plimsoll may have stored an enum value that this one lacks. The rest of the quota must then stay
/// enforced, and identically on running and on new replicas.
fn decode_spec<Spec: Default + DeserializeOwned>(
    spec: &Value,
    errors: &mut Vec<FieldError>,
) -> Spec {
    let mut remainder = None;
    while errors.len() < MAX_DECODE_ERRORS {
        let error = match serde_path_to_error::deserialize(remainder.as_ref().unwrap_or(spec)) {
            Ok(decoded) => return decoded,
            Err(error) => error,
        };
        let segments = Vec::from_iter(error.path().iter());
        let path =
            if segments.is_empty() { "spec".into() } else { format!("spec.{}", error.path()) };
        errors.push(FieldError { path, message: error.inner().to_string() });
        if remove_value(remainder.get_or_insert_with(|| spec.clone()), &segments).is_none() {
            break;
        }
    }
    Spec::default()
}

/// An error in a flattened field has no path, so the fields that both custom kinds have are decoded
/// on their own.
fn decode_custom_spec(spec: &Value, errors: &mut Vec<FieldError>) -> GlobalCustomQuotaSpec {
    decode_value(spec).unwrap_or_else(|| {
        let mut valid_fields = serde_json::json!(decode_spec::<CustomQuotaSpec>(spec, errors));
        if let Some(selectors) = spec.get("namespaceSelectors") {
            valid_fields["namespaceSelectors"] = selectors.clone();
        }
        decode_spec(&valid_fields, errors)
    })
}

/// Removes the first list element on `path`, or else the field at its end. So a namespace selector
/// is removed whole: one that lost a term would select other teams' namespaces.
fn remove_value(parent: &mut Value, path: &[&Segment]) -> Option<Value> {
    match path {
        [Segment::Seq { index }, ..] => {
            parent.as_array_mut().filter(|it| *index < it.len()).map(|it| it.remove(*index))
        }
        [Segment::Map { key }] => parent.as_object_mut()?.remove(key),
        [Segment::Map { key }, rest @ ..] => remove_value(parent.get_mut(key)?, rest),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_api::{GlobalResourceQuotaSpec, Mode};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_spec_is_decoded_without_its_undecodable_values() {
        let spec = json!({
            "mode": "Later",
            "namespaceSelectors": [
                {"matchLabels": {"team": "other", "tier": 1}},
                {"matchLabels": {"team": "shop"}},
            ],
            "quota": {"hard": {"pods": "1"}},
        });
        let mut errors = Vec::new();
        let decoded: GlobalResourceQuotaSpec = decode_spec(&spec, &mut errors);
        assert_eq!(decoded.mode, Mode::Enforce);
        assert_eq!(json!(decoded.namespace_selectors), json!([{"matchLabels": {"team": "shop"}}]));
        assert_eq!(decoded.quota.hard.len(), 1);
        let paths = Vec::from_iter(errors.iter().map(|error| error.path.as_str()));
        assert_eq!(paths, ["spec.mode", "spec.namespaceSelectors[0].matchLabels.tier"]);
    }

    #[test]
    fn a_custom_spec_keeps_its_decodable_sources() {
        let spec = json!({
            "mode": "Later",
            "limit": "1",
            "namespaceSelectors": [{"matchLabels": {"team": "shop"}}],
            "sources": [{"kind": "Pod", "op": "later"}, {"kind": "Service", "op": "count"}],
        });
        let mut errors = Vec::new();
        let decoded = json!(decode_custom_spec(&spec, &mut errors));
        assert_eq!(decoded["sources"].as_array().unwrap().len(), 1);
        assert_eq!(decoded["sources"][0]["kind"], "Service");
        assert_eq!(decoded["namespaceSelectors"], spec["namespaceSelectors"]);
        let paths = Vec::from_iter(errors.iter().map(|error| error.path.as_str()));
        assert_eq!(paths, ["spec.mode", "spec.sources[0].op"]);
    }

    #[test]
    fn a_spec_that_is_no_object_is_empty_and_has_an_error() {
        let mut errors = Vec::new();
        let decoded: GlobalResourceQuotaSpec = decode_spec(&json!(7), &mut errors);
        assert!(decoded.quota.hard.is_empty());
        assert_eq!(errors[0].path, "spec");
    }
}
