//! The result of a conversion.

use std::fmt;

use crate::{Manifest, SourceLocation};

#[derive(Debug, Default)]
pub struct Conversion {
    /// In apply order. Each has the location of its source.
    pub objects: Vec<Manifest>,
    /// Behavior that `objects` do not preserve.
    pub losses: Vec<ConversionDiagnostic>,
    /// Changes that lose no behavior, but that the user may not expect.
    pub notes: Vec<ConversionDiagnostic>,
}

/// A message about one field. Displays as `FILE:LINE: KIND NAME: PATH: MESSAGE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConversionDiagnostic {
    pub location: SourceLocation,
    /// Such as `Tenant solar` or `CustomQuota team/pods`.
    pub object: String,
    /// Empty for the whole object.
    pub path: String,
    pub message: String,
    /// Whether the source is invalid, so that the whole object is dropped.
    pub is_invalid: bool,
}

impl ConversionDiagnostic {
    /// Creates a diagnostic for the field at `path` of `manifest`.
    pub fn new(manifest: &Manifest, path: &str, message: String) -> Self {
        let namespace = manifest.namespace().map(|name| format!("{name}/")).unwrap_or_default();
        let object = format!("{} {namespace}{}", manifest.kind(), manifest.name());
        Self {
            location: manifest.locate_field(path),
            object,
            path: path.into(),
            message,
            is_invalid: false,
        }
    }
}

impl fmt::Display for ConversionDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { location, object, path, message, .. } = self;
        let separator = if path.is_empty() { "" } else { ": " };
        write!(f, "{location}: {object}: {path}{separator}{message}")
    }
}
