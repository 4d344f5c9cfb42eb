//! The features that a forecast reads.

use std::sync::Arc;

use plimsoll_api::TENANT_LABEL;
use plimsoll_policy::Labels;
use plimsoll_policy::forecast::Classes;
use plimsoll_policy::forecast::webhook_rules::LimitedNamespaces;
use plimsoll_policy::tenant::{ClassKind, Tenant};
use tokio::sync::Semaphore;

use super::cache::ForecastCache;
use super::quota_usage::build_cost_function;
use crate::context::Context;
use crate::features::autoscaler::Autoscalers;
use crate::features::overcommit::Overcommit;
use crate::features::pool::Pools;
use crate::features::quota::Quotas;
use crate::features::tenant::Tenants;

pub(crate) struct Forecast {
    pub(super) context: Arc<Context>,
    pub(super) quotas: Arc<Quotas>,
    pub(super) pools: Arc<Pools>,
    pub(super) autoscalers: Arc<Autoscalers>,
    pub(super) overcommit: Arc<Overcommit>,
    pub(super) tenants: Arc<Tenants>,
    pub(super) cache: ForecastCache,
    pub(super) read_permits: Semaphore,
}

impl Forecast {
    pub(super) fn has_tenants(&self) -> bool {
        self.tenants.current_snapshot().is_some_and(|it| !it.registry.tenants.is_empty())
    }

    pub(super) fn find_tenant(&self, namespace: &str, labels: &Labels) -> Option<Arc<Tenant>> {
        let (snapshot, name) = (self.tenants.current_snapshot()?, labels.get(TENANT_LABEL)?);
        Some(snapshot.registry.find_tenant_by_label(namespace, name)?.tenant.clone())
    }

    /// Returns the classes of each kind that some Tenant restricts. Other kinds are not watched.
    pub(super) fn list_restricted_classes(&self) -> Classes {
        let mut classes = Classes::new();
        for (kind, store) in ClassKind::ALL.into_iter().zip(&self.tenants.classes) {
            let state = store.read();
            classes.extend(
                state.iter().map(|((_, name), it)| ((kind, name.to_string()), it.0.clone())),
            );
        }
        classes
    }

    /// Returns the namespaces in which a policy limits pods or volume claims.
    pub(super) fn find_limited_namespaces(&self) -> LimitedNamespaces {
        let mut limited = LimitedNamespaces::default();
        for (_, cost_function) in self.quotas.list_all().iter().filter_map(build_cost_function) {
            limited.add_quota(&cost_function);
        }
        self.pools.list_enforced_pools().iter().for_each(|pool| limited.add_pool(pool));
        if self.has_tenants() {
            limited.add_tenants();
        }
        limited
    }
}
