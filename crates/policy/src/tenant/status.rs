//! The status of a Tenant, and of a TenantOwner.

use jiff::Timestamp;
use plimsoll_api::{
    Mode, Owner, TenantClasses, TenantOwnerStatus, TenantState, TenantStatus, TroubledNamespace,
};

use super::{ClassKind, CompiledTenantOwner, ResolvedTenant, TenantRegistry};
use crate::common::condition::{
    ConditionBuilder, MAX_MESSAGE_CHARS, NotReadyReason, describe_invalid_spec,
};
use crate::common::status_limits::{MAX_NAMES_IN_MESSAGE, MAX_STATUS_NAMESPACES};
use crate::common::text::{format_list, truncate_text};

const MAX_FAILED_NAMESPACES: usize = 20;
const TENANCY_OFF: (&str, &str) =
    ("TenancyOff", "Not in force: tenancy is off; set the chart value tenancy.enabled");

#[derive(Default)]
pub struct StatusInput {
    /// The Tenant's namespaces, sorted by name.
    pub namespaces: Vec<String>,
    /// The exempt namespaces that have the Tenant's label.
    pub exempt: Vec<String>,
    /// The namespaces that no budget selects, sorted by name.
    pub uncovered: Vec<String>,
    /// The namespaces in which a write failed, each with the error message.
    pub failed: Vec<(String, String)>,
    /// Terminating namespaces, each with a description of its remaining content.
    pub blocked_deletions: Vec<(String, String)>,
    /// The error message of any other failed write or list.
    pub failure: Option<String>,
    pub not_ready_reason: Option<NotReadyReason>,
    /// For each [`ClassKind`], the existing allowed classes, sorted by name.
    pub classes: [Vec<String>; ClassKind::ALL.len()],
    pub ledger: Option<String>,
}

fn to_status_count(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// Builds a Tenant's status, which equals `previous` if nothing has changed. `input` is `None` if
/// tenancy is disabled.
pub fn build_status(
    registry: &TenantRegistry,
    resolved: &ResolvedTenant,
    input: Option<StatusInput>,
    previous: Option<&TenantStatus>,
    now: Timestamp,
) -> TenantStatus {
    let (tenant, generation) = (&resolved.tenant, resolved.tenant.generation);
    let conditions =
        ConditionBuilder { previous: previous.map_or(&[], |it| &it.conditions), generation, now };
    let Some(input) = input else {
        let conditions = vec![conditions.build_ready(Err((TENANCY_OFF.0, TENANCY_OFF.1.into())))];
        let ledger = previous.and_then(|it| it.ledger.clone());
        return TenantStatus {
            observed_generation: generation,
            conditions,
            ledger,
            ..TenantStatus::default()
        };
    };
    let settings_error = describe_invalid_spec(&registry.settings.errors);
    let failure = match &input.failed[..] {
        [] => input.failure.clone(),
        [(name, error_message), ..] => Some(format!("in namespace {name}: {error_message}")),
    };
    let not_ready = match input.not_ready_reason {
        Some(it @ (NotReadyReason::Suspended | NotReadyReason::WebhookFailed(_))) => {
            Some(it.to_reason_and_message("Not enforced"))
        }
        _ if !tenant.errors.is_empty() => describe_invalid_spec(&tenant.errors),
        _ if settings_error.is_some() => settings_error.map(|(_, error_message)| {
            ("InvalidConfiguration", format!("PlimsollConfiguration: {error_message}"))
        }),
        _ if failure.is_some() => failure.map(|error_message| ("Failed", error_message)),
        Some(NotReadyReason::Reconciling(pending_work)) => Some(("Reconciling", pending_work)),
        None => None,
    };
    let mut message =
        String::from(if tenant.mode == Mode::Audit { "Auditing" } else { "Enforced" });
    if !input.exempt.is_empty() {
        let names = format_list(input.exempt.iter().map(String::as_str), MAX_NAMES_IN_MESSAGE);
        message += &format!(", but not in the exempt {names}");
    }
    if !input.uncovered.is_empty() {
        let names = format_list(input.uncovered.iter().map(String::as_str), MAX_NAMES_IN_MESSAGE);
        message += &format!("; no budget covers {names}");
    }
    let (reason, text) = match tenant.is_cordoned {
        true => ("Cordoned", "The team can change nothing"),
        false => ("Active", "The team can make changes"),
    };
    let owners = resolved.owners.0.iter().take(MAX_STATUS_NAMESPACES).map(|(subject, roles)| {
        Owner { subject: subject.clone(), cluster_roles: Some(roles.iter().cloned().collect()) }
    });
    let failed_namespaces =
        input.failed.into_iter().chain(input.blocked_deletions).take(MAX_FAILED_NAMESPACES);
    let [storage, priority, runtime, gateway, device] =
        input.classes.map(|names| names.into_iter().take(MAX_STATUS_NAMESPACES).collect());
    let mut quotas = Vec::from_iter(tenant.budgets.iter().map(|(_, it)| it.name.clone()));
    quotas.sort_unstable();
    quotas.truncate(MAX_STATUS_NAMESPACES);
    TenantStatus {
        observed_generation: generation,
        conditions: vec![
            conditions.build_ready(not_ready.map_or(Ok(message), Err)),
            conditions.build("Cordoned", tenant.is_cordoned, reason, text),
        ],
        state: match (tenant.is_terminating, tenant.is_cordoned) {
            (true, _) => TenantState::Terminating,
            (false, true) => TenantState::Cordoned,
            (false, false) => TenantState::Active,
        },
        size: to_status_count(input.namespaces.len()),
        namespaces: input.namespaces.into_iter().take(MAX_STATUS_NAMESPACES).collect(),
        uncovered_namespaces: input.uncovered.into_iter().take(MAX_STATUS_NAMESPACES).collect(),
        troubled_namespaces: failed_namespaces
            .map(|(name, error_message)| TroubledNamespace {
                name,
                message: truncate_text(&error_message, MAX_MESSAGE_CHARS),
            })
            .collect(),
        owner_count: to_status_count(resolved.owners.0.len()),
        owners: owners.collect(),
        quotas,
        classes: TenantClasses { storage, priority, runtime, gateway, device },
        ledger: input.ledger,
    }
}

/// Builds a TenantOwner's status. `registry` is `None` if tenancy is disabled.
pub fn build_owner_status(
    registry: Option<&TenantRegistry>,
    tenant_owner: &CompiledTenantOwner,
    previous: Option<&TenantOwnerStatus>,
    now: Timestamp,
) -> TenantOwnerStatus {
    let generation = tenant_owner.generation;
    let conditions =
        ConditionBuilder { previous: previous.map_or(&[], |it| &it.conditions), generation, now };
    let subject = tenant_owner.owner.as_ref().map(|(subject, _)| subject);
    let tenants =
        registry.zip(subject).map_or(&[][..], |(it, subject)| it.get_tenants_of_owner(subject));
    let not_ready = registry.map_or(Some((TENANCY_OFF.0, TENANCY_OFF.1.into())), |_| {
        describe_invalid_spec(&tenant_owner.errors)
    });
    TenantOwnerStatus {
        observed_generation: generation,
        conditions: vec![conditions.build_ready(not_ready.map_or(Ok("In force".into()), Err))],
        tenant_count: to_status_count(tenants.len()),
        tenants: tenants.iter().take(MAX_STATUS_NAMESPACES).cloned().collect(),
    }
}
