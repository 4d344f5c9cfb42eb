//! Converts between API objects and the records of the share protocol.

use std::collections::BTreeMap;

use plimsoll_api::{LedgerNeed, LedgerShare, QuantityLedger, QuantityLedgerSpec};
use plimsoll_ledger::{CapacityRequest, LedgerRecord, Name, Namespace, Share, StoredLedger};
use plimsoll_policy::Labels;
use plimsoll_runtime::client::{ResourceEndpoint, parse_resource_version};
use plimsoll_runtime::informer::Versioned;
use serde::Deserialize;

use crate::options::Options;

pub(crate) fn build_ledger_endpoint(options: &Options) -> ResourceEndpoint {
    ResourceEndpoint::for_type::<QuantityLedger>().in_namespace(&options.namespace)
}

pub(crate) fn convert_keys<K: Into<L>, L: Ord, V>(map: BTreeMap<K, V>) -> BTreeMap<L, V> {
    map.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

/// Returns None if a resource version in `ledger` is not a number.
pub(crate) fn decode_ledger(ledger: QuantityLedger) -> Option<StoredLedger> {
    let version = parse_resource_version(ledger.raw_resource_version())?;
    let QuantityLedgerSpec { generation, marks, shares, needs, awaiting, .. } = ledger.spec;
    let high_watermarks = marks.into_iter().map(|(group_resource, watermark)| {
        Some((group_resource.into(), parse_resource_version(&watermark)?))
    });
    let shares = shares.into_iter().map(|(replica, share)| {
        let LedgerShare { generation, amounts, namespaces, held } = share;
        let [namespaces, held] = [namespaces, held].map(convert_keys);
        (replica.into(), Share { generation, amounts, namespaces, held })
    });
    let capacity_requests = needs.into_iter().map(|LedgerNeed { replica, serial, amounts }| {
        CapacityRequest { replica: replica.into(), serial, amounts }
    });
    let record = LedgerRecord {
        generation,
        high_watermarks: high_watermarks.collect::<Option<_>>()?,
        shares: shares.collect(),
        capacity_requests: capacity_requests.collect(),
        awaiting: awaiting.into_iter().map(Into::into).collect(),
    };
    Some(StoredLedger { version, record })
}

pub(crate) fn encode_ledger(quota_name: &str, record: LedgerRecord) -> QuantityLedgerSpec {
    let LedgerRecord { generation, high_watermarks, shares, capacity_requests, awaiting } = record;
    let marks = high_watermarks.into_iter().map(|(name, it)| (name.into(), it.to_string()));
    let shares = shares.into_iter().map(|(replica, share)| {
        let Share { generation, amounts, namespaces, held } = share;
        let [namespaces, held] = [namespaces, held].map(convert_keys);
        (String::from(replica), LedgerShare { generation, amounts, namespaces, held })
    });
    let needs =
        capacity_requests.into_iter().map(|CapacityRequest { replica, serial, amounts }| {
            LedgerNeed { replica: replica.into(), serial, amounts }
        });
    QuantityLedgerSpec {
        quota: quota_name.into(),
        generation,
        marks: marks.collect(),
        shares: shares.collect(),
        needs: needs.collect(),
        awaiting: awaiting.into_iter().map(Into::into).collect(),
    }
}

/// The fields of a namespace that the protocol reads.
#[derive(Deserialize)]
pub(crate) struct NamespaceObject {
    pub metadata: NamespaceMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NamespaceMetadata {
    pub name: Name,
    resource_version: Name,
    labels: Labels,
}

impl Versioned for NamespaceObject {
    fn raw_resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

pub(crate) fn to_ledger_namespace(
    NamespaceObject { metadata }: NamespaceObject,
) -> Namespace<Labels> {
    let version = parse_resource_version(&metadata.resource_version).unwrap_or_default();
    Namespace { name: metadata.name, version, labels: metadata.labels }
}
