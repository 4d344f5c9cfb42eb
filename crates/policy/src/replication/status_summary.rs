//! What is cached of a replication's stored status. Its size does not depend on the status's text.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use plimsoll_api::ReplicationStatus;

use crate::common::condition::READY;
use crate::common::text::hash_text;

/// The operator writes `Ready` and `Cordoned`.
const MAX_CONDITIONS: usize = 2;
/// The length limit of each list of messages in a status.
pub(super) const MAX_LINES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatusSummary {
    hash: u64,
    pub(super) observed_generation: i64,
    /// Without their messages.
    pub(super) conditions: Box<[Condition]>,
    missing_source_hashes: Box<[u64]>,
}

fn hash_status(status: &ReplicationStatus) -> u64 {
    hash_text(&serde_json::to_string(status).unwrap_or_default())
}

impl From<&ReplicationStatus> for StatusSummary {
    fn from(status: &ReplicationStatus) -> Self {
        let conditions = status.conditions.iter().take(MAX_CONDITIONS);
        let missing_sources = status.missing_sources.iter().take(MAX_LINES);
        Self {
            hash: hash_status(status),
            observed_generation: status.observed_generation,
            conditions: conditions
                .map(|it| Condition { message: String::new(), ..it.clone() })
                .collect(),
            missing_source_hashes: missing_sources.map(|source| hash_text(source)).collect(),
        }
    }
}

impl StatusSummary {
    /// Whether `status` equals the summarized status.
    pub fn matches(&self, status: &ReplicationStatus) -> bool {
        self.hash == hash_status(status)
    }

    pub(super) fn find_ready_condition(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == READY)
    }

    pub(super) fn has_missing_source(&self, source: &str) -> bool {
        self.missing_source_hashes.contains(&hash_text(source))
    }
}
