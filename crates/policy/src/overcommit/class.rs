//! Validates and compiles an OvercommitClass.

use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;
use plimsoll_api::{
    Mode, OvercommitClass, OvercommitClassSpec, OvercommitStrategy, RawQuantity, SpareGuaranteed,
};
use plimsoll_expression::UserRegex;
use plimsoll_quantity::Quantity;

use crate::FieldError;
use crate::autoscaler::OvercommitSummary;
use crate::common::field_error::list_added_errors;
use crate::common::names::is_label_value;
use crate::common::text::format_raw_quantity;
use crate::objects::{PerResource, Resource};

/// A request divided by its limit, in ten-thousandths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ratio(i128);

impl Ratio {
    pub(super) const ONE: Self = Self(10_000);

    fn parse(value: &RawQuantity) -> Result<Self, String> {
        const NANOS_PER_UNIT: i128 = Quantity::ONE.nanos() / Ratio::ONE.0;
        const HINT: &str = "give the request divided by the limit, such as 0.25";
        let text = format_raw_quantity(value);
        let ratio = value.parse().map_err(|_| format!("{text} is not a number; {HINT}"))?;
        let units = (ratio.nanos() + NANOS_PER_UNIT / 2) / NANOS_PER_UNIT;
        if !(1..=Self::ONE.0).contains(&units) {
            return Err(format!("{text} is not from 0.0001 to 1; {HINT}"));
        }
        // Tolerate the floating-point error of a template that computes a value such as 0.1 + 0.2.
        if (ratio.nanos() - units * NANOS_PER_UNIT).abs() > 1 {
            return Err(format!("{text} has more than four decimals; use {}", Self(units)));
        }
        Ok(Self(units))
    }

    /// Returns `limit` times the ratio, rounded down to the granularity of `resource`.
    pub(super) fn apply(self, resource: Resource, limit: Quantity) -> Quantity {
        let step = resource.granularity().nanos();
        Quantity::from_nanos(limit.nanos() * self.0 / (Self::ONE.0 * step) * step)
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:04}", self.0 / Self::ONE.0, self.0 % Self::ONE.0);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[derive(Debug, PartialEq)]
pub struct Class {
    pub(super) name: CompactString,
    pub(super) created_at: Option<Timestamp>,
    /// The time of the last spec change, from `managedFields` or the creation timestamp.
    pub(super) updated_at: Option<Timestamp>,
    pub(super) mode: Mode,
    pub(super) is_default: bool,
    pub(super) ratios: PerResource<Ratio>,
    excluded: Option<UserRegex>,
    pub(super) strategy: OvercommitStrategy,
    pub(super) guaranteed_exemption: SpareGuaranteed,
    /// The values of [`crate::common::well_known::OVERCOMMIT_ANNOTATION_KEYS`].
    pub(super) annotation_values: [CompactString; 3],
    /// A class with any error scales nothing.
    pub(super) errors: Vec<FieldError>,
}

impl Class {
    pub fn compile(class: &OvercommitClass) -> Self {
        let OvercommitClassSpec { cpu_overcommit, memory_overcommit, .. } = &class.spec;
        let name = class.metadata.name.as_deref().unwrap_or_default();
        let mut errors = Vec::new();
        if !is_label_value(name) {
            let message = "a label must be able to name the class; use at most 63 characters";
            errors.push(FieldError::new("metadata.name", message));
        }
        let ratios = PerResource::new(|resource| {
            let value = if resource == Resource::Cpu { cpu_overcommit } else { memory_overcommit };
            Ratio::parse(value).unwrap_or_else(|message| {
                errors.push(FieldError::new(format!("spec.{resource}Overcommit"), message));
                Ratio::ONE
            })
        });
        let excluded =
            UserRegex::parse(&class.spec.excluded_namespaces).unwrap_or_else(|message| {
                errors.push(FieldError::new("spec.excludedNamespaces", message));
                None
            });
        let [cpu, memory] = Resource::ALL.map(|resource| ratios[resource].to_string().into());
        let created_at = class.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let spec_updates = class.metadata.managed_fields.iter().flatten().filter(|update| {
            update.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:spec").is_some())
        });
        Self {
            name: name.into(),
            created_at,
            updated_at: spec_updates
                .filter_map(|update| Some(update.time.as_ref()?.0))
                .chain(created_at)
                .max(),
            mode: class.spec.mode,
            is_default: class.spec.is_default,
            ratios,
            excluded,
            strategy: class.spec.strategy,
            guaranteed_exemption: class.spec.spare_guaranteed,
            annotation_values: [name.into(), cpu, memory],
            errors,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn summarize(&self) -> OvercommitSummary {
        OvercommitSummary {
            description: self.to_string(),
            is_scaled: PerResource::new(|resource| self.ratios[resource] != Ratio::ONE),
        }
    }

    pub(super) fn excludes(&self, namespace: &str) -> bool {
        self.excluded.as_ref().is_some_and(|pattern| pattern.is_match(namespace))
    }

    /// Returns the errors that this class has and `old` did not. `default` is the name of the
    /// current default class.
    pub fn validate_update(&self, old: Option<&Self>, default: Option<&str>) -> Vec<FieldError> {
        let mut errors = list_added_errors(old.map_or(&[], |old| &old.errors), &self.errors);
        let becomes_default = self.is_default && !old.is_some_and(|old| old.is_default);
        if let Some(other) = default.filter(|default| becomes_default && *default != self.name) {
            let message = format!(
                "OvercommitClass {other} is the default already; set its isDefault to false first"
            );
            errors.push(FieldError::new("spec.isDefault", message));
        }
        errors
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [name, cpu, memory] = &self.annotation_values;
        write!(f, "OvercommitClass {name} (cpu {cpu}, memory {memory})")
    }
}
