//! The tenancy settings of the PlimsollConfiguration, compiled.

use plimsoll_api::{NAMESPACE_OWNER_ROLE, PlimsollConfigurationSpec, Subject, SubjectKind};

use super::parse_account_namespace;
use super::subjects::validate_subject_name;
use super::validator::{RegexField, Validator};
use crate::common::administrator::{AdministratorStatus, Administrators, Caller, Subjects};
use crate::{ClusterSettings, FieldError};

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub administrators: Administrators,
    pub allows_promotion: bool,
    pub errors: Vec<FieldError>,
    pub(crate) cluster: ClusterSettings,
    pub(crate) ignored_groups: Subjects,
    /// `spec.administrators`, without the subjects in `spec.neverAdministrators`.
    pub(super) listed_administrators: Vec<Subject>,
    pub(super) users: Vec<Subject>,
    pub(super) forces_prefix: bool,
    pub(super) protected_namespaces: RegexField,
    pub(super) administration_roles: Vec<String>,
    pub(super) promotion_roles: Vec<String>,
}

impl Settings {
    pub fn compile(spec: &PlimsollConfigurationSpec, own_namespace: &str) -> Self {
        let mut validator = Validator::default();
        let never_administrators = validator.compile_each(
            "spec.neverAdministrators",
            &spec.never_administrators,
            Validator::validate_subject,
        );
        let mut listed_administrators = validator.compile_each(
            "spec.administrators",
            &spec.administrators,
            Validator::validate_subject,
        );
        listed_administrators.retain(|subject| !never_administrators.contains(subject));
        let ignored_groups = validator.compile_each(
            "spec.ignoreUserWithGroups",
            &spec.ignore_user_with_groups,
            |validator, path, name| {
                let group = Subject { kind: SubjectKind::Group, name: name.clone() };
                validator.reject_if_some(path, validate_subject_name(&group)).map(|()| group)
            },
        );
        let roles = spec.rbac.clone().unwrap_or_default();
        let mut validate_roles = |field: &str, names: Option<Vec<String>>| {
            validator.validate_roles(
                &format!("spec.rbac.{field}"),
                names.as_deref(),
                &[NAMESPACE_OWNER_ROLE],
            )
        };
        Self {
            administration_roles: validate_roles(
                "administrationClusterRoles",
                roles.administration_cluster_roles,
            ),
            promotion_roles: validate_roles("promotionClusterRoles", roles.promotion_cluster_roles),
            administrators: Administrators::new(spec),
            allows_promotion: spec.allow_service_account_promotion,
            cluster: ClusterSettings::new(own_namespace, spec),
            ignored_groups: ignored_groups.iter().collect(),
            listed_administrators,
            users: validator.compile_each("spec.users", &spec.users, Validator::validate_subject),
            forces_prefix: spec.force_tenant_prefix,
            protected_namespaces: validator
                .compile_regex("spec.protectedNamespaceRegex", &spec.protected_namespace_regex),
            errors: validator.errors,
        }
    }

    /// The subjects of [`ADMINISTRATOR_ROLE`](super::ADMINISTRATOR_ROLE).
    pub fn get_listed_administrators(&self) -> &[Subject] {
        &self.listed_administrators
    }

    pub fn exempt_namespaces(&self) -> &[String] {
        &self.cluster.exempt_namespaces
    }

    pub fn is_exempt(&self, namespace: &str) -> bool {
        self.cluster.is_exempt(namespace)
    }

    pub fn is_never_administrator(&self, caller: Caller<'_>) -> bool {
        self.administrators.get_status(caller) == AdministratorStatus::Denied
    }

    /// Whether `caller` is never treated as an owner, even if one of its groups is an owner.
    pub fn ignores(&self, caller: Caller<'_>) -> bool {
        self.ignored_groups.contains(caller)
            || parse_account_namespace(caller.username) == Some("kube-system")
    }
}
