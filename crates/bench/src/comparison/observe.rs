//! Observes a subject's progress and API usage through watches and metrics.

use std::collections::BTreeSet;
use std::pin::pin;

use anyhow::Result;
use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use plimsoll_sandbox::{Endpoint, HttpRequest};
use serde_json::Value;

/// Waits until `count` objects of `resource` satisfy `is_done`. It uses a watch, since polling
/// would take CPU time from the subject.
pub(crate) async fn wait_for_objects(
    client: Client,
    resource: &ApiResource,
    count: usize,
    is_done: impl Fn(&Value) -> bool,
) -> Result<()> {
    let api = Api::<DynamicObject>::all_with(client, resource);
    loop {
        let mut done = BTreeSet::new();
        let mut record_object = |DynamicObject { metadata, data, .. }| {
            match is_done(&data) {
                true => done.insert(metadata.uid),
                false => done.remove(&metadata.uid),
            };
            done.len() >= count
        };
        let list = api.list(&ListParams::default()).await?;
        let version = list.metadata.resource_version.unwrap_or_default();
        if list.items.into_iter().any(&mut record_object) {
            return Ok(());
        }
        let mut events = pin!(api.watch(&WatchParams::default(), &version).await?);
        while let Some(event) = events.try_next().await? {
            if let WatchEvent::Added(object) | WatchEvent::Modified(object) = event
                && record_object(object)
            {
                return Ok(());
            }
        }
    }
}

/// Scrapes `server`, and sums the samples whose series satisfy `is_selected`.
pub(crate) async fn scrape_sum(
    server: &Endpoint,
    is_selected: impl Fn(&str) -> bool,
) -> Result<f64> {
    sum_samples(
        &server.send(HttpRequest::get("/metrics")).await?.error_for_status()?.text(),
        is_selected,
    )
}

pub(crate) fn sum_samples(page: &str, is_selected: impl Fn(&str) -> bool) -> Result<f64> {
    let samples = page.lines().filter_map(|line| line.rsplit_once(' '));
    samples
        .filter(|(series, _)| is_selected(series))
        .map(|(_, value)| Ok(value.parse::<f64>()?))
        .sum()
}

pub(crate) fn has_label(series: &str, label: &str, value: &str) -> bool {
    series.contains(&format!(",{label}=\"{value}\""))
}

/// Whether `series` is an API server counter of write requests.
pub(crate) fn is_write_series(series: &str) -> bool {
    series.starts_with("apiserver_request_total{")
        && ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
            .iter()
            .any(|verb| has_label(series, "verb", verb))
}
