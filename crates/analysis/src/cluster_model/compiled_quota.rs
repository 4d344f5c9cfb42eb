//! Validates and compiles one quota of any kind.

use std::sync::Arc;

use plimsoll_api::{GlobalCustomQuota, GlobalResourceQuota, RawQuantity};
use plimsoll_policy::forecast::{
    CostFunction, CustomCostFunction, Diagnostic, QuotaSource, QuotaUsage, Reason,
};
use plimsoll_policy::quota::standard::Quota;
use plimsoll_policy::quota::{custom, standard};
use plimsoll_policy::{ClusterSettings, FieldError};
use serde_json::Value;

use super::{Diagnostics, Entry, KindDefinitions, Severity};

/// A quota with the spec that it has after the apply, and the usage from its stored status.
pub(super) struct CompiledQuota {
    pub quota: QuotaUsage,
    pub stored_cost_function: Option<CostFunction>,
    /// Whether the usage in `quota` was computed for `stored_cost_function`.
    pub has_current_status: bool,
}

/// Returns `None` if the `stored` policy has a true Ready condition.
pub(super) fn find_unready_message(stored: &Value) -> Option<String> {
    let mut conditions = stored["status"]["conditions"].as_array().into_iter().flatten();
    match conditions.find(|it| it["type"] == plimsoll_policy::common::condition::READY) {
        Some(ready) if ready["status"] == "True" => None,
        Some(ready) => Some(ready["message"].as_str().unwrap_or_default().into()),
        None => Some("it has no status yet".into()),
    }
}

pub(super) fn report_unready(
    quota: &QuotaUsage,
    reason: Option<&str>,
    diagnostics: &mut Diagnostics,
) {
    let reason = reason.unwrap_or("an administrator can read the reason in its status");
    let message = format!("{quota} is not Ready, so nothing can be checked against it: {reason}");
    let severity = if quota.is_enforced { Severity::Error } else { Severity::Warning };
    let diagnostic = Diagnostic::new(Reason::PolicyNotReady, message);
    diagnostics.add_general(severity, diagnostic.with_policy(quota.source.kind(), &quota.name));
}

pub(super) fn compile_global_quota(
    entry: &Entry,
    settings: &ClusterSettings,
    diagnostics: &mut Diagnostics,
) -> Option<CompiledQuota> {
    let (name, new) =
        (entry.manifest.name(), diagnostics.deserialize_entry::<GlobalResourceQuota>(entry)?);
    let (old, status) = (entry.stored_as::<GlobalResourceQuota>(), new.status.unwrap_or_default());
    let used = &status.total.used;
    if entry.is_input() {
        diagnostics.add_field_errors(
            entry,
            standard::validate_update(name, old.as_ref().map(|it| &it.spec), &new.spec, used),
        );
        diagnostics.add_warnings(entry, standard::list_warnings(&new.spec));
    }
    let compile = |spec| CostFunction::Standard(Arc::new(Quota::compile(name, spec).0));
    let is_enforced = settings.is_enforced(new.spec.mode);
    let mut usage =
        QuotaUsage::new(QuotaSource::GlobalResourceQuota, compile(&new.spec), is_enforced, |key| {
            used.get(key).copied()
        });
    usage.tenant = old.as_ref().and_then(GlobalResourceQuota::tenant).map(Into::into);
    let has_current_status =
        old.as_ref().is_some_and(|old| old.metadata.generation == Some(status.observed_generation));
    Some(CompiledQuota {
        quota: usage,
        stored_cost_function: old.as_ref().map(|old| compile(&old.spec)),
        has_current_status,
    })
}

pub(super) fn compile_native_quota(
    entry: &Entry,
    diagnostics: &mut Diagnostics,
) -> Option<CompiledQuota> {
    let usage = QuotaUsage::from_resource_quota(&diagnostics.deserialize_entry(entry)?);
    let hard = entry.manifest.object.decode(&["spec", "hard"]);
    let entries = hard.as_object().into_iter().flatten();
    for (key, amount) in
        entries.filter(|it| !usage.keys.iter().any(|key_usage| key_usage.key == *it.0))
    {
        let path = format!("spec.hard[{key}]");
        let message = match RawQuantity(amount.clone()).parse() {
            Err(reason) => format!("{amount} is not a valid limit: {reason}"),
            Ok(hard) if hard.is_negative() => format!("{amount} is negative"),
            // Kubernetes accepts keys that count nothing, so an invalid key is only a warning.
            Ok(_) => {
                diagnostics.add_warnings(
                    entry,
                    [format!("{path} is ignored, as it is not a valid quota key")],
                );
                continue;
            }
        };
        diagnostics.add_field_errors(entry, [FieldError { path, message }]);
    }
    let has_current_status =
        entry.stored().is_some_and(|it| it["status"]["hard"] == it["spec"]["hard"]);
    let stored_cost_function =
        entry.stored_as().map(|old| QuotaUsage::from_resource_quota(&old).cost_function);
    Some(CompiledQuota { quota: usage, stored_cost_function, has_current_status })
}

/// A CustomQuota is deserialized as a GlobalCustomQuota, whose additional fields keep their
/// defaults.
pub(super) fn compile_custom_quota(
    entry: &Entry,
    settings: &ClusterSettings,
    definitions: &KindDefinitions,
    diagnostics: &mut Diagnostics,
) -> Option<CompiledQuota> {
    let (new, old) = (
        diagnostics.deserialize_entry::<GlobalCustomQuota>(entry)?,
        entry.stored_as::<GlobalCustomQuota>(),
    );
    let compile = |spec| custom::Quota::compile(&entry.namespace, entry.manifest.name(), spec);
    let (after, before) =
        (compile(&new.spec), old.as_ref().map(|old| (&old.spec, compile(&old.spec))));
    let status = new.status.clone().unwrap_or_default().quota;
    let edited = before.as_ref().map(|(spec, compiled)| (*spec, compiled));
    diagnostics.add_field_errors(
        entry,
        custom::validate_update(edited, (&new.spec, &after), status.usage.used),
    );
    diagnostics.add_warnings(entry, custom::list_warnings(&new.spec));

    let get_plural = |group: &str, kind: &str| definitions.get_plural(group, kind);
    let create_cost_function = |quota| {
        CostFunction::Custom(Arc::new(CustomCostFunction::new(
            quota,
            get_plural,
            custom::MAX_STEPS,
        )))
    };
    let source =
        if after.0.is_global() { QuotaSource::GlobalCustomQuota } else { QuotaSource::CustomQuota };
    let is_enforced = settings.is_enforced(after.0.mode());
    let usage = QuotaUsage::new(source, create_cost_function(after.0), is_enforced, |_| {
        Some(status.usage.used)
    });
    if plimsoll_policy::common::count_limit::is_over_count_limit(&status.conditions) {
        report_unready(
            &usage,
            entry.stored().and_then(find_unready_message).as_deref(),
            diagnostics,
        );
        return None;
    }
    let has_current_status = new.metadata.generation == Some(status.observed_generation);
    Some(CompiledQuota {
        quota: usage,
        stored_cost_function: before.map(|(_, it)| create_cost_function(it.0)),
        has_current_status,
    })
}
