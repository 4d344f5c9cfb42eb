//! Properties of the planner under generated histories, with two leaders whose caches lag.

use std::cell::Cell;

use plimsoll_quantity::Quantity;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::model::{CPU, Model, NAMESPACES, PoolDesiredState};
use crate::pool::amounts::{get_amount, sum_grants};
use crate::pool::validation::check_shrink;
use crate::testing::build_proptest_config;

/// The CPUs that each namespace gets without a claim.
const DEFAULT_CPU: i64 = 1;

#[derive(Clone, Copy, Debug)]
enum Action {
    ApplyClaim { cpu: i64 },
    DeleteClaim,
    ToggleRelease,
    ResizePool { cpu: i64 },
    SelectNamespace,
    DeselectNamespace,
    StartPod,
    StopPod,
    RunQuotaController,
    SyncPools,
    SyncClaims,
    SyncNamespaces,
    SyncQuotas,
    Plan,
    ReconcileNamespace,
}

/// An action, with the leader, namespace and claim that it applies to.
#[derive(Clone, Copy, Debug)]
struct Step {
    action: Action,
    leader_index: usize,
    namespace_index: usize,
    claim_index: u8,
}

fn generate_step() -> impl Strategy<Value = Step> {
    let action = prop_oneof![
        6 => (-1..5i64).prop_map(|cpu| Action::ApplyClaim { cpu }),
        6 => Just(Action::DeleteClaim),
        2 => Just(Action::ToggleRelease),
        2 => (0..8i64).prop_map(|cpu| Action::ResizePool { cpu }),
        2 => Just(Action::SelectNamespace),
        1 => Just(Action::DeselectNamespace),
        18 => Just(Action::StartPod),
        4 => Just(Action::StopPod),
        12 => Just(Action::RunQuotaController),
        8 => Just(Action::SyncPools),
        8 => Just(Action::SyncClaims),
        4 => Just(Action::SyncNamespaces),
        12 => Just(Action::SyncQuotas),
        16 => Just(Action::Plan),
        20 => Just(Action::ReconcileNamespace),
    ];
    // The second leader acts rarely, so its cache is usually stale.
    (action, prop::bool::weighted(0.2), 0..NAMESPACES.len(), 0..2u8).prop_map(
        |(action, is_second_leader, namespace_index, claim_index)| Step {
            action,
            leader_index: is_second_leader.into(),
            namespace_index,
            claim_index,
        },
    )
}

#[derive(Clone, Default)]
struct Leader {
    cache: Model,
    desired_state: Option<PoolDesiredState>,
}

struct Simulation {
    cluster: Model,
    leaders: [Leader; 2],
    settings: serde_json::Value,
    /// For each namespace, the first pool revision after it was selected. Pods start only under a
    /// quota of that revision or a later one.
    joined_at: [i64; NAMESPACES.len()],
}

impl Simulation {
    fn new(is_ordered: bool) -> Self {
        let settings =
            json!({"defaults": {CPU: DEFAULT_CPU}, "config": {"orderedQueue": is_ordered}});
        let mut cluster = Model::with_pool(4, settings.clone());
        cluster.run_until_stable();
        let leader = Leader { cache: cluster.clone(), desired_state: None };
        Self { cluster, leaders: [leader.clone(), leader], settings, joined_at: [0; _] }
    }

