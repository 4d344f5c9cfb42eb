//! A quota feature with no cluster, for unit tests. Its informers' sinks are called directly.

use std::sync::Arc;

use plimsoll_policy::quota::QuotaKind;
use serde_json::{Value, json};

use super::informers::{NamespaceSink, QuotaSink};
use super::state::Quotas;
use crate::context::Context;
use crate::features::testing::deliver_list;

pub(super) const QUOTA_UID: &str = "uid-of-shop";

/// Returns the feature with the namespace `web`, and a GlobalResourceQuota `shop` that selects it.
pub(super) fn build_quotas(mode: &str, hard: Value) -> Arc<Quotas> {
    let (quotas, _actions) = Quotas::new(Context::for_test());
    let namespace = json!({"name": "web", "resourceVersion": "1", "labels": {"team": "shop"}});
    deliver_list(&NamespaceSink(quotas.clone()), &[json!({"metadata": namespace})]);
    let selectors = json!([{"matchLabels": {"team": "shop"}}]);
    let quota = json!({
        "metadata": {"name": "shop", "uid": QUOTA_UID, "generation": 1, "resourceVersion": "1"},
        "spec": {"mode": mode, "namespaceSelectors": selectors, "quota": {"hard": hard}},
    });
    deliver_list(&QuotaSink { quotas: quotas.clone(), kind: QuotaKind::Resource }, &[quota]);
    quotas
}
