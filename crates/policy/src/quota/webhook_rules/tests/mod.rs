mod examples;
mod properties;

use crate::Labels;
use crate::common::selector::Selector;
use crate::webhook_rules::WebhookSpec;

impl WebhookSpec {
    /// Whether the API server applies this webhook in a namespace with `labels`.
    fn selects(&self, labels: &Labels) -> bool {
        Selector::compile(&self.namespace_selector, "").unwrap().matches(labels)
    }
}
