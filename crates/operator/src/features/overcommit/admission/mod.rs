//! The admission handlers of OvercommitClasses and pods.

pub(super) mod pods;
pub(super) mod validation;
