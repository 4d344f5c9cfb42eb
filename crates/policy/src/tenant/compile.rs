//! Compiles a Tenant's spec, including one that this version cannot decode, as after a rollback.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{ObjectOptions, TenantSpec};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::class_rule::ClassRule;
use super::key_rules::KeyRules;
use super::metadata::MetadataTemplate;
use super::validator::Validator;
use super::{ClassKind, Owners, Tenant, budgets, desired_objects, orphans, role_bindings};
use crate::FieldError;
use crate::common::selector::Selector;

impl Tenant {
    pub fn compile(metadata: &ObjectMeta, spec: &TenantSpec) -> Self {
        let (name, mut validator) =
            (metadata.name.clone().unwrap_or_default(), Validator::default());
        let options = spec.namespace_options.clone().unwrap_or_default();
        let permissions = spec.permissions.clone().unwrap_or_default();
        let owner_selectors = validator.compile_each(
            "spec.permissions.matchOwners",
            &permissions.match_owners,
            Validator::compile_selector,
        );
        let templates = validator.compile_each(
            "spec.namespaceOptions.additionalMetadataList",
            &options.additional_metadata_list,
            |validator, path, entry| MetadataTemplate::compile(validator, path, entry, &name),
        );
        // `managedMetadataOnly` must keep the labels that the Tenant's own selectors test, or those
        // would match no namespace.
        let selector_keys = spec
            .rules
            .iter()
            .filter_map(|rule| Selector::compile(rule.namespace_selector.as_ref()?, "").ok());
        let selector_keys = selector_keys.chain(templates.iter().map(|it| it.selector.clone()));
        let selector_keys =
            selector_keys.flat_map(|it| Vec::from_iter(it.terms().map(|(key, _)| key.to_owned())));
        let mut compile_propagated_metadata = |field: &str, options: &Option<ObjectOptions>| {
            let metadata = options.clone().unwrap_or_default().additional_metadata;
            validator.validate_metadata(&format!("spec.{field}.additionalMetadata"), &metadata)
        };
        let propagated_metadata = [
            compile_propagated_metadata("podOptions", &spec.pod_options),
            compile_propagated_metadata("serviceOptions", &spec.service_options),
        ];
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_deleted: false,
            mode: spec.mode,
            is_cordoned: spec.cordoned,
            prevents_deletion: spec.prevent_deletion,
            // Deleting the CRD deletes Tenants without admission, so `preventDeletion` must also
            // disable the cascade.
            deletes_namespaces: spec.delete_namespaces && !spec.prevent_deletion,
            namespace_limit: options.quota.map(|limit| limit.try_into().unwrap_or_default()),
            budgets: desired_objects::compile_budgets(&mut validator, &name, spec),
            policies: desired_objects::compile_policies(&mut validator, spec),
            budget_selectors: budgets::compile_budget_selectors(spec),
            retained_spec: orphans::encode_retained_spec(spec),
            additional_bindings: role_bindings::compile_additional_bindings(&mut validator, spec),
            owners: Owners::from_spec(&mut validator, &spec.owners),
            owner_selectors,
            allows_promotion: permissions.allow_owner_promotion,
            forces_prefix: spec.force_tenant_prefix,
            node_selector: validator.validate_labels("spec.nodeSelector", &spec.node_selector),
            key_rules: KeyRules::compile(&mut validator, &options),
            retained_labels: options.managed_metadata_only.then(|| selector_keys.collect()),
            templates,
            propagated_metadata,
            classes: ClassKind::ALL
                .map(|kind| ClassRule::compile(&mut validator, kind, spec).map(Box::new)),
            errors: validator.errors,
            name,
        }
    }

    /// Compiles `spec` from JSON. An undecodable field becomes a field error, and the other fields
    /// remain enforced.
    pub fn compile_json(metadata: &ObjectMeta, spec: &str) -> Self {
        let error = match serde_json::from_str(spec) {
            Ok(spec) => return Self::compile(metadata, &spec),
            Err(error) => error,
        };
        let decode_field =
            |name: &str, value: &Value| TenantSpec::deserialize(json!({name: value}));
        let (mut fields, mut errors) = (Map::new(), Vec::new());
        for (name, value) in serde_json::from_str::<Map<_, _>>(spec).unwrap_or_default() {
            let Err(error) = decode_field(&name, &value) else {
                fields.insert(name, value);
                continue;
            };
            errors.push(FieldError::new(format!("spec.{name}"), error.to_string()));
            // An empty class list allows no class, whereas a missing one allows all.
            if decode_field(&name, &json!({})).is_ok() {
                fields.insert(name, json!({}));
            }
        }
        if errors.is_empty() {
            errors.push(FieldError::new("spec", error.to_string()));
        }
        let spec = TenantSpec::deserialize(Value::Object(fields)).unwrap_or_default();
        let mut tenant = Self::compile(metadata, &spec);
        tenant.errors.splice(..0, errors);
        tenant
    }
}
