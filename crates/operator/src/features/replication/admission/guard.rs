//! Denies writes by other users to the objects that replications created.

use k8s_openapi::api::authentication::v1::UserInfo;
use plimsoll_api::Mode;
use plimsoll_policy::common::administrator::AdministratorStatus;
use plimsoll_policy::replication::ownership_metadata::{
    MetadataMap, REPLICATED_LABEL, build_owner_key, changes_only_finalizers,
    describe_replicated_object_denial, parse_owners,
};
use plimsoll_policy::replication::{Id, Replication, format_username};
use plimsoll_runtime::client::ApiError;
use serde::Deserialize;

use super::response::{build_authorization_error, encode_decision};
use crate::admission::{
    AdmissionResponse, HttpError, RawAdmissionRequest, build_malformed_error, decode_user_info,
    to_caller,
};
use crate::features::replication::cache::{build_replication_endpoint, fetch_replication};
use crate::features::replication::state::Replications;
use crate::metrics::Outcome;

/// Each owner costs two API calls. Real objects have one or two.
const MAX_OWNERS: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
struct GuardedObject {
    metadata: GuardedMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GuardedMetadata {
    uid: String,
    labels: MetadataMap,
    annotations: MetadataMap,
}

/// The match conditions exclude the owners' accounts and administrators, so the live reads are rare.
pub(in crate::features::replication) async fn review_replicated_object(
    replications: &Replications,
    body: &[u8],
) -> Result<Vec<u8>, HttpError> {
    let mut request = RawAdmissionRequest::decode(body)?;
    let owners = find_owners(replications, &request)?;
    (request.object, request.old_object) = (None, None);

    let user = decode_user_info(body)?;
    let (mut outcome, mut response) = (Outcome::Admitted, AdmissionResponse::default());
    for owner in owners {
        let mode = find_guard_mode(replications, &user, &owner).await;
        let Some(mode) = mode.map_err(build_authorization_error)? else { continue };
        let denial_reason = (describe_replicated_object_denial(&owner), mode == Mode::Enforce);
        let earlier_warnings = response.warnings;
        (outcome, response) = AdmissionResponse::from_denial_reason(Some(denial_reason));
        if response.denial.is_some() {
            break;
        }
        response.warnings.splice(..0, earlier_warnings);
    }
    encode_decision(replications, &request, outcome, response)
}

/// Returns the replications that guard the object against `request`.
pub(super) fn find_owners(
    replications: &Replications,
    request: &RawAdmissionRequest,
) -> Result<Vec<Id>, HttpError> {
    let Some(old) = &request.old_object else { return Ok(Vec::new()) };
    let GuardedObject { metadata } =
        serde_json::from_str(old.get()).map_err(build_malformed_error)?;
    if request.sub_resource.as_deref() == Some("scale") {
        // A Scale has the UID of its object, but none of its labels.
        let pages = replications.scalable_objects.read();
        if !pages.has_synced() {
            let message = "the inventories of replications are still being listed";
            return Err(HttpError::service_unavailable(message));
        }
        let owning_pages =
            pages.iter().filter(|(_, page)| page.objects.iter().any(|it| it.uid == metadata.uid));
        return Ok(owning_pages.map(|(_, page)| page.owner.clone()).take(MAX_OWNERS).collect());
    }
    if !metadata.labels.contains_key(REPLICATED_LABEL)
        || request.object.as_ref().is_some_and(|new| changes_only_finalizers(old.get(), new.get()))
    {
        return Ok(Vec::new());
    }
    let owners = parse_owners(&metadata.annotations).map(|owner| owner.id);
    let owners = owners.filter(|id| metadata.labels.contains_key(&build_owner_key(id)));
    Ok(owners.take(MAX_OWNERS).collect())
}

/// Returns the mode of the replication `owner`, unless it is deleted or `user` may override it.
async fn find_guard_mode(
    replications: &Replications,
    user: &UserInfo,
    owner: &Id,
) -> Result<Option<Mode>, ApiError> {
    let context = &replications.context;
    let replication = context.live_reads.run(fetch_replication(&context.client, owner)).await?;
    let Some(summary) = replication.filter(|it| !it.is_terminating).map(Replication::into_summary)
    else {
        return Ok(None);
    };
    Ok((!may_override(replications, user, &summary).await?).then_some(summary.spec.mode))
}

/// True for an administrator of `owner`, and for its current service account, which the object's
/// annotations may not name yet.
async fn may_override(
    replications: &Replications,
    user: &UserInfo,
    owner: &Replication,
) -> Result<bool, ApiError> {
    let (context, caller) = (&replications.context, to_caller(user));
    let account = replications.resolve_account(owner);
    if account.is_some_and(|account| format_username(&account) == caller.username) {
        return Ok(true);
    }
    let status = context.configuration.get_administrators().get_status(caller);
    if status != AdministratorStatus::Unlisted {
        return Ok(status == AdministratorStatus::Listed);
    }
    let endpoint = build_replication_endpoint(&owner.id);
    context.client.is_allowed(user, "update", &endpoint, &owner.id.name).await
}
