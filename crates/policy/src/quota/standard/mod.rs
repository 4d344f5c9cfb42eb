//! GlobalResourceQuota: which namespaces it selects, and what it charges and denies.

mod countable;
mod counted_key;
mod key;
mod native;
mod scope;
mod status;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{GlobalResourceQuotaSpec, Mode, QuotaSpec, RawQuantity};
use plimsoll_quantity::Quantity;

use crate::common::limit::build_key_path;
use crate::common::selector::{Selector, compile_selectors};
use crate::objects::cost::{ObjectUsage, Pod};
use crate::quota::{SELECTORS_PATH, denial};
use crate::{FieldError, Labels};
pub use counted_key::CountedKey;
pub(crate) use key::Measure;
pub use key::QuotaKey;
pub use native::{NativeLimits, ResourceQuotaObject};
use scope::Scopes;
pub use status::{StatusInput, build_status};
pub use validation::{list_warnings, validate_update};

/// The maximum number of keys in `hard`.
pub(crate) const MAX_KEYS: usize = 256;

pub(crate) const HARD_PATH: &str = "spec.quota.hard";

/// The valid part of a spec, compiled for fast evaluation.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    name: String,
    mode: Mode,
    /// Sorted, without duplicates or selectors that cannot match.
    selectors: Vec<Selector>,
    scopes: Scopes,
    /// The original scopes, with an empty `hard`.
    scope_spec: QuotaSpec,
    keys: Vec<QuotaKey>,
    /// The `ComputeResource::bit` of each amount that a pod must specify.
    required_compute_mask: u8,
}

impl Quota {
    /// Compiles the valid parts of `spec`, since an invalid spec may already be stored.
    ///
    /// Invalid keys and selectors are skipped. Invalid scopes disable all keys, since the intended
    /// objects are then unknown.
    pub fn compile(name: &str, spec: &GlobalResourceQuotaSpec) -> (Self, Vec<FieldError>) {
        Self::from_parts(name, spec.mode, (SELECTORS_PATH, &spec.namespace_selectors), &spec.quota)
    }

    /// Compiles the `spec.quota` of any kind. The selectors are paired with their field path.
    pub(crate) fn from_parts(
        name: &str,
        mode: Mode,
        (path, selectors): (&str, &[LabelSelector]),
        spec: &QuotaSpec,
    ) -> (Self, Vec<FieldError>) {
        let mut errors = Vec::new();
        let selectors = compile_selectors(path, selectors, &mut errors);
        let scopes =
            Scopes::compile(spec).map_err(|nested_errors| errors.extend(nested_errors)).ok();
        if spec.hard.is_empty() {
            errors.push(FieldError::new(
                HARD_PATH,
                "at least one limit is needed, such as pods: 100",
            ));
        }
        let keys = compile_keys(HARD_PATH, &spec.hard, scopes.as_ref(), &mut errors);
        let required_compute_mask = keys.iter().fold(0, |bits, key| match key.measure {
            Measure::Compute(amount) => bits | amount.bit(),
            _ => bits,
        });
        let scopes = scopes.unwrap_or_default();
        let scope_spec = QuotaSpec { hard: BTreeMap::new(), ..spec.clone() };
        (
            Self {
                name: name.to_owned(),
                mode,
                selectors,
                scopes,
                scope_spec,
                keys,
                required_compute_mask,
            },
            errors,
        )
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Sorted by name.
    pub fn keys(&self) -> &[QuotaKey] {
        &self.keys
    }

    /// Whether the quota selects a namespace with `labels`.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selectors.iter().any(|selector| selector.matches(labels))
    }

    /// The cost of an object of `group_resource` for each key, in the order of [`Self::keys`].
    /// Never negative.
    pub fn compute_costs(
        &self,
        group_resource: &str,
        usage: &ObjectUsage,
    ) -> impl Iterator<Item = Quantity> {
        let in_scope = self.scopes.matches(usage);
        self.keys.iter().map(move |key| {
            if in_scope && key.group_resource == group_resource {
                key.measure.compute_cost(usage)
            } else {
                Quantity::ZERO
            }
        })
    }

