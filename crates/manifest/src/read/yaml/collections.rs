//! Parses block and flow collections. Each `indent` is the column of the enclosing block, or -1.

use super::cursor::Cursor;
use super::{Parser, Properties, RawNode};
use crate::document::{Content, Node};
use crate::read::ParseError;

/// The most characters from the start of a key without `?` to its colon.
const MAX_IMPLICIT_KEY_LENGTH: usize = 1024;

impl<'a> Parser<'a, '_> {
    /// Whether the cursor is at a colon that makes a key of the node since `start`.
    fn is_after_implicit_key(&self, start: &Cursor<'_>) -> bool {
        self.cursor.is_at_indicator(b':')
            && self.cursor.line_offset == start.line_offset
            && self.cursor.get_text_since(start.offset).chars().count() <= MAX_IMPLICIT_KEY_LENGTH
    }

    /// Consumes `-`, `?` or `:`.
    fn skip_indicator(&mut self, allows_block: bool) {
        self.cursor.offset += 1;
        self.cursor.allows_block = allows_block;
    }

    /// `is_in_map` allows a list whose dashes are at the column `indent` itself.
    pub(super) fn parse_block_node(
        &mut self,
        indent: isize,
        is_in_map: bool,
    ) -> Result<Node, ParseError> {
        // Properties on lines of their own belong to a block map, and others to its first key.
        let (mut properties, mut line) = (Properties::default(), self.cursor.line);
        let raw_node = loop {
            self.cursor.skip_to_token();
            let (start, column) = (self.cursor, self.cursor.get_column());
            let is_list = start.allows_block && start.is_at_indicator(b'-');
            let may_be_unindented = (is_list && is_in_map) || matches!(start.peek(), b'|' | b'>');
            if start.is_at_document_end() || column + isize::from(may_be_unindented) <= indent {
                break RawNode::EMPTY;
            }
            line = start.line;
            if is_list {
                break RawNode::Collection(self.parse_block_list(column)?);
            }
            if start.allows_block && start.is_at_indicator(b'?') {
                break RawNode::Collection(self.parse_block_map(&start, None)?);
            }
            let inner_properties = self.scan_properties()?;
            if self.cursor.line_offset != start.line_offset {
                properties = self.merge_properties(properties, inner_properties)?;
                continue;
            }
            let raw_node = self.parse_inline_node_in_block(indent, &start)?;
            if start.allows_block && self.is_after_implicit_key(&start) {
                let key = self.apply_properties(raw_node, inner_properties, line)?;
                break RawNode::Collection(self.parse_block_map(&start, Some(key))?);
            }
            properties = self.merge_properties(properties, inner_properties)?;
            break raw_node;
        };
        self.apply_properties(raw_node, properties, line)
    }

    /// Parses an inline node whose properties began at `start`, and moves to the next token.
    fn parse_inline_node_in_block(
        &mut self,
        indent: isize,
        start: &Cursor<'_>,
    ) -> Result<RawNode<'a>, ParseError> {
        let raw_node = match self.parse_inline_node(indent)? {
            Some(raw_node) => raw_node,
            None if self.cursor.offset > start.offset && self.cursor.is_at_indicator(b':') => {
                RawNode::EMPTY
            }
            None => return Err(self.create_missing_value_error()),
        };
        self.cursor.skip_to_token();
        Ok(raw_node)
    }

    fn parse_block_list(&mut self, column: isize) -> Result<Node, ParseError> {
        self.builder.open_list(self.cursor.line)?;
        while self.is_at_block_indicator(b'-', column) {
            self.skip_indicator(true);
            let item = self.parse_block_node(column, false)?;
            self.builder.add_child(item)?;
            self.cursor.skip_to_token();
        }
        Ok(self.builder.close_frame())
    }

    fn is_at_block_indicator(&self, indicator: u8, column: isize) -> bool {
        let cursor = &self.cursor;
        cursor.allows_block && cursor.get_column() == column && cursor.is_at_indicator(indicator)
    }

    /// The map begins at `start`. With a `first_key`, the cursor is at the colon after that.
    fn parse_block_map(
        &mut self,
        start: &Cursor<'_>,
        mut first_key: Option<Node>,
    ) -> Result<Node, ParseError> {
        let column = start.get_column();
        self.builder.open_map(start.line)?;
        loop {
            let is_explicit = first_key.is_none() && self.cursor.is_at_indicator(b'?');
            let key = match first_key.take() {
                Some(key) => key,
                None if is_explicit => {
                    self.skip_indicator(true);
                    self.parse_block_node(column, true)?
                }
                None => self.parse_implicit_key(column)?,
            };
            self.builder.add_child(key)?;
            self.cursor.skip_to_token();
            let value = if is_explicit && !self.is_at_block_indicator(b':', column) {
                Node { content: Content::Null, ..key }
            } else {
                self.skip_indicator(is_explicit);
                self.parse_block_node(column, true)?
            };
            self.builder.add_child(value)?;
            self.cursor.skip_to_token();
            if self.cursor.is_at_document_end() || self.cursor.get_column() < column {
                return Ok(self.builder.close_frame());
            }
            if self.cursor.get_column() > column || !self.cursor.allows_block {
                return Err(self.create_unexpected_error());
            }
        }
    }

    fn parse_implicit_key(&mut self, column: isize) -> Result<Node, ParseError> {
        let start = self.cursor;
        if start.is_at_indicator(b'-') {
            return Err(start.create_error("a list item is among the keys of a map"));
        }
        let properties = self.scan_properties()?;
        let raw_node = self.parse_inline_node_in_block(column, &start)?;
        if !self.is_after_implicit_key(&start) {
            return Err(start.create_error("expected a key, a colon and a space"));
        }
        self.apply_properties(raw_node, properties, start.line)
    }

    pub(super) fn parse_flow_collection(&mut self, indent: isize) -> Result<Node, ParseError> {
        let (opening, is_map) = (self.cursor, self.cursor.peek() == b'{');
        let closing = if is_map { b'}' } else { b']' };
        match is_map {
            true => self.builder.open_map(opening.line)?,
            false => self.builder.open_list(opening.line)?,
        }
        self.cursor.offset += 1;
        self.cursor.flow_depth += 1;
        self.cursor.skip_to_token();
        while self.cursor.peek() != closing {
            self.parse_flow_entry(indent, is_map)?;
            if self.cursor.peek() == b',' {
                self.cursor.offset += 1;
                self.cursor.skip_to_token();
            } else if self.cursor.peek() != closing {
                let (closing, line) = (char::from(closing), opening.line);
                return Err(self.cursor.create_error(&format!(
                    "expected \",\" or \"{closing}\" in the collection that starts on line {line}"
                )));
            }
        }
        self.skip_indicator(false);
        self.cursor.flow_depth -= 1;
        Ok(self.builder.close_frame())
    }

    /// In a list, an entry with a key is a map of its own.
    fn parse_flow_entry(&mut self, indent: isize, is_in_map: bool) -> Result<(), ParseError> {
        let (start, is_explicit) = (self.cursor, self.cursor.peek() == b'?');
        self.cursor.offset += usize::from(is_explicit);
        let first = self.parse_flow_node(indent, is_explicit)?;
        let has_value = match is_explicit {
            true => self.cursor.peek() == b':',
            false => self.is_after_implicit_key(&start),
        };
        if !is_in_map {
            if !is_explicit && !has_value {
                return self.builder.add_child(first);
            }
            self.builder.open_map(start.line)?;
        }
        self.builder.add_child(first)?;
        let mut value = Node { content: Content::Null, ..first };
        if has_value {
            self.cursor.offset += 1;
            value = self.parse_flow_node(indent, true)?;
        }
        self.builder.add_child(value)?;
        if !is_in_map {
            let pair = self.builder.close_frame();
            self.builder.add_child(pair)?;
        }
        Ok(())
    }

    /// Parses a node, and moves to the next token.
    fn parse_flow_node(&mut self, indent: isize, may_be_empty: bool) -> Result<Node, ParseError> {
        self.cursor.skip_to_token();
        let (start, properties) = (self.cursor, self.scan_properties()?);
        let raw_node = match self.parse_inline_node(indent)? {
            Some(raw_node) => raw_node,
            None if may_be_empty || self.cursor.offset > start.offset => RawNode::EMPTY,
            None => return Err(self.create_missing_value_error()),
        };
        self.cursor.skip_to_token();
        self.apply_properties(raw_node, properties, start.line)
    }
}
