//! Prevents a team from taking over nodes, through the Pod Security level and OpenShift keys of its
//! namespaces.
//!
//! A namespace's label overrides the cluster's default level, even with a weaker one. The default
//! label is therefore `baseline` only if the cluster's default is known to be no stricter.

use plimsoll_api::{ENFORCE_LABEL, Mode};

pub use super::keys::DEFAULT_LEVEL_ANNOTATION;
pub use super::pod_security_level::{DefaultLevel, Level, PROBE_NAMESPACE};
use super::{LabelsAndAnnotations, Namespace, Tenant};

pub const WARN_LABEL: &str = "pod-security.kubernetes.io/warn";
pub(crate) const VERSION_LABEL: &str = "pod-security.kubernetes.io/enforce-version";
/// Earlier versions of the `restricted` level lack some of its main checks.
pub(crate) const MIN_MINOR_VERSION: u32 = 25;
/// The keys under `openshift.io/` that grant nothing.
pub(crate) const DESCRIPTIVE_OPENSHIFT_KEYS: [&str; 2] =
    ["openshift.io/description", "openshift.io/display-name"];

/// Whether a label or annotation can change what OpenShift allows in a namespace.
pub(super) fn is_openshift_key(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    (domain == "openshift.io" || domain.ends_with(".openshift.io"))
        && !DESCRIPTIVE_OPENSHIFT_KEYS.contains(&key)
}

fn is_outdated_version(version: &str) -> bool {
    let minor = version.strip_prefix("v1.").and_then(|minor| minor.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < MIN_MINOR_VERSION)
}

impl Namespace {
    /// The Pod Security label that Plimsoll has set by default, unless it has been changed since.
    pub(super) fn get_default_label(&self) -> Option<(&'static str, Level)> {
        let (key, level) = self.meta.annotations.get(DEFAULT_LEVEL_ANNOTATION)?.split_once('=')?;
        let key = [ENFORCE_LABEL, WARN_LABEL].into_iter().find(|label| *label == key)?;
        let level = Level::parse(level).filter(|level| *level > Level::Privileged)?;
        (self.meta.label(key) == Some(level.name())).then_some((key, level))
    }

    pub(super) fn remove_default_label(&mut self) {
        if let Some((key, _)) = self.get_default_label()
            && !self.meta.get_managed_entries().labels.contains_key(key)
        {
            self.meta.labels.set(key, None);
        }
        self.meta.annotations.set(DEFAULT_LEVEL_ANNOTATION, None);
    }

    /// Sets the label for `level`, unless the Tenant or a user has chosen one. Audit only warns.
    pub(super) fn set_default_label(&mut self, mode: Mode, level: Level) {
        self.remove_default_label();
        let key = if mode == Mode::Enforce { ENFORCE_LABEL } else { WARN_LABEL };
        if ![ENFORCE_LABEL, key].iter().any(|key| self.meta.labels.contains_key(key)) {
            self.meta.labels.set(key, Some(level.name()));
            let annotation = format!("{key}={}", level.name());
            self.meta.annotations.set(DEFAULT_LEVEL_ANNOTATION, Some(&annotation));
        }
    }
}

impl Tenant {
    /// Whether `namespace` must wait for the default level before it admits workloads.
    pub fn needs_pod_security_label(&self, namespace: &Namespace) -> bool {
        self.mode == Mode::Enforce && !namespace.meta.labels.contains_key(ENFORCE_LABEL)
    }

    /// Whether `namespace` has no level but the default one.
    pub fn relies_on_default_level(&self, namespace: &Namespace) -> bool {
        self.needs_pod_security_label(namespace)
            || namespace.get_default_label().is_some_and(|(key, _)| key == ENFORCE_LABEL)
    }

    /// Returns the levels that an owner may choose even if they are weaker than the current one.
    pub(super) fn get_optional_levels(&self) -> Vec<Level> {
        let required = self.key_rules.required[0].get(ENFORCE_LABEL);
        let is_optional = |level: &Level| {
            self.mode == Mode::Audit
                || required
                    .is_some_and(|(text, regex)| text.is_empty() || regex.allows(level.name()))
        };
        Level::ALL.into_iter().filter(is_optional).collect()
    }

    /// Returns the reason to deny a non-administrator's change of the Pod Security labels from
    /// `old` to `new`. `managed` is the Tenant's managed metadata for `new`.
    pub(super) fn check_pod_security(
        &self,
        old: Option<&Namespace>,
        new: &Namespace,
        managed: &LabelsAndAnnotations,
        default_level: Level,
    ) -> Option<String> {
        let get_change = |key: &str| {
            let values = [old, Some(new)].map(|it| it.and_then(|it| it.meta.label(key)));
            // If the Tenant sets or requires the label, its own rules decide which values are
            // allowed.
            let is_regulated =
                managed.labels.contains_key(key) || self.key_rules.required[0].contains_key(key);
            (values[0] != values[1] && !is_regulated).then_some(values)
        };
        let is_default = old.is_none() && new.get_default_label().is_some();
        if let Some([old_level, new_level]) = get_change(ENFORCE_LABEL).filter(|_| !is_default) {
            let old_level = old_level.and_then(Level::parse).unwrap_or(default_level);
            let new_level = new_level.and_then(Level::parse);
            if new_level == Some(Level::Privileged)
                || new_level.unwrap_or(Level::Privileged) < old_level
            {
                return Some(format!(
                    "lets only an administrator lower the label {ENFORCE_LABEL} or set it to privileged; keep it at {}, or ask an administrator",
                    old_level.max(Level::Baseline).name()
                ));
            }
        }
        get_change(VERSION_LABEL)?[1].filter(|version| is_outdated_version(version)).map(|_| {
            format!(
                "lets only an administrator set the label {VERSION_LABEL} below v1.{MIN_MINOR_VERSION}; use latest"
            )
        })
    }
}