    /// Returns the denial message if `pod` does not specify a cpu or memory amount that this quota
    /// limits.
    pub fn check_required_resources(&self, pod: &Pod, usage: &ObjectUsage) -> Option<String> {
        let ObjectUsage::Pod(totals) = usage else { return None };
        let missing = totals.unspecified_mask & self.required_compute_mask;
        if missing == 0 || !self.scopes.matches(usage) {
            return None;
        }
        let omissions = self.keys.iter().filter_map(|key| match key.measure {
            Measure::Compute(amount) if missing & amount.bit() != 0 => {
                Some((key.name.as_str(), pod.list_containers_without(amount)))
            }
            _ => None,
        });
        Some(denial::describe_unspecified_resources(&self.name, omissions))
    }

    /// Whether the scopes match `pod`. An unknown pod matches only if there are no scopes.
    pub(crate) fn counts_pod(&self, pod: Option<&ObjectUsage>) -> bool {
        pod.map_or(self.scopes == Scopes::default(), |pod| self.scopes.matches(pod))
    }

    /// A spec that compiles to the same scopes and keys.
    pub(crate) fn to_spec(&self) -> QuotaSpec {
        let to_entry =
            |key: &QuotaKey| (key.name.clone(), RawQuantity(key.hard.to_string().into()));
        QuotaSpec { hard: self.keys.iter().map(to_entry).collect(), ..self.scope_spec.clone() }
    }

    /// Whether the usage of `other` is valid for every key of this quota, given the same
    /// namespaces.
    pub(crate) fn has_same_usage_as(&self, other: &Self) -> bool {
        let is_known = |key: &QuotaKey| other.keys.iter().any(|known| known.name == key.name);
        self.scopes == other.scopes && self.keys.iter().all(is_known)
    }

    pub(crate) fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    /// Compiles another list of amounts, whose keys must be compatible with this quota's scopes.
    pub(crate) fn compile_scoped_keys(
        &self,
        path: &str,
        amounts: &RawAmounts,
        errors: &mut Vec<FieldError>,
    ) -> Vec<QuotaKey> {
        compile_keys(path, amounts, Some(&self.scopes), errors)
    }

    /// False if both quotas have scopes and these differ, which means that they limit different
    /// objects on purpose.
    pub(crate) fn has_compatible_scopes(&self, other: &Self) -> bool {
        self.scopes == other.scopes || [&self.scopes, &other.scopes].contains(&&Scopes::default())
    }

    /// Whether a pod enters the quota's scopes by gaining a deadline.
    pub(crate) fn selects_terminating_pods(&self) -> bool {
        self.scopes.select_terminating_pods()
    }

    /// Whether a volume claim can enter the quota's scopes by changing its attributes class.
    pub(crate) fn selects_by_attributes_class(&self) -> bool {
        self.scopes.select_by_attributes_class()
    }
}

type RawAmounts = BTreeMap<String, RawQuantity>;

/// Compiles a list of amounts that has no scopes.
pub(crate) fn compile_unscoped_keys(
    path: &str,
    amounts: &RawAmounts,
    errors: &mut Vec<FieldError>,
) -> Vec<QuotaKey> {
    compile_keys(path, amounts, Some(&Scopes::default()), errors)
}

/// `scopes` is None if the scopes are invalid. The keys are still checked, to report all errors at
/// once.
fn compile_keys(
    path: &str,
    amounts: &RawAmounts,
    scopes: Option<&Scopes>,
    errors: &mut Vec<FieldError>,
) -> Vec<QuotaKey> {
    if amounts.len() > MAX_KEYS {
        let message =
            format!("a quota may have at most {MAX_KEYS} keys; split it into several quotas");
        errors.push(FieldError::new(path, message));
    }
    let mut keys = Vec::new();
    for (name, value) in amounts.iter().take(MAX_KEYS) {
        let mut record_error =
            |message| errors.push(FieldError::new(build_key_path(path, name), message));
        match (QuotaKey::parse(name, value), scopes) {
            (Err(messages), _) => messages.into_iter().for_each(record_error),
            (Ok(key), Some(scopes)) => match scopes.check_key(&key) {
                Ok(()) => keys.push(key),
                Err(message) => record_error(message),
            },
            (Ok(_), None) => {}
        }
    }
    keys
}
