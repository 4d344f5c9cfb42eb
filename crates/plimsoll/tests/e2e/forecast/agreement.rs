//! For seeded random workloads, `check` and the admission warning predict what the cluster admits.

use super::random_case::*;
use crate::harness::*;

const CASE_COUNT: u64 = 40;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(random_workloads, create_random_cases(), {
        check_predicts_the_same_offline_and_with_a_cluster {
            warnings_equal_the_diagnostics_of_check,
            check_predicts_the_pods_of_a_create
            => check_and_warnings_predict_the_pods_of_an_update,
        },
    })]
}

/// Runs `check` on all `cases`, against the cluster if `is_live`, and stores each case's
/// diagnostics.
async fn run_forecast(cluster: &Cluster, cases: &mut [Case], is_live: bool) -> Result<()> {
    let mut objects = Vec::from_iter(build_cluster_objects().into_iter().filter(|_| !is_live));
    for case in &*cases {
        objects
            .extend(case.environment.iter().filter(|_| !is_live).chain([&case.workload]).cloned());
    }
    let flags = if is_live { "-o json --cluster" } else { "-o json --nodes 1" };
    let report = cluster.run_check(&objects, flags).await?.parse_json()?;
    for case in cases {
        let case_diagnostics = get_items(&report["notes"])
            .iter()
            .filter(|diagnostic| diagnostic["namespace"] == case.name);
        case.diagnostics = case_diagnostics
            .map(|diagnostic| get_text(&diagnostic["message"]).to_owned())
            .collect();
        // The warning reports only the first diagnostic: a denial precedes the quota checks.
        case.diagnostics.truncate(1);
    }
    Ok(())
}

