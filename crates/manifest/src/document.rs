//! A parsed document as a flat array of 16-byte nodes, each with its line.
//!
//! A `serde_json::Value` takes more than 600 bytes for each map, about 40 times the size of a
//! typical manifest. This form takes about 3 times.

use std::ops::Range;

use serde_json::{Number, Value};

#[derive(Clone, Debug, Default)]
pub(crate) struct Document {
    /// The children of every list and map. An alias shares those of its anchor.
    pub nodes: Vec<Node>,
    /// The contents of every string.
    pub strings: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    /// From 1, or 0 if unknown. A map's value has the line of its key.
    pub line: u32,
    pub content: Content,
}

/// Numbers are stored as bytes, since their alignment would grow a [`Node`] to 24 bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Content {
    #[default]
    Null,
    Bool(bool),
    Integer([u8; 8]),
    Float([u8; 8]),
    String(Span),
    /// An unquoted `<<`, which is a string everywhere but in the position of a key.
    MergeKey,
    List(Span),
    /// Alternating keys and values, sorted by key, without duplicates.
    Map(Span),
}

/// A range of [`Document::nodes`] or [`Document::strings`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span(u32, u32);

impl Span {
    fn shift(self, offset: u32) -> Self {
        Self(self.0 + offset, self.1 + offset)
    }

    pub(crate) fn to_range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

impl Content {
    pub(crate) fn describe_type(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Integer(_) | Self::Float(_) => "a number",
            Self::String(_) | Self::MergeKey => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}

impl Document {
    /// Copies the content of `other`, and returns a function that maps a node of `other` to its copy.
    pub(crate) fn append(&mut self, other: &Self) -> impl Fn(Node) -> Node + use<> {
        let (node_offset, string_offset) = (self.nodes.len() as u32, self.strings.len() as u32);
        let relocate = move |node: Node| {
            let content = match node.content {
                Content::String(span) => Content::String(span.shift(string_offset)),
                Content::List(span) => Content::List(span.shift(node_offset)),
                Content::Map(span) => Content::Map(span.shift(node_offset)),
                scalar => scalar,
            };
            Node { content, ..node }
        };
        self.nodes.extend(other.nodes.iter().copied().map(relocate));
        self.strings.push_str(&other.strings);
        relocate
    }

    pub(crate) fn add_string(&mut self, text: &str) -> Content {
        let start = self.strings.len() as u32;
        self.strings.push_str(text);
        Content::String(Span(start, self.strings.len() as u32))
    }

    pub(crate) fn add_list(&mut self, items: &[Node]) -> Content {
        let start = self.nodes.len() as u32;
        self.nodes.extend_from_slice(items);
        Content::List(Span(start, self.nodes.len() as u32))
    }

    /// Of the entries with equal keys, the last one is kept.
    pub(crate) fn add_map(&mut self, entries: &mut [[Node; 2]]) -> Content {
        entries.sort_by(|[left, _], [right, _]| self.get_str(*left).cmp(&self.get_str(*right)));
        let start = self.nodes.len() as u32;
        for (index, entry) in entries.iter().enumerate() {
            let next_key = entries.get(index + 1).and_then(|[key, _]| self.get_str(*key));
            if next_key != self.get_str(entry[0]) {
                self.nodes.extend_from_slice(entry);
            }
        }
        Content::Map(Span(start, self.nodes.len() as u32))
    }

    pub(crate) fn get_str(&self, node: Node) -> Option<&str> {
        match node.content {
            Content::String(span) => self.strings.get(span.to_range()),
            Content::MergeKey => Some("<<"),
            _ => None,
        }
    }

    /// The items of a list, or the alternating keys and values of a map.
    pub(crate) fn get_children(&self, node: Node) -> &[Node] {
        match node.content {
            Content::List(span) | Content::Map(span) => &self.nodes[span.to_range()],
            _ => &[],
        }
    }

    /// Empty unless `node` is a map.
    pub(crate) fn get_entries(&self, node: Node) -> &[[Node; 2]] {
        match node.content {
            Content::Map(_) => self.get_children(node).as_chunks().0,
            _ => &[],
        }
    }

    pub(crate) fn get_field(&self, node: Node, name: &str) -> Option<Node> {
        let entries = self.get_entries(node);
        let index = entries.binary_search_by(|[key, _]| self.get_str(*key).cmp(&Some(name)));
        Some(entries[index.ok()?][1])
    }

    pub(crate) fn get_path(&self, node: Node, path: &[&str]) -> Option<Node> {
        path.iter().try_fold(node, |node, name| self.get_field(node, name))
    }

    /// The line of the deepest value along a path such as `spec.containers[0].name`.
    pub(crate) fn find_line(&self, mut node: Node, mut path: &str) -> u32 {
        while !path.is_empty() {
            let (step, rest) = match path.strip_prefix('[') {
                Some(inner) => inner.split_once(']').unwrap_or((inner, "")),
                None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
            };
            let child = match (node.content, step.parse::<usize>()) {
                (Content::List(_), Ok(index)) => self.get_children(node).get(index).copied(),
                _ => self.get_field(node, step),
            };
            let Some(child) = child else { break };
            node = child;
            path = rest.strip_prefix('.').unwrap_or(rest);
        }
        node.line
    }

    pub(crate) fn to_value(&self, node: Node) -> Value {
        match node.content {
            Content::Null => Value::Null,
            Content::Bool(value) => value.into(),
            Content::Integer(bytes) => i64::from_ne_bytes(bytes).into(),
            Content::Float(bytes) => convert_float(f64::from_ne_bytes(bytes)).into(),
            Content::String(_) | Content::MergeKey => self.get_str(node).into(),
            Content::List(_) => {
                self.get_children(node).iter().map(|item| self.to_value(*item)).collect()
            }
            Content::Map(_) => {
                let mut fields = serde_json::Map::new();
                for [key, value] in self.get_entries(node) {
                    let name = self.get_str(*key).unwrap_or_default();
                    fields.insert(name.into(), self.to_value(*value));
                }
                fields.into()
            }
        }
    }
}

/// kubectl sends a whole number without a fraction, so `replicas: 3.0` is valid.
fn convert_float(number: f64) -> Option<Number> {
    // Converts through the shortest decimal form, as kubectl does. A cast would expose the rounding
    // error of the float.
    let integer = (number.fract() == 0.0).then(|| number.to_string().parse::<i64>().ok());
    integer.flatten().map(Number::from).or_else(|| Number::from_f64(number))
}
