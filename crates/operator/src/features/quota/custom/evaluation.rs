//! Evaluates objects for custom quotas.
//!
//! A namespace's users can write CustomQuotas, so evaluation on async worker threads is limited to
//! [`INLINE_COST_LIMIT`]. Evaluations that exceed it run on one blocking thread, with at most one
//! queued for each namespace.

use std::sync::Arc;

use plimsoll_policy::quota::custom::{CostLimit, LazyObject};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::keyed_mutex::KeyedMutex;
use crate::features::quota::cache::{Evaluations, ResourceEvaluator, ResourceEvaluators};

/// The maximum total cost of evaluating one object for all CustomQuotas of its namespace.
const INLINE_COST_LIMIT: usize = 20_000;

/// Omits the evaluations of CustomQuotas that exceed [`INLINE_COST_LIMIT`].
pub(crate) fn evaluate_inline(evaluators: &[Arc<ResourceEvaluator>], json: &str) -> Evaluations {
    evaluate_object(evaluators, json, Some(CostLimit::new(INLINE_COST_LIMIT)))
}

fn evaluate_object(
    evaluators: &[Arc<ResourceEvaluator>],
    json: &str,
    mut shared_limit: Option<CostLimit>,
) -> Evaluations {
    let Some(first) = evaluators.first() else { return Evaluations::default() };
    let object = LazyObject::new(json, &first.api_version, &first.target.kind);
    let evaluations = evaluators.iter().filter_map(|bound| {
        let evaluation = match shared_limit.as_mut().filter(|_| !bound.is_global) {
            Some(limit) => Some(bound.evaluator.evaluate_with_limit(&object, limit))
                .filter(|evaluation| !evaluation.exceeds_cost_limit()),
            None => Some(bound.evaluator.evaluate(&object)),
        };
        Some((bound.id, evaluation?))
    });
    evaluations.collect()
}

#[derive(Default)]
pub(crate) struct EvaluationScheduler {
    namespaces: KeyedMutex,
    blocking_thread: Arc<Mutex<()>>,
}

impl EvaluationScheduler {
    /// Returns an evaluation for each of `evaluators`.
    pub(crate) async fn evaluate_all_quotas(
        &self,
        evaluators: &ResourceEvaluators,
        namespace: &str,
        json: &str,
    ) -> Evaluations {
        // Inline evaluation is skipped while `namespace` has a blocking one queued or running.
        let inline =
            (!self.namespaces.is_locked(namespace)).then(|| evaluate_inline(evaluators, json));
        if let Some(evaluations) = inline.filter(|it| it.len() == evaluators.len()) {
            return evaluations;
        }
        let namespace_guard = self.namespaces.lock_key(namespace).await;
        let thread_guard = self.blocking_thread.clone().lock_owned().await;
        let (evaluators, json) = (evaluators.clone(), json.to_owned());
        let evaluate = move || {
            let _guards = (namespace_guard, thread_guard);
            evaluate_object(&evaluators, &json, None)
        };
        // The task fails only at shutdown.
        spawn_blocking(evaluate).await.unwrap_or_default()
    }
}
