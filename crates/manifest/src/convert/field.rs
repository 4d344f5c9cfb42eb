//! Tracks every read of a source object. Each field that no converter uses is reported as a loss.

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::Value;

use super::{Conversion, ConversionDiagnostic};
use crate::Manifest;
use crate::read::describe_value_type;

const UNSUPPORTED_FIELD_MESSAGE: &str = "Plimsoll has no such field";

pub(super) struct Source<'a> {
    manifest: &'a Manifest,
    tracker: RefCell<ReadTracker>,
}

/// Values are identified by address, which is stable while the manifest is borrowed.
#[derive(Default)]
struct ReadTracker {
    /// Values that were used or reported, including their children.
    used: HashSet<*const Value>,
    /// Maps and lists that a converter has looked into. Their children may be unused.
    entered: HashSet<*const Value>,
    losses: Vec<ConversionDiagnostic>,
    notes: Vec<ConversionDiagnostic>,
    is_invalid: bool,
}

impl<'a> Source<'a> {
    pub(super) fn new(manifest: &'a Manifest) -> Self {
        Self { manifest, tracker: RefCell::default() }
    }

    pub(super) fn root(&self) -> Field<'_> {
        Field { source: self, path: String::new(), value: &self.manifest.object }
    }

    /// Moves the diagnostics to `conversion`. Returns false if the source is invalid, and must not
    /// be converted.
    pub(super) fn finish(&self, conversion: &mut Conversion) -> bool {
        if self.root().is_valid() {
            self.root().report_unused();
        }
        let ReadTracker { mut losses, notes, is_invalid, .. } = self.tracker.take();
        losses.sort_by_key(|loss| loss.location.line);
        losses.dedup();
        conversion.losses.extend(losses);
        conversion.notes.extend(notes.into_iter().filter(|_| !is_invalid));
        !is_invalid
    }
}

/// A value of the source object. An absent field is null, as in the API server.
#[derive(Clone)]
pub(super) struct Field<'a> {
    source: &'a Source<'a>,
    path: String,
    value: &'a Value,
}

