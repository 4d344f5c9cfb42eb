//! Parses one YAML document in kubectl's dialect.
//!
//! The YAML crates implement version 1.2. kubectl differs from that in its escapes and line breaks,
//! in the indentation of quoted scalars and flow collections, and in what ends a plain scalar, an
//! anchor or a comment. A 1.2 parser rejects manifests that kubectl applies, and misreads others.

mod collections;
mod cursor;
mod scalars;

use std::borrow::Cow;
use std::collections::HashMap;

use super::ParseError;
use super::builder::{Builder, FileLimits, ParsedDocument};
use super::scalar::{self, Scalar};
use crate::document::Node;
use cursor::Cursor;

pub(super) const BARE_CARRIAGE_RETURN_MESSAGE: &str =
    "lines end in a bare carriage return, which hides \"---\" from kubectl. Save with LF or CRLF";

struct Parser<'a, 'b> {
    cursor: Cursor<'a>,
    builder: Builder<'b>,
    /// For each name, the offset of its latest anchor, and its node once that is complete.
    anchors: HashMap<&'a str, (usize, Option<Node>)>,
}

/// The anchor and the tag before a node.
#[derive(Clone, Copy, Default)]
struct Properties<'a> {
    /// The name and its offset.
    anchor: Option<(&'a str, usize)>,
    tag: Option<&'a str>,
}

/// A node to which its properties have not been applied yet.
enum RawNode<'a> {
    Scalar { text: Cow<'a, str>, is_plain: bool },
    Collection(Node),
    Alias(Node),
}

impl RawNode<'_> {
    const EMPTY: Self = Self::Scalar { text: Cow::Borrowed(""), is_plain: true };
}

pub(super) fn parse(
    text: &str,
    first_line: u32,
    limits: &mut FileLimits,
) -> Result<Vec<ParsedDocument>, ParseError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    check_characters(text, first_line)?;
    // kubectl appends a missing final newline, which changes the value of a block scalar.
    let text = if text.ends_with('\n') { Cow::from(text) } else { format!("{text}\n").into() };
    let cursor = Cursor::new(&text, first_line);
    let mut parser = Parser { cursor, builder: Builder::new(limits), anchors: HashMap::new() };
    let root = parser.parse_block_node(-1, false)?;
    parser.check_end()?;
    Ok(parser.builder.finish_document(root)?.into_iter().collect())
}

