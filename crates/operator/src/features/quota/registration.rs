//! Registers the watches, tasks, routes and webhooks of quotas.

use std::sync::Arc;

use plimsoll_policy::quota::QuotaKind;
use plimsoll_runtime::informer::WatchSource;

use super::admission::{
    AUDIT_ROUTE, ChargeMode, ENFORCE_ROUTE, review_object, validate_custom_quota, validate_quota,
};
use super::cache::{build_ledger_endpoint, build_quota_endpoint};
use super::controller::{discovery, ledger_cleanup, ledger_driver, status};
use super::informers::{LedgerSink, NamespaceSink, QuotaSink, supervisor};
use super::state::Quotas;
use super::{metrics, webhooks};
use crate::cache::namespaces;
use crate::features::namespace_labels::NamespaceLabels;
use crate::registry::Registry;

pub(crate) fn register(registry: &mut Registry, labels: &Arc<NamespaceLabels>) -> Arc<Quotas> {
    let context = registry.context().clone();
    let (quotas, actions) = Quotas::new(context.clone());
    context.membership.set_protocol(quotas.clone());
    let selector_source = quotas.clone();
    labels.add_source(move || Box::new(selector_source.list_all()));

    let mut handles = vec![context.namespaces.handle.clone()];
    for kind in QuotaKind::ALL {
        let sink = QuotaSink { quotas: quotas.clone(), kind };
        let handle = registry.watch_required(WatchSource::All(build_quota_endpoint(kind)), sink);
        registry.relist_on_join(handle.clone());
        handles.push(handle);
    }
    let ledgers = WatchSource::All(build_ledger_endpoint(&context.options));
    registry.watch_required(ledgers, LedgerSink(quotas.clone()));
    registry.watch(namespaces::build_source(), NamespaceSink(quotas.clone()));
    registry.on_configuration(&quotas, |quotas, _| quotas.apply_settings());
    registry.spawn("supervisor of counted resources", supervisor::run(quotas.clone(), handles));
    registry.add_startup_check(&quotas, supervisor::find_startup_reason);
    registry.delay_bulk_controllers_while(&quotas, supervisor::is_listing_pods);

    registry.spawn("ledger driver", ledger_driver::run(quotas.clone(), actions));
    registry.spawn_controller("quota status controller", &quotas, status::run);
    registry.spawn_controller("discovery controller", &quotas, discovery::run);
    registry.spawn_controller("ledger cleanup controller", &quotas, ledger_cleanup::run);

    registry.add_route(ENFORCE_ROUTE, &quotas, |quotas, review| {
        Box::pin(review_object(quotas, ChargeMode::Enforce, review))
    });
    registry.add_route(AUDIT_ROUTE, &quotas, |quotas, review| {
        Box::pin(review_object(quotas, ChargeMode::Audit, review))
    });
    registry.add_policy_validator(QuotaKind::Resource.plural(), &quotas, |quotas, review| {
        Box::pin(validate_quota(quotas, review))
    });
    for kind in [QuotaKind::Custom, QuotaKind::GlobalCustom] {
        registry.add_policy_validator(kind.plural(), &quotas, |quotas, review| {
            Box::pin(validate_custom_quota(quotas, review))
        });
    }
    registry.on_caller_revoked(&quotas, |quotas, address| {
        quotas.update(|state, now| state.replica.release_caller_holds(now, address))
    });
    registry.add_webhooks(&quotas, &quotas.registration, webhooks::build_webhooks);
    registry.add_metrics(&quotas, metrics::collect);
    quotas
}