impl<'a> Field<'a> {
    /// Returns the value without marking it as used. The caller must not copy it to the result.
    pub(super) fn peek(&self) -> &'a Value {
        self.value
    }

    pub(super) fn exists(&self) -> bool {
        !self.value.is_null()
    }

    /// Whether the field exists, and has not been used or reported.
    pub(super) fn is_unused(&self) -> bool {
        self.exists() && !self.source.tracker.borrow().used.contains(&(self.value as *const _))
    }

    fn mark_entered(&self, has_expected_type: bool, expected: &str) {
        if has_expected_type {
            self.source.tracker.borrow_mut().entered.insert(self.value);
        } else if self.is_unused() {
            self.report_type_mismatch(expected);
        }
    }

    fn create_child(&self, key: &str, value: &'a Value) -> Self {
        let path = match (self.path.as_str(), key.bytes().all(|it| it.is_ascii_alphanumeric())) {
            ("", true) => key.into(),
            (path, true) => format!("{path}.{key}"),
            (path, false) => format!("{path}[{key}]"),
        };
        Self { source: self.source, path, value }
    }

    pub(super) fn get(&self, key: &str) -> Self {
        self.mark_entered(self.value.is_object(), "a map");
        self.create_child(key, &self.value[key])
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.mark_entered(self.value.is_object(), "a map");
        let fields = self.value.as_object().into_iter().flatten();
        fields.map(|(key, value)| (key.as_str(), self.create_child(key, value)))
    }

    pub(super) fn items(&self) -> Vec<Self> {
        self.mark_entered(self.value.is_array(), "a list");
        let item =
            |(index, value)| Self { path: format!("{}[{index}]", self.path), value, ..*self };
        self.value.as_array().into_iter().flatten().enumerate().map(item).collect()
    }

    pub(super) fn read_string(&self) -> Option<&'a str> {
        self.read_scalar(Value::as_str, "a string")
    }

    pub(super) fn read_bool(&self) -> Option<bool> {
        self.read_scalar(Value::as_bool, "a boolean")
    }

    fn read_scalar<T>(&self, read: fn(&'a Value) -> Option<T>, expected: &str) -> Option<T> {
        let scalar = read(self.value);
        self.mark_entered(scalar.is_some(), expected);
        self.skip();
        scalar
    }

    /// Marks the whole value as used, and returns a copy.
    pub(super) fn copy_value(&self) -> Value {
        self.skip();
        self.value.clone()
    }

    /// Marks the value as used, with no diagnostic. Only for server metadata and values with no
    /// effect.
    pub(super) fn skip(&self) {
        self.source.tracker.borrow_mut().used.insert(self.value);
    }

    /// For a field where an empty map, list or string is the same as null.
    pub(super) fn skip_if_blank(&self) {
        if is_blank(self.value) {
            self.skip();
        }
    }

    pub(super) fn skip_if(&self, default: impl Into<Value>) {
        if *self.value == default.into() {
            self.skip();
        }
    }

    /// Drops a field that Plimsoll does not need, with `reason` as a note.
    pub(super) fn drop_with_note(&self, reason: &str) {
        if self.is_unused() && !is_blank(self.value) {
            self.report_note(reason);
        }
        self.skip();
    }

    /// Drops a field whose behavior is lost, with `reason` as a loss.
    pub(super) fn drop_as_loss(&self, reason: impl Into<String>) {
        if self.is_unused() {
            self.report_loss(reason);
        }
        self.skip();
    }

    /// Reports a loss of behavior for a field that is kept, or that is absent.
    pub(super) fn report_loss(&self, message: impl Into<String>) {
        let diagnostic = self.create_diagnostic(message.into());
        self.source.tracker.borrow_mut().losses.push(diagnostic);
    }

    pub(super) fn report_note(&self, message: &str) {
        let diagnostic = self.create_diagnostic(message.into());
        self.source.tracker.borrow_mut().notes.push(diagnostic);
    }

    /// Reports a field that the API server would reject. The whole object is dropped, since its
    /// meaning is unknown.
    pub(super) fn report_invalid(&self, error: &str) {
        let diagnostic =
            self.create_diagnostic(format!("{error}, so the whole object is left out"));
        self.skip();
        let mut tracker = self.source.tracker.borrow_mut();
        tracker.losses.push(ConversionDiagnostic { is_invalid: true, ..diagnostic });
        tracker.is_invalid = true;
    }

    pub(super) fn is_valid(&self) -> bool {
        !self.source.tracker.borrow().is_invalid
    }

    pub(super) fn report_type_mismatch(&self, expected: &str) {
        self.report_invalid(&format!("is {}, not {expected}", describe_value_type(self.value)));
    }

    fn create_diagnostic(&self, message: String) -> ConversionDiagnostic {
        ConversionDiagnostic::new(self.source.manifest, &self.path, message)
    }

    /// Reports each unused value in this field as a loss. Nothing can be copied from the field
    /// afterwards.
    pub(super) fn report_unused(&self) {
        self.report_unused_with(UNSUPPORTED_FIELD_MESSAGE);
    }

    /// Like [`Self::report_unused`], with `reason` as the message of each loss.
    pub(super) fn report_unused_with(&self, reason: &str) {
        let is_entered = self.source.tracker.borrow().entered.contains(&(self.value as *const _));
        match self.value {
            _ if !self.is_unused() => {}
            Value::Object(_) if is_entered => {
                self.entries().for_each(|(_, it)| it.report_unused_with(reason))
            }
            Value::Array(_) if is_entered => {
                self.items().iter().for_each(|it| it.report_unused_with(reason))
            }
            _ => self.drop_as_loss(reason),
        }
        self.skip();
    }
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
    }
}
