//! The webhooks of the autoscaler checks.

use super::{Kind, Rule, Rules};
use crate::webhook_rules::{
    WRITES, WebhookSpec, build_spec_change_condition, build_versioned_rule,
    select_non_exempt_namespaces,
};

/// The webhooks for the installed `kinds` of vertical autoscaler. All fail open.
pub fn build_autoscaler_webhooks(
    kinds: &[Kind],
    rules: &Rules,
    exempt_namespaces: &[String],
) -> Vec<WebhookSpec> {
    if kinds.is_empty() || !rules.is_any_enabled() {
        return Vec::new();
    }
    let build_webhook = |name: &str, rules, match_conditions| WebhookSpec {
        name: name.into(),
        fail_closed: false,
        namespace_selector: select_non_exempt_namespaces(exempt_namespaces),
        rules,
        match_conditions,
    };
    let vertical =
        kinds.iter().map(|it| build_versioned_rule(WRITES, it.group(), it.versions(), it.plural()));
    let horizontal =
        build_versioned_rule(WRITES, "autoscaling", &["v2"], "horizontalpodautoscalers");
    let horizontal = (rules.is_enabled(Rule::Horizontal)).then(|| {
        build_webhook(
            "horizontal-autoscalers",
            vec![horizontal],
            vec![build_spec_change_condition()],
        )
    });
    [build_webhook("autoscalers", vertical.collect(), Vec::new())]
        .into_iter()
        .chain(horizontal)
        .collect()
}
