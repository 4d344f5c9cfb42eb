//! Recomputes a quota's usage and holds after a change that affects many objects.

use std::mem;

use super::state::Replica;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::NamespaceTotals;
use crate::types::{NAMESPACE_LABELS_RESOURCE, Name, QuotaId};

impl<Q: QuotaDefinition> Replica<Q> {
    /// Adds a new quota to the namespaces that it selects, and counts their usage and holds.
    pub(super) fn add_selected_namespaces(&mut self, quota: &QuotaId) {
        let Some(definition) = self.quota_states.get(quota).map(|it| &it.definition) else {
            return;
        };
        let sorts_before = |other: &QuotaId| {
            self.quota_states
                .get(other)
                .is_some_and(|other| other.definition.name() < definition.name())
        };
        let mut selected = Vec::new();
        for (name, namespace) in &mut self.namespaces {
            if definition.selects_namespace(name, &namespace.labels) {
                let index = namespace.quotas.partition_point(sorts_before);
                namespace.quotas.insert(index, quota.clone());
                selected.push(name.clone());
            }
        }
        selected.iter().for_each(|name| self.include_namespace(quota, name));
        self.recount_holds(quota);
        self.holds.start_epoch();
    }

    pub(super) fn recount_usage(&mut self, is_affected: impl Fn(&Q) -> bool) {
        let affected = self.quota_states.iter().filter(|(_, state)| is_affected(&state.definition));
        for quota in affected.map(|(quota, _)| quota.clone()).collect::<Vec<_>>() {
            let Some(state) = self.quota_states.get_mut(&quota) else { continue };
            state.used.clear();
            state.unevaluated.clear();
            // A resource that can no longer be listed keeps its high watermark, since admitted
            // objects may have been stored in it.
            state
                .high_watermarks
                .retain(|group_resource, _| !self.objects.contains_key(group_resource));
            state.revision += 1;
            for name in mem::take(&mut state.by_namespace).into_keys() {
                self.include_namespace(&quota, &name);
            }
            self.recount_holds(&quota);
            self.dirty_quotas.insert(quota);
        }
        self.queue.mark_dirty();
    }

    pub(super) fn include_namespace(&mut self, quota: &QuotaId, name: &Name) {
        let (Some(state), Some(namespace)) =
            (self.quota_states.get_mut(quota), self.namespaces.get(name))
        else {
            return;
        };
        let (mut used, mut unevaluated_count) = (state.zero_amounts(), 0);
        for (group_resource, objects) in &self.objects {
            if state.definition.counts_resource(group_resource) {
                let mut latest_version = None;
                for (_, entry) in objects.iter_namespace(name) {
                    used += &state.definition.compute_cost(group_resource, &entry.object);
                    unevaluated_count +=
                        isize::from(!state.definition.can_evaluate(group_resource, &entry.object));
                    latest_version = latest_version.max(Some(entry.version));
                }
                latest_version
                    .into_iter()
                    .for_each(|version| state.raise_watermark(group_resource, version));
            }
        }
        state.add_unevaluated_count(name, unevaluated_count);
        state.raise_watermark(NAMESPACE_LABELS_RESOURCE, namespace.version);
        state.used += &used;
        let held = state.zero_amounts();
        state.by_namespace.insert(name.clone(), NamespaceTotals { used, held });
        state.revision += 1;
    }

    pub(super) fn exclude_namespace(&mut self, quota: &QuotaId, name: &str) {
        if let Some(state) = self.quota_states.get_mut(quota)
            && let Some(totals) = state.by_namespace.remove(name)
        {
            state.used -= &totals.used;
            state.unevaluated.remove(name);
            state.revision += 1;
            self.recount_holds(quota);
            self.dirty_quotas.insert(quota.clone());
        }
    }

    pub(super) fn recount_holds(&mut self, quota: &QuotaId) {
        let Some(state) =
            self.quota_states.get_mut(quota).filter(|state| state.definition.is_enforced())
        else {
            return;
        };
        if state.held.has_positive() {
            state.by_namespace.values_mut().for_each(|totals| totals.held.clear());
        }
        state.held.clear();
        state.unevaluated_hold_count = 0;
        for (key, group) in self.holds.iter() {
            if state.by_namespace.contains_key(&key.namespace) {
                state.add_held(
                    &key.namespace,
                    &group.compute_cost(&state.definition, &key.group_resource),
                );
                state.unevaluated_hold_count +=
                    group.count_unevaluated(&state.definition, &key.group_resource);
            }
        }
    }
}
