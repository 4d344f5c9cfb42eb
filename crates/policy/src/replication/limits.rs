//! Limits on the size of a spec.

use std::collections::BTreeMap;

use plimsoll_api::ReplicatedResources;
use serde::Serialize;

use super::{MAX_BYTES, MAX_DEPTH, MAX_OBJECTS, Replication, measure_json};
use crate::FieldError;
use crate::common::selector::Selector;

/// The weight limit for the selectors, references and additional metadata of all entries together.
const MAX_SETTINGS_WEIGHT: usize = 2 << 20;
const WEIGHT_RULE: &str = "where a value or a key counts 64 bytes more than its text";

pub(super) fn measure_weight(value: &impl Serialize) -> usize {
    measure_json(&serde_json::to_string(value).unwrap_or_default()).weight
}

/// The weight of everything but raw items and templates.
pub(super) fn measure_settings(entries: &[ReplicatedResources]) -> usize {
    let measure_entry = |entry: &ReplicatedResources| {
        let (selector, metadata) = (&entry.namespace_selector, &entry.additional_metadata);
        measure_weight(&(selector, metadata, &entry.namespaced_items, &entry.context))
    };
    entries.iter().map(measure_entry).sum()
}

/// Checks the size limits before compilation, without parsing any raw item.
pub(super) fn check_sizes(replication: &Replication) -> Vec<FieldError> {
    let entries = &replication.spec.resources;
    if measure_settings(entries) > MAX_SETTINGS_WEIGHT {
        let message = format!(
            "selectors, references and additionalMetadata may have at most {} MiB in all, \
             {WEIGHT_RULE}; split the replication",
            MAX_SETTINGS_WEIGHT >> 20
        );
        return vec![FieldError::new("spec.resources", message)];
    }
    // The object count and weight by namespace selector. Equal selectors have the same targets.
    let (mut totals, mut errors) = (BTreeMap::<_, (usize, usize)>::new(), Vec::new());
    for (entry_index, (entry, items)) in entries.iter().zip(&replication.raw_items).enumerate() {
        let selector = entry.namespace_selector.clone().unwrap_or_default();
        let (item_count, total_weight) =
            totals.entry(Selector::compile(&selector, "").ok()).or_default();
        let path = format!("spec.resources[{entry_index}].rawItems");
        for (item_index, size) in items.iter().map(|item| measure_json(item)).enumerate() {
            (*item_count, *total_weight) = (*item_count + 1, *total_weight + size.weight);
            if size.depth > MAX_DEPTH {
                let message = format!("lists and maps may nest at most {MAX_DEPTH} levels deep");
                errors.push(FieldError::new(format!("{path}[{item_index}]"), message));
            }
        }
        if !items.is_empty() && (*item_count > MAX_OBJECTS || *total_weight > MAX_BYTES) {
            let message = format!(
                "one target may get at most {MAX_OBJECTS} objects and {} MiB, {WEIGHT_RULE}; use \
                 smaller items, or split the replication",
                MAX_BYTES >> 20
            );
            errors.push(FieldError::new(path, message));
        }
    }
    errors
}
