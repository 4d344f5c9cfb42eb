//! The kinds of class, and a Tenant's compiled list of the classes of one kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{AllowedClasses, ClassList, TenantSpec};

use super::validator::{RegexField, Validator};
use crate::Labels;
use crate::common::names::is_subdomain;
use crate::common::selector::Selector;
use crate::common::text::{format_list, quote_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClassKind {
    Storage,
    Priority,
    Runtime,
    Gateway,
    Device,
}

impl ClassKind {
    pub const ALL: [Self; 5] =
        [Self::Storage, Self::Priority, Self::Runtime, Self::Gateway, Self::Device];

    /// Returns the `kind` of such a class.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Storage => "StorageClass",
            Self::Priority => "PriorityClass",
            Self::Runtime => "RuntimeClass",
            Self::Gateway => "GatewayClass",
            Self::Device => "DeviceClass",
        }
    }

    /// Returns the field that names such a class in the spec of an object, or in a device request.
    pub(crate) fn field_name(self) -> &'static str {
        match self {
            Self::Storage => "storageClassName",
            Self::Priority => "priorityClassName",
            Self::Runtime => "runtimeClassName",
            Self::Gateway => "gatewayClassName",
            Self::Device => "deviceClassName",
        }
    }

    /// Returns the API group and plural. Every class kind is served at `v1`.
    pub fn group_and_plural(self) -> (&'static str, &'static str) {
        match self {
            Self::Storage => ("storage.k8s.io", "storageclasses"),
            Self::Priority => ("scheduling.k8s.io", "priorityclasses"),
            Self::Runtime => ("node.k8s.io", "runtimeclasses"),
            Self::Gateway => ("gateway.networking.k8s.io", "gatewayclasses"),
            Self::Device => ("resource.k8s.io", "deviceclasses"),
        }
    }
}

/// A stored class of any [`ClassKind`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Class {
    pub labels: Labels,
    /// Whether Kubernetes assigns this class to objects that name none.
    pub is_default: bool,
    /// The priority, for a PriorityClass.
    pub value: i32,
    pub preemption_policy: Option<String>,
}

#[derive(Debug)]
pub(super) struct ClassRule {
    pub default: Option<String>,
    names: Vec<String>,
    regex: RegexField,
    pub(super) selector: Option<Selector>,
}

impl ClassRule {
    pub(super) fn compile(
        validator: &mut Validator,
        kind: ClassKind,
        spec: &TenantSpec,
    ) -> Option<Self> {
        let (field, ClassList { classes, default }) = match kind {
            ClassKind::Storage => ("storageClasses", spec.storage_classes.clone()?),
            ClassKind::Priority => ("priorityClasses", spec.priority_classes.clone()?),
            ClassKind::Runtime => ("runtimeClasses", spec.runtime_classes.clone()?),
            ClassKind::Gateway => {
                ("gatewayOptions.allowedClasses", spec.gateway_options.clone()?.allowed_classes?)
            }
            ClassKind::Device => (
                "deviceClasses",
                ClassList { classes: spec.device_classes.clone()?, default: String::new() },
            ),
        };
        let validate_name = |validator: &mut Validator, path: &str, validate_name: &String| {
            let build_message =
                || format!("{} is not the name of a class", quote_text(validate_name));
            validator
                .reject_if_some(path, (!is_subdomain(validate_name)).then(build_message))
                .map(|()| validate_name.clone())
        };
        let (path, AllowedClasses { allowed, allowed_regex, match_labels, match_expressions }) =
            (format!("spec.{field}"), classes);
        let selector =
            (!match_labels.is_empty() || !match_expressions.is_empty()).then_some(LabelSelector {
                match_labels: Some(match_labels),
                match_expressions: Some(match_expressions),
            });
        let default = Some(default).filter(|default| !default.is_empty());
        Some(Self {
            default: default
                .and_then(|default| validate_name(validator, &format!("{path}.default"), &default)),
            names: validator.compile_each(&format!("{path}.allowed"), &allowed, validate_name),
            regex: validator.compile_regex(&format!("{path}.allowedRegex"), &allowed_regex),
            selector: selector.and_then(|selector| validator.compile_selector(&path, &selector)),
        })
    }

    pub(super) fn allows(&self, name: &str, class: Option<&Class>) -> bool {
        self.default.iter().chain(&self.names).any(|allowed| allowed == name)
            || self.regex.allows(name)
            || self
                .selector
                .as_ref()
                .zip(class)
                .is_some_and(|(it, class)| it.matches(&class.labels))
    }

    /// Returns the part of a denial that names the allowed classes.
    pub(super) fn suggest_allowed_classes(&self) -> String {
        let names = format_list(self.default.iter().chain(&self.names).map(String::as_str), 10);
        let status_hint = "a class in the Tenant's status.classes";
        match (names.is_empty(), self.selector.is_some() || self.regex != RegexField::Unset) {
            (true, false) => "it allows none".into(),
            (true, true) => format!("use {status_hint}"),
            (false, false) => format!("use one of {names}"),
            (false, true) => format!("use one of {names}, or {status_hint}"),
        }
    }
}
