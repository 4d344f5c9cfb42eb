//! Pod Security levels, and the cluster's default level.

use crate::common::text::quote_text;

/// The empty namespace in which a dry run reveals the cluster's default level.
pub const PROBE_NAMESPACE: &str = "plimsoll-pod-security";

/// A Pod Security level, from the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Privileged, Self::Baseline, Self::Restricted];

    pub fn name(self) -> &'static str {
        ["privileged", "baseline", "restricted"][self as usize]
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }
}

/// The level for a namespace whose Tenant sets none: `baseline`, or the cluster's default if that
/// is stricter.
#[derive(Clone, Debug, PartialEq)]
pub enum DefaultLevel {
    Known(Level),
    /// Holds the reason why the level could not be determined.
    Unknown(String),
}

impl Default for DefaultLevel {
    fn default() -> Self {
        Self::Known(Level::Baseline)
    }
}

impl DefaultLevel {
    /// Interprets the dry run of a pod that only `restricted` forbids, in a namespace that has no
    /// `enforce` label and warns at `restricted`. The warning proves that Pod Security admission
    /// evaluated the pod and admitted it, even if a later plugin then denied it.
    pub fn from_dry_run(denial: Option<&str>, warnings: &[String]) -> Self {
        if denial.is_some_and(|message| message.contains("violates PodSecurity \"restricted")) {
            Self::Known(Level::Restricted)
        } else if warnings.iter().any(|warning| warning.contains("would violate PodSecurity")) {
            Self::Known(Level::Baseline)
        } else {
            let reason = denial.unwrap_or("Pod Security admission did not evaluate it");
            Self::Unknown(format!("a dry run of a pod in {PROBE_NAMESPACE} failed: {reason}"))
        }
    }

    pub fn get_level(&self) -> Option<Level> {
        if let Self::Known(level) = self { Some(*level) } else { None }
    }
}

/// Pod Security admission rejects a namespace with an invalid level or version.
pub(super) fn validate_pod_security_label(key: &str, value: &str) -> Option<String> {
    let name = key.strip_prefix("pod-security.kubernetes.io/")?;
    let is_minor_version = |text: &str| text.parse::<u32>().is_ok_and(|it| it.to_string() == text);
    let (is_valid, expected) = match name {
        "enforce" | "audit" | "warn" => {
            (Level::parse(value).is_some(), "privileged, baseline or restricted")
        }
        "enforce-version" | "audit-version" | "warn-version" => (
            value == "latest" || value.strip_prefix("v1.").is_some_and(is_minor_version),
            "latest or a version such as v1.34",
        ),
        _ => return None,
    };
    (!is_valid).then(|| format!("{} is not a value of {key}; use {expected}", quote_text(value)))
}
