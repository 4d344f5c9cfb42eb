//! Counts the stored objects of the quotas whose status does not give their usage.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use plimsoll_api::GlobalResourceQuota;
use plimsoll_policy::forecast::{Diagnostic, QuotaSource, Reason, StoredCost};
use plimsoll_policy::objects::cost::CostModel;
use plimsoll_policy::split_group_resource;
use plimsoll_quantity::Quantity;
use plimsoll_runtime::client::ResourceEndpoint;
use serde_json::{Value, json};

use super::list_request::ListRequest;
use super::{ClusterModel, Limit, Severity, kinds};
use crate::session::{Session, find_status, is_forbidden};

impl ClusterModel {
    pub(super) async fn recount_usage(&mut self, session: &Session) -> Result<()> {
        let recounted =
            self.limits.iter().filter(|it| it.is_changed || !it.namespaces_to_recount.is_empty());
        let groups = recounted
            .flat_map(|it| it.quota.cost_function.list_group_resources())
            .map(|group_resource| split_group_resource(group_resource).1);
        self.objects.definitions.discover_groups(session, groups).await?;
        self.check_new_kinds(session).await;

        let mut limits_by_list = BTreeMap::<(&str, &str), BTreeSet<usize>>::new();
        for (index, limit) in self.limits.iter().enumerate() {
            for group_resource in limit.quota.cost_function.list_group_resources() {
                for namespace in limit.namespaces_to_recount.keys() {
                    limits_by_list.entry((group_resource, namespace)).or_default().insert(index);
                }
            }
        }
        let count_objects =
            async |((group_resource, namespace), indexes): ((&str, &str), BTreeSet<usize>)| {
                let costs =
                    self.compute_stored_cost(session, group_resource, namespace, &indexes).await;
                let costs = costs.with_context(|| {
                    format!("cannot count {group_resource} in namespace {namespace}")
                })?;
                Ok((namespace.to_owned(), indexes.into_iter().zip(costs)))
            };
        let mut totals = BTreeMap::<(usize, String), Vec<Quantity>>::new();
        for (namespace, costs) in
            session.map_concurrently("Counting", limits_by_list, count_objects).await?
        {
            for (index, amounts) in costs {
                add_amounts(totals.entry((index, namespace.clone())).or_default(), &amounts);
            }
        }
        for ((index, namespace), amounts) in totals {
            let limit = &mut self.limits[index];
            let membership = limit.namespaces_to_recount[&namespace];
            limit.add_cost(namespace, membership, amounts);
        }
        Ok(())
    }

    /// Returns the cost of the `group_resource` objects in `namespace`, for each limit at
    /// `indexes`.
    async fn compute_stored_cost(
        &self,
        session: &Session,
        group_resource: &str,
        namespace: &str,
        indexes: &BTreeSet<usize>,
    ) -> Result<Vec<Vec<Quantity>>> {
        let mut cost = StoredCost::new(indexes.iter().map(|&index| &self.limits[index].quota));
        if let Some(definition) = self.objects.definitions.find_by_group_resource(group_resource) {
            let is_metadata_only = CostModel::from_group_resource(group_resource)
                == CostModel::CountOnly
                && !cost.needs_objects(group_resource);
            let mut first_error = None;
            let add_object = |object: Value| {
                first_error = first_error.take().or(cost.add_object(group_resource, &object).err())
            };
            let request = ListRequest::from_definition(definition, namespace, is_metadata_only);
            request.visit_objects(session, add_object).await?;
            first_error.map_or(Ok(()), |error| Err(anyhow!("{error}")))?;
        }
        Ok(cost.into_totals())
    }

    /// Reports the kinds that the input adds to a quota and that cannot be counted.
    async fn check_new_kinds(&mut self, session: &Session) {
        let mut access_errors = BTreeMap::new();
        for Limit { quota, namespace, new_kinds, .. } in &self.limits {
            let is_native = quota.source == QuotaSource::ResourceQuota;
            for group_resource in new_kinds {
                let error = match self.objects.definitions.find_by_group_resource(group_resource) {
                    None => Some((Severity::Error, "the cluster does not serve that kind".into())),
                    Some(_)
                        if is_native
                            || CostModel::from_group_resource(group_resource)
                                != CostModel::CountOnly =>
                    {
                        None
                    }
                    Some(_) => match access_errors.get(group_resource) {
                        Some(cached) => Option::clone(cached),
                        None => {
                            let access_error = check_operator_access(session, group_resource).await;
                            access_errors.entry(group_resource).or_insert(access_error).clone()
                        }
                    },
                };
                let entry = self.objects.get_quota(quota, namespace);
                if let Some(((severity, reason), entry)) = error.zip(entry) {
                    let message =
                        format!("{quota} cannot be checked for {group_resource}: {reason}");
                    let diagnostic = Diagnostic::new(Reason::NotEvaluated, message);
                    self.diagnostics.add_for_object(
                        severity,
                        entry,
                        diagnostic.with_policy(quota.source.kind(), &quota.name),
                    );
                }
            }
        }
    }
}

fn add_amounts(totals: &mut Vec<Quantity>, amounts: &[Quantity]) {
    totals.resize(amounts.len(), Quantity::ZERO);
    totals.iter_mut().zip(amounts).for_each(|(total, amount)| *total += *amount);
}

/// Only the operator knows whether it may list `group_resource`, so this creates a quota for that
/// resource as a dry run.
async fn check_operator_access(
    session: &Session,
    group_resource: &str,
) -> Option<(Severity, String)> {
    let probe = json!({
        "apiVersion": kinds::GLOBAL_QUOTA.api_version,
        "kind": kinds::GLOBAL_QUOTA.name,
        "metadata": {"generateName": "plimsoll-check-"},
        "spec": {"namespaceSelectors": [{}], "quota": {"hard": {format!("count/{group_resource}"): 1}}},
    });
    let endpoint = ResourceEndpoint::for_type::<GlobalResourceQuota>();
    let Err(error) = session.create_dry_run(&endpoint, &probe).await else { return None };
    let details = find_status(&error).and_then(|status| status.details.as_ref());
    let mut causes = details.into_iter().flat_map(|details| &details.causes);
    Some(match causes.find(|cause| cause.field.starts_with("spec.quota.hard")) {
        Some(cause) => (Severity::Error, cause.message.clone()),
        None if is_forbidden(&error) => {
            let reason = "asking whether Plimsoll may list that kind needs the permission to create a GlobalResourceQuota";
            (Severity::Warning, reason.into())
        }
        None => (
            Severity::Warning,
            format!("cannot ask whether Plimsoll may list that kind: {error:#}"),
        ),
    })
}
