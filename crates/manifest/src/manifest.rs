use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::Object;

/// One object and its source.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The object as kubectl would send it. Its name, namespace, labels and annotations are
    /// strings.
    pub object: Object,
    source: Arc<str>,
    /// Whether its document starts with the `# Source:` comment that `helm template` writes.
    pub is_helm_output: bool,
}

/// A position in the input. Displays as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLocation {
    pub source: Arc<str>,
    /// Starts at 1. `None` for an object from a cluster.
    pub line: Option<u32>,
}

impl Manifest {
    pub(crate) fn new(object: Object, source: Arc<str>) -> Self {
        Self { object, source, is_helm_output: false }
    }

    /// Creates a manifest that is not from a file. `source` names its origin, such as `cluster`.
    pub fn without_lines(object: Value, source: &str) -> Self {
        Self::new(object.into(), source.into())
    }

    /// Returns a manifest for `object`, which was converted from this one, with the same source and
    /// lines.
    pub(crate) fn with_object(&self, object: Value) -> Self {
        Self::new(self.object.with_value(object), self.source.clone())
    }

    pub fn api_version(&self) -> &str {
        self.object.get_str(&["apiVersion"]).unwrap_or_default()
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        self.object.get_str(&["kind"]).unwrap_or_default()
    }

    /// Empty if there is none, as with `generateName`.
    pub fn name(&self) -> &str {
        self.object.get_str(&["metadata", "name"]).unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.object.get_str(&["metadata", "namespace"]).filter(|namespace| !namespace.is_empty())
    }

    /// The location of the start of the object.
    pub fn location(&self) -> SourceLocation {
        self.locate_field("")
    }

    /// Returns the location of a field such as
    /// `spec.containers[0].resources.requests[nvidia.com/gpu]`, or else of its nearest parent in
    /// the file. A value from an alias is located at the anchor.
    pub fn locate_field(&self, path: &str) -> SourceLocation {
        SourceLocation::new(&self.source, self.object.find_line(path))
    }
}

impl SourceLocation {
    /// A `line` of 0 means that there is no line.
    pub(crate) fn new(source: &Arc<str>, line: u32) -> Self {
        Self { source: source.clone(), line: (line > 0).then_some(line) }
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.source),
            None => f.write_str(&self.source),
        }
    }
}
