//! Parses the operators and literals of an expression. `calls` parses identifiers and calls.

use super::ast::{Element, Expr};
use super::library::{NEGATE, NOT};
use super::literal::{Literal, parse_literal, parse_smallest_int};
use super::operators::{Operator, PRECEDENCE_LEVELS};
use crate::cursor::{Cursor, ParseResult};

/// Parsing and evaluation are recursive, so both bracket depth and tree height are bounded.
const MAX_BRACKET_DEPTH: usize = 40;
const MAX_TREE_HEIGHT: usize = 100;
/// The maximum number of lists, maps and comprehensions. Each can add a level of nesting to a
/// value.
const MAX_COLLECTIONS: usize = 200;

pub(super) struct Parser<'a> {
    pub cursor: Cursor<'a>,
    pub variables: Vec<&'a str>,
    bracket_depth: usize,
    collection_count: usize,
    /// The height of the tallest subtree parsed since the current expression began.
    tree_height: usize,
    pub remaining_patterns: &'a mut usize,
}

pub(super) fn parse_program(text: &str, remaining_patterns: &mut usize) -> ParseResult<Expr> {
    let cursor = Cursor::new(text.trim());
    let mut parser = Parser {
        cursor,
        variables: Vec::new(),
        bracket_depth: 0,
        collection_count: 0,
        tree_height: 0,
        remaining_patterns,
    };
    let expr = parser.parse_expression()?;
    parser.skip_trivia();
    if parser.cursor.rest.is_empty() {
        Ok(expr)
    } else {
        parser.cursor.fail("expected an operator")
    }
}

/// A comparison with `null` tests whether a field is present. A field that is zero or `{}` is
/// present.
fn build_binary(operator: Operator, left: Expr, right: Expr) -> Expr {
    match (operator, left, right) {
        (Operator::Equals(is_null), Expr::Literal(Literal::Null), field)
        | (Operator::Equals(is_null), field, Expr::Literal(Literal::Null)) => {
            let test = Expr::IsNull(Box::new(field));
            if is_null { test } else { Expr::Call(&NOT, vec![test]) }
        }
        (_, left, right) => Expr::Binary(operator, Box::new([left, right])),
    }
}

impl<'a> Parser<'a> {
    fn skip_trivia(&mut self) {
        self.cursor.skip_whitespace();
        while self.cursor.eat("//") {
            self.cursor.take_while(|c| c != '\n');
            self.cursor.skip_whitespace();
        }
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.skip_trivia();
        self.cursor.eat(token)
    }

    pub(super) fn expect(&mut self, token: &str) -> ParseResult<()> {
        if self.eat(token) { Ok(()) } else { self.cursor.fail(format_args!("expected {token}")) }
    }

