//! Renders generator templates.
//!
//! A template prints a marker in place of each value. The text is parsed, and the values are then
//! substituted for their markers. Therefore no value can add YAML structure or appear in a parser
//! error.

use std::collections::HashSet;
use std::{mem, thread};

use minijinja::machinery::{Token, tokenize};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::Value;

use super::{MAX_BYTES, filters};
use crate::common::text::truncate_text;

/// One unit of fuel pays for one instruction or for 64 bytes.
const MAX_FUEL: u64 = 250_000;
/// The size limit of a template's source, and of its output before values are substituted.
const MAX_TEXT_BYTES: usize = 512 << 10;
/// The engine recurses on operator chains and nested values. The token limits bound that depth.
const MAX_TOKENS: usize = 10_000;
const MAX_TOKENS_PER_TAG: usize = 500;
const STACK_BYTES: usize = 128 << 20;

/// A marker is `VALUE_MARKER` or `TEXT_MARKER`, then the index of the value, then `END_MARKER`.
const VALUE_MARKER: char = '\u{E000}';
const TEXT_MARKER: char = '\u{E001}';
const END_MARKER: char = '\u{E002}';

/// Reads YAML or JSON documents.
pub type Parser = fn(&str) -> Result<Vec<Value>, String>;

/// A template with valid syntax.
pub(super) struct Template {
    pub source: String,
    variables: HashSet<String>,
}

/// The values that one render has printed.
#[derive(Default)]
struct PrintedValues(Vec<Value>);

impl Template {
    pub(super) fn compile(source: &str) -> Result<Self, String> {
        let variables = with_compiled(source, |template| Ok(template.undeclared_variables(false)))?;
        Ok(Self { source: source.into(), variables })
    }

    pub(super) fn estimate_bytes(&self) -> usize {
        let variables = self.variables.iter().map(|name| filters::WEIGHT_UNIT_BYTES + name.len());
        self.source.len() + variables.sum::<usize>()
    }

    pub(super) fn reads(&self, variable: &str) -> bool {
        self.variables.contains(variable)
    }
}

/// Returns the documents that the template `source` yields. No error message contains a value.
///
/// Memory and instruction count are bounded, but the time of one instruction is not, so the caller
/// needs a timeout.
pub fn render_template(
    source: &str,
    variables: &Value,
    parse: Parser,
) -> Result<Vec<Value>, String> {
    let (text, PrintedValues(values)) = with_compiled(source, |template| {
        let mut output = template.render_captured(filters::build_engine_context(variables))?;
        let printed = output.with_state_mut(|state| state.get_extension_mut().map(mem::take));
        Ok((output.into_output(), printed.unwrap_or_default()))
    })?;
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!(
            "the template prints more than {} KiB of text besides its values",
            MAX_TEXT_BYTES >> 10
        ));
    }
    // The parser does not report which scalars were quoted, so quoted markers become `TEXT_MARKER`
    // first.
    let text = ['"', '\''].iter().fold(text, |text, quote| {
        text.replace(&format!("{quote}{VALUE_MARKER}"), &format!("{quote}{TEXT_MARKER}"))
    });
    let documents = parse(&text).map_err(|reason| {
        truncate_text(
            &reason.replace([VALUE_MARKER, TEXT_MARKER], "{{").replace(END_MARKER, "}}"),
            200,
        )
    })?;
    let mut substituter = Substituter { values, remaining_bytes: MAX_BYTES };
    substituter.consume_bytes(documents.iter().map(filters::estimate_weight).sum())?;
    documents.into_iter().map(|document| substituter.substitute(document)).collect()
}

fn build_engine<'a>() -> Environment<'a> {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_auto_escape_callback(|_| AutoEscape::None);
    engine.set_fuel(Some(MAX_FUEL));
    // Jinja's `namespace()` would let a loop nest a value without bound, and the name is one of our
    // variables.
    engine.remove_global("namespace");
    filters::register_filters(&mut engine);
    engine.set_formatter(|out, state, value| {
        // An `if` expression with no `else`.
        if value.is_undefined() {
            return Ok(());
        }
        let value = filters::to_json(state, value)?;
        let PrintedValues(values) = state.get_or_insert_extension_with(PrintedValues::default);
        values.push(value);
        Ok(write!(out, "{VALUE_MARKER}{}{END_MARKER}", values.len() - 1)?)
    });
    engine
}

