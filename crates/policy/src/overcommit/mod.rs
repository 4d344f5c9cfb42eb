//! OvercommitClass: selects a pod's class and computes its requests.
//!
//! Requests are computed from limits, so the mutation is idempotent. The annotations are
//! informational and never affect a decision.

mod class;
mod class_set;
mod context;
pub(crate) mod kinds;
mod messages;
mod namespace_summary;
mod patch;
mod policy_selector;
mod scale;
mod settings;
mod status;
#[cfg(test)]
mod tests;
pub mod webhook_rules;

use crate::AUDIT_PREFIX;
use crate::objects::{Pod, PodSize, Resource};
pub use class::Class;
pub use class_set::{ClassSelection, ClassSet};
pub use context::PodContext;
use patch::Patch;
use scale::Scaler;
pub use settings::Settings;
pub use status::build_status;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    Scaled,
    /// There was no request to change, or no class.
    #[default]
    Skipped,
    Exempt,
    Excluded,
    Audited,
    Denied,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub outcome: Outcome,
    /// The JSON Patch for the pod, if anything changes.
    pub patch: Option<String>,
    pub denial: Option<String>,
    pub warnings: Vec<String>,
}

/// Decides the mutation of `pod`. `old` is the stored pod for a resize, and `None` for a create.
pub fn decide_pod(
    selection: &ClassSelection,
    pod: &Pod,
    old: Option<&Pod>,
    context: &PodContext,
) -> Decision {
    decide_pod_with_observer(selection, pod, old, context, |_| {})
}

/// Like [`decide_pod`], and calls `observe_size` with the patched size if any request changes.
pub(crate) fn decide_pod_with_observer(
    selection: &ClassSelection,
    pod: &Pod,
    old: Option<&Pod>,
    context: &PodContext,
    observe_size: impl FnOnce(&PodSize),
) -> Decision {
    let mut decision = Decision::default();
    // A kubelet never runs a mirror pod from the API, so forging the annotation gains nothing.
    if old.unwrap_or(pod).metadata.annotations.is_mirror {
        return decision;
    }
    match &selection.denial_reason {
        Some(reason) if old.is_some() => decision.warnings.push(reason.clone()),
        Some(reason) if selection.can_deny => {
            return Decision { outcome: Outcome::Denied, denial: Some(reason.clone()), ..decision };
        }
        Some(reason) => decision.warnings.push(format!("{AUDIT_PREFIX}{reason}")),
        None => {}
    }
    decision.warnings.extend(selection.warning.clone());

    let mut patch = Patch::default();
    let class = selection.class.as_deref().filter(|_| !selection.is_excluded);
    if let Some(class) = class {
        let (size, old) = (pod.compute_size(), old.map(Pod::compute_size));
        let scaler = Scaler { class, context, old: old.as_ref() };
        if scaler.is_exempt(&size) {
            decision.outcome = Outcome::Exempt;
        } else {
            let mut scaled = scaler.scale_pod(&size, &mut decision.warnings);
            if old.is_none() && !selection.is_audited {
                scaler.revert_if_rejected(&mut scaled, &mut decision.warnings);
            }
            if scaled != size && selection.is_audited {
                decision.outcome = Outcome::Audited;
                let change = scaler.describe_pending_change(&size, &scaled);
                decision.warnings.push(format!("Audit, not changed: {change}"));
            } else if scaled != size {
                decision.outcome = Outcome::Scaled;
                patch.set_requests(&size, &scaled);
                observe_size(&scaled);
                scaler.add_warnings(&size, &scaled, &mut decision.warnings);
            }
        }
    } else if selection.is_excluded {
        decision.outcome = Outcome::Excluded;
    }
    // The API server discards annotations that come with a resize.
    if old.is_none() && !selection.is_audited {
        patch.set_annotations(&pod.metadata, class);
    }
    Decision { patch: patch.finish(), ..decision }
}

/// Whether a stored pod was scaled by its class. Each variant holds the message of an Event.
#[derive(Debug, PartialEq)]
pub enum PodScalingState {
    /// The class set the pod's requests. The second field warns about an affected
    /// HorizontalPodAutoscaler.
    Scaled(String, Option<String>),
    /// The pod should have been scaled and was not.
    Missed(String),
    /// The pod would have been scaled if the class were not in Audit.
    Audited(String),
}

/// Returns `None` if the class does not affect the pod's requests.
pub fn inspect_pod(
    selection: &ClassSelection,
    pod: &Pod,
    context: &PodContext,
) -> Option<PodScalingState> {
    let class = selection.class.as_deref().filter(|_| !selection.is_excluded)?;
    let (size, scaler) = (pod.compute_size(), Scaler { class, context, old: None });
    if pod.metadata.annotations.is_mirror || scaler.is_exempt(&size) {
        return None;
    }
    let scaled = scaler.scale_pod(&size, &mut Vec::new());
    if selection.is_audited {
        return (scaled != size)
            .then(|| PodScalingState::Audited(scaler.describe_pending_change(&size, &scaled)));
    }
    // A pod created before the last change of the class's spec does not count as missed.
    if scaled != size && pod.metadata.creation_timestamp >= class.updated_at {
        return Some(PodScalingState::Missed(scaler.describe_pending_change(&size, &scaled)));
    }
    let has_scaled =
        |container| Resource::ALL.into_iter().any(|it| scaler.has_scaled(container, it));
    size.containers_and_pod_level().any(has_scaled).then(|| {
        PodScalingState::Scaled(
            format!("Requests follow {class}"),
            scaler.warn_about_utilization_metric(&size),
        )
    })
}