    fn apply_step(&mut self, Step { action, leader_index, namespace_index, claim_index }: Step) {
        let Self { cluster, leaders, settings, joined_at } = self;
        let (namespace, joined_at) = (NAMESPACES[namespace_index], &mut joined_at[namespace_index]);
        let (claim, pool) = (format!("{namespace}{claim_index}"), cluster.get_pool("main"));
        let Leader { cache, desired_state } = &mut leaders[leader_index];
        let pod_count = cluster.pods.get(namespace).copied().unwrap_or(0);
        let is_selected = !cluster.namespaces[namespace].labels.is_empty();
        match action {
            Action::ApplyClaim { cpu } => cluster.claim_cpu(&claim, cpu),
            Action::DeleteClaim => drop(cluster.claims.remove(&claim)),
            Action::ToggleRelease => {
                if let Some(claim) = cluster.claims.get_mut(&claim) {
                    claim.requests_release ^= true;
                }
            }
            Action::ResizePool { cpu } => {
                let resized = cluster.build_pool("main", cpu, settings.clone()).into();
                if check_shrink(&pool, &resized).is_none() {
                    cluster.apply_pool("main", cpu, settings.clone());
                }
            }
            Action::SelectNamespace if is_selected => {}
            Action::SelectNamespace => {
                cluster.set_namespace_selected(namespace, true);
                *joined_at = pool.status.revision + 1;
            }
            Action::DeselectNamespace => cluster.set_namespace_selected(namespace, false),
            Action::StartPod => {
                let quotas = cluster.list_quotas(namespace, "main");
                let is_enforced =
                    quotas.iter().any(|quota| quota.get_trusted_revision("main", 0) >= *joined_at);
                // A higher limit belongs to a quota that only measures usage.
                let admitting_limits = Quantity::from(pod_count + 1)..Quantity::from(1000);
                let limit = cluster.get_enforced_limit(namespace);
                if is_selected
                    && is_enforced
                    && limit.is_some_and(|it| admitting_limits.contains(&it))
                {
                    cluster.run_pods(namespace, pod_count + 1);
                }
            }
            Action::StopPod => drop(cluster.pods.insert(namespace, (pod_count - 1).max(0))),
            Action::RunQuotaController => cluster.run_quota_controller(namespace, true),
            Action::SyncPools => cache.pools = cluster.pools.clone(),
            Action::SyncClaims => cache.claims = cluster.claims.clone(),
            Action::SyncNamespaces => cache.namespaces = cluster.namespaces.clone(),
            Action::SyncQuotas => cache.quotas = cluster.quotas.clone(),
            Action::Plan => {
                // The planner reads an uncached quota live if its namespace is deselected.
                for (key, quota) in &cluster.quotas {
                    if pool.is_deselected(&cache.namespaces[&*key.0]) {
                        cache.quotas.entry(key.clone()).or_insert_with(|| quota.clone());
                    }
                }
                *desired_state = cluster.store_plan(cache).pop().or(desired_state.take());
            }
            Action::ReconcileNamespace => {
                if let Some(desired_state) = desired_state {
                    cluster.reconcile_namespace(cache, desired_state, namespace);
                }
            }
        }
    }
}

/// The CPUs of one namespace.
struct NamespaceTotals {
    granted: Quantity,
    /// Granted or retained.
    allocated: Quantity,
    /// What pods use beyond [`DEFAULT_CPU`].
    used: Quantity,
}

fn compute_totals(cluster: &Model, namespace: &str) -> NamespaceTotals {
    let status = cluster.pools["main"].status.as_ref().unwrap();
    let granted = get_amount(&sum_grants(status.claims.get(namespace).into_iter().flatten()), CPU);
    let retained = status.retained.get(namespace).map(|it| get_amount(&it.amounts, CPU));
    let used = Quantity::from(cluster.pods.get(namespace).unwrap_or(&0) - DEFAULT_CPU);
    NamespaceTotals { granted, allocated: granted + retained.unwrap_or_default(), used }
}

#[test]
fn grants_and_workloads_never_exceed_the_pool() {
    let retained_use_count = Cell::new(0);
    let histories = (any::<bool>(), vec(generate_step(), 0..800));
    let result =
        TestRunner::new(build_proptest_config(120)).run(&histories, |(is_ordered, steps)| {
            let mut simulation = Simulation::new(is_ordered);
            for step in steps {
                simulation.apply_step(step);
                let mut total = Quantity::ZERO;
                for namespace in NAMESPACES {
                    let NamespaceTotals { granted, allocated, used } =
                        compute_totals(&simulation.cluster, namespace);
                    prop_assert!(used <= allocated, "{namespace} uses {used} of {allocated}");
                    retained_use_count.update(|count| count + usize::from(used > granted));
                    total += allocated;
                }
                let hard = simulation.cluster.pools["main"].spec.quota.hard[CPU].parse().unwrap();
                prop_assert!(total <= hard, "{total} of {hard} is allocated");
            }
            Ok(())
        });
    result.unwrap_or_else(|error| panic!("{error}"));
    assert!(retained_use_count.get() > 100, "too few histories run pods on retained capacity");
}

