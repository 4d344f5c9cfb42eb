//! Starts the cluster of a run.

use crate::common::QuotaSpec;
use crate::simulation::{Simulation, seconds};

impl Simulation {
    /// Sets up a healthy cluster with one leader, and runs it until the quotas are Ready.
    pub(crate) fn set_up(&mut self, replica_count: usize, labels: &[u8], quotas: &[QuotaSpec]) {
        for (index, labels) in labels.iter().enumerate() {
            self.label_namespace(&format!("n{index}").into(), *labels);
        }
        quotas.iter().for_each(|spec| self.create_quota(*spec));
        (0..replica_count).for_each(|_| self.start_process());
        self.set_leaders(&[0]);
        self.run_for(seconds(12));
        self.assert_ready();
    }

    pub(crate) fn assert_ready(&self) {
        for (quota_id, quota) in &self.server.quotas {
            assert_eq!(quota.ready_generation, quota.generation, "{quota_id} is not Ready");
        }
    }
}
