//! Compiles an autoscaler's container policies, and validates the fields that need no other object.

use std::collections::BTreeSet;

use plimsoll_api::RawQuantity;
use plimsoll_quantity::{Quantity, Unit};

use super::container_policy::{
    ANY_CONTAINER, Bound, CompiledPolicy, ControlledValues, ResourceControl, controls_by_default,
};
use super::spec::{ContainerPolicy, POLICIES_PATH, StartupBoost, TARGET_PATH};
use super::{AutoscalerSpec, Finding, Kind, Rule};
use crate::common::text::{format_raw_quantity, quote_text, truncate_text};
use crate::objects::{PerResource, Resource, truncate_name};

pub(super) fn compile_policies(
    kind: Kind,
    spec: &AutoscalerSpec,
) -> (Vec<CompiledPolicy>, Vec<Finding>) {
    let mut validator = SpecValidator { kind, findings: Vec::new() };
    let target = spec.target_ref.to_target();
    for (field, value) in [("kind", &target.kind), ("name", &target.name)] {
        if value.is_empty() {
            let message = format!("is empty; give the {field} of the workload to scale");
            validator.add_error(format!("{TARGET_PATH}.{field}"), message);
        }
    }
    for (field, max_bytes) in target.list_oversized_fields() {
        let message = format!("is too long for any workload; the limit is {max_bytes} bytes");
        validator.add_error(format!("{TARGET_PATH}.{field}"), message);
    }
    if let Some(overflow) = spec.resource_policy.container_policies.describe_overflow() {
        validator.add_error(POLICIES_PATH, overflow);
    }
    match kind {
        Kind::Upstream => validator.check_upstream(spec),
        Kind::Katalyst => validator.check_katalyst(spec),
    }
    let mut names = BTreeSet::new();
    let sources = spec.resource_policy.container_policies.iter().enumerate();
    let policies = sources.map(|(index, source)| {
        let (path, name) = (format!("{POLICIES_PATH}[{index}]"), source.container_name.as_str());
        validator.check_name(format!("{path}.containerName"), name, !names.insert(name));
        validator.compile_policy(&path, source)
    });
    (policies.collect(), validator.findings)
}

/// The field path of a quantity, and its value if it is set.
type QuantityField<'a> = (String, Option<&'a RawQuantity>);

struct SpecValidator {
    kind: Kind,
    findings: Vec<Finding>,
}

impl SpecValidator {
    fn add_error(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.findings.push(Finding::error(Rule::Policy, path, message));
    }

    fn add_warning(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.findings.push(Finding::warning(Rule::Policy, path, message));
    }

    fn check_minimum(&mut self, minimum: i64, path: String, value: Option<impl Into<Quantity>>) {
        if let Some(value) = value.map(Into::into).filter(|value| *value < minimum.into()) {
            self.add_error(path, format!("{value} is too low; use {minimum} or more"));
        }
    }

    fn parse_quantity(&mut self, path: &str, value: Option<&RawQuantity>) -> Option<Quantity> {
        let value = value?;
        let format_error =
            |error| format!("{} is not a quantity: {error}", format_raw_quantity(value));
        value.parse().map_err(|error| self.add_error(path, format_error(error))).ok()
    }

    /// Parses an amount of `resource`, which must be non-negative and a multiple of the resource's
    /// granularity.
    fn parse_bound(
        &mut self,
        resource: Option<Resource>,
        (path, value): QuantityField<'_>,
    ) -> Option<Bound> {
        let amount = self.parse_quantity(&path, value)?;
        let is_fraction = resource.is_some_and(|it| amount.nanos() % it.granularity().nanos() != 0);
        let message = match resource {
            _ if amount.is_negative() => format!("{amount} is negative; use 0 or more"),
            Some(Resource::Cpu) if is_fraction => format!("{amount} is not whole millicores"),
            Some(Resource::Memory) if is_fraction => {
                format!("{amount} is not whole bytes; m means thousandths, and Mi mebibytes")
            }
            _ => return Some(Bound { amount, path }),
        };
        self.add_error(path, message);
        None
    }

    fn check_upstream(&mut self, spec: &AutoscalerSpec) {
        if let Some(update) = &spec.update_policy {
            let path = |field| format!("spec.updatePolicy.{field}");
            if update.update_mode.is_none() {
                self.add_error(
                    path("updateMode"),
                    "is missing; give a mode, or remove updatePolicy",
                );
            }
            self.check_minimum(1, path("minReplicas"), update.min_replicas);
            self.check_minimum(1, path("evictAfterOOMSeconds"), update.evict_after_oom_seconds);
        }
        if spec.recommenders.len() > 1 {
            self.add_error("spec.recommenders", "only one recommender can act; remove the others");
        }
        self.check_boost("spec", &spec.startup_boost);
    }

