//! A quota of any kind, in the form that the share protocol uses.

use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_api::CustomTarget;
use plimsoll_ledger::{Amounts, CLUSTER_SCOPE, Limit, QuotaDefinition};
use plimsoll_policy::quota::{QuotaReference, custom, standard};
use plimsoll_policy::tenant::NamespaceLimit;
use plimsoll_policy::{ClusterSettings, Labels};

use super::counted_usage::{CountedUsage, ResourceEvaluator};
use crate::cache::namespaces;
use crate::metrics::DecisionCounters;

#[derive(PartialEq)]
pub(crate) enum QuotaVariant {
    Standard(standard::Quota),
    Custom(CompiledCustomQuota),
    /// A Tenant's limit on its number of namespaces.
    NamespaceLimit(NamespaceLimit),
}

/// What the leader has resolved for a custom quota. Every replica reads it from the quota's status,
/// so all agree without calling discovery.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ResolvedTargets {
    pub targets: Vec<CustomTarget>,
    /// Whether the namespace has too many CustomQuotas. Such a quota has no evaluators.
    pub is_over_count_limit: bool,
}

pub(crate) struct CompiledCustomQuota {
    pub quota: custom::Quota,
    pub resolved: ResolvedTargets,
    /// One for each of the quota's evaluators whose kind has a target.
    pub evaluators: Vec<Arc<ResourceEvaluator>>,
    pub created_at: Option<Timestamp>,
}

impl CompiledCustomQuota {
    pub(super) fn new(
        quota: custom::Quota,
        resolved: ResolvedTargets,
        created_at: Option<Timestamp>,
    ) -> Self {
        let quota = if resolved.is_over_count_limit { quota.into_inactive() } else { quota };
        let evaluators = quota.evaluators().iter().filter_map(|evaluator| {
            let target = quota.find_target(evaluator, &resolved.targets)?.clone();
            Some(Arc::new(ResourceEvaluator::new(evaluator.clone(), target, quota.is_global())))
        });
        Self { evaluators: evaluators.collect(), quota, resolved, created_at }
    }
}

/// Only values from one generation of one quota are compared, so `quota` is equal.
impl PartialEq for CompiledCustomQuota {
    fn eq(&self, other: &Self) -> bool {
        self.resolved == other.resolved
    }
}

impl QuotaVariant {
    fn build_limits(&self) -> Vec<Limit> {
        match self {
            Self::Standard(quota) => Vec::from_iter(quota.keys().iter().map(|key| Limit {
                key: key.name.as_str().into(),
                group_resources: vec![key.group_resource.clone()],
                hard: key.hard,
            })),
            Self::Custom(CompiledCustomQuota { quota, evaluators, .. }) => vec![Limit {
                key: custom::KEY.into(),
                group_resources: evaluators.iter().map(|it| it.group_resource.clone()).collect(),
                hard: quota.limit(),
            }],
            Self::NamespaceLimit(limit) => vec![Limit {
                key: NamespaceLimit::KEY.into(),
                group_resources: vec![namespaces::RESOURCE.into()],
                hard: limit.hard,
            }],
        }
    }
}

#[derive(Clone)]
pub(crate) struct CompiledQuota(Arc<Inner>);

struct Inner {
    variant: Arc<QuotaVariant>,
    limits: Vec<Limit>,
    settings: Arc<ClusterSettings>,
    /// Stored here, so that counting a decision needs no lookup.
    decisions: Arc<DecisionCounters>,
}

impl CompiledQuota {
    pub(super) fn new(
        variant: Arc<QuotaVariant>,
        settings: Arc<ClusterSettings>,
        decisions: Arc<DecisionCounters>,
    ) -> Self {
        Self(Arc::new(Inner { limits: variant.build_limits(), variant, settings, decisions }))
    }

    pub(crate) fn variant(&self) -> &Arc<QuotaVariant> {
        &self.0.variant
    }

