//! The data that the chart's templates read: CRDs, RBAC rules and admission policies.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_operator::build_rbac_rules;
use plimsoll_policy::tenant::webhook_rules::build_static_policies;

pub(crate) const DIRECTORY: &str = "charts/plimsoll/generated";

/// Returns the path and the YAML of each file.
pub(crate) fn generate_inputs() -> Result<Vec<(String, String)>> {
    let rules = build_rbac_rules("plimsoll").list_rules_by_role();
    let mut files = vec![(format!("{DIRECTORY}/rules.yaml"), plimsoll::to_yaml(&[rules])?)];
    let policies = BTreeMap::from([("items", build_static_policies())]);
    files.push((format!("{DIRECTORY}/admission-policies.yaml"), plimsoll::to_yaml(&[policies])?));
    for crd in plimsoll_api::crds() {
        let path = format!("{DIRECTORY}/crds/{}.yaml", crd.spec.names.plural);
        files.push((path, plimsoll::to_yaml(&[crd])?));
    }
    Ok(files)
}
