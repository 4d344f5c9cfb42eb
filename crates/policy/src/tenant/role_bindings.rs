//! Builds the RoleBindings of a Tenant's owners and of its `additionalRoleBindings`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::Subject as RbacSubject;
use plimsoll_api::{Subject, SubjectKind, TenantSpec};
use serde_json::json;

use super::desired_objects::{build_hashed_name, deduplicate};
use super::subjects::{RBAC_GROUP, validate_subject_name};
use super::validator::Validator;
use super::{
    DesiredObject, LabelsAndAnnotations, ManagedKind, NAME_PREFIX, Owners, to_rbac_subject,
};
use crate::common::text::quote_text;

fn build_role_binding(
    name: String,
    role: &str,
    subjects: &[RbacSubject],
    meta: LabelsAndAnnotations,
) -> DesiredObject {
    let role = json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": role});
    DesiredObject::new(
        ManagedKind::RoleBinding,
        name,
        &json!({"roleRef": role, "subjects": subjects}),
        meta,
    )
}

/// Builds one RoleBinding for each role, so that a change of owners takes one write per role.
pub(super) fn build_owner_bindings(owners: &Owners) -> Vec<DesiredObject> {
    let mut by_role = BTreeMap::<_, BTreeSet<_>>::new();
    for (role, subject) in owners.list_grants() {
        by_role.entry(role).or_default().insert(subject);
    }
    let bindings = by_role.into_iter().map(|(role, subjects)| {
        let subjects = Vec::from_iter(subjects.into_iter().map(to_rbac_subject));
        build_role_binding(
            format!("{NAME_PREFIX}owners-{role}"),
            role,
            &subjects,
            LabelsAndAnnotations::default(),
        )
    });
    bindings.collect()
}

pub(super) fn compile_additional_bindings(
    validator: &mut Validator,
    spec: &TenantSpec,
) -> Vec<DesiredObject> {
    deduplicate(validator.compile_each(
        "spec.additionalRoleBindings",
        &spec.additional_role_bindings,
        |validator, path, entry| {
            let role = validator
                .validate_role(&format!("{path}.clusterRoleName"), &entry.cluster_role_name);
            let subjects = validator.compile_each(
                &format!("{path}.subjects"),
                &entry.subjects,
                compile_binding_subject,
            );
            let meta = validator.validate_metadata(path, &entry.metadata);
            let empty_error =
                entry.subjects.is_empty().then(|| "at least one subject is needed".into());
            validator.reject_if_some(&format!("{path}.subjects"), empty_error)?;
            let name = build_hashed_name(&json!([role, subjects, json!(meta.maps()).to_string()]));
            Some(build_role_binding(name, &role?, &subjects, meta))
        },
    ))
}

fn compile_binding_subject(
    validator: &mut Validator,
    path: &str,
    subject: &RbacSubject,
) -> Option<RbacSubject> {
    let RbacSubject { api_group, kind, name, namespace } = subject.clone();
    let (api_group, namespace) =
        (api_group.unwrap_or_default(), namespace.filter(|it| !it.is_empty()));
    let (group, error) = match kind.as_str() {
        "User" | "Group" if namespace.is_some() => {
            (RBAC_GROUP, Some(format!("a {kind} has no namespace; remove it")))
        }
        "User" | "Group" => (
            RBAC_GROUP,
            validate_subject_name(&Subject { kind: SubjectKind::User, name: name.clone() }),
        ),
        "ServiceAccount" => {
            // A subject with no namespace means the service account of that name in each of the
            // Tenant's namespaces.
            let name =
                format!("system:serviceaccount:{}:{name}", namespace.as_deref().unwrap_or("a"));
            let error = validate_subject_name(&Subject { kind: SubjectKind::ServiceAccount, name });
            (
                "",
                error.map(|_| {
                    "give the account's own name in name, and its namespace in namespace".into()
                }),
            )
        }
        _ => (
            "",
            Some(format!(
                "{} is not a kind of subject; use User, Group or ServiceAccount",
                quote_text(&kind)
            )),
        ),
    };
    let group_error = (!api_group.is_empty() && api_group != group)
        .then(|| "apiGroup does not match the subject's kind; omit it".into());
    validator.reject_if_some(path, error.or(group_error))?;
    Some(RbacSubject { api_group: Some(group.into()), kind, name, namespace })
}
