//! Validation errors with field paths, and the comparison of those of two specs.

use std::collections::BTreeMap;
use std::fmt;

/// A validation error in one field of a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// Such as `spec.quota.hard[cpu]`.
    pub path: String,
    /// Describes the error and how to fix it.
    pub message: String,
}

impl FieldError {
    pub(crate) fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }

    /// The path without list indices, and the message. Both are unchanged when the invalid item
    /// moves within its list.
    pub(crate) fn to_comparison_key(&self) -> (String, &str) {
        let is_index = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
        (self.path.split(['[', ']']).filter(|part| !is_index(part)).collect(), &self.message)
    }
}

/// Returns the errors in `new` that are not in `old`.
pub(crate) fn list_added_errors(old: &[FieldError], new: &[FieldError]) -> Vec<FieldError> {
    let mut existing_counts = BTreeMap::<_, usize>::new();
    for error in old {
        *existing_counts.entry(error.to_comparison_key()).or_default() += 1;
    }
    let mut added_errors = Vec::new();
    for error in new {
        match existing_counts.get_mut(&error.to_comparison_key()) {
            Some(remaining @ 1..) => *remaining -= 1,
            _ => added_errors.push(error.clone()),
        }
    }
    added_errors
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}
