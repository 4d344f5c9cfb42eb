//! Rewords serde's type errors, which name Rust types, for the author of a manifest.

/// Turns `invalid type: string "4", expected u32` into a message in JSON's terms.
pub(crate) fn describe_type_error(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let parts = ["invalid type: ", "invalid value: "]
        .iter()
        .find_map(|prefix| message.strip_prefix(prefix)?.rsplit_once(", expected "));
    let Some((found, rust_type)) = parts else { return message };
    let expected = match rust_type {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a non-negative integer",
        "i8" | "i16" | "i32" | "i64" => "an integer",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        _ if rust_type.starts_with("struct ") => "a map",
        other => other,
    };
    let is_scalar = ["integer", "number", "false"].iter().any(|word| expected.ends_with(word));
    let quoted_text = found.strip_prefix("string ").map(|text| text.trim_matches('"'));
    let hint = match quoted_text {
        Some(text)
            if is_scalar && (text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok()) =>
        {
            ". Remove the quotes"
        }
        None if expected == "a string" && found.contains('`') => ". Put it in quotes",
        _ => "",
    };
    let found = match found {
        "sequence" => "a list".into(),
        "map" => "a map".into(),
        "null" => found.into(),
        _ if quoted_text.is_some() => format!("the {found}"),
        _ => found.split('`').nth(1).unwrap_or(found).into(),
    };
    format!("expected {expected}, found {found}{hint}")
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    fn get_message<T: DeserializeOwned + std::fmt::Debug>(value: Value) -> String {
        describe_type_error(&serde_json::from_value::<T>(value).unwrap_err())
    }

    #[test]
    fn messages_name_json_types() {
        assert_eq!(
            get_message::<u32>(json!("4")),
            "expected a non-negative integer, found the string \"4\". Remove the quotes"
        );
        assert_eq!(get_message::<u32>(json!(-1)), "expected a non-negative integer, found -1");
        assert_eq!(get_message::<Vec<u32>>(json!({})), "expected a list, found a map");
        assert_eq!(
            get_message::<String>(json!(true)),
            "expected a string, found true. Put it in quotes"
        );
    }
}