/// Waits until `check` passes for each case. The error lists every case that timed out.
async fn wait_for_all_cases(
    cases: &[Case],
    check: impl AsyncFn(&Case) -> Result<()>,
) -> Result<()> {
    let describe_failure = async |case| {
        wait_until(async || check(case).await)
            .await
            .err()
            .map(|it| format!("{it:#}\n{}", case.describe()))
    };
    let failures: Vec<_> = futures::future::join_all(cases.iter().map(describe_failure))
        .await
        .into_iter()
        .flatten()
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

struct RandomCases {
    cluster: Cluster,
    cases: Vec<Case>,
}

impl ClusterFixture for RandomCases {
    fn cluster_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

async fn create_random_cases() -> Result<RandomCases> {
    let cluster = ClusterBuilder::with_replicas(1).with_node().start().await?;
    let first_seed = read_seed(0)?;
    let cases: Vec<_> = (first_seed..first_seed + CASE_COUNT).map(Case::new).collect();
    let [overcommit_class, classes @ ..] = build_cluster_objects();
    cluster.api.create_all(&classes).await?;
    cluster.create_ready_class(&overcommit_class).await?;
    for case in &cases {
        cluster.api.create_all(&case.environment).await?;
    }
    for case in &cases {
        cluster.wait_for_quota_ready(&case.name).await?;
        let account = Object::new("v1", "ServiceAccount").in_namespace(&case.name).named("default");
        wait_until(async || cluster.api.get(&account.path()).await).await?;
    }

    Ok(RandomCases { cluster, cases })
}

async fn check_predicts_the_same_offline_and_with_a_cluster(
    RandomCases { cluster, cases }: &mut RandomCases,
) -> Result<()> {
    let cluster = &*cluster;
    run_forecast(cluster, cases, false).await?;
    let offline_diagnostics: Vec<_> = cases.iter().map(|case| case.diagnostics.clone()).collect();
    run_forecast(cluster, cases, true).await?;
    ensure_equal(
        cases.iter().map(|case| case.diagnostics.clone()).collect::<Vec<_>>(),
        offline_diagnostics,
    )
}

async fn warnings_equal_the_diagnostics_of_check(
    RandomCases { cluster, cases }: &mut RandomCases,
) -> Result<()> {
    let cluster = &*cluster;
    wait_for_all_cases(cases, async |case| {
        ensure_equal(
            cluster.api.dry_run(&case.workload).await?.parse_warnings()?,
            &*case.diagnostics,
        )
    })
    .await
}

async fn check_predicts_the_pods_of_a_create(
    RandomCases { cluster, cases }: &mut RandomCases,
) -> Result<()> {
    let cluster = &*cluster;
    cluster.api.create_all(&Vec::from_iter(cases.iter().map(|case| case.workload.clone()))).await?;
    wait_for_all_cases(cases, async |case| {
        if case.parse_fitting_pod_count().is_some() {
            case.ensure_pod_was_denied(cluster).await?;
        }
        ensure_equal(
            case.count_pods(cluster).await?,
            case.parse_fitting_pod_count().unwrap_or(case.desired_pod_count),
        )
    })
    .await?;
    let count_cases = |substring| cases.iter().filter(|case| case.predicts(substring)).count();
    let (shortfall_count, denied_count) = (count_cases("has room for"), count_cases("no new pods"));
    log_line!(
        "measured: of {CASE_COUNT} workloads, {shortfall_count} had a shortfall and {denied_count} were denied"
    );
    assert!(
        shortfall_count > 0 && denied_count > 0 && shortfall_count + denied_count < cases.len()
    );

    Ok(())
}

/// Scales some workloads, and gives the other Deployments a new pod template.
async fn check_and_warnings_predict_the_pods_of_an_update(
    RandomCases { cluster, cases }: &mut RandomCases,
) -> Result<()> {
    let cluster = &*cluster;
    cases.retain(|case| {
        case.parse_fitting_pod_count().is_none()
            && case.workload.json["spec"]["replicas"].is_number()
    });
    let gets_new_template = |case: &Case| {
        case.workload.json["kind"] == "Deployment" && !case.name.ends_with(['0', '5'])
    };
    wait_for_all_cases(cases, async |case| {
        let status = cluster.api.get(&build_quota(&case.name).path()).await?["status"].take();
        ensure_equal(get_text(&status["total"]["used"]["pods"]), case.desired_pod_count.to_string())
    })
    .await?;
    for case in &mut *cases {
        if gets_new_template(case) {
            case.workload.json["spec"]["template"]["spec"] = generate_pod_spec(&mut case.rng);
        } else {
            case.desired_pod_count += case.rng.u64(1..5);
            case.workload.json["spec"]["replicas"] = case.desired_pod_count.into();
        }
    }
    run_forecast(cluster, cases, true).await?;
    let get_warnings = async |case: &Case| {
        cluster
            .api
            .dry_run_patch(&case.workload.path(), &case.workload.json)
            .await?
            .parse_warnings()
    };
    wait_for_all_cases(cases, async |case| {
        ensure_equal(get_warnings(case).await?, &*case.diagnostics)
    })
    .await?;
    for case in &*cases {
        cluster.api.update(&case.workload).await?.ensure_admitted()?;
    }
    let is_blocked = |case: &Case| {
        case.parse_fitting_pod_count().is_some() || case.predicts("its rollout will stall")
    };
    let check_final_state = async |case: &Case| {
        if is_blocked(case) {
            case.ensure_pod_was_denied(cluster).await?;
        }
        match gets_new_template(case) {
            true => ensure_equal(case.has_rolled_out(cluster).await?, !is_blocked(case)),
            false => ensure_equal(
                case.count_pods(cluster).await?,
                case.parse_fitting_pod_count().unwrap_or(case.desired_pod_count),
            ),
        }
    };
    wait_for_all_cases(cases, &check_final_state).await?;
    let blocked_count = cases.iter().filter(|case| is_blocked(case)).count();
    log_line!("measured: of {} changes, {blocked_count} were blocked", cases.len());
    // The unblocked rollouts have finished by now, so this detects a rollout that was slow and not
    // stalled.
    wait_for_all_cases(cases, &check_final_state).await
}
