//! The state that replication's admission handlers, controller and metrics share.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use plimsoll_api::{AccountReference, ImpersonationSettings, Mode, PlimsollConfigurationSpec};
use plimsoll_policy::replication::{Replication, ReplicationSelector};
use plimsoll_runtime::informer::store::Store;
use tokio::sync::{Semaphore, watch};

use super::cache::{ReplicationProjection, ScalablePage};
use super::counters::ReplicationCounters;
use super::leader_state::LeaderState;
use crate::context::Context;
use crate::webhook_configuration::WebhookRegistration;

/// The part of the PlimsollConfiguration that replication reads.
#[derive(Default, PartialEq)]
pub(super) struct ReplicationSettings {
    pub default_accounts: ImpersonationSettings,
    pub mode: Mode,
}

/// The stores are filled on every replica if replication is enabled. Specs are cached only by the
/// leader's workers: admission requests are rare, and fetch what they need.
pub(crate) struct Replications {
    pub(super) context: Arc<Context>,
    pub(super) settings: watch::Sender<ReplicationSettings>,
    /// The selectors of the GlobalTenantResources.
    pub(super) selectors: Store<ReplicationSelector, ReplicationProjection>,
    /// By inventory page, for guarding the `scale` subresource.
    pub(super) scalable_objects: Store<ScalablePage>,
    /// For the limit on the number of TenantResources.
    pub(super) tenant_resource_keys: Store<(), ReplicationProjection>,
    /// Owned by the controller, so it can be upgraded only while this replica leads.
    pub(super) leader_state: Mutex<Weak<LeaderState>>,
    /// A decoded spec can take many times the memory of its text, so large specs are validated one
    /// at a time.
    pub(super) large_spec_permit: Arc<Semaphore>,
    pub(super) registration: WebhookRegistration,
    pub(super) counters: ReplicationCounters,
}

impl Replications {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            settings: watch::Sender::default(),
            selectors: Store::default(),
            scalable_objects: Store::default(),
            tenant_resource_keys: Store::default(),
            leader_state: Mutex::default(),
            large_spec_permit: Arc::new(Semaphore::new(1)),
            registration: WebhookRegistration::default(),
            counters: ReplicationCounters::default(),
        }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.context.options.replication
    }

    pub(super) fn apply_configuration(&self, spec: &PlimsollConfigurationSpec) {
        let default_accounts = spec.impersonation.clone().unwrap_or_default();
        let new = ReplicationSettings { default_accounts, mode: spec.mode };
        self.settings.send_if_modified(|settings| std::mem::replace(settings, new) != *settings);
    }

    pub(super) fn resolve_account(&self, replication: &Replication) -> Option<AccountReference> {
        replication.resolve_account(&self.settings.borrow().default_accounts)
    }
}
