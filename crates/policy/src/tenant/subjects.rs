//! Conversions and checks of users, groups and service accounts.

use k8s_openapi::api::rbac::v1::Subject as RbacSubject;
use plimsoll_api::{Subject, SubjectKind};

use crate::common::administrator::Caller;
use crate::common::names::{is_dns_label, is_subdomain};
use crate::common::text::quote_text;

const MAX_SUBJECT_BYTES: usize = 1_024;
pub(super) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Returns the namespace in the user name of a service account.
pub fn parse_account_namespace(username: &str) -> Option<&str> {
    Some(username.strip_prefix("system:serviceaccount:")?.split_once(':')?.0)
}

/// Returns the namespace in a service account's user name or in a
/// `system:serviceaccounts:NAMESPACE` group.
pub fn parse_subject_namespace(name: &str) -> Option<&str> {
    parse_account_namespace(name).or(name.strip_prefix("system:serviceaccounts:"))
}

/// Returns the user, service account and group subjects that match `caller`.
pub(super) fn list_caller_subjects(caller: Caller<'_>) -> impl Iterator<Item = Subject> {
    let by_name =
        [SubjectKind::User, SubjectKind::ServiceAccount].map(|kind| (kind, caller.username));
    let groups = caller.groups.iter().map(|group| (SubjectKind::Group, group.as_str()));
    by_name.into_iter().chain(groups).map(|(kind, name)| Subject { kind, name: name.into() })
}

/// Converts a subject to the form that the API server stores in a RoleBinding.
pub fn to_rbac_subject(Subject { kind, name }: &Subject) -> RbacSubject {
    let account = name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    let (api_group, namespace, name) =
        match account.filter(|_| *kind == SubjectKind::ServiceAccount) {
            Some((namespace, name)) => (None, Some(namespace.into()), name.into()),
            None => (Some(RBAC_GROUP.into()), None, name.clone()),
        };
    RbacSubject { api_group, kind: kind.as_str().into(), name, namespace }
}

/// Converts a subject of a binding in `binding_namespace`, which is empty for a ClusterRoleBinding.
pub fn from_rbac_subject(
    RbacSubject { kind, name, namespace, .. }: &RbacSubject,
    binding_namespace: &str,
) -> Subject {
    let account_namespace =
        namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(binding_namespace);
    let (kind, name) = match kind.as_str() {
        "Group" => (SubjectKind::Group, name.clone()),
        "User" => (SubjectKind::User, name.clone()),
        _ => (
            SubjectKind::ServiceAccount,
            format!("system:serviceaccount:{account_namespace}:{name}"),
        ),
    };
    Subject { kind, name }
}

pub(super) fn validate_subject_name(Subject { kind, name }: &Subject) -> Option<String> {
    if *kind == SubjectKind::ServiceAccount {
        let is_valid = parse_account_namespace(name).is_some_and(|namespace| {
            is_dns_label(namespace) && name.splitn(4, ':').nth(3).is_some_and(is_subdomain)
        });
        return (!is_valid).then(|| {
            format!(
                "{} is not a service account; write system:serviceaccount:NAMESPACE:NAME",
                quote_text(name)
            )
        });
    }
    let is_valid = (1..=MAX_SUBJECT_BYTES).contains(&name.len())
        && name.trim() == name
        && !name.contains(char::is_control);
    (!is_valid).then(|| {
        format!(
            "{} is not a name; give 1 to {MAX_SUBJECT_BYTES} bytes on one line, with no space at either end",
            quote_text(name)
        )
    })
}
