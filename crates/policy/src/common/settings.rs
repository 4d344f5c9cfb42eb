//! The settings of the PlimsollConfiguration that apply to every policy.

use plimsoll_api::{Mode, PlimsollConfigurationSpec};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSettings {
    /// `Audit` overrides the mode of every policy.
    pub mode: Mode,
    /// The namespace that Plimsoll runs in.
    pub own_namespace: String,
    /// The namespaces that no policy applies to, sorted and without duplicates.
    pub exempt_namespaces: Vec<String>,
}

impl ClusterSettings {
    /// `kube-system` and `own_namespace` are exempt in addition to `spec.exemptNamespaces`.
    pub fn new(own_namespace: &str, spec: &PlimsollConfigurationSpec) -> Self {
        let mut exempt_namespaces = spec.exempt_namespaces.clone();
        exempt_namespaces.extend(["kube-system".into(), own_namespace.into()]);
        exempt_namespaces.sort();
        exempt_namespaces.dedup();
        Self { mode: spec.mode, own_namespace: own_namespace.into(), exempt_namespaces }
    }

    pub fn is_exempt(&self, namespace: &str) -> bool {
        self.exempt_namespaces.binary_search_by(|name| name.as_str().cmp(namespace)).is_ok()
    }

    /// Whether a policy in `policy_mode` denies requests instead of warning.
    pub fn is_enforced(&self, policy_mode: Mode) -> bool {
        policy_mode.enforces_under(self.mode)
    }

    pub fn get_effective_mode(&self, policy_mode: Mode) -> Mode {
        if self.is_enforced(policy_mode) { Mode::Enforce } else { Mode::Audit }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::decode;

    #[test]
    fn listed_and_system_namespaces_are_exempt() {
        let spec = decode(&json!({"exemptNamespaces": ["tools", "kube-system", "argo"]}));
        let settings = ClusterSettings::new("operator", &spec);
        assert_eq!(settings.exempt_namespaces, ["argo", "kube-system", "operator", "tools"]);
        assert!(settings.exempt_namespaces.iter().all(|name| settings.is_exempt(name)));
        assert!(!settings.is_exempt("shop") && !settings.is_exempt(""));
    }

    #[test]
    fn audit_in_the_cluster_or_the_policy_is_effective() {
        use Mode::{Audit, Enforce};
        for (mode, policy_mode, expected) in [
            (Enforce, Enforce, Enforce),
            (Enforce, Audit, Audit),
            (Audit, Enforce, Audit),
            (Audit, Audit, Audit),
        ] {
            let settings = ClusterSettings { mode, ..ClusterSettings::default() };
            assert_eq!(settings.get_effective_mode(policy_mode), expected);
        }
    }
}
