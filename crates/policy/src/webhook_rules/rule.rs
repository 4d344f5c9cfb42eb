//! The operations and resources that a webhook matches.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;

pub(crate) const CREATE: &[&str] = &["CREATE"];
pub(crate) const UPDATE: &[&str] = &["UPDATE"];
pub(crate) const WRITES: &[&str] = &["CREATE", "UPDATE"];
pub(crate) const WRITES_AND_DELETES: &[&str] = &["CREATE", "UPDATE", "DELETE"];
/// The subresources can also change labels.
pub(crate) const NAMESPACE_RESOURCES: &[&str] =
    &["namespaces", "namespaces/finalize", "namespaces/status"];

pub(crate) fn build_rule(
    operations: &[&str],
    group: &str,
    version: &str,
    resources: &[&str],
) -> RuleWithOperations {
    let to_strings = |items: &[&str]| Some(items.iter().map(|&item| item.to_owned()).collect());
    RuleWithOperations {
        operations: to_strings(operations),
        api_groups: to_strings(&[group]),
        api_versions: to_strings(&[version]),
        resources: to_strings(resources),
        scope: Some("Namespaced".into()),
    }
}

pub(crate) fn build_cluster_rule(
    operations: &[&str],
    (group, version): (&str, &str),
    resources: &[&str],
) -> RuleWithOperations {
    RuleWithOperations {
        scope: Some("Cluster".into()),
        ..build_rule(operations, group, version, resources)
    }
}

pub(crate) fn build_versioned_rule(
    operations: &[&str],
    group: &str,
    versions: &[&str],
    plural: &str,
) -> RuleWithOperations {
    let api_versions = Some(versions.iter().map(|&version| version.to_owned()).collect());
    RuleWithOperations { api_versions, ..build_rule(operations, group, "", &[plural]) }
}
