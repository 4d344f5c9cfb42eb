//! The webhook paths, and the handlers that features register for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::Uri;
use plimsoll_api::GROUP;
use serde::de::IgnoredAny;

use super::http_error::HttpError;
use super::request::{AdmissionRequest, build_malformed_error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Route {
    /// Matches the end of a request's path, since a proxy in front of `--webhook-url` may add a
    /// prefix.
    pub path: &'static str,
    /// The `timeoutSeconds` of the route's webhooks that fail open.
    pub fail_open_timeout_seconds: i32,
    pub unverified_caller: UnverifiedCaller,
}

/// What a route does during the first list of pods, when a team's pod cannot be told apart from
/// the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UnverifiedCaller {
    /// The call fails with 503.
    Retry,
    /// The handler runs, and must take no hold and reveal nothing.
    Handle,
    /// Like `Handle`, after a search of the pods for the caller's address.
    LookUp,
}

/// Validates the kinds that `RouteTable::add_policy_validator` names. Policies must stay writable
/// during the first list of pods.
pub(crate) const POLICY_ROUTE: Route = Route {
    path: "/policies",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::LookUp,
};

impl Route {
    /// Whether the call comes from a webhook with `failurePolicy: Fail`. The API server passes the
    /// webhook's timeout in the query, and that of a webhook that fails open is shorter.
    pub(super) fn is_fail_closed(self, uri: &Uri) -> bool {
        let mut parameters = uri.query().unwrap_or_default().split('&');
        let timeout = parameters.find_map(|it| it.strip_prefix("timeout=")?.strip_suffix('s'));
        timeout.and_then(|it| it.parse::<i32>().ok()) > Some(self.fail_open_timeout_seconds)
    }
}

/// One call of a webhook.
#[derive(Clone, Copy)]
pub(crate) struct Review<'a> {
    /// The AdmissionReview, as JSON.
    pub body: &'a [u8],
    pub path: &'a str,
    pub is_caller_verified: bool,
}

/// The encoded AdmissionReview of the response.
pub(crate) type ReviewResult = Result<Vec<u8>, HttpError>;
pub(crate) type ReviewHandler<T> = for<'a> fn(&'a T, Review<'a>) -> BoxFuture<'a, ReviewResult>;

/// Erases the type of a handler's feature.
pub(super) trait BoundHandler: Send + Sync {
    fn handle_review<'a>(&'a self, review: Review<'a>) -> BoxFuture<'a, ReviewResult>;
}

impl<T: Send + Sync> BoundHandler for (Arc<T>, ReviewHandler<T>) {
    fn handle_review<'a>(&'a self, review: Review<'a>) -> BoxFuture<'a, ReviewResult> {
        self.1(&self.0, review)
    }
}

/// The handlers of [`POLICY_ROUTE`], by `plural.group`.
#[derive(Default)]
struct PolicyValidators(BTreeMap<String, Box<dyn BoundHandler>>);

impl BoundHandler for PolicyValidators {
    fn handle_review<'a>(&'a self, review: Review<'a>) -> BoxFuture<'a, ReviewResult> {
        Box::pin(async move {
            let request = AdmissionRequest::<IgnoredAny>::decode(review.body)?;
            let resource = request.resource.qualified_name();
            match self.0.get(resource.as_str()) {
                Some(validator) => validator.handle_review(review).await,
                None => Err(build_malformed_error(format_args!("{resource} is not a policy"))),
            }
        })
    }
}

#[derive(Default)]
pub(crate) struct RouteTable {
    routes: Vec<(Route, Box<dyn BoundHandler>)>,
    validators: PolicyValidators,
}

impl RouteTable {
    pub(crate) fn add_route<T: Send + Sync + 'static>(
        &mut self,
        route: Route,
        feature: &Arc<T>,
        handler: ReviewHandler<T>,
    ) {
        self.routes.push((route, Box::new((feature.clone(), handler))));
    }

    pub(crate) fn add_policy_validator<T: Send + Sync + 'static>(
        &mut self,
        plural: &str,
        feature: &Arc<T>,
        handler: ReviewHandler<T>,
    ) {
        self.validators.0.insert(format!("{plural}.{GROUP}"), Box::new((feature.clone(), handler)));
    }

    pub(super) fn into_routes(mut self) -> Vec<(Route, Box<dyn BoundHandler>)> {
        self.routes.push((POLICY_ROUTE, Box::new(self.validators)));
        self.routes
    }
}
