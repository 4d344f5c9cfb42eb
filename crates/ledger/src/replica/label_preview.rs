//! Previews the usage that a namespace would add to quotas if its labels changed.

use super::report::Usage;
use super::state::Replica;
use crate::amounts::Amounts;
use crate::quota_definition::QuotaDefinition;

impl<Q: QuotaDefinition> Replica<Q> {
    /// Returns each quota that would newly select `namespace` if it had `labels`, with the cost of
    /// the namespace's objects in that quota.
    pub fn list_joined_quotas(
        &self,
        namespace: &str,
        labels: &Q::Labels,
    ) -> Vec<(Usage<'_, Q>, Amounts)> {
        let joined = self.quota_states.iter().filter(|(_, state)| {
            !state.by_namespace.contains_key(namespace)
                && state.definition.selects_namespace(namespace, labels)
        });
        let joined = joined.filter_map(|(quota, state)| {
            let mut cost = state.zero_amounts();
            for (group_resource, objects) in self
                .objects
                .iter()
                .filter(|(group_resource, _)| state.definition.counts_resource(group_resource))
            {
                for (_, entry) in objects.iter_namespace(namespace) {
                    cost += &state.definition.compute_cost(group_resource, &entry.object);
                }
            }
            Some((self.get_usage(quota)?, cost))
        });
        joined.collect()
    }
}