fn check_characters(text: &str, first_line: u32) -> Result<(), ParseError> {
    let is_printable = |character| {
        matches!(character, ' '..='~' | '\n' | '\r' | '\t' | '\u{85}' | '\u{a0}'..)
            && !matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let Some((offset, character)) = text.char_indices().find(|it| !is_printable(it.1)) else {
        return Ok(());
    };
    let line = first_line + text[..offset].matches('\n').count() as u32;
    let code = u32::from(character);
    Err(ParseError::new(line, format!("invalid YAML: the character U+{code:04X} is not printable")))
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

impl<'a> Parser<'a, '_> {
    /// kubectl silently drops whatever follows the first document of a part.
    fn check_end(&mut self) -> Result<(), ParseError> {
        let cursor = &mut self.cursor;
        cursor.skip_to_token();
        let mut has_end_marker = false;
        while cursor.is_at_document_end() && cursor.peek() == b'.' {
            cursor.offset += 3;
            (cursor.allows_block, has_end_marker) = (false, true);
            cursor.skip_to_token();
        }
        let cause = match cursor.peek() {
            0 => return Ok(()),
            _ if cursor.is_at_document_end() => BARE_CARRIAGE_RETURN_MESSAGE,
            _ if has_end_marker => {
                "kubectl would ignore this document. Put a line \"---\" before it"
            }
            _ => return Err(self.create_unexpected_error()),
        };
        Err(ParseError::new(cursor.line, cause))
    }

    /// The error for a token that follows a complete node and belongs to no enclosing block.
    fn create_unexpected_error(&self) -> ParseError {
        self.cursor.create_error(match self.cursor.peek() {
            b':' => "unexpected \":\". Check the indentation, or put the value in quotes",
            _ if self.cursor.allows_block => "the line's indentation matches no enclosing block",
            _ => "unexpected text after a value. Put the whole value in quotes",
        })
    }

    /// Scans the name after `&` or `*`.
    fn scan_anchor_name(&mut self) -> Result<&'a str, ParseError> {
        self.cursor.offset += 1;
        let name = self.cursor.take_while(is_name_byte);
        let is_ended = self.cursor.is_separator_at(0) || b"?:,]}%@`".contains(&self.cursor.peek());
        if name.is_empty() || !is_ended {
            let cause = "\"&\" and \"*\" take a name of letters, digits, \"-\" and \"_\". \
                         If this is a string, put it in quotes";
            return Err(self.cursor.create_error(cause));
        }
        Ok(name)
    }

    fn scan_tag(&mut self) -> Result<&'a str, ParseError> {
        let cursor = &mut self.cursor;
        let (start, is_verbatim) = (cursor.offset, cursor.peek_at(1) == b'<');
        cursor.offset += 1 + usize::from(is_verbatim);
        let uri = cursor.take_while(|it| is_name_byte(it) || b";/?:@&=+$,.!~*'()[]%".contains(&it));
        let is_valid = if is_verbatim {
            let is_closed = cursor.peek() == b'>';
            cursor.offset += usize::from(is_closed);
            is_closed && !uri.is_empty()
        } else {
            // A named handle needs a directive, which kubectl splits from its document.
            let handle = uri.split_once('!').filter(|(name, _)| name.bytes().all(is_name_byte));
            handle.is_none_or(|(name, suffix)| name.is_empty() && !suffix.is_empty())
        };
        if !is_valid || !cursor.is_separator_at(0) {
            return Err(cursor.create_error("invalid tag. If this is a string, put it in quotes"));
        }
        Ok(cursor.get_text_since(start))
    }

    /// Scans an anchor and a tag in either order. In a block it stops at the end of the line.
    fn scan_properties(&mut self) -> Result<Properties<'a>, ParseError> {
        let (mut properties, line_offset) = (Properties::default(), self.cursor.line_offset);
        while self.cursor.flow_depth > 0 || self.cursor.line_offset == line_offset {
            match self.cursor.peek() {
                b'&' if properties.anchor.is_none() => {
                    let (offset, name) = (self.cursor.offset, self.scan_anchor_name()?);
                    self.anchors.insert(name, (offset, None));
                    properties.anchor = Some((name, offset));
                }
                b'!' if properties.tag.is_none() => properties.tag = Some(self.scan_tag()?),
                _ => break,
            }
            self.cursor.allows_block = false;
            self.cursor.skip_to_token();
        }
        Ok(properties)
    }

    fn merge_properties(
        &self,
        outer: Properties<'a>,
        inner: Properties<'a>,
    ) -> Result<Properties<'a>, ParseError> {
        if outer.anchor.and(inner.anchor).is_some() || outer.tag.and(inner.tag).is_some() {
            return Err(self.cursor.create_error("a value has two anchors or two tags"));
        }
        Ok(Properties { anchor: outer.anchor.or(inner.anchor), tag: outer.tag.or(inner.tag) })
    }

    /// Parses anything but a block collection. `indent` is the column of the enclosing block.
    /// Returns none, and consumes nothing, if no such node starts here.
    fn parse_inline_node(&mut self, indent: isize) -> Result<Option<RawNode<'a>>, ParseError> {
        let cursor = &mut self.cursor;
        let (text, is_plain) = match cursor.peek() {
            _ if cursor.is_at_document_end() => return Ok(None),
            b'[' | b'{' => {
                return Ok(Some(RawNode::Collection(self.parse_flow_collection(indent)?)));
            }
            b'*' => return Ok(Some(RawNode::Alias(self.parse_alias()?))),
            b'\'' | b'"' => (cursor.scan_quoted_scalar()?, false),
            b'|' | b'>' if cursor.flow_depth == 0 => (cursor.scan_block_scalar(indent)?, false),
            _ if cursor.is_at_plain_scalar() => (cursor.scan_plain_scalar(indent)?, true),
            _ => return Ok(None),
        };
        Ok(Some(RawNode::Scalar { text, is_plain }))
    }

    fn parse_alias(&mut self) -> Result<Node, ParseError> {
        let (start, name) = (self.cursor, self.scan_anchor_name()?);
        self.cursor.allows_block = false;
        match self.anchors.get(name) {
            Some((_, Some(target))) => self.builder.create_alias(*target, start.line),
            Some(_) => Err(ParseError::new(start.line, "an alias is inside its own anchor")),
            None => Err(start.create_error(&format!("the alias *{name:.40} has no anchor"))),
        }
    }

    fn create_missing_value_error(&self) -> ParseError {
        self.cursor.create_error(&match self.cursor.peek() {
            _ if self.cursor.is_at_document_end() => "a \"[\" or a \"{\" is not closed".into(),
            b'%' if self.cursor.get_column() == 0 => "kubectl does not read directives".into(),
            byte => format!(
                "a value cannot start with \"{}\". If it is a string, put it in quotes",
                char::from(byte)
            ),
        })
    }

    fn apply_properties(
        &mut self,
        raw_node: RawNode<'a>,
        Properties { anchor, tag }: Properties<'a>,
        line: u32,
    ) -> Result<Node, ParseError> {
        let node = match raw_node {
            RawNode::Alias(_) if anchor.is_some() || tag.is_some() => {
                return Err(ParseError::new(line, "invalid YAML: an alias has an anchor or a tag"));
            }
            RawNode::Alias(node) | RawNode::Collection(node) => node,
            RawNode::Scalar { text, is_plain } => {
                let scalar = match tag {
                    Some(tag) => {
                        scalar::resolve_tagged(text, tag).map_err(|it| ParseError::new(line, it))?
                    }
                    None if is_plain => scalar::resolve_plain(text),
                    None => Scalar::String(text),
                };
                self.builder.create_scalar(scalar, line)
            }
        };
        // An anchor of the same name inside the node is defined later, so it takes precedence.
        if let Some((name, offset)) = anchor
            && let Some(latest) = self.anchors.get_mut(name).filter(|it| it.0 == offset)
        {
            latest.1 = Some(node);
        }
        Ok(node)
    }
}
