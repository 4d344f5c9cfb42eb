//! Scopes: which pods or volume claims a quota applies to.

use plimsoll_api::QuotaSpec;

use super::key::{Measure, QuotaKey};
use crate::FieldError;
use crate::common::names::is_subdomain;
use crate::common::selector::{MAX_TERMS, MAX_VALUES, ValueSet};
use crate::common::text::quote_text;
use crate::objects::cost::{ObjectUsage, PODS, VOLUME_CLAIMS};

const PRIORITY_CLASS: &str = "PriorityClass";
const ATTRIBUTES_CLASS: &str = "VolumeAttributesClass";

/// All terms of `scopes` and `scopeSelector`. An object must match every one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Scopes {
    /// The resource that the terms apply to, if there are any.
    kind: Option<&'static str>,
    has_deadline: Option<bool>,
    is_best_effort: Option<bool>,
    crosses_namespaces: bool,
    priority_class: Option<ValueSet>,
    /// One set for each term, as a claim can have several classes and each term may match a
    /// different one.
    attributes_classes: Vec<ValueSet>,
}

impl Scopes {
    pub(super) fn compile(spec: &QuotaSpec) -> Result<Self, Vec<FieldError>> {
        let selector = spec.scope_selector.as_ref();
        let terms =
            selector.and_then(|selector| selector.match_expressions.as_deref()).unwrap_or_default();
        if spec.scopes.len() + terms.len() > MAX_TERMS {
            let message = format!(
                "scopes and scopeSelector may have at most {MAX_TERMS} terms; remove repeats"
            );
            return Err(vec![FieldError::new("spec.quota", message)]);
        }

        let mut scopes = Self::default();
        let mut errors = Vec::new();
        for (index, name) in spec.scopes.iter().enumerate() {
            if let Err((_, message)) = scopes.add_term(name, "Exists", &[]) {
                errors.push(FieldError::new(format!("spec.quota.scopes[{index}]"), message));
            }
        }
        for (index, term) in terms.iter().enumerate() {
            let values = term.values.as_deref().unwrap_or_default();
            if let Err((field, message)) = scopes.add_term(&term.scope_name, &term.operator, values)
            {
                let path = format!("spec.quota.scopeSelector.matchExpressions[{index}].{field}");
                errors.push(FieldError::new(path, message));
            }
        }
        if errors.is_empty() { Ok(scopes) } else { Err(errors) }
    }

    /// An error is the name of the invalid field, and a message.
    fn add_term(
        &mut self,
        name: &str,
        operator: &str,
        values: &[String],
    ) -> Result<(), (&'static str, String)> {
        let set = ValueSet::parse(operator, values)?;
        let is_consistent = match name {
            "Terminating" | "NotTerminating" => {
                set_if_unset(&mut self.has_deadline, name == "Terminating")
            }
            "BestEffort" | "NotBestEffort" => {
                set_if_unset(&mut self.is_best_effort, name == "BestEffort")
            }
            "CrossNamespacePodAffinity" => {
                self.crosses_namespaces = true;
                true
            }
            PRIORITY_CLASS => {
                let intersection =
                    self.priority_class.take().unwrap_or(ValueSet::ANY).intersection(&set);
                *self.priority_class.insert(intersection) != ValueSet::NONE
            }
            ATTRIBUTES_CLASS => {
                let terms = &mut self.attributes_classes;
                terms.push(set);
                !terms.contains(&ValueSet::ABSENT) || terms.iter().all(|term| term.contains(None))
            }
            _ => return Err(("scopeName", describe_unknown_scope(name))),
        };
        if operator != "Exists" && ![PRIORITY_CLASS, ATTRIBUTES_CLASS].contains(&name) {
            return Err(("operator", format!("{name} takes only the operator Exists")));
        }
        if values.len() > MAX_VALUES {
            return Err(("values", format!("a term may have at most {MAX_VALUES} values")));
        }
        if let Some(value) = values.iter().find(|value| operator == "In" && !is_subdomain(value)) {
            let message = format!(
                "no class can be named {}; use lower-case letters, digits, '-' and '.'",
                quote_text(value)
            );
            return Err(("values", message));
        }
        if !set_if_unset(
            &mut self.kind,
            if name == ATTRIBUTES_CLASS { VOLUME_CLAIMS } else { PODS },
        ) {
            let message = format!(
                "{ATTRIBUTES_CLASS} is for volume claims and the other scopes are for pods, so no object matches both; use two quotas"
            );
            return Err(("scopeName", message));
        }
        if !is_consistent {
            let message = format!(
                "{name} contradicts an earlier scope, and an object must match all; remove one, or use two quotas"
            );
            return Err(("scopeName", message));
        }
        Ok(())
    }

    /// Returns an error if `key` is incompatible with these scopes.
    pub(super) fn check_key(&self, key: &QuotaKey) -> Result<(), String> {
        let Some(kind) = self.kind else { return Ok(()) };
        let reason = match key.measure {
            _ if key.group_resource != kind => {
                format!("the scopes match only {kind}, and this key counts {}", key.group_resource)
            }
            Measure::Compute(_) if self.is_best_effort == Some(true) => {
                "BestEffort pods ask for no cpu or memory".into()
            }
            Measure::PodResource(_) if !key.name.contains('/') => {
                "as in a ResourceQuota, ephemeral storage and huge pages cannot be scoped".into()
            }
            _ => return Ok(()),
        };
        Err(format!("{reason}; move the key to a quota without these scopes"))
    }

    /// `usage` must be that of an object of the resource that the scopes apply to.
    pub(super) fn matches(&self, usage: &ObjectUsage) -> bool {
        match usage {
            ObjectUsage::Pod(pod) => {
                self.has_deadline.is_none_or(|expected| expected == pod.has_deadline)
                    && self.is_best_effort.is_none_or(|expected| expected == pod.is_best_effort)
                    && (!self.crosses_namespaces || pod.crosses_namespaces)
                    && self
                        .priority_class
                        .as_ref()
                        .is_none_or(|set| set.contains(pod.priority_class.as_deref()))
            }
            ObjectUsage::VolumeClaim(claim) => {
                self.attributes_classes.iter().all(|term| {
                    match claim.attributes_classes.as_slice() {
                        [] => term.contains(None),
                        classes => classes.iter().any(|class| term.contains(Some(class))),
                    }
                })
            }
            ObjectUsage::CountOnly
            | ObjectUsage::TenantMember(_)
            | ObjectUsage::Service(_)
            | ObjectUsage::DeviceClaim(_) => true,
        }
    }

    pub(super) fn select_terminating_pods(&self) -> bool {
        self.has_deadline == Some(true)
    }

    pub(super) fn select_by_attributes_class(&self) -> bool {
        !self.attributes_classes.is_empty()
    }
}

/// Sets `slot` if it is None, and returns whether it now equals `value`.
fn set_if_unset<T: Copy + PartialEq>(slot: &mut Option<T>, value: T) -> bool {
    *slot.get_or_insert(value) == value
}

fn describe_unknown_scope(name: &str) -> String {
    format!(
        "{} is not a scope; use Terminating, NotTerminating, BestEffort, NotBestEffort, \
         CrossNamespacePodAffinity, {PRIORITY_CLASS} or {ATTRIBUTES_CLASS}",
        quote_text(name)
    )
}
