//! Turns a feature's webhook specs into webhooks that call this operator.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::GROUP;
use plimsoll_policy::webhook_rules::WebhookSpec;

use super::object::{Webhook, WebhookType};
use crate::admission::Route;
use crate::options::Options;

const FAIL_CLOSED_TIMEOUT_SECONDS: i32 = 10;

/// The webhooks that one feature needs in one configuration.
#[derive(Default)]
pub(crate) struct DesiredWebhooks {
    pub webhooks: Vec<Webhook>,
    /// These two are reported back in the feature's `RegistrationState` once `webhooks` are stored.
    pub revision: u64,
    pub digests: BTreeSet<u64>,
}

impl FromIterator<Webhook> for DesiredWebhooks {
    fn from_iter<I: IntoIterator<Item = Webhook>>(webhooks: I) -> Self {
        Self { webhooks: webhooks.into_iter().collect(), ..Self::default() }
    }
}

pub(crate) struct WebhookBuilder<'a> {
    pub webhook_type: WebhookType,
    pub options: &'a Options,
    pub ca_bundle: &'a str,
    pub stored_webhooks: &'a [Webhook],
}

impl WebhookBuilder<'_> {
    pub(crate) fn build(&self, route: Route, spec: WebhookSpec) -> Webhook {
        self.build_at(route, route.path, spec)
    }

    /// Builds a webhook at `path`, which ends with the path of `route`. Every default is explicit,
    /// so that the stored webhook compares equal.
    pub(crate) fn build_at(&self, route: Route, path: &str, spec: WebhookSpec) -> Webhook {
        let options = self.options;
        let base_url = options.webhook_url.as_ref().map(ToString::to_string);
        let url = base_url.map(|base| format!("{}{path}", base.trim_end_matches('/')));
        let service = url.is_none().then(|| ServiceReference {
            name: options.service.clone(),
            namespace: options.namespace.clone(),
            path: Some(path.into()),
            port: Some(options.service_port.into()),
        });
        let ca_bundle = Some(ByteString(self.ca_bundle.into()));
        let (failure_policy, timeout_seconds) = match spec.fail_closed {
            true => ("Fail", FAIL_CLOSED_TIMEOUT_SECONDS),
            false => ("Ignore", route.fail_open_timeout_seconds),
        };
        Webhook {
            name: format!("{}.{GROUP}", spec.name),
            client_config: WebhookClientConfig { ca_bundle, service, url },
            admission_review_versions: vec!["v1".into()],
            failure_policy: Some(failure_policy.into()),
            timeout_seconds: Some(timeout_seconds),
            side_effects: "NoneOnDryRun".into(),
            match_policy: Some("Equivalent".into()),
            match_conditions: Some(spec.match_conditions).filter(|it| !it.is_empty()),
            namespace_selector: Some(spec.namespace_selector),
            object_selector: Some(LabelSelector::default()),
            reinvocation_policy: None,
            rules: Some(spec.rules),
        }
    }

    /// Returns the stored webhooks of `route` with the current CA bundle. A feature uses them while
    /// its policies cannot be listed, so that a restart removes no webhook.
    pub(crate) fn keep_stored(&self, route: Route) -> Vec<Webhook> {
        let mut webhooks = self.stored_webhooks.to_vec();
        webhooks.retain_mut(|Webhook { client_config, .. }| {
            client_config.ca_bundle = Some(ByteString(self.ca_bundle.into()));
            let service_path = client_config.service.as_ref().and_then(|it| it.path.as_ref());
            service_path.or(client_config.url.as_ref()).is_some_and(|it| it.ends_with(route.path))
        });
        webhooks
    }
}
