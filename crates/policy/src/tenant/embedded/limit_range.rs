//! The API server's validation of a LimitRange, and contradictions among several.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::{LimitRangeEntry, LimitRangeItem, RawQuantity};
use plimsoll_quantity::{Quantity, Unit};

use crate::common::limit::{build_key_path, parse_limit};
use crate::common::names::is_qualified_name;
use crate::common::text::quote_text;
use crate::tenant::validator::{MAX_ENTRIES, Validator};

const CONTAINER: &str = "Container";
const POD: &str = "Pod";
const VOLUME_CLAIM: &str = "PersistentVolumeClaim";
const RATIO: &str = "maxLimitRequestRatio";
/// For one resource, each of these fields is at most the next.
const ORDERED_FIELDS: [&str; 4] = ["min", "defaultRequest", "default", "max"];
const MIN: usize = 0;
const MAX: usize = 3;

type Amounts = BTreeMap<String, RawQuantity>;

fn get_ordered_amounts(item: &LimitRangeItem) -> [&Amounts; 4] {
    [&item.min, &item.default_request, &item.default, &item.max]
}

/// Also returns `None` for a malformed amount, which `compile_limit_range` reports.
fn get_amount(amounts: &Amounts, resource: &str) -> Option<Quantity> {
    parse_limit(amounts.get(resource)?, false).ok()
}

pub(crate) fn validate_limit_range(validator: &mut Validator, path: &str, entry: &LimitRangeEntry) {
    let mut types = BTreeSet::new();
    for (index, item) in entry.limits.iter().take(MAX_ENTRIES).enumerate() {
        let path = format!("{path}.limits[{index}]");
        if !types.insert(&item.type_) {
            let message =
                format!("another entry has the type {}; merge them", quote_text(&item.type_));
            validator.add_error(&format!("{path}.type"), message);
        }
        for (field, amounts) in
            [("default", &item.default), ("defaultRequest", &item.default_request)]
        {
            if item.type_ == POD && !amounts.is_empty() {
                let message = "the type Pod takes no defaults; set them for the type Container";
                validator.add_error(&format!("{path}.{field}"), message);
            }
        }
        let has_storage = [&item.min, &item.max].iter().any(|it| it.contains_key("storage"));
        if item.type_ == VOLUME_CLAIM && !has_storage {
            validator.add_error(
                &path,
                "the type PersistentVolumeClaim needs min.storage or max.storage",
            );
        }
        let fields = ORDERED_FIELDS.into_iter().zip(get_ordered_amounts(item));
        let mut resources = BTreeSet::new();
        for (field, amounts) in fields.chain([(RATIO, &item.max_limit_request_ratio)]) {
            for resource in amounts.keys() {
                let path = build_key_path(&format!("{path}.{field}"), resource);
                validator.reject_if_some(&path, validate_resource_name(&item.type_, resource));
                resources.insert(resource);
            }
        }
        resources
            .into_iter()
            .for_each(|resource| validate_amounts(validator, &path, item, resource));
    }
}

fn validate_resource_name(limit_type: &str, name: &str) -> Option<String> {
    let is_compute = |name: &str| {
        ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-")
    };
    let (is_valid, expected) = match limit_type {
        VOLUME_CLAIM => (name == "storage" || name.contains('/') || is_compute(name), "storage"),
        _ => (
            is_compute(name) || (name.contains('/') && !name.starts_with("requests.")),
            "cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME",
        ),
    };
    (!is_valid || !is_qualified_name(name))
        .then(|| format!("{} is not a resource of this type; use {expected}", quote_text(name)))
}

