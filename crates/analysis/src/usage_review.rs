//! Requests a UsageReview, and recognizes an outage of the operator from its error.

use anyhow::{Context, Result};
use kube::core::Status;
use plimsoll_api::{UsageReview, UsageReviewSpec};
use plimsoll_runtime::client::ResourceEndpoint;

use crate::session::{Session, find_status};

/// The API server got no response from Plimsoll's webhook.
#[derive(Debug, thiserror::Error)]
#[error("Plimsoll is not responding: {0}. Try again shortly, or ask an administrator to check it")]
pub(crate) struct OperatorUnavailable(&'static str);

impl OperatorUnavailable {
    /// `status` is the error of creating a UsageReview.
    fn from_status(status: &Status) -> Option<Self> {
        // The CRD's only validation rule requires a field that the webhook sets.
        let is_crd_rule = status.details.as_ref().is_some_and(|it| it.kind == "UsageReview");
        match status.code {
            422 if is_crd_rule => Some(Self("its webhooks are not registered")),
            // The API server reports a webhook that it cannot call as an internal error.
            500 => Some(Self("the API server cannot reach a ready replica")),
            _ => None,
        }
    }
}

/// Returns `None` if `namespace` does not exist, or Plimsoll is not installed.
pub(crate) async fn request_usage_review(
    session: &Session,
    namespace: &str,
) -> Result<Option<UsageReviewSpec>> {
    let endpoint = ResourceEndpoint::for_type::<UsageReview>().in_namespace(namespace);
    let review =
        session.create_dry_run(&endpoint, &UsageReview::new("usage", Default::default())).await;
    let review = review.map_err(|error| {
        find_status(&error).and_then(OperatorUnavailable::from_status).map_or(error, Into::into)
    });
    Ok(review.with_context(|| format!("cannot review namespace {namespace}"))?.map(|it| it.spec))
}