    /// Warns about settings that pass Katalyst's schema but have no effect.
    fn check_katalyst(&mut self, spec: &AutoscalerSpec) {
        let Some(update) = &spec.update_policy else {
            let message = "is missing, so only new pods get resources; to update running ones, \
                           set podMatchingStrategy: All and a podUpdatingStrategy";
            return self.add_warning("spec.updatePolicy", message);
        };
        if *update.pod_updating_strategy == "Recreate" {
            let message = "Katalyst's controller rejects Recreate; use Inplace";
            self.add_warning("spec.updatePolicy.podUpdatingStrategy", message);
        }
        if update.pod_matching_strategy.starts_with("PodMatchingStrategyFor") {
            let message = "Katalyst's controller does not know this value; use All";
            self.add_warning("spec.updatePolicy.podMatchingStrategy", message);
        }
    }

    fn check_boost(&mut self, owner: &str, boost: &StartupBoost) {
        let Some(boost) = &boost.cpu else { return };
        let path = |field| format!("{owner}.startupBoost.cpu.{field}");
        match boost.r#type.as_str() {
            "" => self.add_error(path("type"), "is missing; use Factor or Quantity"),
            "Factor" if boost.factor.is_none() => {
                self.add_error(path("factor"), "is missing; the type Factor needs it");
            }
            "Quantity" if boost.quantity.is_none() => {
                self.add_error(path("quantity"), "is missing; the type Quantity needs it");
            }
            _ => {}
        }
        self.check_minimum(1, path("factor"), boost.factor);
        self.parse_bound(Some(Resource::Cpu), (path("quantity"), boost.quantity.as_ref()));
        self.check_minimum(0, path("durationSeconds"), boost.duration_seconds);
    }

    fn check_name(&mut self, path: String, name: &str, is_duplicate: bool) {
        let finding = if name.is_empty() {
            Finding::error(Rule::Names, path, "is empty; give the name of a container")
        } else if is_duplicate {
            let message = format!("{} has a policy already; merge the two", quote_text(name));
            Finding::error(Rule::Names, path, message)
        } else if name == ANY_CONTAINER && self.kind == Kind::Katalyst {
            Finding::warning(
                Rule::Names,
                path,
                "Katalyst matches no container with *; name each one",
            )
        } else {
            return;
        };
        self.findings.push(finding);
    }

    fn compile_policy(&mut self, path: &str, source: &ContainerPolicy) -> CompiledPolicy {
        let field = |name| format!("{path}.{name}");
        let items = source.controlled_resources_policies.as_ref();
        for (name, overflow) in [
            ("minAllowed", source.min_allowed.describe_overflow()),
            ("maxAllowed", source.max_allowed.describe_overflow()),
            (
                "controlledResources",
                source.controlled_resources.as_ref().and_then(|it| it.describe_overflow()),
            ),
            ("controlledResourcesPolicies", items.and_then(|it| it.describe_overflow())),
        ] {
            if let Some(overflow) = overflow {
                self.add_error(field(name), overflow);
            }
        }
        let is_off = *source.mode == "Off";
        if is_off && *source.controlled_values == "RequestsAndLimits" {
            self.add_error(
                field("controlledValues"),
                "cannot be RequestsAndLimits in mode Off; remove it",
            );
        }
        let ratio =
            self.parse_quantity(&field("oomBumpUpRatio"), source.oom_bump_up_ratio.as_ref());
        self.check_minimum(1, field("oomBumpUpRatio"), ratio);
        self.parse_bound(None, (field("oomMinBumpUp"), source.oom_min_bump_up.as_ref()));
        let seconds = source.memory_aggregation_interval_seconds;
        self.check_minimum(1, field("memoryAggregationIntervalSeconds"), seconds);
        let count = source.memory_aggregation_interval_count;
        self.check_minimum(1, field("memoryAggregationIntervalCount"), count);
        self.check_boost(path, &source.startup_boost);

        let controls = match items.map(|it| it.as_slice()) {
            Some([_, ..]) => self.compile_item_controls(path, source),
            _ => self.compile_map_controls(path, source),
        };
        CompiledPolicy {
            container: truncate_name(&source.container_name),
            controls: if is_off { PerResource::default() } else { controls },
            has_boost: source.startup_boost.cpu.is_some(),
        }
    }

    /// Compiles `minAllowed` and `maxAllowed` maps, as in upstream and Katalyst's `v1alpha1`.
    fn compile_map_controls(
        &mut self,
        path: &str,
        source: &ContainerPolicy,
    ) -> PerResource<Option<ResourceControl>> {
        let listed = source.controlled_resources.as_deref();
        for (index, name) in listed.into_iter().flatten().enumerate() {
            self.parse_resource(format!("{path}.controlledResources[{index}]"), name);
        }
        let values = parse_controlled_values(&source.controlled_values);
        let mut controls = PerResource::new(|resource| {
            let is_default = controls_by_default(self.kind, resource);
            (listed.map_or(is_default, |names| names.iter().any(|name| name == resource.name())))
                .then(|| ResourceControl { values, ..ResourceControl::default() })
        });
        let (mins, maxes) = (&source.min_allowed, &source.max_allowed);
        for name in mins.keys().chain(maxes.keys()).collect::<BTreeSet<_>>() {
            let build_path = |map| format!("{path}.{map}[{}]", truncate_text(name, 80));
            let (min, max) = (
                (build_path("minAllowed"), mins.get(name)),
                (build_path("maxAllowed"), maxes.get(name)),
            );
            let stated_path = if min.1.is_some() { min.0.clone() } else { max.0.clone() };
            let resource = Resource::from_name(name);
            let control = self.compile_control(resource, values, min, max);
            match resource.and_then(|resource| controls[resource].as_mut()) {
                Some(slot) => *slot = control,
                None => self
                    .add_warning(stated_path, "has no effect, as this resource is not controlled"),
            }
        }
        controls
    }

    /// Compiles `controlledResourcesPolicies`, as in Katalyst's `v1alpha2`.
    fn compile_item_controls(
        &mut self,
        path: &str,
        source: &ContainerPolicy,
    ) -> PerResource<Option<ResourceControl>> {
        let mut controls = PerResource::<Option<ResourceControl>>::default();
        let items = source.controlled_resources_policies.as_deref();
        for (index, item) in items.into_iter().flatten().enumerate() {
            let build_path = |field| format!("{path}.controlledResourcesPolicies[{index}].{field}");
            let resource = self.parse_resource(build_path("resourceName"), &item.resource_name);
            let min = (build_path("minAllowed"), item.min_allowed.as_ref());
            let max = (build_path("maxAllowed"), item.max_allowed.as_ref());
            let control = self.compile_control(
                resource,
                parse_controlled_values(&item.controlled_values),
                min,
                max,
            );
            if let Some(resource) = resource
                && controls[resource].replace(control).is_some()
            {
                self.add_error(
                    build_path("resourceName"),
                    format!("{resource} has a policy already; merge the two"),
                );
            }
        }
        controls
    }

    fn parse_resource(&mut self, path: String, name: &str) -> Option<Resource> {
        let resource = Resource::from_name(name);
        if resource.is_none() {
            self.add_error(
                path,
                format!("{} cannot be scaled; use cpu or memory", quote_text(name)),
            );
        }
        resource
    }

    fn compile_control(
        &mut self,
        resource: Option<Resource>,
        values: ControlledValues,
        min: QuantityField<'_>,
        max: QuantityField<'_>,
    ) -> ResourceControl {
        let (min, mut max) = (self.parse_bound(resource, min), self.parse_bound(resource, max));
        if let Some(zero) = max.take_if(|max| max.amount.is_zero()) {
            self.add_error(
                zero.path,
                "0 allows the container none of the resource; raise it, or remove it",
            );
        }
        if let Some((min, max)) = min.as_ref().zip(max.as_ref())
            && min.amount > max.amount
        {
            let [max_amount, min_amount] = Unit::format_all([max.amount, min.amount]);
            let message = format!("{min_amount} is above maxAllowed, {max_amount}");
            self.add_error(&min.path, message);
        }
        ResourceControl { values, min, max }
    }
}

fn parse_controlled_values(text: &str) -> ControlledValues {
    match text {
        "RequestsOnly" => ControlledValues::RequestsOnly,
        "LimitsOnly" => ControlledValues::LimitsOnly,
        _ => ControlledValues::RequestsAndLimits,
    }
}
