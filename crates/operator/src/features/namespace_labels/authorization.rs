//! Decides whether a user administers the policies that a label change affects.

use k8s_openapi::api::authentication::v1::UserInfo;
use plimsoll_api::{GROUP, VERSION};
use plimsoll_policy::common::administrator::AdministratorStatus;
use plimsoll_policy::namespace_labels::MembershipChange;
use plimsoll_runtime::client::ResourceEndpoint;

use super::state::NamespaceLabels;
use crate::admission::{AdmissionResponse, HttpError, to_caller};
use crate::context::Context;

/// For further policies of one write, only a permission on all objects of their kind counts.
const MAX_ACCESS_REVIEWS: usize = 16;

impl NamespaceLabels {
    /// Admits if `user` administers every policy that `subject` would enter or leave.
    pub(crate) async fn authorize_changes(
        &self,
        (user, is_dry_run): (&UserInfo, bool),
        subject: &str,
        mut changes: Vec<MembershipChange>,
    ) -> Result<AdmissionResponse, HttpError> {
        changes.sort_by(|left, right| left.sort_key().cmp(&right.sort_key()));
        let status = self.context.configuration.get_administrators().get_status(to_caller(user));
        let denied_change = match status {
            AdministratorStatus::Listed => None,
            AdministratorStatus::Denied => changes.first(),
            AdministratorStatus::Unlisted => {
                find_unauthorized_change(&self.context, user, &changes).await?
            }
        };
        let denial_reason = denied_change.map(|change| {
            let message = change.describe_denial(subject, status == AdministratorStatus::Denied);
            (message, change.is_enforced)
        });
        let (outcome, response) = AdmissionResponse::from_denial_reason(denial_reason);
        if !is_dry_run && !changes.is_empty() {
            self.decisions.increment(outcome);
        }
        Ok(response)
    }
}

/// Returns the first change whose policy RBAC does not let `user` update. `changes` is sorted.
async fn find_unauthorized_change<'a>(
    context: &Context,
    user: &UserInfo,
    changes: &'a [MembershipChange],
) -> Result<Option<&'a MembershipChange>, HttpError> {
    let may_update = async |change: &MembershipChange, name| {
        let endpoint = ResourceEndpoint::new(GROUP, VERSION, change.kind.plural());
        let review = context.client.is_allowed(user, "update", &endpoint, name);
        context.live_reads.run(review).await.map_err(|error| {
            HttpError::service_unavailable(&format!("your permissions cannot be read: {error}"))
        })
    };
    let mut remaining_reviews = 0..MAX_ACCESS_REVIEWS;
    for same_kind in changes.chunk_by(|left, right| left.kind == right.kind) {
        if may_update(&same_kind[0], "").await? {
            continue;
        }
        for change in same_kind {
            if remaining_reviews.next().is_none() || !may_update(change, &change.name).await? {
                return Ok(Some(change));
            }
        }
    }
    Ok(None)
}