/// How the planner observes one new claim.
#[derive(Clone, Debug)]
struct Observation {
    /// Which other namespaces it has observed by then.
    has_namespace: [bool; NAMESPACES.len()],
    is_planned_before_next: bool,
}

const CLAIM_COUNT: usize = 8;

/// Generates the index of the claim before which the pools appear, and each claim's observation.
fn generate_schedule() -> impl Strategy<Value = (usize, Vec<Observation>)> {
    let observation = any::<([bool; NAMESPACES.len()], bool)>().prop_map(
        |(has_namespace, is_planned_before_next)| Observation {
            has_namespace,
            is_planned_before_next,
        },
    );
    (0..CLAIM_COUNT, vec(observation, CLAIM_COUNT))
}

proptest! {
    #![proptest_config(build_proptest_config(120))]

    #[test]
    fn any_history_converges_to_exact_quotas_with_no_leaked_capacity(
        is_ordered: bool,
        steps in vec(generate_step(), 0..400),
    ) {
        let mut simulation = Simulation::new(is_ordered);
        steps.into_iter().for_each(|step| simulation.apply_step(step));
        let mut cluster = simulation.cluster;
        cluster.run_until_stable();
        for namespace in NAMESPACES {
            let NamespaceTotals { granted, allocated, used } = compute_totals(&cluster, namespace);
            prop_assert_eq!(allocated, granted.max(used), "{}", namespace);
            if !cluster.namespaces[namespace].labels.is_empty() {
                let expected = Some(granted + DEFAULT_CPU.into());
                prop_assert_eq!(cluster.get_enforced_limit(namespace), expected, "{}", namespace);
            }
        }
    }
}

proptest! {
    #![proptest_config(build_proptest_config(60))]

    #[test]
    fn a_plan_does_not_depend_on_the_order_of_its_inputs(
        is_ordered: bool,
        steps in vec(generate_step(), 0..200),
        sort_keys: [u8; 16],
    ) {
        let mut simulation = Simulation::new(is_ordered);
        simulation.cluster.apply_pool("spare", 3, json!({}));
        steps.into_iter().for_each(|step| simulation.apply_step(step));
        let format_plan = |keys| simulation.cluster.with_plan(keys, |plan| format!("{plan:?}"));
        prop_assert_eq!(format_plan(&[]), format_plan(&sort_keys));
    }

    /// A watch preserves the order within its kind, but not across kinds or batches.
    #[test]
    fn the_outcome_does_not_depend_on_the_order_in_which_events_are_observed(
        requests in vec((0..NAMESPACES.len(), 0..6i64), CLAIM_COUNT),
        is_ordered: bool,
        has_second_pool: bool,
        first_schedule in generate_schedule(),
        second_schedule in generate_schedule(),
    ) {
        let settings = json!({"config": {"orderedQueue": is_ordered}, "maxPerNamespace": {CPU: 6}});
        let format_name = |index: usize| format!("{}{index}", NAMESPACES[requests[index].0]);
        let run_schedule = |(pool_creation_index, observations): (usize, Vec<Observation>)| {
            let mut cluster = Model::default();
            for (index, observation) in observations.into_iter().enumerate() {
                if index == pool_creation_index {
                    cluster.apply_pool("main", 10, settings.clone());
                    if has_second_pool {
                        cluster.apply_pool("spare", 7, settings.clone());
                    }
                }
                let (claim_namespace_index, cpu) = requests[index];
                for (namespace_index, is_observed) in (0..).zip(observation.has_namespace) {
                    // The planner reads a claim's namespace live if it observes the claim first.
                    if is_observed || namespace_index == claim_namespace_index {
                        cluster.set_namespace_selected(NAMESPACES[namespace_index], true);
                    }
                }
                cluster.claim_cpu(&format_name(index), cpu);
                if observation.is_planned_before_next {
                    cluster.run_until_stable();
                }
            }
            cluster.run_until_stable();
            let statuses =
                (0..CLAIM_COUNT).map(|index| cluster.get_claim_status(&format_name(index)));
            Vec::from_iter(statuses.map(|it| (it.pool, it.granted, it.queue_position)))
        };
        prop_assert_eq!(run_schedule(first_schedule), run_schedule(second_schedule));
    }
}
