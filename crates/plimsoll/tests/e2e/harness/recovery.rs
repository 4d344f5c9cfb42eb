//! Restores a cluster after a failed step, so that the failure does not spread to independent steps.
//!
//! Objects that the step created stay, because each step uses its own names.

use super::*;
use crate::runner::scenario::Fixture;

/// The fixture of a scenario that has a cluster.
pub(crate) trait ClusterFixture: 'static {
    fn cluster_mut(&mut self) -> &mut Cluster;
}

impl ClusterFixture for Cluster {
    fn cluster_mut(&mut self) -> &mut Cluster {
        self
    }
}

/// The cluster-wide state that steps change temporarily.
pub(crate) struct ClusterCheckpoint {
    replica_count: usize,
    is_routed_to_all: bool,
    has_break_glass: bool,
    configuration_spec: Option<Value>,
}

impl<T: ClusterFixture> Fixture for T {
    type Checkpoint = ClusterCheckpoint;

    async fn save_checkpoint(&mut self) -> ClusterCheckpoint {
        let cluster = self.cluster_mut();
        let webhooks = cluster.api.get(VALIDATING_CONFIGURATION).await.unwrap_or_default();
        let configuration = cluster.api.get(&build_configuration(Value::Null).path()).await;
        ClusterCheckpoint {
            replica_count: cluster.replicas.len(),
            is_routed_to_all: cluster.is_routed_to_all,
            has_break_glass: webhooks["metadata"]["annotations"]["plimsoll.dev/break-glass"]
                .is_string(),
            configuration_spec: configuration.ok().map(|mut stored| stored["spec"].take()),
        }
    }

    async fn recover(&mut self, before: ClusterCheckpoint) -> Result<()> {
        let after = self.save_checkpoint().await;
        let cluster = self.cluster_mut();
        cluster.replicas.iter().for_each(TestReplica::log_output_tail);
        cluster.proxies().for_each(|proxy| proxy.clear_faults());
        if after.replica_count < before.replica_count {
            cluster.add_replicas(before.replica_count - after.replica_count).await?;
        }
        if before.is_routed_to_all && !after.is_routed_to_all {
            cluster.route_to_all().await?;
        }
        if after.has_break_glass && !before.has_break_glass {
            cluster.clear_break_glass().await?;
        }
        match before.configuration_spec {
            spec if spec == after.configuration_spec => Ok(()),
            Some(spec) => cluster.replace_configuration(spec).await,
            None => cluster.api.delete(&build_configuration(Value::Null).path()).await.map(drop),
        }
    }
}
