//! Applies namespace lists and watch events, and tracks which quotas select each namespace.

use std::collections::BTreeSet;

use super::state::{NamespaceEntry, Replica};
use crate::quota_definition::QuotaDefinition;
use crate::types::{CLUSTER_SCOPE, NAMESPACE_LABELS_RESOURCE, Name, ResourceVersion, Time};
use crate::view::Namespace;

impl<Q: QuotaDefinition> Replica<Q> {
    pub fn on_namespaces_listed(
        &mut self,
        sent_at: Time,
        watch_version: ResourceVersion,
        namespaces: Vec<Namespace<Q::Labels>>,
    ) {
        let listed: BTreeSet<&Name> = namespaces.iter().map(|namespace| &namespace.name).collect();
        let unlisted =
            self.namespaces.keys().filter(|name| *name != CLUSTER_SCOPE && !listed.contains(name));
        for name in unlisted.cloned().collect::<Vec<_>>() {
            self.remove_namespace(&name, watch_version);
        }
        namespaces.into_iter().for_each(|namespace| self.upsert_namespace(namespace));
        self.watch_versions.record_list(NAMESPACE_LABELS_RESOURCE, Some(watch_version), sent_at);
        self.mark_all_dirty();
    }

    pub fn on_namespace_changed(&mut self, now: Time, namespace: Namespace<Q::Labels>) {
        self.watch_versions.advance(now, NAMESPACE_LABELS_RESOURCE, namespace.version);
        self.upsert_namespace(namespace);
    }

    pub fn on_namespace_deleted(&mut self, now: Time, name: &str, version: ResourceVersion) {
        self.watch_versions.advance(now, NAMESPACE_LABELS_RESOURCE, version);
        self.remove_namespace(name, version);
    }

    /// Reports a namespace from a live read, which may be ahead of the watch.
    pub fn on_namespace_read(&mut self, namespace: Namespace<Q::Labels>) {
        // The watch has delivered every older version, and possibly the namespace's deletion.
        if self.watch_versions.get(NAMESPACE_LABELS_RESOURCE) < Some(namespace.version) {
            self.upsert_namespace(namespace);
        }
    }

    fn upsert_namespace(&mut self, namespace: Namespace<Q::Labels>) {
        let Namespace { name, version, labels } = namespace;
        let existing = self.namespaces.get(&name);
        let quotas = match existing {
            Some(existing) if existing.version > version => return,
            Some(existing) if existing.labels == labels => existing.quotas.clone(),
            _ => {
                let selecting = self
                    .quota_states
                    .iter()
                    .filter(|(_, it)| it.definition.selects_namespace(&name, &labels));
                let mut selecting = Vec::from_iter(selecting);
                selecting.sort_by_key(|(_, state)| state.definition.name());
                selecting.into_iter().map(|(quota, _)| quota.clone()).collect()
            }
        };
        let entry = NamespaceEntry { version, labels, quotas: quotas.clone() };
        let previous_quotas =
            self.namespaces.insert(name.clone(), entry).map(|existing| existing.quotas);
        let previous_quotas = previous_quotas.unwrap_or_default();
        previous_quotas
            .iter()
            .filter(|quota| !quotas.contains(quota))
            .for_each(|quota| self.exclude_namespace(quota, &name));
        for quota in &quotas {
            if !previous_quotas.contains(quota) {
                self.include_namespace(quota, &name);
                self.recount_holds(quota);
                self.holds.start_epoch();
            } else if let Some(state) = self.quota_states.get_mut(quota) {
                state.raise_watermark(NAMESPACE_LABELS_RESOURCE, version);
            }
            self.dirty_quotas.insert(quota.clone());
        }
        self.queue.mark_dirty();
    }

    /// The name and labels of every namespace in the view.
    pub fn namespaces(&self) -> impl Iterator<Item = (&Name, &Q::Labels)> {
        let named = self.namespaces.iter().filter(|(name, _)| *name != CLUSTER_SCOPE);
        named.map(|(name, namespace)| (name, &namespace.labels))
    }

    fn remove_namespace(&mut self, name: &str, deletion_version: ResourceVersion) {
        if self.namespaces.get(name).is_some_and(|existing| existing.version <= deletion_version)
            && let Some(existing) = self.namespaces.remove(name)
        {
            existing.quotas.iter().for_each(|quota| self.exclude_namespace(quota, name));
            self.queue.mark_dirty();
        }
    }
}
