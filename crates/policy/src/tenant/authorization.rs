//! Authorizes writes to a Tenant's namespaces and to the objects that Plimsoll manages in them.
//!
//! An update is authorized against the Tenant of the stored namespace, never that of the submitted
//! one.

use plimsoll_api::{CORDONED_LABEL, Mode, PROMOTE_LABEL, TENANT_LABEL};

use super::keys::LAST_APPLIED_ANNOTATION;
use super::namespace::LAST_BINDINGS_DENIAL;
use super::pod_security_level::PROBE_NAMESPACE;
use super::{Namespace, ResolvedTenant, Tenant, TenantRegistry};
use crate::common::administrator::Caller;
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::{format_list, quote_text, truncate_text};

pub(super) const ASK_ADMINISTRATOR: &str = "ask an administrator";

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub message: String,
    /// False if the denial is only a warning, because the rule is subject to Audit mode and the
    /// Tenant is in Audit.
    pub is_enforced: bool,
}

type AuthorizationResult = Result<(), Denial>;

fn build_enforced_denial(message: String) -> Denial {
    Denial { message, is_enforced: true }
}

/// The first denial that is enforced, or else the first that only warns.
fn select_strictest(results: impl IntoIterator<Item = AuthorizationResult>) -> AuthorizationResult {
    let denials = results.into_iter().filter_map(Result::err);
    denials.min_by_key(|denial| !denial.is_enforced).map_or(Ok(()), Err)
}

fn format_username(caller: Caller<'_>) -> String {
    truncate_text(caller.username, 200)
}

impl Tenant {
    pub(super) fn deny_always(&self, reason: &str) -> Denial {
        let subject = if self.is_deleted { "The deleted Tenant" } else { "Tenant" };
        build_enforced_denial(format!("{subject} {} {reason}.", self.name))
    }

    pub(super) fn deny_unless_audit(&self, reason: &str) -> Denial {
        Denial { is_enforced: self.mode == Mode::Enforce, ..self.deny_always(reason) }
    }

    fn check_not_cordoned(&self) -> AuthorizationResult {
        if self.is_cordoned {
            return Err(self.deny_always(&format!("is cordoned; {ASK_ADMINISTRATOR} to lift that")));
        }
        Ok(())
    }

    /// Denies a write in `namespace` if the Tenant is cordoned, or if `is_labelled` says that the
    /// namespace has the cordon label.
    pub fn check_cordon(&self, namespace: &str, is_labelled: bool) -> Option<Denial> {
        let remover = if self.is_deleted { "an administrator" } else { "an owner" };
        let reason = format!(
            "has its namespace {namespace} cordoned; {remover} can remove the label {CORDONED_LABEL} from it"
        );
        self.check_not_cordoned().err().or_else(|| is_labelled.then(|| self.deny_always(&reason)))
    }

    pub fn deny_managed_object_write(&self, name: &str) -> Denial {
        self.deny_always(&format!(
            "manages {}; {ASK_ADMINISTRATOR} to change the Tenant",
            truncate_text(name, 253)
        ))
    }

    /// Denies creating `namespace` because its service accounts have permissions elsewhere, and its
    /// creator could act as them.
    pub fn deny_privileged_namespace(&self, namespace: &str) -> Denial {
        self.deny_always(&format!(
            "may not have {namespace}, as its service accounts have permissions elsewhere; choose another name, or {ASK_ADMINISTRATOR} to create it"
        ))
    }

    pub fn deny_last_binding_deletion(&self) -> Denial {
        self.deny_always(LAST_BINDINGS_DENIAL)
    }

    /// Warns about the keys of `requested` that `managedMetadataOnly` removed in `prepared`.
    pub fn warn_about_dropped_keys(
        &self,
        requested: &Namespace,
        prepared: &Namespace,
    ) -> Option<String> {
        let keys = format_list(requested.list_dropped_keys(prepared), MAX_NAMES_IN_MESSAGE);
        (self.retained_labels.is_some() && !keys.is_empty()).then(|| {
            format!(
                "Tenant {} has managedMetadataOnly, so the namespace does not keep {keys}",
                self.name
            )
        })
    }

    pub fn deny_unprovisioned_write(&self, namespace: &str) -> Denial {
        if self.is_deleted {
            return self.deny_always(&format!(
                "never put its policies in namespace {namespace}; {ASK_ADMINISTRATOR} to create the Tenant again, or to remove the label {TENANT_LABEL}"
            ));
        }
        self.deny_always(&format!(
            "has yet to put its policies in namespace {namespace}; try again shortly. If this persists, the Tenant's status has the reason"
        ))
    }

    /// Denies deleting the Tenant if it has `preventDeletion`, or if the garbage collector would
    /// delete `cascaded_namespaces` against its spec.
    pub fn check_deletion(&self, cascaded_namespaces: &[String]) -> Option<Denial> {
        if self.prevents_deletion {
            return Some(
                self.deny_always("has preventDeletion; set spec.preventDeletion to false first"),
            );
        }
        (!cascaded_namespaces.is_empty()).then(|| {
            self.deny_always(&format!(
                "owns {}, which the garbage collector would delete with it; wait until the Tenant is Ready, or remove it from their ownerReferences",
                format_list(cascaded_namespaces.iter().map(String::as_str), MAX_NAMES_IN_MESSAGE)
            ))
        })
    }
}

