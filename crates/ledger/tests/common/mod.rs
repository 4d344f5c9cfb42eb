//! A minimal quota for tests. An object is its size, and namespace labels are a bit mask.

use plimsoll_ledger::{Amounts, CLUSTER_SCOPE, Limit, QuotaDefinition};
use plimsoll_quantity::Quantity;

pub(crate) const RESOURCES: [&str; 2] = ["pods", "claims"];

/// Each key, with the indices in [`RESOURCES`] of the resources that are charged to it.
pub(crate) const LIMIT_KEYS: [(&str, &[usize]); 3] =
    [("count", &[0]), ("cpu", &[0]), ("storage", &[0, 1])];

/// The size of an object whose projection is too incomplete to evaluate.
pub(crate) const UNEVALUATED_SIZE: i64 = i64::MIN;

/// The selector bit for cluster-scoped objects.
pub(crate) const CLUSTER_SCOPE_LABEL: u8 = 128;

pub(crate) fn compute_key_cost(key_index: usize, resource: &str, size: i64) -> i64 {
    match key_index {
        _ if LIMIT_KEYS[key_index].1.iter().all(|index| RESOURCES[*index] != resource) => 0,
        0 => 1,
        _ if size == UNEVALUATED_SIZE => 0,
        _ => size,
    }
}

pub(crate) fn to_units(quantity: Quantity) -> i64 {
    (quantity.nanos() / Quantity::ONE.nanos()) as i64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct QuotaSpec {
    /// In the order of [`LIMIT_KEYS`].
    pub hard: [Option<i64>; 3],
    /// Selects the namespaces whose labels have any of these bits.
    pub selector: u8,
    pub is_enforced: bool,
}

impl QuotaSpec {
    pub(crate) fn with_cpu_limit(hard: i64) -> Self {
        Self { hard: [None, Some(hard), None], selector: 1, is_enforced: true }
    }

    pub(crate) fn key_indices(&self) -> impl Iterator<Item = usize> + use<> {
        let hard = self.hard;
        (0..LIMIT_KEYS.len()).filter(move |key_index| hard[*key_index].is_some())
    }

    pub(crate) fn matches_labels(&self, labels: u8) -> bool {
        self.selector & labels != 0
    }
}

#[derive(PartialEq)]
pub(crate) struct TestQuota {
    name: String,
    limits: Vec<Limit>,
    pub spec: QuotaSpec,
}

impl TestQuota {
    pub(crate) fn new(name: &str, spec: QuotaSpec) -> Self {
        let build_limit = |key_index: usize| Limit {
            key: LIMIT_KEYS[key_index].0.into(),
            group_resources: LIMIT_KEYS[key_index]
                .1
                .iter()
                .map(|index| RESOURCES[*index].into())
                .collect(),
            hard: spec.hard[key_index].unwrap().into(),
        };
        Self { name: name.into(), limits: spec.key_indices().map(build_limit).collect(), spec }
    }
}

impl QuotaDefinition for TestQuota {
    type Labels = u8;
    type Object = i64;

    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> &[Limit] {
        &self.limits
    }

    fn is_enforced(&self) -> bool {
        self.spec.is_enforced
    }

    fn selects_namespace(&self, namespace: &str, labels: &u8) -> bool {
        self.spec.matches_labels(if namespace == CLUSTER_SCOPE {
            CLUSTER_SCOPE_LABEL
        } else {
            *labels
        })
    }

    /// A quota that limits only the pod count reads no field, so it can evaluate any object.
    fn can_evaluate(&self, resource: &str, size: &i64) -> bool {
        *size != UNEVALUATED_SIZE
            || self
                .spec
                .key_indices()
                .all(|key_index| key_index == 0 || compute_key_cost(key_index, resource, 1) == 0)
    }

    fn compute_cost(&self, resource: &str, size: &i64) -> Amounts {
        self.spec
            .key_indices()
            .map(|key_index| compute_key_cost(key_index, resource, *size).into())
            .collect()
    }
}
