//! Watches every revision of every pod, and checks the usage at each revision against the limits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use plimsoll_quantity::Quantity;

use super::fixture::{Fixture, QUOTAS, format_namespace_name};

pub(super) struct PodHistory(RefCell<HistoryState>);

#[derive(Default)]
struct HistoryState {
    version: String,
    revision_count: u64,
    /// Keyed by namespace and name.
    pods: BTreeMap<(String, String), StoredPod>,
    /// The number of revisions at which the capacity of a pod past its grace period had been
    /// reused.
    reuse_count: u64,
    /// The peak pod count and millicores of each quota.
    peaks: [(i64, i64); QUOTAS.len()],
}

struct StoredPod {
    millicores: i64,
    /// A delete first stores the pod with a grace period of 0. From then on, as in native quota,
    /// the pod counts only towards `count/pods`.
    is_past_grace_period: bool,
    /// The resource version of the pod's last write.
    version: String,
}

impl PodHistory {
    pub(super) async fn start(fixture: &Fixture) -> Result<Self> {
        let list = Api::<Pod>::all(fixture.sandbox.client()).list(&Default::default()).await?;
        ensure!(list.items.is_empty(), "the cluster must start with no pods");
        let version = list.metadata.resource_version.unwrap_or_default();
        Ok(Self(RefCell::new(HistoryState { version, ..HistoryState::default() })))
    }

    /// Returns only on an overshoot, or if the watch has missed revisions.
    pub(super) async fn watch_pods(&self, fixture: &Fixture) -> Result<()> {
        let pods = Api::<Pod>::all(fixture.sandbox.client());
        loop {
            let version = self.0.borrow().version.clone();
            if let Ok(events) = pods.watch(&WatchParams::default(), &version).await {
                let mut events = pin!(events);
                while let Some(Ok(event)) = events.next().await {
                    match event {
                        WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                            self.record_revision(&pod, true)?
                        }
                        WatchEvent::Deleted(pod) => self.record_revision(&pod, false)?,
                        WatchEvent::Error(status) if status.code == 410 => {
                            bail!("the pod watch missed revisions: {}", status.message)
                        }
                        WatchEvent::Error(_) | WatchEvent::Bookmark(_) => {}
                    }
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn record_revision(&self, pod: &Pod, exists: bool) -> Result<()> {
        let state = &mut *self.0.borrow_mut();
        let key = (pod.namespace().unwrap_or_default(), pod.name_any());
        state.version = pod.resource_version().unwrap_or_default();
        state.revision_count += 1;
        if exists {
            let is_past_grace_period = pod.metadata.deletion_grace_period_seconds == Some(0);
            let version = state.version.clone();
            state.pods.insert(
                key,
                StoredPod { millicores: parse_millicores(pod)?, is_past_grace_period, version },
            );
        } else {
            state.pods.remove(&key);
        }
        for (quota, peak) in QUOTAS.iter().zip(&mut state.peaks) {
            let selected: Vec<_> = (0..quota.namespace_count).map(format_namespace_name).collect();
            let selected_pods = || {
                state.pods.iter().filter(|((pod_namespace, _), _)| selected.contains(pod_namespace))
            };
            let stored = sum_usage(selected_pods().map(|(_, pod)| pod));
            let (active_count, cpu) = sum_usage(
                selected_pods().map(|(_, pod)| pod).filter(|pod| !pod.is_past_grace_period),
            );
            let pods = if quota.key == "pods" { active_count } else { stored.0 };
            let fits = |(pods, cpu)| pods <= quota.pods && cpu <= quota.millicores;
            if !fits((pods, cpu)) {
                selected_pods()
                    .for_each(|((namespace, name), pod)| eprintln!("{namespace}/{name}: {pod}"));
                bail!(
                    "OVERSHOOT of {} at revision {}: {pods} pods, {cpu}m",
                    quota.name,
                    state.version
                );
            }
            state.reuse_count += u64::from(!fits(stored));
            *peak = (pods.max(peak.0), cpu.max(peak.1));
        }
        Ok(())
    }

    pub(super) fn pod_count(&self) -> usize {
        self.0.borrow().pods.len()
    }

    /// Returns the namespace and name of a random pod.
    pub(super) fn pick_random_pod(&self, rng: &mut fastrand::Rng) -> Option<(String, String)> {
        rng.choice(self.0.borrow().pods.keys()).cloned()
    }

    pub(super) fn has_reached_every_limit(&self) -> bool {
        let mut peaks = QUOTAS.iter().zip(self.0.borrow().peaks);
        peaks.all(|(quota, (pods, cpu))| pods == quota.pods || cpu == quota.millicores)
    }

    pub(super) fn format_summary(&self) -> String {
        let state = self.0.borrow();
        let peaks = QUOTAS.iter().zip(state.peaks).map(|(quota, (pods, cpu))| {
            format!("{} {pods}/{} pods and {cpu}m/{}m", quota.name, quota.pods, quota.millicores)
        });
        let peaks = peaks.collect::<Vec<_>>().join(", ");
        format!(
            "No overshoot in {} revisions. Peaks: {peaks}\n\
             Times that a deleted pod's capacity was reused while it was still stored: {}",
            state.revision_count, state.reuse_count
        )
    }
}

fn sum_usage<'a>(pods: impl Iterator<Item = &'a StoredPod>) -> (i64, i64) {
    pods.fold((0, 0), |(count, sum), pod| (count + 1, sum + pod.millicores))
}

impl fmt::Display for StoredPod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_past_grace_period { "past its grace period" } else { "active" };
        write!(formatter, "{}m, {state}, written at {}", self.millicores, self.version)
    }
}

fn parse_millicores(pod: &Pod) -> Result<i64> {
    let cpu =
        || pod.spec.as_ref()?.containers.first()?.resources.as_ref()?.requests.as_ref()?.get("cpu");
    let cpu: Quantity = cpu().context("the pod's first container has no CPU request")?.0.parse()?;
    Ok((cpu.nanos() / 1_000_000).try_into()?)
}
