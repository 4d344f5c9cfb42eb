//! The validating and the mutating webhook configuration, which the leader derives from the
//! webhooks that the features need.

mod builder;
mod controller;
mod object;
mod registration;
mod rotation;

pub(crate) use builder::{DesiredWebhooks, WebhookBuilder};
pub(crate) use controller::{WebhookController, WebhookSource};
pub(crate) use object::{StoredConfigurations, Webhook, WebhookType};
pub(crate) use registration::{RegistrationState, WebhookRegistration};
pub(crate) use rotation::run_certificate_rotation;
