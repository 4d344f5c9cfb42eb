//! What is cached of a counted object: its usage, and its evaluations for custom quotas.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use plimsoll_api::CustomTarget;
use plimsoll_ledger::Name;
use plimsoll_policy::objects::cost::ObjectUsage;
use plimsoll_policy::quota::custom::{Evaluation, LazyObject, RequiredFields, UsageEvaluator};
use smallvec::SmallVec;

/// A custom quota's evaluator, with the resource that discovery found for its kind.
pub(crate) struct ResourceEvaluator {
    /// Equal for equal evaluators, so that they share evaluations, also after a change of a limit.
    pub id: u64,
    pub evaluator: Arc<UsageEvaluator>,
    pub target: CustomTarget,
    pub group_resource: Name,
    pub required_fields: RequiredFields,
    pub api_version: String,
    /// The result of an evaluator that reads no field.
    constant: Option<Evaluation>,
    /// Whether it belongs to a GlobalCustomQuota.
    pub is_global: bool,
}

pub(crate) type ResourceEvaluators = SmallVec<Arc<ResourceEvaluator>, 4>;
/// By [`ResourceEvaluator::id`].
pub(crate) type Evaluations = Box<[(u64, Evaluation)]>;

fn find_evaluation(evaluations: &Evaluations, id: u64) -> Option<Evaluation> {
    evaluations.iter().find(|(other_id, _)| *other_id == id).map(|(_, evaluation)| *evaluation)
}

impl ResourceEvaluator {
    pub(super) fn new(
        evaluator: Arc<UsageEvaluator>,
        target: CustomTarget,
        is_global: bool,
    ) -> Self {
        // The hash is keyed, so that no author can make two evaluators collide.
        static ID_HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let required_fields = evaluator.required_fields();
        Self {
            id: ID_HASHER.hash_one((&evaluator, &target.version)),
            group_resource: target.group_resource().into(),
            api_version: format!("{}/{}", target.group, target.version)
                .trim_start_matches('/')
                .into(),
            constant: (required_fields == RequiredFields::Nothing)
                .then(|| evaluator.evaluate(&LazyObject::default())),
            evaluator,
            target,
            required_fields,
            is_global,
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.constant.is_some()
    }

    /// Returns None if `object` was cached before this evaluator existed.
    pub(crate) fn get_evaluation(&self, object: &CountedUsage) -> Option<Evaluation> {
        self.constant.or_else(|| match object {
            CountedUsage::Plain(_) => None,
            CountedUsage::Evaluated(evaluated) => find_evaluation(&evaluated.evaluations, self.id),
        })
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum CountedUsage {
    Plain(ObjectUsage),
    Evaluated(Arc<EvaluatedUsage>),
}

const _: () = assert!(
    size_of::<CountedUsage>() == size_of::<ObjectUsage>(),
    "evaluations must not enlarge the objects that have none"
);

#[derive(PartialEq)]
pub(crate) struct EvaluatedUsage {
    usage: ObjectUsage,
    evaluations: Evaluations,
}

impl CountedUsage {
    pub(crate) fn new(usage: ObjectUsage, evaluations: Evaluations) -> Self {
        match evaluations.is_empty() {
            true => Self::Plain(usage),
            false => Self::Evaluated(Arc::new(EvaluatedUsage { usage, evaluations })),
        }
    }

    pub(crate) fn usage(&self) -> &ObjectUsage {
        match self {
            Self::Plain(usage) => usage,
            Self::Evaluated(evaluated) => &evaluated.usage,
        }
    }

    /// Shares the allocation of the first equal value among `candidates`.
    pub(crate) fn deduplicate<'a>(&mut self, candidates: impl IntoIterator<Item = &'a Self>) {
        if let Some(equal) = candidates.into_iter().find(|candidate| *candidate == self) {
            *self = equal.clone();
        }
    }

    pub(crate) fn with_evaluations(&self, evaluations: Evaluations) -> Self {
        Self::new(self.usage().clone(), evaluations)
    }

    /// Adds the `additional` evaluations, and drops those that none of `evaluators` uses.
    pub(crate) fn merge_evaluations(
        &self,
        evaluators: &ResourceEvaluators,
        additional: &Evaluations,
    ) -> Self {
        let evaluations = evaluators.iter().filter_map(|bound| {
            Some((bound.id, bound.get_evaluation(self).or(find_evaluation(additional, bound.id))?))
        });
        self.with_evaluations(evaluations.collect())
    }
}
