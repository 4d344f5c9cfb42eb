//! Builds a [`Document`] for a parser, and enforces the limits on depth and size.

use super::ParseError;
use super::scalar::{self, Scalar};
use crate::document::{Content, Document, Node};

/// The deepest schemas of real CRDs have about 60 levels.
const MAX_DEPTH: usize = 128;
/// Keys count as values. The API server stores at most 1.5 MiB for an object.
const MAX_OBJECT_VALUES: usize = 300_000;
const MAX_FILE_VALUES: usize = 25_000_000;
const MAX_FILE_OBJECTS: usize = 500_000;
const BASE_ALIAS_VALUES: usize = 250_000;

/// A document and its root, which is not null.
pub(super) type ParsedDocument = (Document, Node);

/// The limit counters of one file.
#[derive(Clone, Copy)]
pub(super) struct FileLimits {
    value_count: usize,
    object_count: usize,
    /// How many more values aliases may expand to. The initial value is proportional to the file
    /// size, so parsing time stays linear.
    remaining_alias_values: usize,
}

impl FileLimits {
    pub(super) fn for_file(byte_count: usize) -> Self {
        let remaining_alias_values = BASE_ALIAS_VALUES + byte_count / 2;
        Self { value_count: 0, object_count: 0, remaining_alias_values }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.value_count > MAX_FILE_VALUES || self.object_count > MAX_FILE_OBJECTS
    }
}

/// A list or a map that has not ended.
struct Frame {
    line: u32,
    /// The index of its first child in [`Builder::children`].
    start: usize,
    is_map: bool,
    /// Whether it is the `items` of the root, each of which is an object of its own.
    holds_objects: bool,
}

pub(super) struct Builder<'a> {
    document: Document,
    frames: Vec<Frame>,
    /// The children of all frames. Those of a map alternate between key and value.
    children: Vec<Node>,
    /// The values of the root outside `items`, and those of the current item.
    root_value_count: usize,
    item_value_count: usize,
    limits: &'a mut FileLimits,
}

impl<'a> Builder<'a> {
    pub(super) fn new(limits: &'a mut FileLimits) -> Self {
        Self {
            document: Document::default(),
            frames: Vec::new(),
            children: Vec::new(),
            root_value_count: 0,
            item_value_count: 0,
            limits,
        }
    }

    pub(super) fn create_scalar(&mut self, scalar: Scalar<'_>, line: u32) -> Node {
        let content = match scalar {
            Scalar::String(text) => self.document.add_string(&text),
            Scalar::Other(content) => content,
        };
        Node { line, content }
    }

    /// Charges for an alias of `target`, and returns a node that shares its children.
    pub(super) fn create_alias(&mut self, target: Node, line: u32) -> Result<Node, ParseError> {
        let mut pending = vec![(target, self.frames.len())];
        let mut value_count = 0;
        while let Some((node, depth)) = pending.pop() {
            let cost = 1 + self.document.get_str(node).map_or(0, |text| text.len() / 64);
            let remaining =
                self.limits.remaining_alias_values.checked_sub(cost).ok_or_else(|| {
                    let limit = "values, plus one for every two bytes of the file";
                    let cause =
                        format!("aliases expand past the limit of {BASE_ALIAS_VALUES} {limit}");
                    ParseError::new(line, cause)
                })?;
            self.limits.remaining_alias_values = remaining;
            let children = self.document.get_children(node);
            value_count += children.len();
            match node.content {
                Content::List(_) | Content::Map(_) if depth >= MAX_DEPTH => {
                    return Err(create_depth_error(line));
                }
                Content::Map(_) => {
                    // Short keys are free, as the limit counts values.
                    let is_charged = |(index, child): &(usize, &Node)| {
                        index % 2 == 1
                            || self.document.get_str(**child).is_some_and(|it| it.len() >= 64)
                    };
                    let charged = children.iter().enumerate().filter(is_charged);
                    pending.extend(charged.map(|(_, child)| (*child, depth + 1)));
                }
                _ => pending.extend(children.iter().map(|child| (*child, depth + 1))),
            }
        }
        self.count_values(value_count, line)?;
        Ok(Node { line, ..target })
    }

    pub(super) fn open_map(&mut self, line: u32) -> Result<(), ParseError> {
        self.open_frame(Frame {
            line,
            start: self.children.len(),
            is_map: true,
            holds_objects: false,
        })
    }

    pub(super) fn open_list(&mut self, line: u32) -> Result<(), ParseError> {
        let holds_objects = matches!(self.frames[..], [Frame { is_map: true, .. }])
            && self.children.len() % 2 == 1
            && self.children.last().and_then(|key| self.document.get_str(*key)) == Some("items");
        self.open_frame(Frame { line, start: self.children.len(), is_map: false, holds_objects })
    }

