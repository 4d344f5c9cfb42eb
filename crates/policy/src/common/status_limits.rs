//! Bounds on the lists in statuses and messages, which keep their size independent of the cluster's.

pub(crate) const MAX_STATUS_NAMESPACES: usize = 100;
pub(crate) const MAX_STATUS_USAGES: usize = 50;
pub(crate) const MAX_NAMES_IN_MESSAGE: usize = 3;
