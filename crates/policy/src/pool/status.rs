//! The status of a pool.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_api::{Allocation, ResourcePoolStatus};
use plimsoll_quantity::{Quantity, ResourceList};

use super::allocations::Allocations;
use super::amounts::{compute_excess, format_amounts, get_amount};
use super::input::PoolInput;
use super::namespace_allocation::QuotaAction;
use super::queue::Queue;
use super::{EXHAUSTED, NamespaceAllocation, PlanInput, READY_LABEL};
use crate::common::condition::{ConditionBuilder, Readiness, describe_invalid_spec};
use crate::common::status_limits::{MAX_NAMES_IN_MESSAGE, MAX_STATUS_NAMESPACES};
use crate::common::text::format_list;

pub(super) struct StatusInput<'f, 'a> {
    pub pool_input: &'f PoolInput<'a>,
    pub all_pools: &'f [PoolInput<'a>],
    pub input: &'f PlanInput<'a>,
    pub allocations: Allocations<'a>,
    pub queue: Queue<'a>,
}

impl StatusInput<'_, '_> {
    /// Builds the status with the stored revision, and sets `is_awaited` on each namespace
    /// allocation that readiness depends on.
    pub(super) fn build_status(
        self,
        namespace_allocations: &mut BTreeMap<String, NamespaceAllocation>,
        now: Timestamp,
    ) -> ResourcePoolStatus {
        let (pool, selected) = (self.pool_input.pool, &self.pool_input.selected);
        let mut pending_count = 0;
        for (_, allocation) in namespace_allocations
            .iter_mut()
            .filter(|(name, allocation)| !self.is_converged(name, allocation))
        {
            allocation.is_awaited = true;
            pending_count += 1;
        }
        let builder = ConditionBuilder {
            previous: &pool.status.conditions,
            generation: pool.generation,
            now,
        };
        let exhausted = match format_names(self.queue.exhaustions.keys().map(String::as_str)) {
            keys if keys.is_empty() => {
                builder.build(EXHAUSTED, false, "NoExhaustions", "No claim is short")
            }
            keys => builder.build(
                EXHAUSTED,
                true,
                "PoolExhausted",
                &format!("Claims are short of {keys}"),
            ),
        };
        let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
        ResourcePoolStatus {
            observed_generation: pool.generation,
            conditions: vec![builder.build_ready(self.compute_readiness(pending_count)), exhausted],
            namespace_count: count(selected.len()),
            namespaces: selected
                .iter()
                .take(MAX_STATUS_NAMESPACES)
                .map(|name| name.to_string())
                .collect(),
            claim_count: count(self.allocations.grant_count),
            queued_count: count(self.queue.pending.len()),
            allocation: self.build_allocation(),
            claims: self.allocations.grants,
            retained: self.allocations.retained,
            exhaustions: self.queue.exhaustions,
            revision: pool.status.revision,
        }
    }

    fn is_converged(&self, namespace: &str, allocation: &NamespaceAllocation) -> bool {
        let (pool, quotas) =
            (self.pool_input.pool, self.pool_input.get_namespace_quotas(namespace));
        match allocation.action {
            // A Ready pool stays Ready while a new grant propagates to its quota.
            QuotaAction::Enforce(_) if pool.is_ready() => {
                quotas.iter().any(|quota| quota.was_ever_counted())
            }
            QuotaAction::Enforce(_) => {
                let labels = self.input.namespaces.get(namespace).map(|it| &it.labels);
                allocation.action.find_enforced_quota(quotas).is_some()
                    && labels.is_some_and(|labels| labels.contains_key(READY_LABEL))
            }
            QuotaAction::Delete if !self.pool_input.enforces => {
                quotas.iter().all(|quota| quota.owner.as_ref() != Some(&pool.uid))
            }
            _ => true,
        }
    }

    fn build_allocation(&self) -> Allocation {
        let (pool, namespace_count) =
            (self.pool_input.pool, self.pool_input.selected.len() as i128);
        // Clamp amounts as decoding does. Otherwise the computed status would never equal the
        // stored one.
        let by_key = |list: &ResourceList, compute_amount: &dyn Fn(&str, Quantity) -> Quantity| {
            let compute_amount = |(key, format_source): (&String, &Quantity)| {
                (
                    key.clone(),
                    compute_amount(key, *format_source).clamped().formatted_like(*format_source),
                )
            };
            list.iter().map(compute_amount).collect()
        };
        Allocation {
            hard: pool.hard.clone(),
            used: by_key(&pool.hard, &|key, _| get_amount(&self.allocations.allocated, key)),
            available: by_key(&pool.hard, &|key, _| self.allocations.compute_available(key)),
            defaults: by_key(&pool.defaults, &|_, per_namespace| {
                Quantity::from_nanos(per_namespace.nanos().saturating_mul(namespace_count))
            }),
        }
    }

    fn compute_readiness(&self, pending_count: usize) -> Readiness {
        let PoolInput { pool, enforces, selected, exempt_selected, .. } = self.pool_input;
        if let Some(invalid) = describe_invalid_spec(&pool.errors) {
            return Err(invalid);
        }
        let mut failures = self.input.failures.iter().filter(|((name, _), _)| *name == pool.name());
        if let Some(((_, namespace), error_message)) = failures.next() {
            return Err((
                "QuotaFailed",
                format!("The quota in {namespace} cannot be written: {error_message}"),
            ));
        }
        let mut excess_amounts = compute_excess(&self.allocations.allocated, &pool.hard);
        excess_amounts.retain(|key, _| pool.hard.contains_key(key));
        Err(match self.input.not_ready_reasons.get(pool.name()).filter(|_| *enforces) {
            Some(reason) => reason.to_reason_and_message("Its quotas apply but are not guarded"),
            None if !excess_amounts.is_empty() => (
                "Overcommitted",
                format!(
                    "Grants exceed the pool by {}; enlarge it, or shrink claims",
                    format_amounts(&excess_amounts)
                ),
            ),
            None if pending_count > 0 => {
                ("Reconciling", "waiting for the namespaces' quotas".into())
            }
            None if selected.is_empty() && !exempt_selected.is_empty() => (
                "OnlyExemptNamespaces",
                format!(
                    "Selects only exempt namespaces: {}",
                    format_names(exempt_selected.iter().copied())
                ),
            ),
            None => return Ok(self.build_ready_message()),
        })
    }

    fn build_ready_message(&self) -> String {
        let PoolInput { pool, enforces, selected, exempt_selected, .. } = self.pool_input;
        let mut parts =
            vec![if *enforces { "Enforced" } else { "Auditing, writes no quota" }.to_owned()];
        if selected.is_empty() {
            parts.push("selects no namespace".into());
        }
        let mut defaults = self.build_allocation().defaults;
        defaults.retain(|_, amount| amount.is_positive());
        if !defaults.is_empty() {
            parts.push(format!("defaults add {} on top of the pool", format_amounts(&defaults)));
        }
        if !exempt_selected.is_empty() {
            parts.push(format!("skips exempt {}", format_names(exempt_selected.iter().copied())));
        }
        parts.extend(self.all_pools.iter().filter(|other| other.enforces).find_map(|other| {
            let namespace = selected.intersection(&other.selected).next()?;
            let (key, other) = (pool.find_shared_key(other.pool)?, other.pool.name());
            Some(format!(
                "pool {other} also limits {key} in {namespace}, where the lower limit wins"
            ))
        }));
        parts.join("; ")
    }
}

fn format_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format_list(names, MAX_NAMES_IN_MESSAGE)
}