    fn open_frame(&mut self, frame: Frame) -> Result<(), ParseError> {
        if self.frames.len() >= MAX_DEPTH {
            return Err(create_depth_error(frame.line));
        }
        self.frames.push(frame);
        Ok(())
    }

    pub(super) fn is_at_root(&self) -> bool {
        self.frames.is_empty()
    }

    /// Adds an item to the innermost list, or the next key or value to the innermost map.
    pub(super) fn add_child(&mut self, mut node: Node) -> Result<(), ParseError> {
        self.count_values(1, node.line)?;
        let Some(frame) = self.frames.last() else { return Ok(()) };
        if frame.is_map && (self.children.len() - frame.start).is_multiple_of(2) {
            let key = self.convert_key(node)?;
            self.children.push(key);
            return Ok(());
        }
        scalar::check_finite(node.content).map_err(|cause| ParseError::new(node.line, cause))?;
        if frame.holds_objects {
            self.item_value_count = 0;
            self.limits.object_count += 1;
        } else if let Some(key) = self.children.last().filter(|_| frame.is_map) {
            node.line = key.line;
            if matches!(key.content, Content::MergeKey) {
                self.children.pop();
                return self.merge_maps(node);
            }
        }
        self.children.push(node);
        Ok(())
    }

    /// Ends the innermost list or map.
    pub(super) fn close_frame(&mut self) -> Node {
        let Some(Frame { line, start, is_map, .. }) = self.frames.pop() else {
            return Node::default();
        };
        let children = &mut self.children[start..];
        let content = match is_map {
            true => self.document.add_map(children.as_chunks_mut().0),
            false => self.document.add_list(children),
        };
        self.children.truncate(start);
        Node { line, content }
    }

    /// Returns the document of `root` unless that is null, and starts another.
    pub(super) fn finish_document(
        &mut self,
        root: Node,
    ) -> Result<Option<ParsedDocument>, ParseError> {
        let document = std::mem::take(&mut self.document);
        self.root_value_count = 0;
        if matches!(root.content, Content::Null) {
            return Ok(None);
        }
        self.limits.object_count += 1;
        self.count_values(0, root.line)?;
        Ok(Some((document, root)))
    }

    fn count_values(&mut self, count: usize, line: u32) -> Result<(), ParseError> {
        self.limits.value_count += count;
        let object_value_count = match self.frames.get(1) {
            Some(Frame { holds_objects: true, .. }) => &mut self.item_value_count,
            _ => &mut self.root_value_count,
        };
        *object_value_count += count;
        let cause = if *object_value_count > MAX_OBJECT_VALUES {
            format!("the object exceeds the limit of {MAX_OBJECT_VALUES} keys and values")
        } else if self.limits.is_exhausted() {
            format!(
                "the file exceeds the limit of {MAX_FILE_OBJECTS} objects or {MAX_FILE_VALUES} \
                 keys and values. Split it into files"
            )
        } else {
            return Ok(());
        };
        Err(ParseError::new(line, cause))
    }

    fn convert_key(&mut self, key: Node) -> Result<Node, ParseError> {
        let name = match key.content {
            Content::String(_) | Content::MergeKey => return Ok(key),
            Content::Bool(value) => value.to_string(),
            Content::Integer(bytes) => i64::from_ne_bytes(bytes).to_string(),
            Content::Float(bytes) => scalar::format_float_key(f64::from_ne_bytes(bytes)),
            Content::Null => {
                return Err(ParseError::new(key.line, "a key is empty or null. Put it in quotes"));
            }
            Content::List(_) | Content::Map(_) => {
                let cause = "a key is a map or a list. If \"{{\" starts a template, render it \
                             first or put it in quotes";
                return Err(ParseError::new(key.line, cause));
            }
        };
        Ok(self.create_scalar(Scalar::String(name.into()), key.line))
    }

    /// In kubectl, merged fields replace those above the `<<`, and the first of several maps wins.
    fn merge_maps(&mut self, source: Node) -> Result<(), ParseError> {
        let maps = match source.content {
            Content::List(_) => self.document.get_children(source),
            _ => std::slice::from_ref(&source),
        };
        for map in maps.iter().rev() {
            if !matches!(map.content, Content::Map(_)) {
                return Err(ParseError::new(map.line, "\"<<\" takes a map or a list of maps"));
            }
            self.children.extend_from_slice(self.document.get_children(*map));
        }
        // Nested merges copy the same entries at each level.
        let copied_count = maps.iter().map(|map| self.document.get_children(*map).len()).sum();
        self.count_values(copied_count, source.line)
    }
}

fn create_depth_error(line: u32) -> ParseError {
    ParseError::new(line, format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
}
