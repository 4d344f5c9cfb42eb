//! Compiles the lists in a Tenant's spec into desired objects. Names derive from content and never
//! from the index, so reordering a list changes no object.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use plimsoll_api::{
    GlobalResourceQuotaSpec, Items, LimitRangeEntry, LimitRangeItem, Mode, QuotaSpec, RawQuantity,
    TENANT_LABEL, TenantSpec,
};
use serde_json::{Value, json};

use super::embedded::{
    validate_limit_range, validate_limit_ranges_together, validate_network_policy,
};
use super::managed_object::hash_canonical_json;
use super::validator::Validator;
use super::{DesiredObject, LabelsAndAnnotations, ManagedKind, NAME_PREFIX};
use crate::FieldError;
use crate::common::limit::{build_key_path, parse_limit};
use crate::common::names::is_dns_label;
use crate::common::text::quote_text;
use crate::quota::standard::Quota;

pub(super) fn build_hashed_name(content: &Value) -> String {
    format!("{NAME_PREFIX}{:010x}", hash_canonical_json(content) >> 24)
}

pub(super) fn compile_policies(validator: &mut Validator, spec: &TenantSpec) -> Vec<DesiredObject> {
    fn get_items<Spec>(list: &Option<Items<Spec>>) -> &[Spec] {
        list.as_ref().map_or(&[], |list| &list.items)
    }
    let build_object = |kind, name, spec: Value| {
        DesiredObject::new(kind, name, &json!({"spec": spec}), LabelsAndAnnotations::default())
    };
    let ranges = validator.compile_each(
        "spec.limitRanges.items",
        get_items(&spec.limit_ranges),
        compile_limit_range,
    );
    validate_limit_ranges_together(
        validator,
        "spec.limitRanges.items",
        get_items(&spec.limit_ranges),
    );
    let network_policies = validator.compile_each(
        "spec.networkPolicies.items",
        get_items(&spec.network_policies),
        compile_network_policy,
    );
    let by_content = (ranges.into_iter().map(|spec| (ManagedKind::LimitRange, spec)))
        .chain(network_policies.into_iter().map(|spec| (ManagedKind::NetworkPolicy, spec)));
    let mut policies = deduplicate(
        by_content.map(|(kind, spec)| build_object(kind, build_hashed_name(&spec), spec)).collect(),
    );

    // A new ResourceQuota limits nothing until it is counted, so the name must not depend on the
    // amounts.
    let mut quotas = validator.compile_each(
        "spec.resourceQuotas.items",
        get_items(&spec.resource_quotas),
        compile_resource_quota,
    );
    quotas.sort_by_cached_key(Value::to_string);
    let mut count_by_key = BTreeMap::<_, usize>::new();
    for spec in quotas {
        let keys =
            Vec::from_iter(spec["hard"].as_object().into_iter().flat_map(|hard| hard.keys()));
        let identity = json!([keys, spec["scopes"], spec["scopeSelector"]]);
        let duplicate_index = count_by_key
            .entry(hash_canonical_json(&identity))
            .and_modify(|count| *count += 1)
            .or_default();
        policies.push(build_object(
            ManagedKind::ResourceQuota,
            build_hashed_name(&json!([identity, duplicate_index])),
            spec,
        ));
    }
    policies
}

pub(super) fn deduplicate(mut objects: Vec<DesiredObject>) -> Vec<DesiredObject> {
    objects.sort_by(|one, other| (one.kind, &one.name).cmp(&(other.kind, &other.name)));
    objects.dedup();
    objects
}

/// Returns the result of `build`, or `None` if `build` added an error to `validator`.
fn run_if_valid<T>(
    validator: &mut Validator,
    build: impl FnOnce(&mut Validator) -> T,
) -> Option<T> {
    let error_count = validator.errors.len();
    let result = build(validator);
    (validator.errors.len() == error_count).then_some(result)
}

/// Converts each amount to a string, because the API server rejects fractional JSON numbers.
fn normalize_amounts(
    validator: &mut Validator,
    path: &str,
    source: &BTreeMap<String, RawQuantity>,
) -> BTreeMap<String, RawQuantity> {
    let parsed = source.iter().filter_map(|(key, value)| match parse_limit(value, false) {
        Ok(amount) => Some((key.clone(), amount.into())),
        Err(message) => {
            validator.reject_if_some(&build_key_path(path, key), Some(message));
            None
        }
    });
    parsed.collect()
}

fn compile_limit_range(
    validator: &mut Validator,
    path: &str,
    entry: &LimitRangeEntry,
) -> Option<Value> {
    let compile_item = |validator: &mut Validator, path: &str, source: &LimitRangeItem| {
        let is_known =
            ["Container", "Pod", "PersistentVolumeClaim"].contains(&source.type_.as_str());
        let unknown = || {
            format!(
                "{} is not a type; use Container, Pod or PersistentVolumeClaim",
                quote_text(&source.type_)
            )
        };
        validator.reject_if_some(&format!("{path}.type"), (!is_known).then(unknown));
        let mut normalize_field =
            |field: &str, source| normalize_amounts(validator, &format!("{path}.{field}"), source);
        let mut item = LimitRangeItem {
            type_: source.type_.clone(),
            max: normalize_field("max", &source.max),
            min: normalize_field("min", &source.min),
            default: normalize_field("default", &source.default),
            default_request: normalize_field("defaultRequest", &source.default_request),
            max_limit_request_ratio: normalize_field(
                "maxLimitRequestRatio",
                &source.max_limit_request_ratio,
            ),
        };
        if item.type_ == "Container" {
            item.default = item.max.clone().into_iter().chain(item.default).collect();
            let fallbacks = item.min.clone().into_iter().chain(item.default.clone());
            item.default_request = fallbacks.chain(item.default_request).collect();
        }
        Some(item)
    };
    run_if_valid(validator, |validator| {
        validate_limit_range(validator, path, entry);
        json!({"limits": validator.compile_each(&format!("{path}.limits"), &entry.limits, compile_item)})
    })
}

