use serde_json::{Value, json};

use super::*;
use crate::mock_server::{MockResponse, MockServer};

const MIN_INTERVAL: Duration = Duration::from_secs(100);

fn build_update<'a>(uid: &'a str, desired: &'a u32) -> StatusUpdate<'a, u32> {
    StatusUpdate::new(ResourceEndpoint::new("", "v1", "pods"), "web", uid, desired, Some(&0))
}

async fn start_writer(codes: &[u16]) -> (MockServer, StatusWriter) {
    let server = MockServer::start(codes.iter().map(|it| MockResponse::new(*it, json!({})))).await;
    let writer = StatusWriter::new(server.client.clone(), "failed to update status", MIN_INTERVAL);
    (server, writer)
}

#[tokio::test]
async fn only_a_changed_status_is_written_and_each_object_has_its_own_rate_limit() {
    let (server, writer) = start_writer(&[200, 200]).await;
    let write = async |uid, desired| writer.write::<Value, _>(build_update(uid, &desired)).await;
    assert!(matches!(write("a", 0).await, StatusWrite::Unchanged));
    assert!(matches!(write("a", 1).await, StatusWrite::Written(_)));
    assert!(matches!(write("a", 2).await, StatusWrite::Deferred(_)));
    assert!(matches!(write("b", 3).await, StatusWrite::Written(_)));
    let requests = server.take_requests().into_iter();
    let values = requests.map(|it| json!([it.body[0]["value"], it.body[1]["value"]]));
    assert_eq!(Value::from_iter(values), json!([["a", 1], ["b", 3]]));
}

#[tokio::test]
async fn a_conflict_is_retried_and_a_deleted_object_is_not() {
    let (server, writer) = start_writer(&[409, 404]).await;
    let retry = ReconcileResult::retry().with_cooldown(MIN_INTERVAL);
    for expected in [retry, ReconcileResult::done()] {
        let update = build_update("a", &1).with_resource_version("7");
        let write = writer.write::<Value, _>(update.with_min_interval(Duration::ZERO)).await;
        assert_eq!(writer.to_reconcile_result(&write), expected);
    }
    let expected = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": "7"});
    assert_eq!(server.take_requests()[0].body[0], expected);
}

#[test]
fn the_grace_period_starts_with_the_first_of_consecutive_transient_updates() {
    let start = Instant::now();
    let mut limiter = RateLimiter::new(start);
    let delays = [(0, 5), (3, 5), (6, 5), (7, 0), (8, 5)].map(|(elapsed, grace_period)| {
        let [elapsed, grace_period] = [elapsed, grace_period].map(Duration::from_secs);
        limiter.record_update("a", MIN_INTERVAL, grace_period, start + elapsed).as_secs()
    });
    assert_eq!(delays, [5, 2, 0, 0, 5]);
}

#[test]
fn the_history_of_an_object_without_updates_expires() {
    let start = Instant::now();
    let mut limiter = RateLimiter::new(start);
    limiter.record_update("deleted", MIN_INTERVAL, Duration::ZERO, start);
    limiter.record_update("active", MIN_INTERVAL, Duration::ZERO, start + HISTORY_TTL);
    assert_eq!(Vec::from_iter(limiter.histories_by_uid.keys()), ["active"]);
}
