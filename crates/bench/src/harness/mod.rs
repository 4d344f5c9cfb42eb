//! The cluster, subjects, load and reports that the benchmarks share.

pub(crate) mod binary;
pub(crate) mod capsule;
pub(crate) mod cluster;
pub(crate) mod installation;
pub(crate) mod installed_subject;
pub(crate) mod iterations;
pub(crate) mod measurements;
pub(crate) mod namespaces;
pub(crate) mod pod;
pub(crate) mod policies;
pub(crate) mod profile;
pub(crate) mod report;
pub(crate) mod value_name;
pub(crate) mod webhook_registration;
pub(crate) mod webhook_service;
pub(crate) mod window;
