//! Decides what happens to an inventory entry that no target renders.

use plimsoll_api::InventoryEntry;

use super::{ExistingObject, ObjectKey, SourceRead, TenantIndex};

#[derive(Debug, PartialEq)]
pub enum PruneDecision {
    /// Remove only the entry. The object is deleted with its namespace.
    Forget,
    Keep,
    /// The object is a copy. Keep it if this source is missing, and prune it if the source only
    /// stopped matching the selector.
    KeepIfMissing(ObjectKey),
    Prune,
}

/// `render_result` is `None` if the entry's target no longer exists, `Some(None)` if the target's
/// last render failed, and otherwise holds the target's reads.
pub fn decide_pruning(
    entry: &InventoryEntry,
    render_result: Option<Option<&[SourceRead]>>,
    tenant_index: &TenantIndex,
    prunes_on_delete: bool,
) -> PruneDecision {
    if !entry.namespace.is_empty() && !tenant_index.is_active(&entry.namespace) {
        return PruneDecision::Forget;
    }
    let reads = match render_result {
        Some(None) => return PruneDecision::Keep,
        Some(Some(reads)) => reads,
        None => {
            let is_orphan = !entry.tenant.is_empty() && !tenant_index.has_tenant(&entry.tenant);
            let has_moved = entry.target == entry.namespace
                && tenant_index
                    .get_tenant_label(&entry.namespace)
                    .is_some_and(|it| tenant_index.has_tenant(it));
            return if is_orphan && !has_moved && !prunes_on_delete {
                PruneDecision::Keep
            } else {
                PruneDecision::Prune
            };
        }
    };
    let Some(namespace) = &entry.source else { return PruneDecision::Prune };
    let source = ObjectKey { namespace: namespace.as_str().into(), ..entry.into() };
    match reads.iter().any(|read| read.is_copied && read.covers(&source)) {
        true => PruneDecision::KeepIfMissing(source),
        false => PruneDecision::Prune,
    }
}

/// Whether `source`, which was missing when it was read, now exists and is selected, so that its
/// copies are kept.
pub fn is_source_selected(
    source: &ObjectKey,
    existing: &ExistingObject,
    reads: &[SourceRead],
) -> bool {
    let labels = existing.labels.iter().collect();
    reads.iter().any(|read| read.is_copied && read.covers(source) && read.selector.matches(&labels))
}
