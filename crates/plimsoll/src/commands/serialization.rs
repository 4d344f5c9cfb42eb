//! Serializes objects as YAML or JSON that is safe to print.

use anyhow::Result;
use serde::Serialize;

use crate::terminal::{escape_characters, is_unsafe, prints_unchanged};

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string_pretty(value)? + "\n";
    Ok(escape_characters(&json, |it| is_unsafe(it) && it != '\n').into_owned())
}

/// Returns one YAML document for each object.
pub fn to_yaml<T: Serialize>(objects: &[T]) -> Result<String> {
    let render_document = |object| {
        let yaml = serde_saphyr::to_string(object)?;
        // A `\u` escape is only interpreted in double quotes. JSON is valid YAML, and double-quotes
        // every string.
        let text = if prints_unchanged(&yaml) { yaml } else { to_json(object)? };
        Ok(format!("---\n{text}"))
    };
    objects.iter().map(render_document).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn kubectl_reads_back_every_string_as_it_was() {
        let long = "word  ".repeat(40);
        let texts = [
            "y",
            "N",
            "on",
            "Off",
            "~",
            "null",
            "0644",
            "08",
            "0o7",
            "0X1f",
            "0b1",
            "1_000",
            "1__0",
            "1e3",
            "+.5",
            "5.",
            ".inf",
            "1:30",
            "<<",
            "",
            " a",
            "a ",
            "a: b",
            "a #b",
            "{{x}}",
            "*",
            "---",
            "a\n---\nb",
            "---\na\n",
            " a\n b\n\n",
            "\n",
            "a\n\tb \n",
            "\u{85}",
            "a\u{200f}b",
            "a\n\u{202e}b\n",
            &long,
        ];
        for text in texts {
            let object =
                json!({"apiVersion": "v1", "kind": "Thing", "v": {text: [text]}, "w": text});
            let yaml = super::to_yaml(&[&object]).unwrap();
            assert!(crate::terminal::prints_unchanged(&yaml), "{yaml:?}");
            let parsed = plimsoll_manifest::parse("f", yaml.as_bytes())
                .map(|manifests| (*manifests[0].object).clone());
            assert_eq!(parsed, Ok(object), "{yaml}");
        }
    }
}