fn validate_source(source: &str) -> Result<(), String> {
    if source.len() > MAX_TEXT_BYTES {
        return Err(format!("a template may have at most {} KiB", MAX_TEXT_BYTES >> 10));
    }
    let (mut total_token_count, mut tag_token_count, mut previous) = (0, 0, Token::BlockEnd);
    for token in tokenize(source, false, Default::default()) {
        let (token, span) = token.map_err(describe_syntax_error)?;
        total_token_count += 1;
        tag_token_count = if matches!(token, Token::BlockStart | Token::VariableStart) {
            0
        } else {
            tag_token_count + 1
        };
        let violation = match (&previous, &token) {
            // These blocks would operate on markers instead of values.
            (Token::BlockStart, Token::Ident("endset" | "filter" | "autoescape")) => {
                "set, filter and autoescape blocks are not supported; join text with ~".into()
            }
            (Token::Ident("recursive"), Token::BlockEnd) => {
                "recursive loops are not supported".into()
            }
            (Token::VariableStart, Token::Dot) => {
                "templates are Jinja, not Go; write {{ tenant.name }} with no leading dot".into()
            }
            _ if total_token_count > MAX_TOKENS || tag_token_count > MAX_TOKENS_PER_TAG => format!(
                "a template may have at most {MAX_TOKENS} tokens in its tags, and \
                 {MAX_TOKENS_PER_TAG} in one"
            ),
            _ => {
                previous = token;
                continue;
            }
        };
        return Err(format!("line {}: {violation}", span.start_line));
    }
    Ok(())
}

/// Compiles `source` and runs `operation` on a thread whose stack suffices for any template that
/// passes [`validate_source`].
fn with_compiled<T: Send>(
    source: &str,
    operation: impl FnOnce(minijinja::Template<'_, '_>) -> Result<T, Error> + Send,
) -> Result<T, String> {
    validate_source(source)?;
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            let engine = build_engine();
            operation(engine.template_from_str(source).map_err(describe_syntax_error)?)
                .map_err(describe_render_error)
        });
        let thread = thread.map_err(|error| format!("cannot start a thread: {error}"))?;
        thread.join().map_err(|_| "the template engine failed")?
    })
}

fn describe_syntax_error(error: Error) -> String {
    let detail =
        error.detail().map_or_else(|| error.kind().to_string(), |it| truncate_text(it, 200));
    format!("line {}: {detail}", error.line().unwrap_or(1))
}

/// The error's detail may quote a value, so only its kind is reported.
fn describe_render_error(error: Error) -> String {
    let reason = match error.kind() {
        ErrorKind::OutOfFuel => {
            "the template takes too many steps or produces too much data".into()
        }
        ErrorKind::UndefinedError => {
            "a value is undefined; check its name, or give it a default".into()
        }
        kind => kind.to_string(),
    };
    format!("line {}: {reason}", error.line().unwrap_or(1))
}

struct Substituter {
    values: Vec<Value>,
    /// Bounds the output, since a YAML alias repeats a marker without consuming fuel.
    remaining_bytes: usize,
}

impl Substituter {
    fn substitute(&mut self, parsed: Value) -> Result<Value, String> {
        Ok(match parsed {
            Value::String(text) => {
                match text.strip_prefix(VALUE_MARKER).and_then(|it| self.parse_marker(it)) {
                    Some((value, "")) => {
                        let value = value.clone();
                        self.consume_bytes(filters::estimate_weight(&value))?;
                        value
                    }
                    _ => self.substitute_text(&text)?.into(),
                }
            }
            Value::Array(items) => {
                items.into_iter().map(|it| self.substitute(it)).collect::<Result<_, _>>()?
            }
            Value::Object(fields) => {
                let mut substituted = serde_json::Map::new();
                for (key, value) in fields {
                    // Otherwise a value that is used as a key could overwrite another field.
                    if substituted
                        .insert(self.substitute_text(&key)?, self.substitute(value)?)
                        .is_some()
                    {
                        return Err("a value that is used as a key repeats another key".into());
                    }
                }
                substituted.into()
            }
            other => other,
        })
    }

    fn substitute_text(&mut self, text: &str) -> Result<String, String> {
        let mut pieces = text.split([VALUE_MARKER, TEXT_MARKER]);
        let mut substituted = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (value, rest) =
                self.parse_marker(piece).ok_or("the output contains a private-use character")?;
            let start_length = substituted.len();
            substituted.push_str(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            substituted.push_str(rest);
            self.consume_bytes(substituted.len() - start_length)?;
        }
        Ok(substituted)
    }

    /// Returns the value whose index starts `text`, and the text after the marker.
    fn parse_marker<'t>(&self, text: &'t str) -> Option<(&Value, &'t str)> {
        let (number, rest) = text.split_once(END_MARKER)?;
        Some((self.values.get(number.parse::<usize>().ok()?)?, rest))
    }

    fn consume_bytes(&mut self, bytes: usize) -> Result<(), String> {
        let remaining = self.remaining_bytes.checked_sub(bytes);
        self.remaining_bytes = remaining
            .ok_or_else(|| format!("the template produces more than {} MiB", MAX_BYTES >> 20))?;
        Ok(())
    }
}
