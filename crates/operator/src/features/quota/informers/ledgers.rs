//! The sink of QuantityLedgers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use plimsoll_api::QuantityLedger;
use plimsoll_ledger::{Name, QuotaId, ResourceVersion, StoredLedger};
use plimsoll_policy::quota::QuotaReference;
use plimsoll_runtime::informer::{Item, Sink, WatchEvent};

use crate::features::quota::cache::decode_ledger;
use crate::features::quota::state::Quotas;

/// Returns the name of the ledger's quota if that is namespaced, and so cannot own the ledger.
fn get_unowned_quota_name(item: &Item<QuantityLedger>) -> Option<Name> {
    let Item::Decoded(ledger) = item else { return None };
    let name = &ledger.spec.quota;
    (!QuotaReference::parse(name).namespace.is_empty()).then(|| name.into())
}

#[derive(Default)]
pub(crate) struct ListedLedgers {
    ledgers: Vec<(QuotaId, StoredLedger)>,
    unowned: BTreeMap<QuotaId, Name>,
}

pub(crate) struct LedgerSink(pub Arc<Quotas>);

impl Sink for LedgerSink {
    type Object = QuantityLedger;
    type Batch = ListedLedgers;

    fn on_list_item(&self, batch: &mut ListedLedgers, item: Item<QuantityLedger>) {
        let uid = QuotaId::from(item.name());
        batch.unowned.extend(get_unowned_quota_name(&item).map(|name| (uid.clone(), name)));
        batch.ledgers.extend(item.into_decoded().and_then(decode_ledger).map(|it| (uid, it)));
    }

    fn on_list_done(&self, batch: ListedLedgers, version: ResourceVersion, _sent_at: Instant) {
        self.0.update_quotas(|cache, replica, now| {
            replica.on_ledgers_listed(now, version, batch.ledgers);
            cache.unowned_ledgers = batch.unowned;
            cache.invalidate_statuses(|_| true);
        });
        self.0.unowned_ledger_added.notify_one();
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<QuantityLedger>)>) {
        self.0.update_quotas(|cache, replica, now| {
            for (version, event) in events {
                let (uid, ledger): (QuotaId, _) = match event {
                    WatchEvent::Changed(item) => {
                        if let Some(name) = get_unowned_quota_name(&item)
                            && cache.unowned_ledgers.insert(item.name().into(), name).is_none()
                        {
                            self.0.unowned_ledger_added.notify_one();
                        }
                        (item.name().into(), item.into_decoded().and_then(decode_ledger))
                    }
                    WatchEvent::Deleted(item) => {
                        cache.unowned_ledgers.remove(item.name());
                        (item.name().into(), None)
                    }
                    WatchEvent::Bookmark => continue,
                };
                // An undecodable ledger is treated as deleted, so the protocol rebuilds it.
                match ledger {
                    Some(ledger) => replica.on_ledger_changed(now, &uid, ledger),
                    None => replica.on_ledger_deleted(now, &uid, version),
                }
                cache.invalidate_status(&uid);
            }
        });
    }
}
