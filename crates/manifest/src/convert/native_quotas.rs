//! Native ResourceQuotas as GlobalResourceQuotas or as budgets of Tenants.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::{GROUP, Mode, NAME_LABEL, RawQuantity, TENANT_LABEL};
use serde_json::{Value, json};

use super::field::Source;
use super::{
    Conversion, ConversionDiagnostic, Schema, audit, build_object, labels, list_items_mut,
    metadata, push_item,
};
use crate::Manifest;

const KIND: &str = "GlobalResourceQuota";
const EXEMPT_NAMESPACES: [&str; 2] = ["kube-system", "plimsoll-system"];
const MAX_LISTED_NAMES: usize = 5;

/// Merges the ResourceQuotas of the namespaces that have the same value of a label.
pub struct Grouping {
    pub label: String,
    /// That label's value, by the name of each namespace that has it.
    pub values: BTreeMap<String, String>,
}

pub fn is_native_quota(manifest: &Manifest) -> bool {
    (manifest.api_version(), manifest.kind()) == ("v1", "ResourceQuota")
}

struct NativeQuota<'a> {
    manifest: &'a Manifest,
    namespace: &'a str,
    spec: Value,
}

/// Returns `None` for a quota that is skipped, and adds the reason to `conversion`.
fn read_quota<'a>(manifest: &'a Manifest, conversion: &mut Conversion) -> Option<NativeQuota<'a>> {
    let stored = &manifest.object["metadata"];
    let owners = stored["ownerReferences"].as_array().map_or(&[][..], Vec::as_slice);
    let is_capsule_label = |key: &String| {
        key == "capsule.clastix.io/resource-quota" || key == "projectcapsule.dev/pool"
    };
    // The Tenant or pool that generated this quota already has its limits.
    if owners.iter().any(metadata::is_foreign_owner)
        || stored["labels"].as_object().is_some_and(|labels| labels.keys().any(is_capsule_label))
        || ["plimsoll-tenant-", "plimsoll-pool-"].iter().any(|it| manifest.name().starts_with(it))
    {
        return None;
    }
    let source = Source::new(manifest);
    let root = source.root();
    let spec = Schema::for_kind(KIND)
        .get("spec")
        .get("quota")
        .copy_field(&root.get("spec"))
        .unwrap_or_default();
    let namespace = manifest.namespace();
    let mut labels = stored["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    let is_replicated = labels
        .any(|key| key == "plimsoll.dev/replicated" || key == "projectcapsule.dev/created-by");
    let skip_reason = match namespace {
        _ if !owners.is_empty() || is_replicated => Some("left out, as a controller manages it"),
        Some(name) if EXEMPT_NAMESPACES.contains(&name) => {
            Some("left out, as Plimsoll never limits this namespace")
        }
        _ if super::field::is_blank(&spec["hard"]) => Some("left out, as it limits nothing"),
        _ => None,
    };
    for key in ["apiVersion", "kind", "status"] {
        root.get(key).skip();
    }
    if let Some(reason) = skip_reason {
        root.report_note(reason);
    } else if namespace.is_none() {
        root.get("metadata").get("namespace").report_invalid("is required to select the namespace");
    } else if manifest.name().is_empty() {
        root.get("metadata").get("name").report_invalid("is required");
    }
    // The ResourceQuota remains in the cluster, with its own labels and annotations.
    root.get("metadata").skip();
    let is_valid = source.finish(conversion) && skip_reason.is_none();
    is_valid.then_some(NativeQuota { manifest, namespace: namespace?, spec })
}

