//! Prunes the objects in the inventory that no target renders.

use std::collections::BTreeMap;

use plimsoll_api::InventoryEntry;
use plimsoll_policy::replication::{ObjectKey, PruneDecision, decide_pruning, is_source_selected};

use super::cleanup::{CleanupPolicy, clean_up_objects};
use super::impersonating_client::build_entry_endpoint;
use super::reconciler::{Diagnostics, Reconciler};
use super::served_versions::ServedVersionCache;
use super::watches::DriftState;

impl Reconciler {
    pub(super) async fn prune_objects(&mut self) {
        let mut diagnostics = Diagnostics::default();
        let (mut entries_to_prune, mut copies_without_source) = (Vec::new(), Vec::new());
        let (mut sources, mut versions) = (BTreeMap::new(), ServedVersionCache::default());
        for (mut entry, decision) in self.find_undesired_entries() {
            let source = match decision {
                PruneDecision::KeepIfMissing(source) => source,
                PruneDecision::Prune => {
                    entries_to_prune.push(entry);
                    continue;
                }
                PruneDecision::Forget if self.is_enforcing => {
                    self.handle.inventory.lock().remove(&(&entry).into());
                    continue;
                }
                PruneDecision::Forget | PruneDecision::Keep => continue,
            };
            let client = self.context.client();
            if let Err(message) = versions.update_api_version(client, &mut entry).await {
                diagnostics.failures.push(format!("{source}: {message}"));
                continue;
            }
            if !sources.contains_key(&source) {
                let endpoint =
                    build_entry_endpoint(&entry).in_optional_namespace(&source.namespace);
                let existing =
                    self.account_client.get_existing_object(&endpoint, &source.name).await;
                sources.insert(source.clone(), existing);
            }
            let reads = self.targets.get(entry.target.as_str()).map_or(&[][..], |it| &it.reads);
            match &sources[&source] {
                Ok(Some(existing)) if is_source_selected(&source, existing, reads) => {}
                Ok(Some(_)) => entries_to_prune.push(entry),
                Ok(None) => copies_without_source.push((entry, source)),
                Err(error) => {
                    let message = self.account_client.describe_read_error(error);
                    diagnostics.failures.push(format!("{source}: {message}"));
                }
            }
        }

        diagnostics.missing = self.watch_copies_without_source(copies_without_source).await;
        if self.is_enforcing {
            let Self { context, handle, account_client, .. } = &*self;
            let policy = CleanupPolicy::Prune;
            let cleanup =
                clean_up_objects(context, handle, account_client, entries_to_prune, policy);
            diagnostics.failures.extend(cleanup.await);
        } else {
            let keys = entries_to_prune.iter().map(ObjectKey::from);
            diagnostics.pending.extend(keys.map(|key| format!("prune {key}")));
        }
        self.prune_diagnostics = diagnostics;
    }

    /// A copy whose source is missing stays in the inventory until someone deletes it. Returns the
    /// sources of the copies that still exist.
    async fn watch_copies_without_source(
        &mut self,
        copies: Vec<(InventoryEntry, ObjectKey)>,
    ) -> Vec<String> {
        for (entry, _) in &copies {
            let _ = self.watches.watch_copies(entry.into(), &entry.resource, &entry.namespace);
        }
        self.watches.wait_for_lists().await;
        let mut missing_sources = Vec::new();
        for (entry, source) in copies {
            if self.is_enforcing && self.watches.get_drift_state(&entry) == DriftState::Missing {
                self.handle.inventory.lock().remove(&(&entry).into());
            } else {
                missing_sources.push(source.to_string());
            }
        }
        missing_sources
    }

    fn find_undesired_entries(&self) -> Vec<(InventoryEntry, PruneDecision)> {
        let inventory = self.handle.inventory.lock();
        let tenant_index = self.context.tenant_index.read();
        let has_failed_target = self.targets.values().any(|it| !it.is_rendered);
        let prunes_on_delete = self.replication.prunes_on_delete();
        let undesired =
            inventory.iter().filter(|(key, _)| self.desired_objects.get_writer(key).is_none());
        let decisions = undesired.map(|(_, entry)| {
            let target_state = self.targets.get(entry.target.as_str());
            let reads = target_state.map(|it| it.is_rendered.then_some(it.reads.as_slice()));
            // A target that failed to render may need an object outside its own namespace.
            let is_undetermined = has_failed_target && entry.target != entry.namespace;
            let reads = reads.or(is_undetermined.then_some(None));
            (entry.clone(), decide_pruning(entry, reads, &tenant_index, prunes_on_delete))
        });
        decisions.collect()
    }
}