fn compile_network_policy(
    validator: &mut Validator,
    path: &str,
    source: &NetworkPolicySpec,
) -> Option<Value> {
    let rules =
        run_if_valid(validator, |validator| validate_network_policy(validator, path, source));
    let mut spec = source.clone();
    let ingress = spec.ingress.iter_mut().flatten().map(|rule| &mut rule.ports);
    let ports = ingress.chain(spec.egress.iter_mut().flatten().map(|rule| &mut rule.ports));
    for port in ports.flatten().flatten() {
        port.protocol.get_or_insert_with(|| "TCP".into());
    }
    let has_egress = spec.egress.as_ref().is_some_and(|rules| !rules.is_empty());
    let types = spec.policy_types.get_or_insert_default();
    if types.is_empty() {
        types.extend(["Ingress".into()].into_iter().chain(has_egress.then(|| "Egress".into())));
    }
    let unknown = types.iter().find(|it| !["Ingress", "Egress"].contains(&it.as_str()));
    let unknown =
        unknown.map(|it| format!("{} is not a type; use Ingress or Egress", quote_text(it)));
    let types = validator.reject_if_some(&format!("{path}.policyTypes"), unknown);
    validator.compile_selector(
        &format!("{path}.podSelector"),
        spec.pod_selector.get_or_insert_default(),
    )?;
    types.and(rules).map(|()| json!(spec))
}

/// Replaces the prefix `spec.quota` in each error's field path with `path`.
pub(super) fn rebase_error_paths(
    path: &str,
    errors: Vec<FieldError>,
) -> impl Iterator<Item = FieldError> {
    errors.into_iter().map(move |error| {
        FieldError::new(
            format!("{path}{}", error.path.strip_prefix("spec.quota").unwrap_or_default()),
            error.message,
        )
    })
}

fn compile_resource_quota(
    validator: &mut Validator,
    path: &str,
    source: &QuotaSpec,
) -> Option<Value> {
    let (_, errors) = Quota::from_parts("", Mode::Enforce, ("", &[]), source);
    run_if_valid(validator, |validator| validator.errors.extend(rebase_error_paths(path, errors)))?;
    Some(json!(QuotaSpec {
        hard: normalize_amounts(validator, path, &source.hard),
        ..source.clone()
    }))
}

pub(super) fn compile_budgets(
    validator: &mut Validator,
    tenant: &str,
    spec: &TenantSpec,
) -> Vec<(String, DesiredObject)> {
    let mut names = BTreeSet::new();
    let by_rule = validator.compile_each("spec.rules", &spec.rules, |validator, path, rule| {
        let selector =
            restrict_to_tenant(tenant, rule.namespace_selector.clone().unwrap_or_default());
        let is_valid =
            validator.compile_selector(&format!("{path}.namespaceSelector"), &selector).is_some();
        let budgets = validator.compile_each(
            &format!("{path}.quota"),
            &rule.quota,
            |validator, path, entry| {
                let name_error = match &entry.name {
                    name if !is_dns_label(name) => Some(format!(
                        "{} is not a name; use at most 63 lower-case letters, digits and '-'",
                        quote_text(name)
                    )),
                    name => (!names.insert(name.clone()))
                        .then(|| format!("another entry is named {name}; choose another name")),
                };
                let (_, errors) = Quota::from_parts("", spec.mode, ("", &[]), &entry.quota);
                run_if_valid(validator, |validator| {
                    validator.reject_if_some(&format!("{path}.name"), name_error);
                    validator.errors.extend(rebase_error_paths(path, errors));
                })?;
                let (mode, quota) = (spec.mode, entry.quota.clone());
                let spec = GlobalResourceQuotaSpec {
                    mode,
                    namespace_selectors: vec![selector.clone()],
                    quota,
                };
                let name = format!("{tenant}-{}", entry.name);
                Some((
                    path.to_owned(),
                    DesiredObject::new(
                        ManagedKind::GlobalResourceQuota,
                        name,
                        &json!({"spec": spec}),
                        LabelsAndAnnotations::default(),
                    ),
                ))
            },
        );
        is_valid.then_some(budgets)
    });
    by_rule.into_iter().flatten().collect()
}

/// Adds the Tenant label to `selector`. An existing term on that label is kept, and can only narrow
/// the result.
fn restrict_to_tenant(tenant: &str, mut selector: LabelSelector) -> LabelSelector {
    let selected_tenant =
        selector.match_labels.get_or_insert_default().insert(TENANT_LABEL.into(), tenant.into());
    if let Some(selected_tenant) =
        selected_tenant.filter(|selected_tenant| selected_tenant != tenant)
    {
        let term = LabelSelectorRequirement {
            key: TENANT_LABEL.into(),
            operator: "In".into(),
            values: Some(vec![selected_tenant]),
        };
        selector.match_expressions.get_or_insert_default().push(term);
    }
    selector
}