pub(super) fn convert_native_quotas(
    manifests: &[Manifest],
    mode: Mode,
    grouping: Option<&Grouping>,
    conversion: &mut Conversion,
) {
    // By the label's value, and then by scopes.
    let mut groups = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for manifest in manifests.iter().filter(|manifest| is_native_quota(manifest)) {
        let Some(quota) = read_quota(manifest, conversion) else { continue };
        if let Some(value) = grouping.and_then(|it| it.values.get(quota.namespace)) {
            let scopes = Vec::from_iter(["scopes", "scopeSelector"].map(|key| {
                Some(&quota.spec[key])
                    .filter(|it| !super::field::is_blank(it))
                    .map(Value::to_string)
            }));
            groups.entry(value).or_default().entry(scopes).or_default().push(quota);
            continue;
        }
        let message = "becomes a GlobalResourceQuota with the same limits for its one namespace. Both apply until you \
            delete the ResourceQuota. Unlike it, the new quota denies creates while Plimsoll is down, and only a \
            cluster administrator can edit it. To let namespaces share one budget, pass --group-by";
        conversion.notes.push(ConversionDiagnostic::new(manifest, "", message.into()));
        if let Some(Grouping { label, .. }) = grouping {
            let message = format!(
                "is not merged, as its namespace is not in the input or lacks the label {label}"
            );
            conversion.notes.push(ConversionDiagnostic::new(manifest, "", message));
        }
        let name = format!("{}.{}", quota.namespace, manifest.name());
        conversion.objects.push(manifest.with_object(build_quota(
            &name,
            (NAME_LABEL, quota.namespace),
            quota.spec,
            mode,
        )));
    }
    let Some(grouping) = grouping else { return };
    let mut members = BTreeMap::<_, Vec<_>>::new();
    grouping
        .values
        .iter()
        .for_each(|(namespace, value)| members.entry(value).or_default().push(namespace.as_str()));
    for (value, by_scopes) in groups {
        for (index, quotas) in by_scopes.values().enumerate() {
            let name = if index == 0 { "shared".into() } else { format!("shared-{}", index + 1) };
            let group = QuotaGroup { label: &grouping.label, value, name, quotas };
            group.add_budget(
                manifests,
                members.get(value).map_or(&[], Vec::as_slice),
                mode,
                conversion,
            );
        }
    }
}

fn build_quota(name: &str, (label, value): (&str, &str), quota: Value, mode: Mode) -> Value {
    let spec = json!({"mode": mode, "namespaceSelectors": [{"matchLabels": {label: value}}], "quota": quota});
    build_object(KIND, json!({"name": name}), spec)
}

/// The quotas that have the same scopes, in the namespaces that have one value of the label.
struct QuotaGroup<'a> {
    label: &'a str,
    value: &'a str,
    name: String,
    quotas: &'a [NativeQuota<'a>],
}

