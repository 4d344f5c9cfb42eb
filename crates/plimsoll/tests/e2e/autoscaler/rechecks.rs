//! The leader rechecks a stored autoscaler when a related object changes.

use super::related_objects::{ABOVE_RANGE, build_vpa_with_minimum};
use super::support::*;
use crate::harness::*;

pub(super) async fn a_new_limit_range_flags_a_stored_vpa_until_it_is_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    // Deletes the other flagged autoscalers, which would change the metric and emit Events.
    for name in ["race", "lost", "shop", "fields"] {
        for kind in build_both_vpas(name) {
            cluster.api.delete(&kind.collection_path()).await?;
        }
    }
    create_namespace_with_deployment(cluster, "later").await?;
    cluster
        .api
        .try_create(&build_vpa_with_minimum("later", "memory", "6Gi").named("size"))
        .await?
        .ensure_no_warnings()?;
    let range = build_limit_range("later", json!({"type": "Container", "max": {"memory": "4Gi"}}));
    cluster.api.create(&range).await?;
    cluster.wait_for_event("later", ABOVE_RANGE).await?;
    cluster.api.delete(&range.path()).await?;
    cluster.wait_for_event("later", "size AutoscalerCleared").await?;
    Ok(())
}

pub(super) async fn a_relabelled_namespace_flags_a_stored_vpa(cluster: &mut Cluster) -> Result<()> {
    cluster
        .api
        .patch(
            &build_namespace("later").path(),
            json!({"metadata": {"labels": {"team": "global"}}}),
        )
        .await?;
    cluster.wait_for_event("later", "above requests.memory of GlobalResourceQuota global").await?;
    Ok(())
}

pub(super) async fn a_deleted_target_flags_a_stored_vpa(cluster: &mut Cluster) -> Result<()> {
    // The restart in the next step would write the ledger of this quota.
    cluster.api.delete(&build_quota("global").path()).await?;
    cluster.api.delete(&build_deployment(&build_pod("later"), 3).path()).await?;
    let missing = "size AutoscalerFlagged: spec.targetRef: Deployment web does not exist";
    wait_until(async || {
        let events = cluster.list_events("later").await?;
        ensure!(
            events.iter().any(|it| it.starts_with(missing) && !it.contains("Quota")),
            "{events:?}"
        );
        Ok(())
    })
    .await?;
    Ok(())
}

pub(super) async fn a_restart_emits_no_event_again(cluster: &mut Cluster) -> Result<()> {
    let check_flagged_count = async |cluster: &Cluster| {
        let leader = &cluster.replicas[cluster.wait_for_leader().await?];
        ensure_equal(leader.sum_metric("autoscalers_flagged", &[("rule", "target")]).await?, 1.0)
    };
    cluster.ensure_restart_writes_nothing(check_flagged_count).await
}