impl TenantRegistry {
    pub fn is_tenant_user(&self, caller: Caller<'_>) -> bool {
        self.list_owned_tenants(caller).is_some()
    }

    pub fn is_owner(&self, caller: Caller<'_>, tenant: &str) -> bool {
        self.list_owned_tenants(caller).is_some_and(|owned| owned.contains(tenant))
    }

    /// Selects the Tenant for the namespace `new` that a non-administrator creates.
    pub fn assign_tenant(
        &self,
        caller: Caller<'_>,
        new: &Namespace,
    ) -> Result<&ResolvedTenant, Denial> {
        let owned = self.list_owned_tenants(caller).unwrap_or_default();
        let has_prefix =
            |tenant: &&&str| new.name.strip_prefix(**tenant).is_some_and(|it| it.starts_with('-'));
        let name = match new.tenant() {
            Some(requested_tenant) if owned.contains(requested_tenant) => Ok(requested_tenant),
            Some(requested_tenant) => Err(format!(
                "{} does not own a Tenant {}; remove the label {TENANT_LABEL}, or {ASK_ADMINISTRATOR} to be made an owner.",
                format_username(caller),
                quote_text(requested_tenant)
            )),
            None => match (owned.first(), owned.len()) {
                _ if self.settings.ignores(caller) => Err(format!(
                    "{} is ignored by tenancy, and so owns no Tenant; {ASK_ADMINISTRATOR} for permission to create other namespaces.",
                    format_username(caller)
                )),
                (None, _) => Err(format!("{} owns no Tenant; {ASK_ADMINISTRATOR} to be made an owner.", format_username(caller))),
                (Some(only_tenant), 1) => Ok(*only_tenant),
                _ => owned.iter().filter(has_prefix).max_by_key(|it| it.len()).copied().ok_or_else(|| {
                    format!(
                        "{} owns several Tenants ({}); choose one with the label {TENANT_LABEL}, or start the name with it and '-'.",
                        format_username(caller),
                        format_list(owned.iter().copied(), MAX_NAMES_IN_MESSAGE)
                    )
                }),
            },
        };
        let resolved = name.and_then(|name| {
            self.tenants.get(name).ok_or_else(|| format!("Tenant {name} no longer exists."))
        });
        resolved.map(AsRef::as_ref).map_err(build_enforced_denial)
    }

    /// Authorizes creating `new`, after mutation. `caller` is `None` for an administrator.
    pub fn authorize_namespace_create(
        &self,
        caller: Option<Caller<'_>>,
        new: &Namespace,
    ) -> AuthorizationResult {
        let resolved = match caller {
            Some(caller) => self.assign_tenant(caller, new)?,
            // The namespace joins its Tenant when that is created.
            None => match self.find_namespace_tenant(&new.name, &new.meta) {
                Some(resolved) => resolved,
                None => return Ok(()),
            },
        };
        let (tenant, settings, name) = (&resolved.tenant, &self.settings, &new.name);
        if tenant.is_terminating {
            return Err(tenant.deny_always("is being deleted, and takes no new namespace"));
        }
        let is_reserved = name.starts_with("kube-") || name == PROBE_NAMESPACE;
        if is_reserved || settings.is_exempt(name) || settings.protected_namespaces.forbids(name) {
            return Err(tenant.deny_always(&format!(
                "may not have {name}, as that name is protected; choose another"
            )));
        }
        let mut results = Vec::new();
        if let Some(caller) = caller {
            tenant.check_not_cordoned()?;
            if self.has_external_privileges(caller, name) {
                return Err(tenant.deny_privileged_namespace(name));
            }
            if let Some(error) = tenant.errors.first() {
                return Err(tenant.deny_always(&format!(
                    "is invalid, and takes no new namespace; {ASK_ADMINISTRATOR} to fix {error}"
                )));
            }
            // The replica that mutated the namespace may have learned the default level before this
            // replica.
            let level = new.get_default_label().map_or(self.get_safe_level(), |(_, level)| level);
            if self.prepare_namespace_at(level, tenant, new) != *new {
                return Err(tenant.deny_always(&format!(
                    "has just changed, or another webhook has reverted the Tenant's metadata on the namespace; try again, or {ASK_ADMINISTRATOR}"
                )));
            }
            if let Some(owner) =
                new.owner_references.iter().find(|it| **it != tenant.build_owner_reference())
            {
                let owner = quote_text(&owner.name);
                return Err(tenant.deny_always(&format!(
                    "lets only an administrator set ownerReferences; remove {owner}"
                )));
            }
            results.extend([
                tenant.check_keys(None, new, self.get_safe_level()),
                tenant.check_metadata_size(None, new),
                tenant.check_openshift_keys(None, new),
                self.check_budget_coverage(tenant, None, new),
            ]);
        }
        let prefix = format!("{}-", tenant.name);
        if tenant.forces_prefix.unwrap_or(settings.forces_prefix) && !name.starts_with(&prefix) {
            let denial = format!("needs the prefix {prefix}; name the namespace {prefix}{name}");
            results.push(Err(tenant.deny_unless_audit(&denial)));
        }
        select_strictest(results)
    }

