//! Measures JSON text without parsing it into a value, which can take 100 times the memory of the
//! text.

use super::filters::WEIGHT_UNIT_BYTES;

/// serde_json decodes 128 levels. The rest is for the review or template context around an object.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JsonSize {
    /// What [`super::estimate_weight`] returns for the parsed value. A `\u` escape counts as one byte.
    pub weight: usize,
    /// The deepest nesting of lists and maps.
    pub depth: usize,
}

/// `text` must be valid JSON.
pub fn measure_json(text: &str) -> JsonSize {
    let (mut size, mut depth, mut bytes) = (JsonSize::default(), 0usize, text.bytes());
    let mut is_in_scalar = false;
    while let Some(byte) = bytes.next() {
        let was_in_scalar = std::mem::take(&mut is_in_scalar);
        match byte {
            b'{' | b'[' => {
                depth += 1;
                size = JsonSize {
                    weight: size.weight + WEIGHT_UNIT_BYTES,
                    depth: size.depth.max(depth),
                };
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => size.weight += WEIGHT_UNIT_BYTES + measure_string(&mut bytes),
            b',' | b':' | b' ' | b'\n' | b'\r' | b'\t' => {}
            _ => {
                is_in_scalar = true;
                size.weight += if was_in_scalar { 0 } else { WEIGHT_UNIT_BYTES };
            }
        }
    }
    size
}

/// Consumes `bytes` up to the closing quote, and returns the decoded length.
fn measure_string(bytes: &mut impl Iterator<Item = u8>) -> usize {
    let mut length = 0;
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'"') {
        if byte == b'\\' && bytes.next() == Some(b'u') {
            bytes.nth(3);
        }
        length += 1;
    }
    length
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::replication::estimate_weight;

    fn generate_value(rng: &mut fastrand::Rng, depth: usize) -> Value {
        let texts = ["", "a", "\"]}", "\\", "é\n", "\u{1}", "\\u0041"];
        match rng.u8(..if depth == 0 { 4 } else { 8 }) {
            0 => Value::Null,
            1 => json!(rng.bool()),
            2 => json!(rng.f64() * -1e30),
            3 => json!(rng.choice(texts)),
            4 | 5 => (0..rng.u8(..4)).map(|_| generate_value(rng, depth - 1)).collect(),
            _ => (texts.into_iter().take(rng.usize(..7)))
                .map(|key| (key, generate_value(rng, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn the_weight_of_text_equals_the_weight_of_the_parsed_value() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let value = generate_value(&mut rng, 4);
            for text in [format!("{value}"), format!("{value:#}")] {
                assert_eq!(measure_json(&text).weight, estimate_weight(&value), "{text}");
            }
        }
    }

    #[test]
    fn depth_ignores_brackets_in_strings() {
        assert_eq!(measure_json(r#"{"a":[["[[[{"]],"b":{}}"#).depth, 3);
        assert_eq!(measure_json(&("[".repeat(9000) + &"]".repeat(9000))).depth, 9000);
    }
}
