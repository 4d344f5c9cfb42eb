//! Tells a feature which of its policies the stored webhooks cover.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_policy::common::condition::NotReadyReason;
use tokio::sync::watch;

use super::object::{PerWebhookType, WebhookType};

/// What one webhook configuration covers of one feature.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RegistrationState {
    /// The feature's policies are covered up to this revision.
    pub revision: u64,
    /// The covered policies, for a feature that identifies them by digest instead of by revision.
    pub digests: Arc<BTreeSet<u64>>,
    /// Whether the configuration has the break-glass annotation.
    pub is_suspended: bool,
    /// Why the last write of the configuration failed.
    pub error: Option<String>,
}

impl RegistrationState {
    /// Returns why a policy is not enforced, given whether this state covers the policy.
    pub(crate) fn find_not_ready_reason(&self, is_covered: bool) -> Option<NotReadyReason> {
        match &self.error {
            _ if self.is_suspended => Some(NotReadyReason::Suspended),
            _ if is_covered => None,
            Some(error) => Some(NotReadyReason::WebhookFailed(error.clone())),
            None => Some(NotReadyReason::Reconciling("registering the webhook".into())),
        }
    }
}

/// The registration states of one feature. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct WebhookRegistration(watch::Sender<PerWebhookType<Option<RegistrationState>>>);

impl WebhookRegistration {
    /// Returns None unless this replica leads, and has reconciled the configuration.
    pub(crate) fn get(&self, webhook_type: WebhookType) -> Option<RegistrationState> {
        self.0.borrow()[webhook_type].clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<PerWebhookType<Option<RegistrationState>>> {
        self.0.subscribe()
    }

    pub(crate) fn set(&self, webhook_type: WebhookType, state: Option<RegistrationState>) {
        self.0.send_if_modified(|states| {
            std::mem::replace(&mut states[webhook_type], state) != states[webhook_type]
        });
    }
}
