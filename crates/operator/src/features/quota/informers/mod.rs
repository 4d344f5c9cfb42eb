//! Delivers quotas, ledgers, namespaces and counted objects to the share protocol.

mod decoders;
mod ledgers;
mod namespaces;
mod objects;
mod quotas;
pub(super) mod supervisor;

pub(super) use decoders::WithJson;
pub(super) use ledgers::LedgerSink;
pub(super) use namespaces::NamespaceSink;
pub(super) use quotas::QuotaSink;
