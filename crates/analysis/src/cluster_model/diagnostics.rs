//! Errors and warnings, with their source locations.

use plimsoll_manifest::{ReadError, ReadErrors, SourceLocation};
use plimsoll_policy::forecast::{Diagnostic, Reason, decode_at_path};
use plimsoll_policy::{AUDIT_PREFIX, FieldError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entry::{Entry, ObjectReference};

/// For each severity. Further diagnostics are only counted, so that memory is bounded.
const MAX_DIAGNOSTICS: usize = 1000;
const MAX_READ_ERRORS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    /// Returns the severity and the message prefix of a denial, which only warns in Audit mode.
    pub(super) fn for_denial(is_enforced: bool) -> (Self, &'static str) {
        if is_enforced { (Self::Error, "") } else { (Self::Warning, AUDIT_PREFIX) }
    }
}

#[derive(Debug, Serialize)]
pub struct LocatedDiagnostic {
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectReference>,
    /// The path of a field of `object`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

#[derive(Default)]
pub(crate) struct Diagnostics {
    pub entries: Vec<LocatedDiagnostic>,
    /// The counts include the diagnostics past [`MAX_DIAGNOSTICS`].
    pub error_count: usize,
    pub warning_count: usize,
    read_errors: Vec<ReadError>,
}

impl Diagnostics {
    /// Calls `location` only for a diagnostic that is kept.
    fn push(
        &mut self,
        severity: Severity,
        location: impl FnOnce() -> Option<SourceLocation>,
        (entry, field): (Option<&Entry>, &str),
        diagnostic: Diagnostic,
    ) {
        let count = if severity == Severity::Error {
            &mut self.error_count
        } else {
            &mut self.warning_count
        };
        *count += 1;
        if *count > MAX_DIAGNOSTICS {
            return;
        }
        let location = location();
        self.entries.push(LocatedDiagnostic {
            severity,
            file: location.as_ref().map(|it| it.source.to_string()),
            line: location.and_then(|it| it.line),
            namespace: entry.map(|it| it.namespace.clone()).unwrap_or_default(),
            object: entry.map(Entry::to_reference),
            field: field.into(),
            diagnostic,
        });
    }

    /// Adds a diagnostic about the input as a whole.
    pub(crate) fn add_general(&mut self, severity: Severity, diagnostic: Diagnostic) {
        self.push(severity, || None, (None, ""), diagnostic);
    }

    /// Adds a warning about the input as a whole.
    pub(crate) fn add_general_warning(&mut self, diagnostic: Diagnostic) {
        self.add_general(Severity::Warning, diagnostic);
    }

    /// Adds a diagnostic for the field at `path`, unless `entry` is not in the input, where the
    /// user could not fix it.
    pub(crate) fn add_for_field(
        &mut self,
        severity: Severity,
        entry: &Entry,
        path: &str,
        diagnostic: Diagnostic,
    ) {
        if entry.is_input() {
            self.push(
                severity,
                || Some(entry.manifest.locate_field(path)),
                (Some(entry), path),
                diagnostic,
            );
        }
    }

    /// Adds a diagnostic for `entry`, even if it is derived or stored.
    pub(crate) fn add_for_object(
        &mut self,
        severity: Severity,
        entry: &Entry,
        diagnostic: Diagnostic,
    ) {
        self.push(severity, || entry.get_location(), (Some(entry), ""), diagnostic);
    }

    /// Adds a diagnostic at `location`, with no object.
    pub(crate) fn add_at_location(
        &mut self,
        severity: Severity,
        location: SourceLocation,
        diagnostic: Diagnostic,
    ) {
        self.push(severity, || Some(location), (None, ""), diagnostic);
    }

    pub(crate) fn add_field_errors(
        &mut self,
        entry: &Entry,
        errors: impl IntoIterator<Item = FieldError>,
    ) {
        for error in errors {
            let diagnostic =
                Diagnostic::new(Reason::Invalid, format!("{entry} is invalid: {error}"));
            self.add_for_field(Severity::Error, entry, &error.path, diagnostic);
        }
    }

    pub(crate) fn add_warnings(
        &mut self,
        entry: &Entry,
        warnings: impl IntoIterator<Item = String>,
    ) {
        for warning in warnings {
            let path = warning.split([' ', ':']).find(|word| word.starts_with("spec."));
            let diagnostic = Diagnostic::new(Reason::Other, format!("{entry}: {warning}"));
            self.add_for_field(Severity::Warning, entry, path.unwrap_or_default(), diagnostic);
        }
    }

    /// Returns `None` for an error. If `entry` is in the input, the error also makes
    /// [`Self::finish`] fail.
    pub(crate) fn record_read_result<T>(
        &mut self,
        entry: &Entry,
        result: Result<T, FieldError>,
    ) -> Option<T> {
        let FieldError { path, message } = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let cause = match path.as_str() {
            "" => format!("{entry}: {message}"),
            path => format!("{entry}: {path}: {message}"),
        };
        let read_error = ReadError { location: entry.manifest.locate_field(&path), cause };
        if !entry.is_input() {
            let message = format!("skipped an object that cannot be decoded: {}", read_error.cause);
            self.add_general_warning(Diagnostic::new(Reason::NotEvaluated, message));
        } else if self.read_errors.len() < MAX_DIAGNOSTICS
            && self.read_errors.last() != Some(&read_error)
        {
            self.read_errors.push(read_error);
        }
        None
    }

    pub(crate) fn deserialize_entry<T: DeserializeOwned>(&mut self, entry: &Entry) -> Option<T> {
        self.record_read_result(entry, decode_at_path(&entry.decode(), ""))
    }

    /// Fails if any object of the input could not be read.
    pub(crate) fn finish(mut self) -> Result<Self, ReadErrors> {
        self.read_errors.sort_by(|a, b| a.location.cmp(&b.location));
        self.read_errors.dedup();
        self.read_errors.truncate(MAX_READ_ERRORS);
        if self.read_errors.is_empty() { Ok(self) } else { Err(ReadErrors(self.read_errors)) }
    }
}
