//! What only custom quotas need: discovery of their kinds, and evaluation of their expressions.

mod discovery;
mod evaluation;
mod keyed_mutex;

pub(super) use discovery::{
    DiscoveryCache, DiscoveryResult, build_discovery_key, describe_discovery_error, discover_target,
};
pub(super) use evaluation::{EvaluationScheduler, evaluate_inline};
pub(super) use keyed_mutex::KeyedMutex;
