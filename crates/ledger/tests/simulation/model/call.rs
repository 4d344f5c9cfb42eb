//! A client's request and its response.

use plimsoll_ledger::{DenialCause, Operation, Request, ResourceVersion, Time};

use crate::common::compute_key_cost;

/// Whether and when an admitted request is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RequestOutcome {
    StoredPromptly,
    StoredLate,
    NeverStored,
}

#[derive(Clone)]
pub(crate) struct ClientCall {
    pub request: Request<i64>,
    pub deadline: Time,
    pub outcome: RequestOutcome,
    /// The version of the namespace if it was read live for this call, or else 0.
    pub live_namespace_version: ResourceVersion,
}

impl ClientCall {
    pub(crate) fn compute_increase(&self, key_index: usize) -> i64 {
        let Request { key: object_key, operation, object, .. } = &self.request;
        let old_cost = match operation {
            Operation::Create { .. } => 0,
            Operation::Update { old_object, .. } => {
                compute_key_cost(key_index, &object_key.group_resource, *old_object)
            }
        };
        (compute_key_cost(key_index, &object_key.group_resource, *object) - old_cost).max(0)
    }

    pub(crate) fn base_version(&self) -> Option<ResourceVersion> {
        match self.request.operation {
            Operation::Create { .. } => None,
            Operation::Update { base_version, .. } => Some(base_version),
        }
    }
}

pub(crate) struct ClientResponse {
    pub size: i64,
    pub denial: Option<DenialCause>,
}
