//! Resolves the names in an expression, and checks the arguments of its functions and macros.

use std::ops::RangeInclusive;

use super::ast::{Comprehension, Expr, Macro};
use super::library::{self, RegexFunction};
use super::literal::Literal;
use super::parse::Parser;
use super::value::TYPE_NAMES;
use crate::cursor::{Cursor, ParseResult};
use crate::text::truncate_text;
use crate::user_regex::UserRegex;

/// The maximum number of regular expressions in all expressions of one quota.
pub const MAX_PATTERNS: usize = 16;
/// The maximum length of an unknown name in an error message.
const MAX_NAME_CHARS_IN_MESSAGE: usize = 40;
/// The name of each macro, its variant and its allowed number of variables.
static MACROS: [(&str, Macro, RangeInclusive<usize>); 12] = [
    ("all", Macro::All, 1..=2),
    ("exists", Macro::Exists, 1..=2),
    ("exists_one", Macro::ExistsOne, 1..=2),
    ("existsOne", Macro::ExistsOne, 1..=2),
    ("filter", Macro::Filter, 1..=1),
    ("map", Macro::TransformList, 1..=1),
    ("transformList", Macro::TransformList, 2..=2),
    ("transformMap", Macro::TransformMap, 2..=2),
    ("transformMapEntry", Macro::TransformMapEntry, 2..=2),
    ("sortBy", Macro::SortBy, 1..=1),
    ("optMap", Macro::OptMap, 1..=1),
    ("optFlatMap", Macro::OptFlatMap, 1..=1),
];
const MAX_PATTERN_BYTES: usize = 16 * 1024;
/// The prefixes of functions such as `sets.contains`, in both supported and unsupported libraries.
const NAMESPACES: [&str; 13] = [
    "authorizer",
    "base64",
    "cel",
    "format",
    "ip",
    "jsonpatch",
    "lists",
    "math",
    "optional",
    "proto",
    "regex",
    "sets",
    "strings",
];

impl<'a> Parser<'a> {
    pub(super) fn parse_identifier_or_call(&mut self) -> ParseResult<Expr> {
        // A leading dot skips the variables of macros.
        let (is_global, name) = (self.eat("."), self.parse_name()?);
        if self.eat("(") {
            return self.parse_call(name, None);
        }
        let index = self.variables.iter().rposition(|declared| *declared == name && !is_global);
        let literal = match (index, name) {
            (Some(index), _) => return Ok(Expr::Variable(index)),
            (None, "object") => return Ok(Expr::Object),
            (None, "true" | "false") => Literal::Bool(name == "true"),
            (None, "null") => Literal::Null,
            _ => return self.parse_qualified_name(name),
        };
        Ok(Expr::Literal(literal))
    }

    /// Parses a type, or a call of a function in a namespace, whose first segment was `first`.
    fn parse_qualified_name(&mut self, first: &str) -> ParseResult<Expr> {
        let (mut name, after_first) = (first.to_owned(), self.cursor.rest);
        loop {
            if let Some(type_name) = TYPE_NAMES.into_iter().find(|it| *it == name) {
                return Ok(Expr::Literal(Literal::Type(type_name)));
            }
            if NAMESPACES.contains(&first) && self.eat("(") {
                return self.parse_call(&name, None);
            }
            if !self.eat(".") {
                break;
            }
            let Ok(segment) = self.parse_name() else { break };
            name.extend([".", segment]);
        }
        if self.eat("{") {
            let name = truncate_text(&name, MAX_NAME_CHARS_IN_MESSAGE);
            return self.cursor.fail(format_args!("unsupported message type {name}"));
        }
        self.cursor.rest = after_first;
        let first = truncate_text(first, MAX_NAME_CHARS_IN_MESSAGE);
        self.cursor.fail(format_args!("unknown name {first}; start from object"))
    }

