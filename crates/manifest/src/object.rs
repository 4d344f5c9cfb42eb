//! A manifest's JSON, decoded on demand.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use compact_str::CompactString;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::document::{Document, Node};

const NAMESPACE_PATH: &[&str] = &["metadata", "namespace"];

/// Dereferences to a [`Value`], which is decoded on first use and then cached.
///
/// The cache is more than 10 times as large as the object without it. Code that visits every
/// object of the input must therefore call [`decode`](Self::decode) or [`get_str`](Self::get_str),
/// which cache nothing.
#[derive(Clone, Debug, Default)]
pub struct Object {
    document: Arc<Document>,
    root: Node,
    /// Takes precedence over `document` once it is set.
    cache: OnceLock<Box<Value>>,
    /// Edits that are applied when `document` is decoded.
    removed_paths: &'static [&'static [&'static str]],
    namespace: Option<CompactString>,
}

impl Object {
    pub(crate) fn new(document: Arc<Document>, root: Node) -> Self {
        Self { document, root, cache: OnceLock::new(), removed_paths: &[], namespace: None }
    }

    /// An object with the content of `value` and the lines of `self`.
    pub(crate) fn with_value(&self, value: Value) -> Self {
        Self { cache: Box::new(value).into(), ..Self::new(self.document.clone(), self.root) }
    }

    pub(crate) fn find_line(&self, path: &str) -> u32 {
        self.document.find_line(self.root, path)
    }

    /// The field at `path`, or null if it is missing. An empty `path` gives the whole object.
    pub fn decode(&self, path: &[&str]) -> Cow<'_, Value> {
        if let Some(value) = self.cache.get() {
            return Cow::Borrowed(path.iter().fold(&**value, |value, name| &value[name]));
        }
        if path == NAMESPACE_PATH && self.namespace.is_some() {
            return Cow::Owned(self.namespace.as_deref().into());
        }
        let Some(node) = self.find_node(path) else { return Cow::Owned(Value::Null) };
        let mut value = self.document.to_value(node);
        for removed_path in self.removed_paths.iter().filter_map(|it| it.strip_prefix(path)) {
            remove_path(&mut value, removed_path);
        }
        if let Some((namespace, rest)) =
            self.namespace.as_ref().zip(NAMESPACE_PATH.strip_prefix(path))
        {
            insert_path(&mut value, rest, namespace);
        }
        Cow::Owned(value)
    }

    /// The field at `path`, if it is a string.
    pub fn get_str(&self, path: &[&str]) -> Option<&str> {
        match (self.cache.get(), &self.namespace) {
            (Some(value), _) => path.iter().fold(&**value, |value, name| &value[name]).as_str(),
            (None, Some(namespace)) if path == NAMESPACE_PATH => Some(namespace),
            (None, _) => self.document.get_str(self.find_node(path)?),
        }
    }

    /// Removes the fields at `paths`. The first call does not decode the object.
    pub fn remove_fields(&mut self, paths: &'static [&'static [&'static str]]) {
        if self.cache.get().is_none() && self.removed_paths.is_empty() {
            self.removed_paths = paths;
        } else {
            paths.iter().for_each(|path| remove_path(self, path));
        }
    }

    /// Sets `metadata.namespace` without decoding the object, if it has `metadata`.
    pub fn set_namespace(&mut self, namespace: &str) {
        if let Some(value) = self.cache.get_mut() {
            insert_path(value, NAMESPACE_PATH, namespace);
        } else if self.find_node(&["metadata"]).is_some() {
            self.namespace = Some(namespace.into());
        }
    }

    fn find_node(&self, path: &[&str]) -> Option<Node> {
        let is_removed = self.removed_paths.iter().any(|removed| path.starts_with(removed));
        self.document.get_path(self.root, path).filter(|_| !is_removed)
    }
}

/// The map that holds the last field of `path`, and the name of that field.
fn find_parent<'a, 'p>(
    value: &'a mut Value,
    path: &[&'p str],
) -> Option<(&'a mut serde_json::Map<String, Value>, &'p str)> {
    let (name, parents) = path.split_last()?;
    let parent = parents.iter().try_fold(value, |value, name| value.get_mut(name))?;
    Some((parent.as_object_mut()?, name))
}

fn remove_path(value: &mut Value, path: &[&str]) {
    if let Some((parent, name)) = find_parent(value, path) {
        parent.remove(name);
    }
}

fn insert_path(value: &mut Value, path: &[&str], text: &str) {
    if let Some((parent, name)) = find_parent(value, path) {
        parent.insert(name.into(), text.into());
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        if let Some(value) = self.cache.get() {
            return value;
        }
        let value = self.decode(&[]).into_owned();
        self.cache.get_or_init(|| Box::new(value))
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Value {
        let _ = Deref::deref(self);
        self.cache.get_mut().unwrap_or_else(|| unreachable!("deref fills the cache"))
    }
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { cache: Box::new(value).into(), ..Self::default() }
    }
}

impl From<Object> for Value {
    fn from(mut object: Object) -> Self {
        object.cache.take().map_or_else(|| object.decode(&[]).into_owned(), |value| *value)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.decode(&[]).serialize(serializer)
    }
}
