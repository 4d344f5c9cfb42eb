//! Checks that after the faults, all capacity is available again and the idle operator makes no
//! writes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use plimsoll_sandbox::{RecordedRequest, Verb, wait_for, wait_until};
use tokio::time::sleep;

use super::fixture::{
    Fixture, NAMESPACE_COUNT, PLIMSOLL_NAMESPACE, QUOTAS, REPLICA_COUNT, format_namespace_name,
};
use super::history::PodHistory;

/// The documented bound on releasing the share of a killed replica.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(90);
/// Longer than it takes to shrink a share and write a status.
const STABILIZATION_DELAY: Duration = Duration::from_secs(15);
const IDLE_WINDOW: Duration = Duration::from_secs(45);

pub(super) async fn check_recovery(fixture: &Fixture, history: &PodHistory) -> Result<()> {
    let start = Instant::now();
    for quota in &QUOTAS {
        delete_all_pods(fixture, history).await?;
        // No narrower quota selects a quota's last namespace.
        let namespace = format_namespace_name(quota.namespace_count - 1);
        let create_full_size_pod =
            || async { Ok(Some(fixture.create_pod(&namespace, "whole", quota.millicores).await?)) };
        wait_for(
            &format!("a pod that requests all CPU of quota {} is admitted", quota.name),
            RECOVERY_TIMEOUT,
            create_full_size_pod,
        )
        .await?;
        wait_until("the watch delivers the full-size pod", RECOVERY_TIMEOUT, || async {
            history.pod_count() > 0
        })
        .await?;
    }
    println!(
        "One pod could request all CPU of each quota, {:.0?} after the churn",
        start.elapsed()
    );

    delete_all_pods(fixture, history).await?;
    let [all, half] = &QUOTAS;
    for number in 0..all.pods {
        let namespace =
            format_namespace_name(if number < half.pods { 0 } else { NAMESPACE_COUNT - 1 });
        let name = format!("last-{number}");
        let create_pod = || async { Ok(Some(fixture.create_pod(&namespace, &name, 1).await?)) };
        wait_for("every pod that the quotas allow is admitted", RECOVERY_TIMEOUT, create_pod)
            .await?;
    }
    println!("All {} pods were admitted: no capacity leaked", all.pods);
    check_no_idle_writes(fixture).await
}

async fn delete_all_pods(fixture: &Fixture, history: &PodHistory) -> Result<()> {
    for namespace in (0..NAMESPACE_COUNT).map(format_namespace_name) {
        fixture
            .build_pod_api(&namespace)
            .delete_collection(&Default::default(), &Default::default())
            .await?;
    }
    wait_until("all pods are deleted", RECOVERY_TIMEOUT, || async { history.pod_count() == 0 })
        .await
}

async fn check_no_idle_writes(fixture: &Fixture) -> Result<()> {
    let leases = Api::<Lease>::namespaced(fixture.sandbox.client(), PLIMSOLL_NAMESPACE);
    let has_only_live_leases = || async {
        Ok((leases.list(&Default::default()).await?.items.len() == REPLICA_COUNT + 1).then_some(()))
    };
    wait_for("the Leases of dead replicas are deleted", RECOVERY_TIMEOUT, has_only_live_leases)
        .await?;
    sleep(STABILIZATION_DELAY).await;
    fixture.proxies.iter().for_each(|proxy| proxy.clear_requests());
    sleep(IDLE_WINDOW).await;

    let requests = fixture.proxies.iter().flat_map(|proxy| proxy.requests());
    let is_renewal = |write: &RecordedRequest| {
        write.resource == "leases" && ["PATCH", "PUT"].contains(&write.method.as_str())
    };
    let (renewals, others): (Vec<_>, Vec<_>) =
        requests.filter(|request| request.verb == Verb::Write).partition(is_renewal);
    ensure!(others.is_empty(), "the idle operator wrote: {others:?}");
    println!("Idle for {IDLE_WINDOW:?}: {} Lease renewals, and no other write", renewals.len());
    Ok(())
}
