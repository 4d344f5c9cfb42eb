//! Resolves scalars as kubectl does: YAML 1.1, without base 60 and dates.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use crate::document::Content;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub(super) enum Scalar<'a> {
    String(Cow<'a, str>),
    Other(Content),
}

/// Resolves a scalar that has neither quotes nor a tag.
pub(super) fn resolve_plain(text: Cow<'_, str>) -> Scalar<'_> {
    Scalar::Other(match &*text {
        "" | "~" | "null" | "Null" | "NULL" => Content::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Content::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Content::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => encode_float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => encode_float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => encode_float(f64::NEG_INFINITY),
        "<<" => Content::MergeKey,
        other => match parse_number(other) {
            Some(number) => number,
            None => return Scalar::String(text),
        },
    })
}

/// `tag` is as written, such as `!!int`. A tag that kubectl does not know gives a string.
pub(super) fn resolve_tagged<'a>(text: Cow<'a, str>, tag: &str) -> Result<Scalar<'a>, String> {
    let verbatim_name = || tag.strip_prefix("!<tag:yaml.org,2002:")?.strip_suffix('>');
    let name = tag.strip_prefix("!!").or_else(verbatim_name).unwrap_or_default();
    let scalar = match name {
        "null" | "bool" | "int" | "float" => match (name, resolve_plain(text)) {
            ("float", Scalar::Other(Content::Integer(bytes))) => {
                Some(Scalar::Other(encode_float(i64::from_ne_bytes(bytes) as f64)))
            }
            ("null", scalar @ Scalar::Other(Content::Null))
            | ("bool", scalar @ Scalar::Other(Content::Bool(_)))
            | ("int", scalar @ Scalar::Other(Content::Integer(_)))
            | ("float", scalar @ Scalar::Other(Content::Float(_))) => Some(scalar),
            _ => None,
        },
        "binary" => (BASE64.decode(text.replace(['\r', '\n'], "")).ok())
            .map(|bytes| Scalar::String(String::from_utf8_lossy(&bytes).into_owned().into())),
        "merge" if text == "<<" => Some(Scalar::Other(Content::MergeKey)),
        _ => Some(Scalar::String(text)),
    };
    scalar.ok_or_else(|| format!("the value is not valid for its tag !!{name}"))
}

pub(super) fn encode_float(number: f64) -> Content {
    Content::Float(number.to_ne_bytes())
}

fn parse_number(text: &str) -> Option<Content> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    // After a leading point, an underscore is valid only between digits.
    let is_digit_at = |index| text.as_bytes().get(index).is_some_and(u8::is_ascii_digit);
    let mut underscores = text.match_indices('_').map(|(index, _)| index);
    if text.starts_with('.') && underscores.any(|it| !is_digit_at(it - 1) || !is_digit_at(it + 1)) {
        return None;
    }
    let text = if text.contains('_') { text.replace('_', "").into() } else { Cow::from(text) };
    parse_integer(&text)
        .or_else(|| text.parse().ok().filter(|it: &f64| it.is_finite()).map(encode_float))
}

fn parse_integer(text: &str) -> Option<Content> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let signed = if text.starts_with('-') { -i128::from(magnitude) } else { magnitude.into() };
    match i64::try_from(signed) {
        Ok(integer) => Some(Content::Integer(integer.to_ne_bytes())),
        Err(_) => (unsigned == text).then(|| encode_float(magnitude as f64)),
    }
}

pub(super) fn check_finite(content: Content) -> Result<(), String> {
    match content {
        Content::Float(bytes) if !f64::from_ne_bytes(bytes).is_finite() => {
            let text = format_float_key(f64::from_ne_bytes(bytes));
            Err(format!("{text} is not a number that JSON can hold. Put it in quotes"))
        }
        _ => Ok(()),
    }
}

/// kubectl turns a float key into a string with single precision, in Go's format `%g`.
pub(super) fn format_float_key(number: f64) -> String {
    let number = number as f32;
    let scientific = format!("{number:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan");
    };
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..6 => number.to_string(),
        exponent => format!("{mantissa}e{exponent:+03}"),
    }
}