    /// The cursor is after the opening parenthesis.
    pub(super) fn parse_method_call(&mut self, range: Expr, name: &str) -> ParseResult<Expr> {
        let Some((_, kind, variable_counts)) = MACROS.iter().find(|it| it.0 == name) else {
            return self.parse_call(name, Some(range));
        };
        let mut variables = Vec::new();
        while variables.len() < *variable_counts.end()
            && let Some(variable) = self.parse_variable_declaration()
        {
            if variables.contains(&variable) {
                return self
                    .cursor
                    .fail(format_args!("the variables of {name} have the same name"));
            }
            variables.push(variable);
        }
        let fail_with_usage = |parser: &Self| {
            let variables = match (variable_counts.start(), variable_counts.end()) {
                (1, 1) => "a variable",
                (1, _) => "one or two variables",
                _ => "two variables",
            };
            parser.cursor.fail(format_args!("{name} takes {variables} and an expression"))
        };
        if !variable_counts.contains(&variables.len()) {
            return fail_with_usage(self);
        }
        self.variables.extend(&variables);
        let mut operands = self.parse_list_until(")", Self::parse_expression)?.into_iter();
        self.variables.truncate(self.variables.len() - variables.len());
        let (filter, result) = match (kind, operands.len()) {
            (Macro::All | Macro::Exists | Macro::ExistsOne | Macro::Filter, 1) => {
                (operands.next(), None)
            }
            (_, 1) => (None, operands.next()),
            (Macro::TransformList | Macro::TransformMap | Macro::TransformMapEntry, 2) => {
                (operands.next(), operands.next())
            }
            _ => return fail_with_usage(self),
        };
        let (kind, has_two_variables) = (*kind, variables.len() == 2);
        Ok(Expr::Comprehension(
            Comprehension { kind, has_two_variables, range, filter, result }.into(),
        ))
    }

    /// Consumes a name and a comma, or else nothing.
    fn parse_variable_declaration(&mut self) -> Option<&'a str> {
        let start = self.cursor.rest;
        let name =
            self.parse_name().ok().filter(|it| !it.starts_with(|c: char| c.is_ascii_digit()));
        let name = name.filter(|_| self.eat(","));
        if name.is_none() {
            self.cursor.rest = start;
        }
        name
    }

    fn parse_call(&mut self, name: &str, receiver: Option<Expr>) -> ParseResult<Expr> {
        let regex_function = RegexFunction::from_name(name);
        let function = library::find_function(name);
        // Checked before the arguments are parsed, as they may use the variables of an unsupported
        // macro.
        if function.is_none()
            && regex_function.is_none()
            && !["has", "or", "orValue"].contains(&name)
        {
            let name = truncate_text(name, MAX_NAME_CHARS_IN_MESSAGE);
            return self.cursor.fail(format_args!("unsupported function {name}"));
        }
        let mut arguments: Vec<_> = receiver.into_iter().collect();
        arguments.extend(self.parse_list_until(")", Self::parse_expression)?);
        if let Some(regex_function) = regex_function {
            return self.compile_regex_call(name, regex_function, arguments);
        }
        match (name, function, &mut arguments[..]) {
            ("has", _, [Expr::Index { is_optional, .. }]) => {
                *is_optional = true;
                Ok(Expr::Has(arguments.remove(0).into()))
            }
            ("has", ..) => self.cursor.fail("has takes a field, as in has(object.spec.replicas)"),
            (_, None, [_, _]) => {
                let operands = Box::new([arguments.remove(0), arguments.remove(0)]);
                Ok(Expr::Fallback { unwraps: name == "orValue", operands })
            }
            (_, Some(function), actual_arguments)
                if function.arity.contains(&actual_arguments.len()) =>
            {
                Ok(Expr::Call(function, arguments))
            }
            _ => fail_on_arity(&self.cursor, name),
        }
    }

    /// The pattern must be a literal, because the cost of compiling one has no useful bound.
    fn compile_regex_call(
        &mut self,
        name: &str,
        function: RegexFunction,
        mut arguments: Vec<Expr>,
    ) -> ParseResult<Expr> {
        let Some(Expr::Literal(Literal::String(source))) = arguments.get(1) else {
            return self.cursor.fail(format_args!("{name} takes one pattern, written in quotes"));
        };
        if arguments.len() > 2 + usize::from(function == RegexFunction::FindAll) {
            return fail_on_arity(&self.cursor, name);
        }
        *self.remaining_patterns = self.remaining_patterns.checked_sub(1).ok_or_else(|| {
            format!("a quota may call matches, find and findAll at most {MAX_PATTERNS} times")
        })?;
        let pattern = UserRegex::compile(source, MAX_PATTERN_BYTES).or_else(|reason| {
            self.cursor.fail(format_args!("the pattern is not valid ({reason})"))
        })?;
        arguments.remove(1);
        Ok(Expr::Regex(function, pattern, arguments))
    }
}

fn fail_on_arity(cursor: &Cursor<'_>, name: &str) -> ParseResult<Expr> {
    cursor.fail(format_args!("{name} has the wrong number of arguments"))
}
