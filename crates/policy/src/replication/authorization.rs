//! The service account that a replication impersonates, and its author's permission to use it.

use plimsoll_api::AccountReference;

use super::Id;

pub fn format_username(account: &AccountReference) -> String {
    format!("system:serviceaccount:{}:{}", account.namespace, account.name)
}

/// The denial for an author who may not impersonate the account. An empty `name` means every
/// service account in the namespace, or in the cluster.
pub fn describe_impersonation_denial(
    id: &Id,
    AccountReference { namespace, name }: &AccountReference,
) -> String {
    match name.as_str() {
        "" => format!(
            "{id} names no account; set spec.serviceAccount to one that you may impersonate"
        ),
        _ => format!(
            "{id} would act as the service account {namespace}/{name}, which you may not \
             impersonate; name another in spec.serviceAccount, or ask for that permission"
        ),
    }
}
