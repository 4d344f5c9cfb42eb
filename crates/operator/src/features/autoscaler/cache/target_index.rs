//! An index of autoscalers by target, so that the cost of a lookup does not depend on their number.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;

use plimsoll_policy::autoscaler::{Autoscaler, HorizontalAutoscaler, MAX_PEERS};
use plimsoll_policy::objects::Target;
use plimsoll_runtime::Name;
use plimsoll_runtime::informer::store::Change;

use super::recheck_queue::{RecheckQueue, TargetKey, build_target_key, get_first_key};

pub(crate) trait HasTargetRef {
    fn target(&self) -> &Target;

    fn is_inactive(&self) -> bool {
        false
    }

    fn created_at(&self) -> Option<Timestamp> {
        None
    }
}

impl HasTargetRef for Autoscaler {
    fn target(&self) -> &Target {
        &self.target
    }

    fn is_inactive(&self) -> bool {
        !self.is_active()
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}

impl HasTargetRef for HorizontalAutoscaler {
    fn target(&self) -> &Target {
        &self.target
    }
}

/// Orders the autoscalers of one target, so that a lookup reads only those that it returns.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    is_inactive: bool,
    group: Option<Name>,
    created_at: Option<Timestamp>,
    name: Name,
}

impl SortKey {
    fn new(name: &Name, autoscaler: &impl HasTargetRef) -> Self {
        Self {
            is_inactive: autoscaler.is_inactive(),
            group: autoscaler.target().group.clone(),
            created_at: autoscaler.created_at(),
            name: name.clone(),
        }
    }
}

type Peers<T> = BTreeMap<SortKey, Arc<T>>;

pub(crate) struct TargetIndex<T> {
    by_target: RwLock<BTreeMap<TargetKey, Peers<T>>>,
}

impl<T> Default for TargetIndex<T> {
    fn default() -> Self {
        Self { by_target: RwLock::default() }
    }
}

impl<T: HasTargetRef> TargetIndex<T> {
    pub(super) fn clear(&self) {
        self.by_target.write().clear();
    }

    /// Applies the changes of a store, and invalidates each affected target.
    pub(crate) fn apply_changes(&self, changes: &[Change<T>], recheck_queue: &RecheckQueue) {
        let mut index = self.by_target.write();

        for Change { key: (namespace, name), old, new } in changes {
            if let Some(old) = old {
                let key = build_target_key(namespace, old.target());
                let sort_key = SortKey::new(name, &**old);
                if index
                    .get_mut(&key)
                    .is_some_and(|peers| peers.remove(&sort_key).is_some() && peers.is_empty())
                {
                    index.remove(&key);
                }
                recheck_queue.invalidate(key);
            }
            if let Some(new) = new {
                let key = build_target_key(namespace, new.target());
                index
                    .entry(key.clone())
                    .or_default()
                    .insert(SortKey::new(name, &**new), new.clone());
                recheck_queue.invalidate(key);
            }
        }
    }

    /// Returns up to [`MAX_PEERS`] active autoscalers of `target`, oldest first.
    pub(crate) fn list_active(&self, namespace: &str, target: &Target) -> Vec<Arc<T>> {
        let index = self.by_target.read();
        let candidates = index.get(&build_target_key(namespace, target));
        let Some(candidates) = candidates else { return Vec::new() };
        let mut peers = Vec::new();
        // First the autoscalers whose target has no group, then those with the group of `target`.
        for group in [None].into_iter().chain(target.group.clone().map(Some)) {
            let range = candidates.range(SortKey { group: group.clone(), ..SortKey::default() }..);
            let matching = range.take_while(|(sort_key, _)| {
                !sort_key.is_inactive && (target.group.is_none() || sort_key.group == group)
            });
            peers.extend(matching.take(MAX_PEERS));
        }
        peers.sort_by_key(|&(sort_key, _)| (sort_key.created_at, &sort_key.name));
        peers.into_iter().take(MAX_PEERS).map(|(_, it)| it.clone()).collect()
    }

    /// Whether any autoscaler, active or not, with the kind and name of `target` satisfies
    /// `predicate`.
    pub(crate) fn has_matching(
        &self,
        namespace: &str,
        target: &Target,
        predicate: impl Fn(&T) -> bool,
    ) -> bool {
        let index = self.by_target.read();
        let candidates = index.get(&build_target_key(namespace, target));
        candidates.is_some_and(|candidates| candidates.values().any(|it| predicate(it)))
    }

    /// Returns the autoscalers whose target key starts with `scope`.
    pub(crate) fn list_in_scope(&self, scope: &[Name]) -> Vec<(TargetKey, Arc<T>)> {
        let index = self.by_target.read();
        let targets = index.range(get_first_key(scope)..);
        let targets = targets.take_while(|(key, _)| key.starts_with(scope));
        targets
            .flat_map(|(key, peers)| peers.values().map(|it| (key.clone(), it.clone())))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_policy::autoscaler::Kind;
    use serde_json::json;

    use super::*;

    fn build_create_change(
        name: &str,
        year: usize,
        api_version: &str,
        mode: &str,
    ) -> Change<Autoscaler> {
        let object = json!({
            "metadata": {"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")},
            "spec": {
                "targetRef": {"apiVersion": api_version, "kind": "Deployment", "name": "web"},
                "updatePolicy": {"updateMode": mode},
            },
        });
        let new = Autoscaler::from_object(
            Kind::Upstream,
            &serde_json::from_str(&object.to_string()).unwrap(),
        );
        Change { key: ("shop".into(), name.into()), old: None, new: Some(new.into()) }
    }

    #[test]
    fn lookup_returns_oldest_active_autoscalers_of_the_group() {
        let mut changes = vec![build_create_change("z", 2010, "", "Auto")];
        for index in 0..50 {
            changes.push(build_create_change(&format!("off-{index}"), 2000, "apps/v1", "Off"));
            changes.push(build_create_change(&format!("other-{index}"), 2000, "a.io/v1", "Auto"));
            changes.push(build_create_change(
                &format!("on-{index}"),
                2100 - index,
                "apps/v1",
                "Auto",
            ));
        }
        let (index, recheck_queue) =
            (TargetIndex::<Autoscaler>::default(), RecheckQueue::default());
        index.apply_changes(&changes, &recheck_queue);
        let found = index.list_active("shop", &Target::new("apps/v1", "Deployment", "web"));
        let names: Vec<_> = found.iter().map(|it| it.name.as_str()).collect();
        assert_eq!((names.len(), &names[..3]), (MAX_PEERS, &["z", "on-49", "on-48"][..]));
        assert_eq!(index.list_in_scope(&[]).len(), changes.len());

        changes.iter_mut().for_each(|change| change.old = change.new.take());
        index.apply_changes(&changes, &recheck_queue);
        assert!(index.list_in_scope(&[]).is_empty());
    }
}
