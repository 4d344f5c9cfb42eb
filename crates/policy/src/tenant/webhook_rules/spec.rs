//! A Tenant webhook, its route and its builder methods.

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{NAME_LABEL, TENANT_LABEL};

use crate::common::selector::{Selector, ValueSet};
use crate::tenant::{Settings, Tenant, TenantRegistry};
use crate::webhook_rules::WebhookSpec;

/// The prefix of the name of every Tenant webhook.
pub const WEBHOOK_NAME_PREFIX: &str = "tenant-";

/// The handler for a request. The route also tells the handler what the match conditions
/// established about the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TenantRoute {
    /// Validates a Tenant, a TenantOwner or the settings.
    Policies,
    /// Assigns a new namespace to a Tenant, for a caller who is not an administrator.
    AssignTenant,
    /// Validates a write of a namespace by a caller who is not an administrator.
    Namespaces,
    /// As `AssignTenant`, for an administrator.
    AssignTenantFailOpen,
    /// Validates an administrator's write of a Tenant's namespace, or a service account's write of
    /// another namespace.
    NamespacesFailOpen,
    /// Guards managed objects and promoted service accounts.
    Guard,
    /// Makes the namespace controller delete the managed RoleBindings last.
    LastBindings,
    Cordon,
    /// Delays a create until the namespace has its policies, and then acts as `ApplyDefaults`.
    Gate,
    ApplyDefaults,
    Classes,
}

impl TenantRoute {
    pub const ALL: [Self; 11] = [
        Self::Policies,
        Self::AssignTenant,
        Self::Namespaces,
        Self::AssignTenantFailOpen,
        Self::NamespacesFailOpen,
        Self::Guard,
        Self::LastBindings,
        Self::Cordon,
        Self::Gate,
        Self::ApplyDefaults,
        Self::Classes,
    ];

    /// The last segment of the webhook's path.
    pub fn name(self) -> &'static str {
        match self {
            Self::Policies => "policies",
            Self::AssignTenant => "place",
            Self::Namespaces => "namespaces",
            Self::AssignTenantFailOpen => "place-openly",
            Self::NamespacesFailOpen => "namespaces-openly",
            Self::Guard => "guard",
            Self::LastBindings => "last-bindings",
            Self::Cordon => "cordon",
            Self::Gate => "gate",
            Self::ApplyDefaults => "fill-in",
            Self::Classes => "classes",
        }
    }

    pub fn is_mutating(self) -> bool {
        matches!(
            self,
            Self::AssignTenant | Self::AssignTenantFailOpen | Self::Gate | Self::ApplyDefaults
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TenantWebhookSpec {
    pub route: TenantRoute,
    pub spec: WebhookSpec,
    pub object_selector: LabelSelector,
}

impl TenantWebhookSpec {
    pub(super) fn new(name: &str, route: TenantRoute, rules: Vec<RuleWithOperations>) -> Self {
        let spec = WebhookSpec {
            name: format!("{WEBHOOK_NAME_PREFIX}{name}"),
            fail_closed: true,
            namespace_selector: LabelSelector::default(),
            rules,
            match_conditions: Vec::new(),
        };
        Self { route, spec, object_selector: LabelSelector::default() }
    }

    pub(super) fn fail_open(mut self) -> Self {
        self.spec.fail_closed = false;
        self
    }

    /// CEL's cost limits allow two authorizer checks in one condition, and seven in one webhook.
    pub(super) fn with_condition(mut self, name: &str, expression: String) -> Self {
        self.spec.match_conditions.push(MatchCondition { name: name.into(), expression });
        self
    }

    pub(super) fn with_namespace_terms(
        mut self,
        settings: &Settings,
        terms: &[(&str, &ValueSet)],
    ) -> Self {
        let non_exempt = ValueSet::one_of(settings.exempt_namespaces()).complement();
        self.spec.namespace_selector =
            build_label_selector(&[terms, &[(NAME_LABEL, &non_exempt)]].concat());
        self
    }

    pub(super) fn with_object_label(mut self, key: &str) -> Self {
        self.object_selector = build_label_selector(&[(key, &ValueSet::EXISTS)]);
        self
    }
}

pub(super) fn build_label_selector(terms: &[(&str, &ValueSet)]) -> LabelSelector {
    let mut selector = Selector::default();
    terms.iter().for_each(|(key, set)| selector.require(key, set));
    selector.to_label_selector()
}

/// Whether a webhook's namespace `selector` lists `tenant`.
pub fn selects_tenant_by_name(selector: &LabelSelector, tenant: &str) -> bool {
    let mut terms = selector.match_expressions.iter().flatten();
    terms.any(|term| {
        let is_listed = term.values.iter().flatten().any(|it| it == tenant);
        term.key == TENANT_LABEL && term.operator == "In" && is_listed
    })
}

pub(super) fn list_tenant_names(
    registry: &TenantRegistry,
    predicate: impl Fn(&Tenant) -> bool,
) -> Vec<String> {
    let tenants = registry.tenants.iter().chain(&registry.deleted_tenants);
    let tenants = tenants.filter(|(_, resolved)| predicate(&resolved.tenant));
    tenants.map(|(name, _)| name.clone()).collect()
}
