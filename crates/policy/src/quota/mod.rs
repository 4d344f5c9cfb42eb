//! Quotas: `standard` has Kubernetes' own keys, and `custom` sums any field of any kind.

pub mod custom;
pub mod denial;
pub(crate) mod kinds;
mod policy_selector;
mod readiness;
mod reference;
pub mod standard;
pub mod webhook_rules;

pub use reference::{QuotaKind, QuotaReference};

const SELECTORS_PATH: &str = "spec.namespaceSelectors";