impl QuotaGroup<'_> {
    /// The sum of each key over the namespaces, and the namespaces that have a limit for it.
    fn sum_limits(&self) -> BTreeMap<String, (RawQuantity, BTreeSet<&str>)> {
        let mut lowest_limits = BTreeMap::<_, BTreeMap<_, _>>::new();
        for quota in self.quotas {
            for (key, value) in quota.spec["hard"].as_object().into_iter().flatten() {
                let Ok(amount) = RawQuantity(value.clone()).parse() else { continue };
                let is_alias = matches!(key.as_str(), "cpu" | "memory" | "ephemeral-storage")
                    || key.starts_with("hugepages-");
                let key = if is_alias { format!("requests.{key}") } else { key.clone() };
                let lowest =
                    lowest_limits.entry(key).or_default().entry(quota.namespace).or_insert(amount);
                *lowest = amount.min(*lowest);
            }
        }
        let sums = lowest_limits.into_iter().filter_map(|(key, limits)| {
            let sum = limits.values().copied().reduce(|sum, limit| sum + limit)?;
            Some((key, (sum.into(), limits.into_keys().collect())))
        });
        sums.collect()
    }

    fn add_budget(
        &self,
        manifests: &[Manifest],
        members: &[&str],
        mode: Mode,
        conversion: &mut Conversion,
    ) {
        let (Self { label, value, name, .. }, Some(first)) = (self, self.quotas.first()) else {
            return;
        };
        let (sums, mut spec) = (self.sum_limits(), first.spec.clone());
        spec["hard"] = sums.iter().map(|(key, (sum, _))| (key.as_str(), sum.0.clone())).collect();

        let is_tenant_label = [TENANT_LABEL, labels::TENANT].contains(label);
        // An import in Audit mode must not edit an enforcing Tenant.
        let tenant = (is_tenant_label && mode == Mode::Enforce)
            .then(|| find_tenant(value, manifests, conversion));
        let target = if let Some(tenant) = tenant.flatten() {
            spec["name"] = name.as_str().into();
            let rules = &mut tenant.object["spec"]["rules"];
            // An earlier import may have added the budget.
            let existing = list_items_mut(rules, "")
                .flat_map(|rule| list_items_mut(rule, "/quota"))
                .find(|it| it["name"] == **name);
            if existing.is_some_and(|existing| *existing != spec) {
                let message =
                    format!("left out, as Tenant {value} has a different budget named {name}");
                return conversion.losses.push(ConversionDiagnostic::new(
                    first.manifest,
                    "",
                    message,
                ));
            }
            if !list_items_mut(rules, "")
                .any(|rule| list_items_mut(rule, "/quota").any(|it| *it == spec))
            {
                push_item(rules, json!({"quota": [spec]}));
            }
            format!("the budget {name} of Tenant {value}")
        } else {
            let name = format!("{}.{name}", value.to_lowercase().replace('_', "-"));
            let mut quota = build_quota(&name, (label, value), spec, mode);
            if is_tenant_label && mode == Mode::Audit {
                quota["metadata"]["labels"] = json!({audit::AUDIT_OF_LABEL: value});
            }
            conversion.objects.push(first.manifest.with_object(quota));
            format!("GlobalResourceQuota {name}")
        };

        let mut message = format!(
            "is merged into {target}, the sum of {} ResourceQuota(s). Once you delete those, one namespace can use the \
             whole sum, and a new namespace with {label}={value} shares it without adding to it",
            self.quotas.len()
        );
        for (key, (_, limited)) in &sums {
            let unlimited =
                Vec::from_iter(members.iter().copied().filter(|it| !limited.contains(it)));
            if !unlimited.is_empty() {
                let names = unlimited[..unlimited.len().min(MAX_LISTED_NAMES)].join(", ");
                let ellipsis = if unlimited.len() > MAX_LISTED_NAMES { ", ..." } else { "" };
                message += &format!(
                    ". {key} had no limit in {names}{ellipsis}, whose usage now counts too"
                );
            }
        }
        conversion.losses.push(ConversionDiagnostic::new(first.manifest, "spec.hard", message));
    }
}

/// Returns the Tenant `name` in the output. A Plimsoll Tenant in the input is first copied to the
/// output.
fn find_tenant<'a>(
    name: &str,
    manifests: &[Manifest],
    conversion: &'a mut Conversion,
) -> Option<&'a mut Manifest> {
    let is_tenant = |it: &Manifest| (it.group(), it.kind(), it.name()) == (GROUP, "Tenant", name);
    if !conversion.objects.iter().any(is_tenant) {
        let source = manifests.iter().find(|it| is_tenant(it))?;
        let mut metadata = json!({"name": name});
        for map in ["labels", "annotations"] {
            let entries = source.object["metadata"][map].as_object().into_iter().flatten();
            for (key, value) in entries.filter(|(key, _)| *key != metadata::LAST_APPLIED) {
                metadata[map][key] = value.clone();
            }
        }
        let spec = source.object["spec"].as_object().cloned().unwrap_or_default();
        if spec.get("rules").is_some_and(|rules| !rules.is_array()) {
            return None;
        }
        conversion.objects.push(source.with_object(build_object("Tenant", metadata, spec.into())));
    }
    conversion.objects.iter_mut().find(|it| is_tenant(it))
}
