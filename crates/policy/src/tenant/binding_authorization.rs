//! Denies team-created RoleBindings that name a Tenant owner, because Plimsoll could not revoke
//! those when the ownership ends.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::Subject as RbacSubject;
use plimsoll_api::{Subject, SubjectKind};

use super::{Denial, ResolvedTenant, from_rbac_subject, parse_subject_namespace};
use crate::common::administrator::Caller;
use crate::common::text::truncate_text;

impl ResolvedTenant {
    /// Returns a denial if a non-administrator adds an owner to a RoleBinding in `namespace`. `old`
    /// and `new` are its subjects before and after the write.
    pub fn check_binding_subjects(
        &self,
        caller: Caller<'_>,
        namespace: &str,
        [old, new]: [&[RbacSubject]; 2],
    ) -> Option<Denial> {
        let is_owner = |subject: &Subject| match subject.kind {
            SubjectKind::Group => self.explicit_owners.0.contains_key(subject),
            _ if subject.name == caller.username => self.owners.includes(caller),
            // Software installed in a namespace binds roles to its own service accounts.
            SubjectKind::ServiceAccount
                if parse_subject_namespace(&subject.name) == Some(namespace) =>
            {
                false
            }
            _ => self.explicit_owners.includes(Caller { username: &subject.name, groups: &[] }),
        };
        let filter_owners = |subjects: &[RbacSubject]| {
            Vec::from_iter(
                subjects.iter().map(|it| from_rbac_subject(it, namespace)).filter(is_owner),
            )
        };
        let old_owners = BTreeSet::from_iter(filter_owners(old));
        let added_owner = filter_owners(new).into_iter().find(|it| !old_owners.contains(it))?;
        Some(self.tenant.deny_always(&format!(
            "gives its owners their roles itself, so that those end with the ownership; remove {} \
             from this RoleBinding, or ask an administrator to add the role to the Tenant",
            truncate_text(&added_owner.name, 200)
        )))
    }
}
