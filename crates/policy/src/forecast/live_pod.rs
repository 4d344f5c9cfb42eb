//! Stored pods and their owners.

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::CostedObject;
use crate::objects::cost::{CostSource, PODS};
use crate::objects::{Pod, Target, cost, list_pod_owners};

/// The longest chain of controllers that is followed. Owner references can form a cycle.
pub const MAX_OWNER_DEPTH: usize = 5;

/// A stored pod that has not finished.
#[derive(Clone)]
pub struct LivePod {
    pub name: CompactString,
    /// The topmost known controller, or else the pod itself.
    pub owner: Target,
    /// The pod's controller, followed by the ancestors that [`Self::resolve_owners`] has found.
    controllers: Vec<Target>,
    pub is_terminating: bool,
    pub item: CostedObject,
}

/// The controller in the `ownerReferences` of `object`.
pub fn get_controller(object: &Value) -> Option<Target> {
    let references = object["metadata"]["ownerReferences"].as_array()?;
    references.iter().find(|it| it["controller"] == true).map(read_reference)
}

/// The controller of `object`, or else its first owner, as some operators mark no controller.
pub fn get_owner(object: &Value) -> Option<Target> {
    get_controller(object)
        .or_else(|| object["metadata"]["ownerReferences"].get(0).map(read_reference))
}

/// `reference` has `apiVersion`, `kind` and `name`, as an owner reference or a `scaleTargetRef` does.
pub fn read_reference(reference: &Value) -> Target {
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|field| reference[field].as_str().unwrap_or_default());
    Target::new(api_version, kind, name)
}

impl LivePod {
    pub fn from_json(object: &Value, keeps_object: bool, now: Timestamp) -> Option<Self> {
        let (pod, cost_source) =
            (Pod::deserialize(object).ok()?, cost::Pod::deserialize(object).ok()?);
        if pod.has_finished()
            || cost_source.compute_expiry().is_some_and(|(expiry_time, _)| expiry_time < now)
        {
            return None;
        }
        let name = pod.metadata.name.clone();
        let owner = list_pod_owners(&pod, |_, _| None)
            .pop()
            .unwrap_or_else(|| Target::new("v1", "Pod", &name));
        let item =
            CostedObject::new(PODS, cost_source.compute_usage(), keeps_object.then_some(object));
        let controllers = get_owner(object).into_iter().collect();
        Some(Self { name, owner, controllers, is_terminating: !pod.is_live(), item })
    }

    pub fn is_owned_by(&self, workload: &Target) -> bool {
        self.list_owners().any(|owner| owner.matches(workload))
    }

    /// May return an owner twice.
    pub fn list_owners(&self) -> impl Iterator<Item = &Target> {
        [&self.owner].into_iter().chain(&self.controllers)
    }

    /// The last controller in the chain so far.
    pub fn get_top_controller(&self) -> Option<&Target> {
        self.controllers.last()
    }

    /// Extends the chain of controllers for as long as `find_controller` knows the next one.
    pub fn resolve_owners(&mut self, find_controller: impl Fn(&Target) -> Option<Target>) {
        while self.controllers.len() < MAX_OWNER_DEPTH
            && let Some(next) = self.controllers.last().and_then(&find_controller)
        {
            self.owner = next.clone();
            self.controllers.push(next);
        }
    }
}
