//! Validates Tenants, and adds the limits that a Tenant gives its namespaces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_api::{ENFORCE_LABEL, GlobalResourceQuota, TENANT_LABEL};

use plimsoll_policy::cluster_view::build_namespace_limit_usage;
use plimsoll_policy::forecast::{Diagnostic, Reason, import_tenant_rules};

use plimsoll_policy::tenant::{
    self, Denial, ManagedKind, ProvisioningState, Tenant, TenantRegistry,
};
use serde::Deserialize;

use serde_json::Value;

use super::compiled_quota::find_unready_message;
use super::{ClusterModel, Diagnostics, Entry, Severity, kinds};
use crate::text::format_count;

/// A namespace that has a Tenant's label once the input is applied.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    is_joining: bool,
    name: String,
}

impl ClusterModel {
    pub(super) fn compile_tenants(&mut self) {
        self.assign_by_prefix();
        let mut members = self.list_members();
        let (mut diagnostics, mut tenants, mut derived) =
            (std::mem::take(&mut self.diagnostics), Vec::new(), Vec::new());
        for entry in self.objects.list(kinds::TENANT) {
            let members = members.remove(entry.manifest.name()).unwrap_or_default();
            let is_affected = members.iter().any(|it| self.namespaces.contains_key(&it.name));
            if (is_affected || entry.is_input())
                && let Some(tenant) = self.compile_tenant(entry, is_affected, &mut diagnostics)
            {
                derived.extend(
                    tenant.budgets.iter().map(|(_, budget)| budget.build_manifest(&tenant)),
                );
                tenants.push((Arc::new(tenant), members));
            }
        }
        self.diagnostics = diagnostics;
        self.report_missing_tenants(members);

        let settings =
            tenant::Settings::compile(&self.configuration, self.get_operator_namespace());
        let compiled = tenants.iter().map(|(tenant, _)| tenant.clone());
        let registry =
            TenantRegistry::default().rebuild(settings.into(), compiled, &[], &BTreeMap::new());
        for (tenant, members) in &tenants {
            self.check_namespace_limit(tenant, members);
            for member in members {
                derived.extend(self.add_member(&registry, tenant, &member.name));
            }
        }
        derived.into_iter().for_each(|object| self.objects.add_derived(object));
        self.prune_managed_objects(
            &tenants.iter().map(|(tenant, _)| tenant.name.as_str()).collect(),
        );
        self.compile_reviewed_tenants();
    }

    /// Admission labels a namespace that an owner creates, and chooses the Tenant by the name's prefix.
    fn assign_by_prefix(&mut self) {
        for entry in self.objects.list(kinds::NAMESPACE).filter(|it| it.stored().is_none()) {
            let name = entry.manifest.name();
            let mut prefixes = name.rmatch_indices('-').map(|(index, _)| &name[..index]);
            let is_tenant = |name: &&str| {
                self.objects.get(kinds::TENANT.group(), kinds::TENANT.name, "", name).is_some()
            };
            if !self.settings.is_exempt(name)
                && let Some((_, labels)) =
                    self.labels.get_mut(name).filter(|it| !it.1.contains_key(TENANT_LABEL))
                && let Some(tenant) = prefixes.find(is_tenant)
            {
                labels.set(TENANT_LABEL, Some(tenant));
                let message = format!(
                    "{entry} is counted in Tenant {tenant}, which it joins only if an owner creates it; add the label {TENANT_LABEL}: {tenant}"
                );
                let diagnostic =
                    Diagnostic::new(Reason::Other, message).with_policy("Tenant", tenant);
                self.diagnostics.add_for_field(
                    Severity::Warning,
                    entry,
                    "metadata.labels",
                    diagnostic,
                );
            }
        }
    }

