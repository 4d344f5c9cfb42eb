//! Explains a ResourcePoolClaim.

use anyhow::Result;

use plimsoll_api::{LimitUsage, Mode, PolicyUsage, ResourcePool, ResourcePoolClaim};
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::forecast::{KeyShortfall, Reason};
use plimsoll_policy::pool::{EXHAUSTED, Pool};
use plimsoll_quantity::Quantity;
use plimsoll_runtime::client::ResourceEndpoint;

use super::report::{Cause, Report};
use crate::consumer::{Consumer, compute_fraction};
use crate::session::{Session, is_forbidden};
use crate::usage_review::request_usage_review;

pub(super) const KIND: &str = "ResourcePoolClaim";

pub(super) async fn explain_claim(session: &Session, claim: ResourcePoolClaim) -> Result<Report> {
    let ResourcePoolClaim { metadata, spec, status } = claim;
    let name = metadata.name.as_deref().unwrap_or_default();
    let create_report = |summary: &str, is_satisfied, causes| {
        Ok(Report {
            summary: format!("{KIND} {name} {summary}"),
            is_satisfied,
            causes,
            ..Report::default()
        })
    };
    let status = status.filter(|status| metadata.generation == Some(status.observed_generation));
    let Some(status) = status else {
        return create_report(
            "has not been considered yet. If that lasts, Plimsoll is not running.",
            false,
            Vec::new(),
        );
    };
    let ready = status.conditions.iter().find(|condition| condition.type_ == READY);
    let mut cause = Cause::new(
        Reason::ClaimNotGranted,
        ready.map(|ready| ready.message.clone()).unwrap_or_default(),
    );
    if is_true(&status.conditions, READY) && !is_true(&status.conditions, EXHAUSTED) {
        return create_report(
            &format!("does not wait. {}.", cause.diagnostic.message),
            true,
            Vec::new(),
        );
    }
    let (Some(pool), Some(position)) = (&status.pool, status.queue_position) else {
        return create_report("is not granted.", false, vec![cause]);
    };

    let (usage, holders) = read_pool(session, &pool.name).await?;
    let shortfalls = usage.limits.into_iter().filter_map(|limit| {
        let requested = spec.claim.get(&limit.key)?.parse().ok()?;
        let granted: Quantity =
            status.granted.get(&limit.key).and_then(|it| it.parse().ok()).unwrap_or_default();
        let obtainable = granted + (limit.hard - limit.sum_committed()).max(Quantity::ZERO);
        let missing = requested - granted - (limit.hard - limit.sum_committed());
        (requested > obtainable).then_some(ClaimShortfall { limit, requested, obtainable, missing })
    });
    let shortfalls: Vec<_> = shortfalls.collect();
    cause.remedies = suggest_remedies(&pool.name, &shortfalls);
    cause.diagnostic = cause.diagnostic.with_policy("ResourcePool", &pool.name);
    for ClaimShortfall { limit, requested, obtainable, missing } in shortfalls {
        let [needed, free, missing] =
            [requested, obtainable, missing].map(|it| it.formatted_like(limit.hard));
        cause.diagnostic.shortfalls.push(KeyShortfall {
            key: limit.key.clone(),
            hard: limit.hard,
            needed,
            free,
            short: missing,
        });
        cause.limits.push(limit);
    }
    let total = cause.limits.iter().map(|it| (it.key.clone(), it.sum_committed())).collect();
    cause.add_holders(holders, total, "other namespaces that share the pool");
    create_report(
        &format!("is number {position} in the queue of ResourcePool {}.", pool.name),
        false,
        vec![cause],
    )
}

struct ClaimShortfall {
    limit: LimitUsage,
    requested: Quantity,
    obtainable: Quantity,
    missing: Quantity,
}

fn suggest_remedies(pool: &str, shortfalls: &[ClaimShortfall]) -> Vec<String> {
    if shortfalls.is_empty() {
        return vec!["Have the older claims served or deleted.".into()];
    }
    let format_amounts = |amount: fn(&ClaimShortfall) -> Quantity| {
        let summary = |shortfall: &ClaimShortfall| {
            format!(
                "{} to {}",
                shortfall.limit.key,
                amount(shortfall).formatted_like(shortfall.limit.hard)
            )
        };
        shortfalls.iter().map(summary).collect::<Vec<_>>().join(" and ")
    };
    let find_largest_fraction = |total: fn(&ClaimShortfall) -> Quantity| {
        shortfalls
            .iter()
            .map(|shortfall| compute_fraction(shortfall.missing, total(shortfall)))
            .fold(0.0, f64::max)
    };
    let raised = format_amounts(|shortfall| shortfall.limit.hard + shortfall.missing);
    let mut remedies = vec![format!(
        "Raise {raised} in ResourcePool {pool}, or have other claims give up the difference."
    )];
    if shortfalls.iter().all(|shortfall| shortfall.obtainable.is_positive()) {
        let index = usize::from(
            find_largest_fraction(|shortfall| shortfall.requested)
                > find_largest_fraction(|shortfall| shortfall.limit.hard),
        );
        remedies.insert(
            index,
            format!("Lower the claim's {}.", format_amounts(|shortfall| shortfall.obtainable)),
        );
    }
    remedies
}

/// Returns the usage of the pool `name` and its holders. A caller that may not get the pool sees
/// only its own namespace.
async fn read_pool(session: &Session, name: &str) -> Result<(PolicyUsage, Vec<Consumer>)> {
    let create_holder =
        |namespace: &str, used| Consumer { name: format!("namespace {namespace}"), used };
    match session.get::<ResourcePool>(&ResourceEndpoint::for_type::<ResourcePool>(), name).await {
        Ok(stored) => {
            let pool = Pool::from(stored.unwrap_or_default());
            let holders = pool
                .status
                .claims
                .keys()
                .map(|it| create_holder(it, pool.sum_namespace_grants(it)));
            Ok((pool.build_usage(None, Mode::Enforce), holders.collect()))
        }
        Err(error) if is_forbidden(&error) => {
            let mut policies = request_usage_review(session, &session.namespace)
                .await?
                .unwrap_or_default()
                .policies
                .into_iter();
            let usage = policies
                .find(|it| it.kind == "ResourcePool" && it.name == name)
                .unwrap_or_default();
            let own_usage =
                usage.limits.iter().filter_map(|it| Some((it.key.clone(), it.own?))).collect();
            Ok((usage, vec![create_holder(&session.namespace, own_usage)]))
        }
        Err(error) => Err(error),
    }
}