    pub(super) fn parse_name(&mut self) -> ParseResult<&'a str> {
        self.skip_trivia();
        match self.cursor.take_while(|c| c == '_' || c.is_ascii_alphanumeric()) {
            "" => self.cursor.fail("expected a name or a value"),
            name => Ok(name),
        }
    }

    /// Records `expr` as the parent of the nodes just parsed, and enforces the size limits.
    fn record_node(&mut self, expr: Expr) -> ParseResult<Expr> {
        self.tree_height += 1;
        if matches!(expr, Expr::List(_) | Expr::Map(_) | Expr::Comprehension(_)) {
            self.collection_count += 1;
        }
        if self.collection_count > MAX_COLLECTIONS {
            return self.cursor.fail(format_args!("more than {MAX_COLLECTIONS} lists and loops"));
        }
        if self.tree_height > MAX_TREE_HEIGHT {
            return self
                .cursor
                .fail(format_args!("more than {MAX_TREE_HEIGHT} operations in a chain"));
        }
        Ok(expr)
    }

    /// Parses a sibling of the previous node. The tree height becomes the maximum of the two, not
    /// their sum.
    fn parse_sibling(
        &mut self,
        parse: impl FnOnce(&mut Self) -> ParseResult<Expr>,
    ) -> ParseResult<Expr> {
        let sibling_height = std::mem::take(&mut self.tree_height);
        let expr = parse(self)?;
        self.tree_height = self.tree_height.max(sibling_height);
        Ok(expr)
    }

    pub(super) fn parse_expression(&mut self) -> ParseResult<Expr> {
        self.bracket_depth += 1;
        if self.bracket_depth > MAX_BRACKET_DEPTH {
            return self.cursor.fail(format_args!("nested more than {MAX_BRACKET_DEPTH} deep"));
        }
        let expr = self.parse_sibling(|parser| {
            let condition = parser.parse_logical(true)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            let then = parser.parse_expression()?;
            parser.expect(":")?;
            let otherwise = parser.parse_expression()?;
            parser.record_node(Expr::Conditional(Box::new([condition, then, otherwise])))
        });
        self.bracket_depth -= 1;
        expr
    }

    fn parse_logical(&mut self, short_circuit_value: bool) -> ParseResult<Expr> {
        let parse_operand = |parser: &mut Self| {
            if short_circuit_value { parser.parse_logical(false) } else { parser.parse_binary(0) }
        };
        let mut left = parse_operand(self)?;
        while self.eat(if short_circuit_value { "||" } else { "&&" }) {
            let operands = Box::new([left, self.parse_sibling(parse_operand)?]);
            left = self.record_node(Expr::Logical { short_circuit_value, operands })?;
        }
        Ok(left)
    }

    fn parse_binary(&mut self, level: usize) -> ParseResult<Expr> {
        let Some(operators) = PRECEDENCE_LEVELS.get(level) else { return self.parse_unary() };
        let mut left = self.parse_binary(level + 1)?;
        while let Some(operator) = self.parse_operator(operators) {
            let right = self.parse_sibling(|parser| parser.parse_binary(level + 1))?;
            left = self.record_node(build_binary(operator, left, right))?;
        }
        Ok(left)
    }

    fn parse_operator(&mut self, candidates: &[(&str, Operator)]) -> Option<Operator> {
        candidates.iter().find(|(token, _)| self.eat(token)).map(|(_, operator)| *operator)
    }

    fn parse_unary(&mut self) -> ParseResult<Expr> {
        let mut signs = Vec::new();
        let primary = loop {
            self.skip_trivia();
            if let Some(literal) = parse_smallest_int(&mut self.cursor) {
                break self.record_node(Expr::Literal(literal))?;
            }
            match [&NOT, &NEGATE].into_iter().find(|sign| self.eat(sign.name)) {
                Some(sign) => signs.push(sign),
                None => break self.parse_primary()?,
            }
        };
        let operand = self.parse_member(primary)?;
        signs
            .into_iter()
            .rev()
            .try_fold(operand, |expr, function| self.record_node(Expr::Call(function, vec![expr])))
    }

    fn parse_member(&mut self, mut expr: Expr) -> ParseResult<Expr> {
        loop {
            let next = if self.eat(".") {
                let (is_optional, name) = (self.eat("?"), self.parse_field_name()?);
                if !is_optional && self.eat("(") {
                    self.parse_method_call(expr, name)?
                } else {
                    let key = Box::new(Expr::Literal(Literal::String(name.into())));
                    Expr::Index { container: Box::new(expr), key, is_optional }
                }
            } else if self.eat("[") {
                let (is_optional, key) = (self.eat("?"), Box::new(self.parse_expression()?));
                self.expect("]")?;
                Expr::Index { container: Box::new(expr), key, is_optional }
            } else {
                return Ok(expr);
            };
            expr = self.record_node(next)?;
        }
    }

    /// A name, or any text between backquotes.
    fn parse_field_name(&mut self) -> ParseResult<&'a str> {
        if !self.eat("`") {
            return self.parse_name();
        }
        let name = self.cursor.take_while(|c| c != '`');
        self.expect("`").map(|()| name)
    }

    fn parse_primary(&mut self) -> ParseResult<Expr> {
        self.skip_trivia();
        let expr = if let Some(value) = parse_literal(&mut self.cursor)? {
            Expr::Literal(value)
        } else if self.eat("(") {
            let inner = self.parse_expression()?;
            self.expect(")")?;
            inner
        } else if self.eat("[") {
            Expr::List(self.parse_list_until("]", |parser| {
                Ok(Element { is_optional: parser.eat("?"), content: parser.parse_expression()? })
            })?)
        } else if self.eat("{") {
            Expr::Map(self.parse_list_until("}", |parser| {
                let (is_optional, key) = (parser.eat("?"), parser.parse_expression()?);
                parser.expect(":")?;
                Ok(Element { is_optional, content: [key, parser.parse_expression()?] })
            })?)
        } else {
            self.parse_identifier_or_call()?
        };
        self.record_node(expr)
    }

    pub(super) fn parse_list_until<T>(
        &mut self,
        end: &str,
        parse_item: fn(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(parse_item(self)?);
            if !self.eat(",") {
                self.expect(end)?;
                break;
            }
        }
        Ok(items)
    }
}