    /// By Tenant name. Namespaces that are already members come first.
    fn list_members(&self) -> BTreeMap<String, BTreeSet<Member>> {
        let mut members = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, (stored, labels)) in
            self.labels.iter().filter(|it| !self.settings.is_exempt(it.0))
        {
            if let Some(tenant) = labels.get(TENANT_LABEL) {
                let is_joining =
                    stored.as_ref().and_then(|it| it.get(TENANT_LABEL)) != Some(tenant);
                members
                    .entry(tenant.to_owned())
                    .or_default()
                    .insert(Member { is_joining, name: name.clone() });
            }
        }
        members
    }

    /// Returns `None` if the Tenant is invalid or tenancy is disabled. `is_affected` is whether the
    /// input has objects in one of its namespaces.
    fn compile_tenant(
        &self,
        entry: &Entry,
        is_affected: bool,
        diagnostics: &mut Diagnostics,
    ) -> Option<Tenant> {
        let compile = |it: plimsoll_api::Tenant| Tenant::compile(&it.metadata, &it.spec);
        let tenant = diagnostics.deserialize_entry(entry).map(compile)?;
        let old = entry.stored_as().map(compile);
        diagnostics.add_field_errors(entry, tenant.list_added_errors(old.as_ref()));
        let create_diagnostic =
            |reason, message| Diagnostic::new(reason, message).with_policy("Tenant", &tenant.name);
        if self.is_tenancy_disabled {
            let message = format!("{entry} limits nothing, as the cluster has tenancy off");
            diagnostics.add_for_field(
                Severity::Warning,
                entry,
                "",
                create_diagnostic(Reason::NoLimit, message),
            );
            return None;
        }
        // A Tenant is briefly not Ready for each new namespace, and its budgets are checked
        // separately, so this is a warning.
        if let Some(reason) = entry
            .stored()
            .filter(|_| is_affected && !entry.is_input())
            .and_then(find_unready_message)
        {
            diagnostics.add_general_warning(create_diagnostic(
                Reason::PolicyNotReady,
                format!("{entry} is not Ready: {reason}"),
            ));
        }
        for budget in tenant.list_changed_budgets(old.as_ref()) {
            let stored = self.objects.get(
                kinds::GLOBAL_QUOTA.group(),
                kinds::GLOBAL_QUOTA.name,
                "",
                &budget.1.name,
            );
            if let Some(stored) = stored.and_then(Entry::stored_as::<GlobalResourceQuota>) {
                let used = stored.status.clone().unwrap_or_default().total.used;
                diagnostics
                    .add_field_errors(entry, tenant.validate_budget_update(budget, &stored, &used));
            }
        }
        Some(tenant)
    }

    /// `members` has the namespaces of the Tenants that do not exist.
    fn report_missing_tenants(&mut self, members: BTreeMap<String, BTreeSet<Member>>) {
        let missing_from = if self.is_live {
            "neither in the cluster nor in the input"
        } else {
            "not in the input"
        };
        for (tenant, members) in members {
            let mut members = members.iter().map(|it| &it.name);
            let member = members
                .find(|name| self.namespaces.get(*name).is_some_and(|it| it.review.is_none()));
            if let Some(entry) =
                member.and_then(|name| self.objects.get("", kinds::NAMESPACE.name, "", name))
            {
                let message = format!(
                    "{entry} has the label {TENANT_LABEL}: {tenant}, and that Tenant is {missing_from}"
                );
                self.diagnostics.add_for_object(
                    Severity::Warning,
                    entry,
                    Diagnostic::new(Reason::NotEvaluated, message),
                );
            }
        }
    }

    fn check_namespace_limit(&mut self, tenant: &Tenant, members: &BTreeSet<Member>) {
        let Some(limit) = tenant.namespace_limit else { return };
        let is_enforced = self.settings.is_enforced(tenant.mode);
        let severity = if is_enforced { Severity::Error } else { Severity::Warning };
        let excess = members.iter().skip(limit as usize).filter(|it| it.is_joining);
        for entry in
            excess.filter_map(|it| self.objects.get("", kinds::NAMESPACE.name, "", &it.name))
        {
            let message = format!(
                "{entry} does not fit: Tenant {} may have {}",
                tenant.name,
                format_count(limit, "namespace")
            );
            let diagnostic = Diagnostic::new(Reason::InsufficientQuota, message);
            self.diagnostics.add_for_field(
                severity,
                entry,
                "metadata.labels",
                diagnostic.with_policy("Tenant", &tenant.name),
            );
        }
        let get_usage = |count: usize| {
            build_namespace_limit_usage(
                &self.settings,
                tenant,
                count.try_into().unwrap_or(u32::MAX),
            )
        };
        let before = members.iter().filter(|it| !it.is_joining).count();
        self.allocation_changes.push((get_usage(before), get_usage(members.len())));
    }

    /// Applies the metadata of `tenant` to the namespace `name`, and returns the namespace's
    /// managed objects.
    fn add_member(
        &mut self,
        registry: &TenantRegistry,
        tenant: &Arc<Tenant>,
        name: &str,
    ) -> Vec<Value> {
        let entry = self.objects.get("", kinds::NAMESPACE.name, "", name);
        let (Some(entry), Some((_, labels))) = (entry, self.labels.get_mut(name)) else {
            return Vec::new();
        };
        let stored =
            entry.stored().and_then(|it| tenant::Namespace::deserialize(&it["metadata"]).ok());
        let is_new = stored.is_none();
        let mut namespace = stored.unwrap_or_default();
        (namespace.name, namespace.meta.labels) = (name.into(), labels.clone());
        let mut namespace =
            namespace.build_desired_metadata(Some(tenant), ProvisioningState::default());
        // This assumes the level `baseline`. A probe of the cluster may raise it.
        if !namespace.meta.labels.contains_key(ENFORCE_LABEL) {
            namespace = registry.add_constraints(tenant, namespace);
            self.namespaces_with_default_level.extend(self.is_live.then(|| name.to_owned()));
        }
        *labels = namespace.meta.labels.clone();
        if self.namespaces.contains_key(name) && tenant.is_uncovered(labels) {
            let message = format!(
                "no budget of Tenant {} covers {entry}, and only an administrator may leave it so; give it labels that a rule selects",
                tenant.name
            );
            let diagnostic = Diagnostic::new(Reason::NoLimit, message);
            self.diagnostics.add_for_object(
                Severity::Warning,
                entry,
                diagnostic.with_policy("Tenant", &tenant.name),
            );
        }
        // These rules apply to administrators too.
        if is_new
            && let Err(Denial { message, is_enforced }) =
                registry.authorize_namespace_create(None, &namespace)
        {
            let (severity, prefix) = Severity::for_denial(is_enforced);
            let diagnostic = Diagnostic::new(
                Reason::Denied,
                format!("{prefix}{entry} will be denied: {message}"),
            );
            self.diagnostics.add_for_field(
                severity,
                entry,
                "metadata.name",
                diagnostic.with_policy("Tenant", &tenant.name),
            );
        }
        let Some(namespace) = self.namespaces.get_mut(name) else { return Vec::new() };
        namespace.tenant = Some(tenant.clone());
        let objects =
            tenant.policies.iter().filter(|it| it.kind != ManagedKind::NetworkPolicy).map(
                |desired| {
                    let mut object = desired.build_manifest(tenant);
                    object["metadata"]["namespace"] = name.into();
                    object
                },
            );
        objects.collect()
    }

    /// Removes the stored managed objects that `tenants` no longer specify.
    fn prune_managed_objects(&mut self, tenants: &BTreeSet<&str>) {
        for kind in [kinds::GLOBAL_QUOTA, kinds::NATIVE_QUOTA, kinds::LIMIT_RANGE] {
            self.objects.prune(kind, |entry| {
                let metadata = &entry.manifest.object["metadata"];
                let is_managed = entry.manifest.name().starts_with(tenant::NAME_PREFIX)
                    || metadata["ownerReferences"][0]["kind"] == kinds::TENANT.name;
                is_managed
                    && metadata["labels"][TENANT_LABEL]
                        .as_str()
                        .is_some_and(|it| tenants.contains(it))
            });
        }
    }

    fn compile_reviewed_tenants(&mut self) {
        for namespace in self.namespaces.values_mut() {
            let Some((review, _)) = namespace.review.as_deref() else { continue };
            match review
                .tenant_rules
                .as_ref()
                .map(|rules| import_tenant_rules(rules, &review.defaults))
            {
                Some(Ok(tenant)) => namespace.tenant = Some(Arc::new(tenant)),
                Some(Err(error)) => {
                    let message =
                        format!("the Tenant's rules in the UsageReview cannot be read: {error}");
                    self.diagnostics
                        .add_general_warning(Diagnostic::new(Reason::NotEvaluated, message));
                }
                None => {}
            }
        }
    }
}
