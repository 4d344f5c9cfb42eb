//! Helpers for this crate's tests.

use plimsoll_api::GlobalResourceQuotaSpec;
use plimsoll_quantity::Quantity;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Labels;
use crate::quota::standard::Quota;

pub(crate) fn parse_quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

/// Decodes `value` from JSON text, as admission requests and watch events are decoded.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

pub(crate) fn build_labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

pub(crate) fn build_quota_spec(selectors: Value, quota: Value) -> GlobalResourceQuotaSpec {
    decode(&json!({"namespaceSelectors": selectors, "quota": quota}))
}

pub(crate) fn compile_valid_quota(selectors: Value, quota: Value) -> Quota {
    let (quota, errors) = Quota::compile("limit", &build_quota_spec(selectors, quota));
    assert_eq!(errors, []);
    quota
}

pub(crate) fn build_term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}

/// A configuration for `case_count` cases, seeded by `PLIMSOLL_SEED`.
pub(crate) fn build_proptest_config(case_count: u32) -> Config {
    let seed = std::env::var("PLIMSOLL_SEED").map_or(1, |text| text.parse().unwrap());
    Config { rng_seed: RngSeed::Fixed(seed), ..Config::with_cases(case_count) }
}
