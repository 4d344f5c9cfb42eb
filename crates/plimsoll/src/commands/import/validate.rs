//! Removes the converted objects that the cluster would reject, and reports each as a loss.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use plimsoll_api::{GROUP, TENANT_LABEL};
use plimsoll_manifest::Manifest;
use plimsoll_manifest::convert::{Conversion, ConversionDiagnostic};
use plimsoll_policy::common::count_limit::{CUSTOM_QUOTAS, TENANT_RESOURCES};
use plimsoll_policy::quota::standard::CountedKey;
use plimsoll_policy::replication::expand_sample_placeholders;
use plimsoll_policy::validation::validate_new_object;
use plimsoll_policy::{FieldError, pluralize_kind, split_group_resource};
use serde::Deserialize;
use serde_json::Value;

fn iterate_items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

/// The raw items of a replication that are Plimsoll's own kinds, each with the prefix of its field
/// paths. The webhooks see them when the replication writes them.
fn list_embedded_policies(object: &Value) -> Vec<(String, Value)> {
    let mut policies = Vec::new();
    for (entry_index, entry) in iterate_items(&object["spec"]["resources"]) {
        for (index, item) in iterate_items(&entry["rawItems"]) {
            if item["apiVersion"].as_str().is_some_and(|it| it.split('/').next() == Some(GROUP)) {
                let prefix = format!("spec.resources[{entry_index}].rawItems[{index}].");
                policies.push((prefix, expand_sample_placeholders(item)));
            }
        }
    }
    policies
}

/// The objects that passed validation so far, for the checks that span several.
#[derive(Default)]
struct AcceptedObjects {
    /// By kind, namespace and name.
    by_name: HashMap<[String; 3], Value>,
    /// By kind and namespace.
    counts: HashMap<[String; 2], usize>,
    /// The Tenant of each GlobalResourceQuota that a Tenant will create.
    budget_owners: HashMap<String, String>,
    default_class: Option<String>,
    rejected_tenants: HashSet<String>,
}

fn get_key(manifest: &Manifest) -> [String; 3] {
    [manifest.kind(), manifest.namespace().unwrap_or_default(), manifest.name()].map(Into::into)
}

/// The names of the GlobalResourceQuotas that applying `manifest` creates.
fn list_quota_names(manifest: &Manifest) -> Vec<String> {
    if manifest.kind() == "GlobalResourceQuota" {
        return vec![manifest.name().into()];
    }
    let rules = iterate_items(&manifest.object["spec"]["rules"]);
    let entries = rules.flat_map(|(_, rule)| iterate_items(&rule["quota"]));
    entries
        .filter_map(|(_, entry)| Some(format!("{}-{}", manifest.name(), entry["name"].as_str()?)))
        .collect()
}

impl AcceptedObjects {
    fn find_conflict(&self, manifest: &Manifest) -> Option<FieldError> {
        let build_error =
            |path: &str, message: String| Some(FieldError { path: path.into(), message });
        let [kind, namespace, _] = get_key(manifest);
        if !manifest.name().is_empty() && self.by_name.contains_key(&get_key(manifest)) {
            return build_error(
                "metadata.name",
                "the input has a different object of this name".into(),
            );
        }
        if let Some((name, tenant)) =
            list_quota_names(manifest).iter().find_map(|it| self.budget_owners.get_key_value(it))
        {
            let message =
                format!("a budget of Tenant {tenant} becomes the GlobalResourceQuota {name} too");
            return build_error("metadata.name", message);
        }
        let max_count = match kind.as_str() {
            "CustomQuota" => CUSTOM_QUOTAS.max_count,
            "TenantResource" => TENANT_RESOURCES.max_count,
            _ => usize::MAX,
        };
        if self.counts.get(&[kind.clone(), namespace]).is_some_and(|count| *count >= max_count) {
            return build_error(
                "",
                format!("a namespace may have at most {max_count} objects of this kind"),
            );
        }
        if let Some(other) = self.default_class.as_ref().filter(|_| is_default_class(manifest)) {
            return build_error(
                "spec.isDefault",
                format!("OvercommitClass {other} is the default already"),
            );
        }
        let tenant = manifest.object["metadata"]["labels"][TENANT_LABEL].as_str();
        let tenant =
            tenant.filter(|it| kind == "Namespace" && self.rejected_tenants.contains(*it))?;
        build_error("metadata.labels", format!("its Tenant {tenant} is left out"))
    }

    fn insert(&mut self, manifest: &Manifest) {
        let [kind, namespace, name] = get_key(manifest);
        if kind == "Tenant" {
            self.budget_owners
                .extend(list_quota_names(manifest).into_iter().map(|it| (it, name.clone())));
        }
        if is_default_class(manifest) {
            self.default_class = Some(name);
        }
        *self.counts.entry([kind, namespace]).or_default() += 1;
        self.by_name.insert(get_key(manifest), (*manifest.object).clone());
    }
}