fn validate_amounts(validator: &mut Validator, path: &str, item: &LimitRangeItem, resource: &str) {
    let mut add_error = |field: &str, message: String| {
        validator.add_error(&build_key_path(&format!("{path}.{field}"), resource), message);
    };
    let amounts = get_ordered_amounts(item).map(|amounts| get_amount(amounts, resource));
    let present =
        ORDERED_FIELDS.into_iter().zip(amounts).filter_map(|(field, it)| Some((field, it?)));
    for [(lower_field, lower), (upper_field, upper)] in Vec::from_iter(present).array_windows() {
        if lower > upper {
            let [upper, lower] = Unit::format_all([*upper, *lower]);
            add_error(lower_field, format!("{lower} is greater than {upper_field}, {upper}"));
        }
    }

    let [min, default_request, default, max] = amounts;
    if let Some(ratio) = get_amount(&item.max_limit_request_ratio, resource) {
        let divide =
            |limit: Quantity, request: Quantity| limit.nanos() as f64 / request.nanos() as f64;
        let max_ratio = divide(ratio, Quantity::ONE);
        if ratio < Quantity::ONE {
            add_error(RATIO, format!("{ratio} is less than 1"));
        } else if let Some((max, min)) = max.zip(min)
            && max_ratio > divide(max, min)
        {
            let [max, min] = Unit::format_all([max, min]);
            add_error(RATIO, format!("{ratio} is greater than max divided by min, {max}/{min}"));
        } else if let Some((limit, request)) = default.zip(default_request)
            && item.type_ == CONTAINER
            && divide(limit, request) > max_ratio
        {
            let [limit, request] = Unit::format_all([limit, request]);
            let message = format!(
                "{ratio} is less than default divided by defaultRequest, {limit}/{request}, so every container that takes the defaults is rejected"
            );
            add_error(RATIO, message);
        }
    }

    let is_extended = resource.contains('/') && !resource.contains("kubernetes.io/");
    let default_limit = default.or(max.filter(|_| item.type_ == CONTAINER));
    if let Some((limit, request)) = default_limit.zip(default_request)
        && (is_extended || resource.starts_with("hugepages-"))
        && request < limit
    {
        let [limit, request] = Unit::format_all([limit, request]);
        let message = format!(
            "{request} must equal the default limit, {limit}, since this resource cannot be overcommitted"
        );
        add_error("defaultRequest", message);
    }
}

/// One amount of one LimitRange.
#[derive(Clone, Copy)]
struct Bound<'a> {
    amount: Quantity,
    limit_type: &'a str,
    resource: &'a str,
    /// Indexes into the Tenant's LimitRanges, that LimitRange's `limits`, and [`ORDERED_FIELDS`].
    range_index: usize,
    item_index: usize,
    field_index: usize,
}

/// Reports contradictions between items. All LimitRanges of a namespace apply at once, but the API
/// server validates each item separately.
pub(crate) fn validate_limit_ranges_together(
    validator: &mut Validator,
    path: &str,
    ranges: &[LimitRangeEntry],
) {
    let mut bounds = Vec::new();
    for (range_index, range) in ranges.iter().take(MAX_ENTRIES).enumerate() {
        for (item_index, item) in range.limits.iter().take(MAX_ENTRIES).enumerate() {
            for (field_index, amounts) in get_ordered_amounts(item).into_iter().enumerate() {
                let limit_type = &item.type_;
                bounds.extend(amounts.keys().filter_map(|resource| {
                    let amount = get_amount(amounts, resource)?;
                    Some(Bound {
                        amount,
                        limit_type,
                        resource,
                        range_index,
                        item_index,
                        field_index,
                    })
                }));
            }
        }
    }
    // Defaults apply to containers only.
    bounds.retain(|it| it.limit_type == CONTAINER || [MIN, MAX].contains(&it.field_index));
    let mut lowest = BTreeMap::new();
    for bound in &bounds {
        let entry =
            lowest.entry((bound.limit_type, bound.resource, bound.field_index)).or_insert(bound);
        if bound.amount < entry.amount {
            *entry = bound;
        }
    }
    for lower in &bounds {
        let later_fields = (lower.field_index + 1..=MAX).map(|index| (lower.limit_type, index));
        // A container's amount must not exceed the Pod max.
        let upper_fields =
            later_fields.filter(|(_, index)| lower.field_index == MIN || *index == MAX).chain(
                (lower.limit_type == CONTAINER && lower.field_index != MAX).then_some((POD, MAX)),
            );
        let conflict = upper_fields
            .filter_map(|(limit_type, index)| lowest.get(&(limit_type, lower.resource, index)))
            .filter(|upper| {
                (upper.range_index, upper.item_index) != (lower.range_index, lower.item_index)
            })
            .find(|upper| lower.amount > upper.amount);
        if let Some(upper) = conflict {
            let Bound { range_index, item_index, field_index, .. } = lower;
            let field = format!(
                "{path}[{range_index}].limits[{item_index}].{}",
                ORDERED_FIELDS[*field_index]
            );
            let [upper_amount, lower_amount] = Unit::format_all([upper.amount, lower.amount]);
            // The message has no index, so that reordering the list adds no error.
            let message = format!(
                "{lower_amount} is greater than the {} {} of {upper_amount} in another entry, and a namespace gets all entries; change one of them",
                upper.limit_type, ORDERED_FIELDS[upper.field_index]
            );
            validator.add_error(&build_key_path(&field, lower.resource), message);
        }
    }
}
