//! One type for both kinds of webhook configuration, and the cache of the stored objects.

use std::ops::{Index, IndexMut};

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::Versioned;
use plimsoll_runtime::informer::object_cache::ObjectCache;
use serde::{Deserialize, Serialize};

use crate::certificates::KeyPair;
use crate::names::BREAK_GLASS_ANNOTATION;

/// A validating webhook has the fields of a mutating one, except for `reinvocationPolicy`.
pub(crate) type Webhook = MutatingWebhook;

/// Both configurations always exist, even with no webhook, so that one command can suspend both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WebhookType {
    Validating,
    Mutating,
}

impl WebhookType {
    pub(crate) const ALL: [Self; 2] = [Self::Validating, Self::Mutating];

    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Validating => "ValidatingWebhookConfiguration",
            Self::Mutating => "MutatingWebhookConfiguration",
        }
    }

    pub(crate) fn endpoint(self) -> ResourceEndpoint {
        match self {
            Self::Validating => ResourceEndpoint::for_type::<ValidatingWebhookConfiguration>(),
            Self::Mutating => ResourceEndpoint::for_type::<MutatingWebhookConfiguration>(),
        }
    }
}

/// One value for each [`WebhookType`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PerWebhookType<T> {
    validating: T,
    mutating: T,
}

impl<T> PerWebhookType<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.validating, &self.mutating].into_iter()
    }
}

impl<T> Index<WebhookType> for PerWebhookType<T> {
    type Output = T;

    fn index(&self, webhook_type: WebhookType) -> &T {
        match webhook_type {
            WebhookType::Validating => &self.validating,
            WebhookType::Mutating => &self.mutating,
        }
    }
}

impl<T> IndexMut<WebhookType> for PerWebhookType<T> {
    fn index_mut(&mut self, webhook_type: WebhookType) -> &mut T {
        match webhook_type {
            WebhookType::Validating => &mut self.validating,
            WebhookType::Mutating => &mut self.mutating,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WebhookConfiguration {
    api_version: String,
    kind: String,
    pub metadata: ObjectMeta,
    webhooks: Option<Vec<Webhook>>,
}

impl WebhookConfiguration {
    pub(super) fn new(
        webhook_type: WebhookType,
        metadata: ObjectMeta,
        webhooks: Vec<Webhook>,
    ) -> Self {
        Self {
            api_version: "admissionregistration.k8s.io/v1".into(),
            kind: webhook_type.kind().into(),
            metadata,
            webhooks: Some(webhooks),
        }
    }

    pub(crate) fn webhooks(&self) -> &[Webhook] {
        self.webhooks.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(BREAK_GLASS_ANNOTATION))
    }

    /// Whether the `caBundle` of every webhook has the authorities of `pair`.
    fn trusts_key_pair(&self, pair: &KeyPair) -> bool {
        self.webhooks().iter().all(|webhook| {
            let bundle = webhook.client_config.ca_bundle.as_ref();
            let trusted = bundle.and_then(|it| pem::parse_many(&it.0).ok()).unwrap_or_default();
            pair.authorities.iter().all(|authority| trusted.contains(authority))
        })
    }
}

impl Versioned for WebhookConfiguration {
    fn raw_resource_version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

/// The two configurations as the API server stores them. Every replica watches them.
pub(crate) type StoredConfigurations = PerWebhookType<ObjectCache<WebhookConfiguration>>;

impl StoredConfigurations {
    /// Whether both configurations exist, and every webhook in them accepts `pair`.
    pub(crate) fn trust_key_pair(&self, pair: &KeyPair) -> bool {
        self.iter().all(|it| it.borrow().as_present().is_some_and(|it| it.trusts_key_pair(pair)))
    }

    pub(crate) fn is_any_suspended(&self) -> bool {
        self.iter().any(|it| it.borrow().as_present().is_some_and(|it| it.is_suspended()))
    }
}
