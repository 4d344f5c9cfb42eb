//! Finds the policies that a write of a namespace would move it into or out of.

use plimsoll_api::{TENANT_LABEL, Tenant};
use plimsoll_policy::Labels;
use plimsoll_policy::namespace_labels::{MembershipChange, build_default_labels};
use plimsoll_policy::tenant::Namespace;
use plimsoll_runtime::client::ResourceEndpoint;
use serde::Deserialize;

use super::policies::SelectingPolicies;
use super::state::NamespaceLabels;
use crate::admission::{
    AdmissionRequest, HttpError, Review, ReviewResult, Route, UnverifiedCaller,
    build_malformed_error, decode_user_info,
};
use crate::context::Context;

pub(super) const ROUTE: Route = Route {
    path: "/labels",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Retry,
};

#[derive(Deserialize)]
struct WithMetadata<M> {
    metadata: M,
}

#[derive(Deserialize)]
struct LabelsOnly {
    #[serde(default)]
    labels: Labels,
}

pub(super) async fn review_namespace(
    feature: &NamespaceLabels,
    review: Review<'_>,
) -> ReviewResult {
    let request = AdmissionRequest::<WithMetadata<Namespace>>::decode(review.body)?;
    let user = decode_user_info(review.body)?;
    let new = request.object.ok_or_else(|| build_malformed_error("it has no object"))?.metadata;
    let old = request.old_object.map(|old| old.metadata);

    let old_labels = old.as_ref().map(|old| old.meta.labels.clone());
    let mut baseline = old_labels.unwrap_or_else(|| build_default_labels(&new.name));
    let mut reconciled_labels = None;
    if let Some(tenants) = feature.wait_for_tenants().await? {
        // The caller does not choose the labels that a Tenant sets, and the Tenant webhooks
        // authorize the choice of the Tenant.
        let tenants = (*tenants).as_ref();
        tenants.apply_tenant_managed_labels(&mut baseline, &new);
        reconciled_labels = old.and_then(|old| tenants.predict_overwritten_labels(&old, &new));
    }

    let (context, policies, labels) = (&feature.context, feature.get_policies(), &new.meta.labels);
    let mut changes = list_membership_changes(context, &policies, [&baseline, labels]).await?;
    // The write can make the Tenant controller overwrite a label, and so leave a policy later.
    if let Some(reconciled) = reconciled_labels {
        let later_changes = list_membership_changes(context, &policies, [labels, &reconciled]);
        changes.extend(later_changes.await?.into_iter().filter(|it| !it.is_joining()));
    }
    let (subject, is_dry_run) = (format!("namespace {}", new.name), request.dry_run == Some(true));
    feature.authorize_changes((&user, is_dry_run), &subject, changes).await?.encode(&request.uid)
}

/// `labels` has a namespace's labels before and after a change.
async fn list_membership_changes(
    context: &Context,
    policies: &SelectingPolicies,
    labels: [&Labels; 2],
) -> Result<Vec<MembershipChange>, HttpError> {
    let selectors = policies.list_resource_selectors();
    let mut changes =
        Vec::from_iter(selectors.filter_map(|it| it.find_change(labels[0], labels[1])));
    // Tenants are read only if a replication could be affected, which is rare.
    let may_affect_replication = policies
        .list_replication_selectors()
        .any(|(_, selector)| selector.find_replication_change(labels, [true; 2]).is_some());
    if may_affect_replication {
        let tenant_labels = [
            fetch_tenant_labels(context, labels[0]).await?,
            fetch_tenant_labels(context, labels[1]).await?,
        ];
        changes.extend(policies.list_replication_selectors().filter_map(
            |(replication, selector)| {
                let selects_tenant = tenant_labels
                    .each_ref()
                    .map(|labels| labels.as_ref().is_some_and(|it| replication.selects_tenant(it)));
                selector.find_replication_change(labels, selects_tenant)
            },
        ));
    }
    Ok(changes)
}

/// Returns None if `namespace_labels` names no existing Tenant.
async fn fetch_tenant_labels(
    context: &Context,
    namespace_labels: &Labels,
) -> Result<Option<Labels>, HttpError> {
    let Some(name) = namespace_labels.get(TENANT_LABEL).filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    let endpoint = ResourceEndpoint::for_type::<Tenant>().metadata_only();
    let read = context.client.get::<WithMetadata<LabelsOnly>>(&endpoint, name);
    let tenant = context.live_reads.run(read).await.map_err(|error| {
        HttpError::service_unavailable(&format!("Tenant {name} cannot be read: {error}"))
    })?;
    Ok(tenant.map(|tenant| tenant.metadata.labels))
}

#[cfg(test)]
mod tests {
    use plimsoll_api::Mode;
    use plimsoll_policy::namespace_labels::PolicySelector;
    use plimsoll_policy::quota::standard::Quota;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::features::namespace_labels::policies::PolicySelectors;

    struct OneQuota(Quota);

    impl PolicySelectors for OneQuota {
        fn list_namespace_selectors(&self, _: Mode) -> Vec<PolicySelector<'_>> {
            vec![PolicySelector::from_quota(&self.0, true)]
        }
    }

    /// Changes the label `team` from `shop` to `new_team`, and returns the admission response.
    async fn change_team_label(username: &str, new_team: &str) -> Value {
        let feature = NamespaceLabels::new(Context::for_test());
        let configuration = json!({
            "administrators": [{"kind": "User", "name": "listed"}],
            "neverAdministrators": [{"kind": "User", "name": "denied"}],
        });
        feature.context.configuration.update(&from_value(configuration).unwrap(), 1);
        feature.add_source(|| {
            let selectors = json!([{"matchLabels": {"team": "shop"}}]);
            let spec = json!({"namespaceSelectors": selectors, "quota": {"hard": {"pods": 1}}});
            Box::new(OneQuota(Quota::compile("shop", &from_value(spec).unwrap()).0))
        });
        let build_namespace = |team| json!({"metadata": {"name": "web", "labels": {"team": team}}});
        let body = json!({"request": {
            "uid": "1", "operation": "UPDATE", "resource": {"resource": "namespaces"},
            "userInfo": {"username": username},
            "oldObject": build_namespace("shop"), "object": build_namespace(new_team),
        }});
        let body = body.to_string();
        let review = Review { body: body.as_bytes(), path: ROUTE.path, is_caller_verified: true };
        let response = review_namespace(&feature, review).await.unwrap();
        serde_json::from_slice::<Value>(&response).unwrap()["response"].take()
    }

    #[tokio::test]
    async fn only_an_administrator_moves_a_namespace_out_of_a_quota() {
        assert_eq!(change_team_label("listed", "other").await["allowed"], true);
        assert_eq!(change_team_label("denied", "shop").await["allowed"], true);
        let response = change_team_label("denied", "other").await;
        let message = response["status"]["message"].as_str().unwrap();
        assert!(message.contains("GlobalResourceQuota shop"), "{message}");
    }
}
