//! One operator process of a test cluster.

use std::ops::Deref;

use plimsoll_sandbox::{FaultProxy, Replica};

use super::*;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

/// Dropping a replica kills its process, which simulates a crash.
pub(crate) struct TestReplica {
    pub replica: Replica,
    pub proxy: Option<FaultProxy>,
    pub metrics_token: String,
}

impl TestReplica {
    pub(crate) async fn get_metrics(&self) -> Result<String> {
        self.scrape_metrics(&self.metrics_token).await
    }

    pub(crate) async fn wait_for_log(&self, expected: &str) -> Result<()> {
        wait_until(async || ensure_contains(&self.process().read_log_tail(), expected)).await
    }

    pub(super) fn log_output_tail(&self) {
        let process = self.process();
        log_line!(
            "--- end of the log of replica {} ---\n{}",
            process.pid(),
            process.read_log_tail()
        );
    }

    pub(crate) fn proxy(&self) -> Result<&FaultProxy> {
        self.proxy.as_ref().context("the cluster was built without with_fault_proxies")
    }

    /// Sums the samples of `plimsoll_NAME` that have `labels`. Fails if there is no such sample.
    pub(crate) async fn sum_metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let (page, name) = (self.get_metrics().await?, format!("plimsoll_{name}"));
        let samples = parse_samples(&page, &name, labels)?;
        ensure!(!samples.is_empty(), "there is no sample of {name} with {labels:?}");
        Ok(samples.iter().sum())
    }

    /// Returns this replica's `plimsoll_quota_SUFFIX` gauge, where the suffix is `used`, `held`,
    /// `spare` or `hard`.
    pub(crate) async fn get_quota_metric(
        &self,
        metric_suffix: &str,
        quota: &str,
        key: &str,
    ) -> Result<f64> {
        self.sum_metric(&format!("quota_{metric_suffix}"), &[("quota", quota), ("key", key)]).await
    }

    pub(crate) async fn count_decisions(&self, quota: &str, outcome_label: &str) -> Result<f64> {
        self.sum_metric("decisions_total", &[("policy", quota), ("outcome", outcome_label)]).await
    }
}

fn parse_samples(page: &str, name: &str, labels: &[(&str, &str)]) -> Result<Vec<f64>> {
    let is_match = |series: &str| {
        series.split('{').next() == Some(name)
            && labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
    };
    let samples = page.lines().filter_map(|line| line.rsplit_once(' '));
    samples.filter(|(series, _)| is_match(series)).map(|(_, value)| Ok(value.parse()?)).collect()
}

impl Deref for TestReplica {
    type Target = Replica;

    fn deref(&self) -> &Replica {
        &self.replica
    }
}

impl Drop for TestReplica {
    fn drop(&mut self) {
        self.log_output_tail();
    }
}
