//! Checks the caller of a review, and passes the review to the handler of its path.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::{StatusCode, Uri};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use serde::de::IgnoredAny;
use tokio_util::sync::CancellationToken;

use super::connections::{CALLER_ADDRESS, ConnectionMonitor};
use super::http_error::HttpError;
use super::metrics::{AdmissionMetrics, Rejection};
use super::request::AdmissionRequest;
use super::response::AdmissionResponse;
use super::route::{BoundHandler, Review, ReviewResult, Route, RouteTable, UnverifiedCaller};
use super::server::Handler;

struct RouteEntry {
    route: Route,
    handler: Box<dyn BoundHandler>,
    durations: Histogram,
}

pub(crate) struct Router {
    entries: Vec<RouteEntry>,
    connections: Arc<ConnectionMonitor>,
    metrics: Arc<AdmissionMetrics>,
}

impl Router {
    pub(crate) fn new(routes: RouteTable, connections: ConnectionMonitor) -> Self {
        let metrics = connections.caller_check.metrics.clone();
        let entries = Vec::from_iter(routes.into_routes().into_iter().map(|(route, handler)| {
            let durations = Histogram::new(exponential_buckets(1.0 / 65536.0, 4.0, 10));
            metrics.durations.lock().push((route, durations.clone()));
            RouteEntry { route, handler, durations }
        }));
        Self { entries, connections: Arc::new(connections), metrics }
    }

    async fn dispatch_review(
        &self,
        entry: &RouteEntry,
        caller: IpAddr,
        path: &str,
        body: &[u8],
    ) -> ReviewResult {
        let (started_at, unverified_caller) = (Instant::now(), entry.route.unverified_caller);
        let is_caller_verified =
            self.connections.caller_check.verify_caller(caller, unverified_caller).await?;
        let result = if is_caller_verified || unverified_caller != UnverifiedCaller::Retry {
            entry.handler.handle_review(Review { body, path, is_caller_verified }).await
        } else {
            Err(HttpError::service_unavailable("the cluster's pods are still being listed"))
        };
        entry.durations.observe(started_at.elapsed().as_secs_f64());
        result
    }
}

impl Handler for Router {
    async fn handle_review(&self, caller: IpAddr, uri: &Uri, body: &[u8]) -> ReviewResult {
        let entry = self.entries.iter().find(|entry| uri.path().ends_with(entry.route.path));
        let entry =
            entry.ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, "no such webhook"))?;
        let dispatch = self.dispatch_review(entry, caller, uri.path(), body);
        match CALLER_ADDRESS.scope(caller, dispatch).await {
            // The API server would report a failed call as 500, which clients do not retry.
            Err(error)
                if error.code == StatusCode::SERVICE_UNAVAILABLE
                    && entry.route.is_fail_closed(uri) =>
            {
                self.record_error(&error);
                let message = format!("{}. Try again shortly.", error.message);
                let uid = AdmissionRequest::<IgnoredAny>::decode(body)?.uid;
                AdmissionResponse::retry_later(&message).encode(&uid)
            }
            result => result,
        }
    }

    fn accept_connection(&self, caller: IpAddr) -> Option<CancellationToken> {
        let is_allowed = self.connections.caller_check.may_connect(caller);
        is_allowed.then(|| self.connections.register_connection(caller))
    }

    async fn monitor_connections(&self) {
        self.connections.clone().run().await;
    }

    fn count_dropped_connection(&self) {
        self.metrics.rejections.increment(Rejection::TooManyConnections);
    }

    fn record_error(&self, error: &HttpError) {
        self.metrics.rejections.increment(match error.code {
            // The caller check has counted it.
            StatusCode::FORBIDDEN => return,
            StatusCode::PAYLOAD_TOO_LARGE => Rejection::TooLarge,
            StatusCode::SERVICE_UNAVAILABLE => Rejection::Unready,
            _ => Rejection::Malformed,
        });
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_ledger::Uid;
    use serde_json::{Value, json};

    use super::*;
    use crate::cache::pod_ips::PodWatchState;
    use crate::context::Context;

    const ROUTE: Route = Route {
        path: "/example",
        fail_open_timeout_seconds: 2,
        unverified_caller: UnverifiedCaller::Retry,
    };
    const CALLER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    /// Returns a router whose one route cannot decide, and whose validator of `widgets` denies.
    fn build_router(context: &Context) -> Router {
        let (mut routes, feature) = (RouteTable::default(), Arc::new(()));
        routes.add_route(ROUTE, &feature, |_, _| {
            Box::pin(async { Err(HttpError::service_unavailable("the test says so")) })
        });
        routes.add_policy_validator("widgets", &feature, |_, _| {
            Box::pin(async { AdmissionResponse::forbid("no widgets").encode("1") })
        });
        context.pod_ips.set_watch_state(PodWatchState::Synced);
        let caller_check = context.build_caller_check(Arc::default());
        Router::new(routes, ConnectionMonitor::new(caller_check, Box::new(|_| None)))
    }

    async fn send_review(router: &Router, uri: &str, resource: &str) -> Result<Value, HttpError> {
        let resource = json!({"group": "plimsoll.dev", "resource": resource});
        let body = json!({"request": {"uid": "1", "operation": "CREATE", "resource": resource}});
        let (uri, body) = (uri.parse().unwrap(), body.to_string());
        let response = router.handle_review(CALLER, &uri, body.as_bytes()).await?;
        Ok(serde_json::from_slice::<Value>(&response).unwrap()["response"].take())
    }

    #[tokio::test]
    async fn an_undecided_review_gets_429_only_if_its_webhook_fails_closed() {
        let router = build_router(&Context::for_test());
        let response = send_review(&router, "/prefix/example?timeout=10s", "any").await.unwrap();
        assert_eq!(response["status"]["code"], 429);
        assert_eq!(response["status"]["details"]["retryAfterSeconds"], 1);
        let error = send_review(&router, "/example?timeout=2s", "any").await.unwrap_err();
        assert_eq!(error.code, StatusCode::SERVICE_UNAVAILABLE);
    }

    #[tokio::test]
    async fn the_policy_route_calls_the_validator_of_the_resource() {
        let router = build_router(&Context::for_test());
        let response = send_review(&router, "/policies", "widgets").await.unwrap();
        assert_eq!(response["status"]["message"], "no widgets");
        let error = send_review(&router, "/policies", "gadgets").await.unwrap_err();
        assert_eq!(error.code, StatusCode::BAD_REQUEST);
        assert!(error.message.ends_with("gadgets.plimsoll.dev is not a policy"), "{error:?}");
    }

    #[tokio::test]
    async fn a_pod_is_rejected_unless_its_namespace_is_exempt() {
        let context = Context::for_test();
        let router = build_router(&context);
        context.pod_ips.index.write().set_pod_addresses(Uid::new("a"), &"shop".into(), &[CALLER]);
        assert!(router.accept_connection(CALLER).is_none());
        let error = send_review(&router, "/policies", "gadgets").await.unwrap_err();
        assert_eq!(error.message, "only the API server may call");

        let exempt = "kube-system".into();
        context.pod_ips.index.write().set_pod_addresses(Uid::new("b"), &exempt, &[CALLER]);
        assert!(router.accept_connection(CALLER).is_some());
    }
}
