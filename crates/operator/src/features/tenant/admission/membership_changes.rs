//! Authorizes a Tenant write that moves its namespaces into or out of a policy's selector.

use plimsoll_api::TENANT_LABEL;
use plimsoll_policy::Labels;
use plimsoll_policy::namespace_labels::{PolicyKind, build_default_labels};
use plimsoll_policy::tenant::{ManagedLabelChange, Namespace, Tenant};

use super::request::RequestContext;
use crate::admission::{AdmissionResponse, HttpError};
use crate::features::tenant::projections::RawObject;

type TenantVersion<'a> = (&'a RawObject, &'a Tenant);

/// Returns the Tenant's labels, including the name label that the controller adds.
fn get_effective_labels((stored, tenant): TenantVersion<'_>) -> Labels {
    let mut labels = build_default_labels(&tenant.name);
    labels.extend(stored.metadata.labels.iter().flatten());
    labels
}

pub(super) async fn review(
    context: &RequestContext<'_>,
    old: Option<TenantVersion<'_>>,
    new: TenantVersion<'_>,
) -> Result<AdmissionResponse, HttpError> {
    let (all_policies, name) = (context.handler.labels.get_policies(), &new.1.name);
    let (old_labels, new_labels) = (
        old.map_or_else(|| build_default_labels(name), get_effective_labels),
        get_effective_labels(new),
    );
    let mut changes = Vec::from_iter(
        all_policies
            .list_tenant_selectors()
            .filter_map(|it| it.find_change(&old_labels, &new_labels)),
    );

    if let Some(edit) = ManagedLabelChange::new(old.map(|it| it.1), new.1) {
        let applicable = all_policies
            .list_replication_selectors()
            .filter(|(selector, _)| selector.selects_tenant(&new_labels));
        let policies =
            all_policies.list_resource_selectors().chain(applicable.map(|(_, policy)| policy));
        let policies = Vec::from_iter(policies.filter(|it| edit.affects(*it)));
        let members =
            if policies.is_empty() { Vec::new() } else { list_members(context, name).await? };
        let label_changes = members
            .iter()
            .filter_map(|it| Some((&it.meta.labels, edit.predict_changed_labels(it)?)));
        let label_changes = Vec::from_iter(label_changes);
        changes.extend(policies.into_iter().filter_map(|policy| {
            let mut existing =
                label_changes.iter().filter_map(|(old_labels, new_labels)| match policy.kind {
                    PolicyKind::REPLICATION => {
                        policy.find_replication_change([old_labels, new_labels], [true; 2])
                    }
                    _ => policy.find_change(old_labels, new_labels),
                });
            edit.find_membership_change(policy).or_else(|| existing.next())
        }));
    }
    if changes.is_empty() {
        return Ok(AdmissionResponse::default());
    }
    let description = format!("the namespaces of Tenant {name}");
    context
        .handler
        .labels
        .authorize_changes((&context.decode_user()?, context.is_dry_run()), &description, changes)
        .await
}

/// Lists the namespaces of `tenant` live, since the cache lacks most of their annotations.
pub(super) async fn list_members(
    context: &RequestContext<'_>,
    tenant: &str,
) -> Result<Vec<Namespace>, HttpError> {
    let is_empty = {
        let namespaces = context.cache.context.namespaces.store.read();
        namespaces.has_synced()
            && namespaces.iter().all(|(_, it)| it.labels.get(TENANT_LABEL) != Some(tenant))
    };
    if is_empty {
        return Ok(Vec::new());
    }
    let settings = &context.snapshot.registry.settings;
    let selector = format!("{TENANT_LABEL}={tenant}");
    context.list_namespaces(&selector, |it| !settings.is_exempt(&it.name)).await
}
