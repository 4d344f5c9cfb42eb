//! The webhooks that delay, default and validate the objects in a Tenant's namespaces.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use plimsoll_api::TENANT_LABEL;

use super::callers::CallerChecks;
use super::spec::{TenantRoute, TenantWebhookSpec, list_tenant_names};
use crate::common::selector::ValueSet;
use crate::common::well_known::MANAGED_KEYS_ANNOTATION;
use crate::tenant::{PROVISIONED_LABEL, Tenant, TenantRegistry, WorkloadKind};
use crate::webhook_rules::{CREATE, UPDATE, build_change_check, build_rule};

fn build_workload_rules(operations: &[&str], kinds: &[WorkloadKind]) -> Vec<RuleWithOperations> {
    let rules = kinds.iter().map(|&kind| {
        let (group, plural) = kind.group_and_plural();
        // A write to the status of a missing Service creates the Service.
        let status =
            (kind == WorkloadKind::Service && operations == CREATE).then_some("services/status");
        build_rule(operations, group, "v1", &Vec::from_iter([plural].into_iter().chain(status)))
    });
    rules.collect()
}

/// A kind is intercepted only in the Tenants that have a rule for it.
pub(super) fn build_workload_webhooks(registry: &TenantRegistry) -> Vec<TenantWebhookSpec> {
    use WorkloadKind::{EndpointSlice, Gateway, Pod, Service, VolumeClaim};
    let settings = &registry.settings;
    let unprovisioned = [(TENANT_LABEL, &ValueSet::EXISTS), (PROVISIONED_LABEL, &ValueSet::ABSENT)];
    let gated = Vec::from_iter(WorkloadKind::ALL.into_iter().filter(|kind| kind.is_gated()));
    let mut webhooks = vec![
        TenantWebhookSpec::new("gate", TenantRoute::Gate, build_workload_rules(CREATE, &gated))
            .with_namespace_terms(settings, &unprovisioned),
    ];

    type TenantPredicate = fn(&Tenant, WorkloadKind) -> bool;
    let mut add_webhooks =
        |name,
         route,
         operations,
         kinds: &[WorkloadKind],
         applies_to: TenantPredicate,
         customize: &dyn Fn(TenantWebhookSpec) -> TenantWebhookSpec| {
            let mut by_tenants = BTreeMap::<_, Vec<_>>::new();
            for &kind in kinds {
                by_tenants
                    .entry(list_tenant_names(registry, |tenant| applies_to(tenant, kind)))
                    .or_default()
                    .push(kind);
            }
            for (tenants, kinds) in by_tenants.iter().filter(|(tenants, _)| !tenants.is_empty()) {
                let (tenants, exists) = (ValueSet::one_of(tenants), ValueSet::EXISTS);
                let mut terms = vec![(TENANT_LABEL, &tenants)];
                // In a namespace without this label, the gate webhook applies the defaults.
                if route == TenantRoute::ApplyDefaults
                    && operations == CREATE
                    && kinds[0].is_gated()
                {
                    terms.push((PROVISIONED_LABEL, &exists));
                }
                let name = format!("{name}-{}", kinds[0].group_and_plural().1);
                webhooks.push(customize(
                    TenantWebhookSpec::new(&name, route, build_workload_rules(operations, kinds))
                        .with_namespace_terms(settings, &terms),
                ));
            }
        };
    let is_system_caller = CallerChecks(settings).build_system_caller_check();
    let changes_metadata = format!(
        "!{is_system_caller} && {}",
        build_change_check([".metadata.?labels", ".metadata.?annotations"])
    );
    let keys = format!("oldObject.metadata.?annotations[?'{MANAGED_KEYS_ANNOTATION}'].orValue('')");
    // Only changes of managed keys are intercepted, so that a network plugin can annotate a pod in
    // an outage.
    let build_unchanged_check = |metadata_field: &str, index: usize| {
        format!(
            "{keys}.split(';')[{index}].split(',').all(k, object.metadata.?{metadata_field}[?k] == oldObject.metadata.?{metadata_field}[?k])"
        )
    };
    let changes_managed_keys = format!(
        "{changes_metadata} && size({keys}.split(';')) == 2 && ({} || !({} && {}))",
        build_change_check([
            format!(".metadata.?annotations[?'{MANAGED_KEYS_ANNOTATION}']").as_str()
        ]),
        build_unchanged_check("labels", 0),
        build_unchanged_check("annotations", 1)
    );
    let changes_class = build_change_check([
        ".?spec.?storageClassName",
        ".?spec.?gatewayClassName",
        ".metadata.?annotations[?'volume.beta.kubernetes.io/storage-class']",
    ]);
    add_webhooks(
        "defaults",
        TenantRoute::ApplyDefaults,
        CREATE,
        &gated,
        Tenant::mutates,
        &|webhook| webhook,
    );
    add_webhooks(
        "defaults",
        TenantRoute::ApplyDefaults,
        CREATE,
        &[Gateway],
        Tenant::mutates,
        &|webhook| webhook,
    );
    // Fails open so that traffic reaches new pods in an outage. The controller adds the metadata
    // later.
    add_webhooks(
        "metadata",
        TenantRoute::ApplyDefaults,
        CREATE,
        &[EndpointSlice],
        Tenant::mutates,
        &TenantWebhookSpec::fail_open,
    );
    add_webhooks(
        "metadata",
        TenantRoute::ApplyDefaults,
        UPDATE,
        &[Pod, Service],
        Tenant::propagates_metadata_to,
        &|webhook| webhook.with_condition("changes-managed-keys", changes_managed_keys.clone()),
    );
    add_webhooks(
        "classes",
        TenantRoute::Classes,
        CREATE,
        &WorkloadKind::ALL,
        Tenant::validates,
        &|webhook| webhook,
    );
    add_webhooks(
        "class-edits",
        TenantRoute::Classes,
        UPDATE,
        &[VolumeClaim, Gateway],
        Tenant::validates,
        &|webhook| webhook.with_condition("changes-class", changes_class.clone()),
    );
    webhooks
}
