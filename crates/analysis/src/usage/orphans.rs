//! Finds the namespaces whose Tenant has been deleted, and the budgets that remain on them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use plimsoll_api::{GlobalResourceQuota, TENANT_LABEL, Tenant, UsageReviewSpec};
use plimsoll_policy::Labels;
use plimsoll_policy::quota::standard::Quota;
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};

use super::report::OrphanedNamespace;
use crate::session::Session;

type NamespaceMetadata = PartialObjectMeta<Namespace>;

/// `tenants` and `quotas` must be all of those in the cluster.
pub(super) async fn list_orphans(
    session: &Session,
    tenants: &[Tenant],
    quotas: &[GlobalResourceQuota],
) -> Result<Vec<OrphanedNamespace>> {
    let tenant_names: BTreeSet<_> =
        tenants.iter().filter_map(|it| it.metadata.name.as_deref()).collect();
    let mut budgets_by_tenant = BTreeMap::<_, Vec<_>>::new();
    for quota in quotas {
        if let Some(tenant) = quota.tenant().filter(|name| !tenant_names.contains(name)) {
            let (budget, _) = Quota::compile(&quota.name_any(), &quota.spec);
            budgets_by_tenant.entry(tenant).or_default().push(budget);
        }
    }
    let mut orphans = Vec::new();
    let add_if_orphaned = |namespace: NamespaceMetadata| {
        let tenant = namespace.labels().get(TENANT_LABEL);
        let Some(tenant) = tenant.filter(|name| !tenant_names.contains(name.as_str())) else {
            return;
        };
        let labels = Labels::from_iter(namespace.labels());
        let budgets = budgets_by_tenant.get(tenant.as_str()).into_iter().flatten();
        orphans.push(OrphanedNamespace {
            name: namespace.name_any(),
            tenant: tenant.clone(),
            budgets: budgets.filter(|it| it.selects(&labels)).map(|it| it.name().into()).collect(),
        });
    };
    let filter = ListParams::default().labels(TENANT_LABEL);
    let endpoint = ResourceEndpoint::for_type::<Namespace>().metadata_only();
    session.visit_list(&endpoint, filter, add_if_orphaned).await?;
    Ok(orphans)
}

/// The session's namespace, if it has a Tenant's label and `review` shows no Tenant.
pub(super) async fn find_orphan(
    session: &Session,
    review: &UsageReviewSpec,
) -> Result<Option<OrphanedNamespace>> {
    if !review.tenancy || review.policies.iter().any(|policy| policy.kind == "Tenant") {
        return Ok(None);
    }
    let endpoint = ResourceEndpoint::for_type::<Namespace>();
    let namespace: Option<Namespace> = session.get(&endpoint, &session.namespace).await?;
    let tenant = namespace.and_then(|namespace| namespace.labels().get(TENANT_LABEL).cloned());
    Ok(tenant.map(|tenant| {
        let prefix = format!("{tenant}-");
        let quotas = review.policies.iter().filter(|it| it.kind == "GlobalResourceQuota");
        let budgets = quotas.map(|it| it.name.clone()).filter(|name| name.starts_with(&prefix));
        OrphanedNamespace { name: session.namespace.clone(), tenant, budgets: budgets.collect() }
    }))
}