fn is_default_class(manifest: &Manifest) -> bool {
    manifest.kind() == "OvercommitClass" && manifest.object["spec"]["isDefault"] == true
}

/// `conversion.objects` must be in the order in which they are applied.
pub(super) fn remove_invalid_objects(conversion: &mut Conversion) {
    let mut accepted = AcceptedObjects::default();
    conversion.objects.retain(|manifest| {
        if !manifest.name().is_empty()
            && accepted.by_name.get(&get_key(manifest)) == Some(&*manifest.object)
        {
            return false;
        }
        let mut errors = validate_new_object(&manifest.object);
        for (prefix, policy) in list_embedded_policies(&manifest.object) {
            let add_prefix =
                |error: FieldError| FieldError { path: format!("{prefix}{}", error.path), ..error };
            errors.extend(validate_new_object(&policy).into_iter().map(add_prefix));
        }
        errors.extend(accepted.find_conflict(manifest));
        if errors.is_empty() {
            accepted.insert(manifest);
        } else if manifest.kind() == "Tenant" && !accepted.by_name.contains_key(&get_key(manifest))
        {
            accepted.rejected_tenants.insert(manifest.name().into());
        }
        conversion.losses.extend(errors.iter().map(|FieldError { path, message }| {
            let message = format!(
                "{message}. The cluster would reject the result, so the whole object is left out"
            );
            ConversionDiagnostic {
                is_invalid: true,
                ..ConversionDiagnostic::new(manifest, path, message)
            }
        }));
        errors.is_empty()
    });
}

fn list_counted_kinds(object: &Value) -> Vec<CountedKey> {
    let spec = &object["spec"];
    match object["kind"].as_str().unwrap_or_default() {
        "Tenant" => Deserialize::deserialize(spec)
            .map(|it| CountedKey::list_for_tenant(&it))
            .unwrap_or_default(),
        "GlobalResourceQuota" => Deserialize::deserialize(&spec["quota"])
            .map(|it| CountedKey::list_for_quota(&it))
            .unwrap_or_default(),
        _ => iterate_items(&spec["sources"])
            .filter_map(|(index, source)| {
                let group = source["apiVersion"].as_str().and_then(|it| it.split_once('/'));
                let suffix = group.map(|(group, _)| format!(".{group}")).unwrap_or_default();
                let kind = pluralize_kind(source["kind"].as_str()?) + &suffix;
                Some(CountedKey {
                    path: format!("spec.sources[{index}].kind"),
                    group_resource: kind,
                })
            })
            .collect(),
    }
}

fn is_readable(rules: &[PolicyRule], kind: &str) -> bool {
    let (plural, group) = split_group_resource(kind);
    let includes = |list: &[String], item: &str| list.iter().any(|it| it == item || it == "*");
    ["get", "list", "watch"].iter().all(|verb| {
        rules.iter().any(|rule| {
            rule.resource_names.is_none()
                && includes(rule.api_groups.as_deref().unwrap_or_default(), group)
                && includes(rule.resources.as_deref().unwrap_or_default(), plural)
                && includes(&rule.verbs, verb)
        })
    })
}

/// Reports the counted kinds that the chart must grant. With `installed_rules`, the rules of the
/// chart's ClusterRole in the cluster, a missing kind is a loss. Without them it is a note.
pub(super) fn report_counted_kinds(
    conversion: &mut Conversion,
    installed_rules: Option<&[PolicyRule]>,
) {
    let default_rules =
        plimsoll_operator::build_rbac_rules("").list_rules(plimsoll_operator::rbac::Role::Cluster);
    let rules = installed_rules.unwrap_or(&default_rules);
    let mut first_uses = BTreeMap::new();
    for manifest in &conversion.objects {
        let embedded = list_embedded_policies(&manifest.object);
        let objects = embedded.iter().map(|(prefix, object)| (prefix.as_str(), object));
        for (prefix, object) in objects.chain([("", &*manifest.object)]) {
            for CountedKey { path, group_resource: kind } in list_counted_kinds(object) {
                if !is_readable(rules, &kind) {
                    first_uses.entry(kind).or_insert_with(|| (manifest, format!("{prefix}{path}")));
                }
            }
        }
    }
    let all_kinds = Vec::from_iter(first_uses.keys().map(String::as_str)).join(", ");
    for (kind, (manifest, path)) in &first_uses {
        let message = format!(
            "the cluster rejects this object until Plimsoll may list {kind}. Add {all_kinds} to the chart value rbac.countedKinds first"
        );
        // The plural of a custom quota's kind is a guess, which must not fail the import.
        let is_certain = installed_rules.is_some() && !path.ends_with(".kind");
        let remarks = if is_certain { &mut conversion.losses } else { &mut conversion.notes };
        remarks.push(ConversionDiagnostic::new(manifest, path, message));
    }
}
