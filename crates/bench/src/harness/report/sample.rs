//! The measurements of one trial, with the keys that identify it.

use std::fmt::Display;

use serde::Serialize;

use crate::harness::measurements::Measurements;

/// A case or a subject, which together identify a sample.
pub(crate) trait SampleKey: Copy + Ord + Display + Serialize {}

impl<T: Copy + Ord + Display + Serialize> SampleKey for T {}

/// The measurements of one trial.
#[derive(Serialize)]
pub(crate) struct Sample<Case, Subject> {
    #[serde(rename = "round")]
    pub(crate) iteration: usize,
    pub(crate) case: Case,
    #[serde(rename = "contender")]
    pub(crate) subject: Subject,
    #[serde(flatten)]
    pub(crate) measurements: Measurements,
}
