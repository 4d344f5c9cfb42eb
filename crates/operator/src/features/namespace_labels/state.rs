//! The handle through which other features register their selectors.

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use parking_lot::RwLock;
use plimsoll_policy::tenant::TenantRegistry;

use super::policies::{PolicySelectors, SelectingPolicies};
use crate::admission::HttpError;
use crate::context::Context;
use crate::metrics::DecisionCounters;

pub(crate) type SharedTenantRegistry = Arc<dyn AsRef<TenantRegistry> + Send + Sync>;
type TenantLookup = BoxFuture<'static, Result<Option<SharedTenantRegistry>, HttpError>>;
type SelectorSource = dyn Fn() -> Box<dyn PolicySelectors> + Send + Sync;

pub(crate) struct NamespaceLabels {
    pub(super) context: Arc<Context>,
    pub(super) decisions: DecisionCounters,
    sources: RwLock<Vec<Box<SelectorSource>>>,
    tenant_source: OnceLock<Box<dyn Fn() -> TenantLookup + Send + Sync>>,
}

impl NamespaceLabels {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let (decisions, sources, tenant_source) = Default::default();
        Self { context, decisions, sources, tenant_source }
    }

    pub(crate) fn add_source(
        &self,
        take_snapshot: impl Fn() -> Box<dyn PolicySelectors> + Send + Sync + 'static,
    ) {
        self.sources.write().push(Box::new(take_snapshot));
    }

    /// `get_tenants` waits until the Tenants are listed, and returns None while tenancy is inactive.
    pub(crate) fn set_tenant_source(
        &self,
        get_tenants: impl Fn() -> TenantLookup + Send + Sync + 'static,
    ) {
        self.tenant_source.get_or_init(|| Box::new(get_tenants));
    }

    pub(crate) fn get_policies(&self) -> SelectingPolicies {
        SelectingPolicies {
            snapshots: self.sources.read().iter().map(|take_snapshot| take_snapshot()).collect(),
            cluster_mode: self.context.configuration.get_settings().mode,
        }
    }

    pub(super) async fn wait_for_tenants(&self) -> Result<Option<SharedTenantRegistry>, HttpError> {
        match self.tenant_source.get() {
            Some(get_tenants) => get_tenants().await,
            None => Ok(None),
        }
    }
}
