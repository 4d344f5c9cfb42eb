//! The autoscalers whose context has changed since they were last checked.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_policy::objects::Target;
use plimsoll_runtime::Name;
use plimsoll_runtime::controller::work_queue::WorkQueue;

/// Batches a burst of changes, such as a target that is applied just after its autoscaler.
pub(crate) const DEBOUNCE_INTERVAL: Duration = Duration::from_secs(1);

/// Above this count, all autoscalers are rechecked. This bounds the queue on a replica that is not
/// the leader.
const MAX_SCOPES: usize = 4096;

/// The namespace, kind and name of a target.
pub(crate) type TargetKey = [Name; 3];

pub(crate) fn build_target_key(namespace: &str, target: &Target) -> TargetKey {
    [namespace.into(), target.kind.clone(), target.name.clone()]
}

/// A prefix of a [`TargetKey`]: empty for all autoscalers, a namespace, or a whole key.
pub(crate) type Scope = Vec<Name>;

/// The lowest key that starts with `scope`.
pub(crate) fn get_first_key(scope: &[Name]) -> TargetKey {
    std::array::from_fn(|index| scope.get(index).cloned().unwrap_or_default())
}

#[derive(Default)]
pub(crate) struct RecheckQueue {
    scopes: Mutex<BTreeSet<Scope>>,
    /// Has only the empty key, since one pass takes all scopes.
    pub passes: WorkQueue,
}

impl RecheckQueue {
    pub(crate) fn invalidate(&self, scope: impl Into<Scope>) {
        let (scope, mut scopes) = (scope.into(), self.scopes.lock());
        if scope.is_empty() || scopes.len() >= MAX_SCOPES {
            *scopes = BTreeSet::from([Scope::new()]);
        } else if !scopes.contains(&Scope::new()) {
            scopes.insert(scope);
        }
        self.passes.add_after("", DEBOUNCE_INTERVAL);
    }

    pub(crate) fn invalidate_all(&self) {
        self.invalidate([]);
    }

    pub(crate) fn take_scopes(&self) -> BTreeSet<Scope> {
        std::mem::take(&mut self.scopes.lock())
    }
}