    /// Authorizes a non-administrator's update through any subresource, or a delete if `new` is
    /// `None`.
    ///
    /// `is_tenant_user` comes from the API server's authorizer, which may be newer than this
    /// snapshot.
    pub fn authorize_namespace_change(
        &self,
        (caller, is_tenant_user): (Caller<'_>, bool),
        old: &Namespace,
        new: Option<&Namespace>,
    ) -> AuthorizationResult {
        let (name, resolved) = (&old.name, self.find_namespace_tenant(&old.name, &old.meta));
        if new.is_some_and(|new| new.tenant() != old.tenant()) {
            return Err(build_enforced_denial(format!(
                "Only an administrator may move namespace {name} into, out of or between Tenants; leave the label {TENANT_LABEL} as it is."
            )));
        }
        let owned = self.list_owned_tenants(caller);
        let is_owner = resolved
            .zip(owned.as_ref())
            .is_some_and(|(resolved, owned)| owned.contains(resolved.tenant.name.as_str()));
        let is_orphaned = new.is_none()
            && old.tenant().is_some()
            && resolved.is_none()
            && !self.settings.is_exempt(name);
        if (is_tenant_user || owned.is_some()) && !is_owner && !is_orphaned {
            return Err(build_enforced_denial(format!(
                "Namespace {name} is not in a Tenant that {} owns; {ASK_ADMINISTRATOR}.",
                format_username(caller)
            )));
        }
        let Some(ResolvedTenant { tenant, .. }) = resolved.map(AsRef::as_ref) else {
            return Ok(());
        };
        tenant.check_not_cordoned()?;
        let only_uncordons = new.is_some_and(|new| {
            old.meta
                .list_changed_keys(&new.meta)
                .all(|(_, key)| [CORDONED_LABEL, LAST_APPLIED_ANNOTATION].contains(&key))
        });
        let is_cordoned = old.is_cordoned() && !(is_owner && only_uncordons);
        tenant.check_cordon(name, is_cordoned).map_or(Ok(()), Err)?;
        let Some(new) = new else { return Ok(()) };
        if new.is_cordoned() && !old.is_cordoned() && !is_owner {
            return Err(
                tenant.deny_always("lets only its owners cordon a namespace; ask one of them")
            );
        }
        // An owner reference to a missing object would make the garbage collector delete the
        // namespace.
        if new.owner_references != old.owner_references {
            return Err(tenant.deny_always(
                "lets only an administrator change ownerReferences; leave them as they are",
            ));
        }
        let is_tenant_member = is_owner || self.settings.is_never_administrator(caller);
        select_strictest([
            tenant.check_keys(Some(old), new, self.get_safe_level()),
            tenant.check_metadata_size(Some(old), new),
            if is_tenant_member { tenant.check_openshift_keys(Some(old), new) } else { Ok(()) },
            self.check_budget_coverage(tenant, Some(old), new),
        ])
    }

    /// Denies an administrator's change of the Tenant of a terminating namespace, in which
    /// RoleBindings cannot be created.
    pub fn authorize_namespace_move(old: &Namespace, new: &Namespace) -> AuthorizationResult {
        if old.is_terminating() && old.tenant() != new.tenant() {
            return Err(build_enforced_denial(format!(
                "Namespace {} is terminating; leave the label {TENANT_LABEL} as it is.",
                old.name
            )));
        }
        Ok(())
    }

    /// Authorizes a write of a service account whose promotion label changes from `old` to `new`.
    pub fn authorize_promotion(
        &self,
        (caller, is_administrator): (Caller<'_>, bool),
        resolved: Option<&ResolvedTenant>,
        (old, new): (Option<&str>, Option<&str>),
    ) -> AuthorizationResult {
        let is_set = new.is_some() && new != old;
        let Some(ResolvedTenant { tenant, explicit_owners, .. }) = resolved else {
            let message = format!(
                "The namespace is in no Tenant, so the label {PROMOTE_LABEL} would do nothing; remove it."
            );
            return if is_set { Err(build_enforced_denial(message)) } else { Ok(()) };
        };
        if is_set && !(self.settings.allows_promotion && tenant.allows_promotion) {
            return Err(tenant.deny_always(&format!(
                "has promotion off; remove the label {PROMOTE_LABEL}, or {ASK_ADMINISTRATOR} to set permissions.allowOwnerPromotion, and allowServiceAccountPromotion in the PlimsollConfiguration"
            )));
        }
        if !is_administrator && (!explicit_owners.includes(caller) || self.settings.ignores(caller))
        {
            return Err(tenant.deny_always(&format!(
                "lets only owners who were not promoted themselves write a service account with the label {PROMOTE_LABEL}; ask one of them"
            )));
        }
        Ok(())
    }
}