    pub(crate) fn reference(&self) -> QuotaReference<'_> {
        QuotaReference::parse(self.name())
    }

    /// Returns the quota of a GlobalResourceQuota.
    pub(crate) fn as_standard(&self) -> Option<&standard::Quota> {
        if let QuotaVariant::Standard(quota) = &*self.0.variant { Some(quota) } else { None }
    }

    pub(crate) fn as_custom(&self) -> Option<&CompiledCustomQuota> {
        if let QuotaVariant::Custom(custom) = &*self.0.variant { Some(custom) } else { None }
    }

    pub(crate) fn is_namespace_limit(&self) -> bool {
        matches!(*self.0.variant, QuotaVariant::NamespaceLimit(_))
    }

    pub(crate) fn evaluators(&self) -> &[Arc<ResourceEvaluator>] {
        self.as_custom().map_or(&[], |custom| &custom.evaluators)
    }

    pub(crate) fn find_evaluator(&self, group_resource: &str) -> Option<&Arc<ResourceEvaluator>> {
        self.evaluators().iter().find(|evaluator| evaluator.group_resource == group_resource)
    }

    pub(crate) fn decisions(&self) -> &Arc<DecisionCounters> {
        &self.0.decisions
    }

    /// Like [`QuotaDefinition::selects_namespace`], but also true for an exempt namespace.
    pub(crate) fn matches_selectors(&self, namespace: &str, labels: &Labels) -> bool {
        match &*self.0.variant {
            QuotaVariant::Standard(quota) => namespace != CLUSTER_SCOPE && quota.selects(labels),
            QuotaVariant::NamespaceLimit(_) => namespace == CLUSTER_SCOPE,
            QuotaVariant::Custom(CompiledCustomQuota { quota, evaluators, .. }) => {
                quota.selects(namespace, labels)
                    && (namespace != CLUSTER_SCOPE
                        || evaluators.iter().any(|it| it.target.is_cluster_scoped()))
            }
        }
    }
}

impl PartialEq for CompiledQuota {
    fn eq(&self, other: &Self) -> bool {
        self.0.variant == other.0.variant && self.0.settings == other.0.settings
    }
}

impl QuotaDefinition for CompiledQuota {
    type Labels = Labels;
    type Object = CountedUsage;

    fn name(&self) -> &str {
        match &*self.0.variant {
            QuotaVariant::Standard(quota) => quota.name(),
            QuotaVariant::Custom(custom) => custom.quota.name(),
            QuotaVariant::NamespaceLimit(limit) => &limit.name,
        }
    }

    fn limits(&self) -> &[Limit] {
        &self.0.limits
    }

    fn is_enforced(&self) -> bool {
        self.0.settings.is_enforced(match &*self.0.variant {
            QuotaVariant::Standard(quota) => quota.mode(),
            QuotaVariant::Custom(custom) => custom.quota.mode(),
            QuotaVariant::NamespaceLimit(limit) => limit.mode,
        })
    }

    fn selects_namespace(&self, namespace: &str, labels: &Labels) -> bool {
        self.matches_selectors(namespace, labels) && !self.0.settings.is_exempt(namespace)
    }

    fn compute_cost(&self, group_resource: &str, object: &CountedUsage) -> Amounts {
        match &*self.0.variant {
            QuotaVariant::Standard(quota) => {
                quota.compute_costs(group_resource, object.usage()).collect()
            }
            QuotaVariant::NamespaceLimit(limit) => {
                [limit.compute_cost(object.usage())].into_iter().collect()
            }
            QuotaVariant::Custom(_) => {
                let evaluator = self.find_evaluator(group_resource);
                let evaluation = evaluator.and_then(|evaluator| evaluator.get_evaluation(object));
                [evaluation.unwrap_or_default().amount].into_iter().collect()
            }
        }
    }

    fn can_evaluate(&self, group_resource: &str, object: &CountedUsage) -> bool {
        self.find_evaluator(group_resource).is_none_or(|it| it.get_evaluation(object).is_some())
    }

    fn has_per_object_status(&self) -> bool {
        self.as_custom().is_some()
    }
}
